"""Expectation over transformation (Athalye et al., 2018, arXiv:1707.07397)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch


class EOT(torch.autograd.Function):
    """Each row's mean loss, and share of successes, over independent draws.

    Each group of draws is differentiated as soon as it has run, so memory does not grow with their number.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, batch: Batch, ask: Callable[[Batch], tuple[Tensor, Tensor]], draws: int, group: int
    ) -> tuple[Tensor, Tensor]:
        """`ask` gives (loss, success) for copies of `batch` holding `values`; it sees `group` draws at a time."""
        differentiate = ctx.needs_input_grad[0]
        leaf = values.detach().requires_grad_(differentiate)
        losses, successes, gradient = [], [], torch.zeros_like(values) if differentiate else None
        for start in range(0, draws, group):
            with torch.set_grad_enabled(differentiate):
                loss, success = ask(batch.with_values(leaf).copies(range(start, min(start + group, draws))))
                if gradient is not None and loss.requires_grad:
                    gradient += torch.autograd.grad(loss.sum(), leaf, materialize_grads=True)[0]
            losses.append(loss.detach().view(len(batch), -1))
            successes.append(success.view(len(batch), -1))
        ctx.gradient = None if gradient is None else gradient / draws
        share = torch.cat(successes, dim=1).mean(dim=1)
        ctx.mark_non_differentiable(share)
        return torch.cat(losses, dim=1).mean(dim=1), share

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor, None, None, None, None]:
        scale = upstream.to(ctx.gradient.dtype).view(-1, *[1] * (ctx.gradient.dim() - 1))
        return scale * ctx.gradient, None, None, None, None
