"""The gradient of a linear map, from its adjoint: nothing is recorded or saved on the way forward."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch

_Map = Callable[[Tensor], Tensor]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, mask: Tensor | None, function: _Map, adjoint: _Map) -> Tensor:
        ctx.mask, ctx.maps = mask, (adjoint, function)
        with torch.autocast(values.device.type, enabled=False):
            return function(values) if mask is None else function(values * mask) * mask

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return _Linear.apply(gradient, ctx.mask, *ctx.maps), None, None, None


def apply_linear(audio: Batch, function: _Map, adjoint: _Map) -> Tensor:
    """`function` of the (batch, samples) values. The padding is zero in the result and in the gradient."""
    mask = audio.mask.to(audio.values.dtype) if audio.padded else None
    return _Linear.apply(audio.values, mask, function, adjoint)
