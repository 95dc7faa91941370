"""Backward-pass differentiable approximation (Athalye et al., 2018, arXiv:1802.00420)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch

Layer = Callable[[Batch], Batch]


class BPDA(torch.autograd.Function):
    """The first argument's value, with the second's gradient."""

    @staticmethod
    def forward(ctx: Any, true: Tensor, surrogate: Tensor) -> Tensor:
        return true.view_as(true)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient


def approximate(layer: Layer, surrogate: Layer, batch: Batch) -> Batch:
    """`layer(batch)`, differentiated as `surrogate(batch)`, which must have the same shape."""
    if not (torch.is_grad_enabled() and batch.values.requires_grad):
        return layer(batch)
    with torch.no_grad():
        true = layer(batch.with_values(batch.values.detach()))
    return true.with_values(BPDA.apply(true.values, surrogate(batch).values))
