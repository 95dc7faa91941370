"""A sliding median of (batch, samples) values, without sorting."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def shifts(values: Tensor, width: int) -> tuple[Tensor, ...]:
    """`width` views shaped like `values`, of one padded copy: each holds one place in every sample's window."""
    return functional.pad(values, (width // 2, width // 2)).unfold(1, width, 1).unbind(dim=2)


def _median(items: tuple[Tensor, ...]) -> Tensor:
    """Element by element, of an odd number of tensors, by minima and maxima alone.

    Of any `len(items) // 2 + 2` items, neither the least nor the greatest is needed to find the median of them all.
    So both are dropped, and another item is taken in, until one is left.
    """
    held, waiting = list(items[: len(items) // 2 + 1]), items[len(items) // 2 + 1 :]
    for item in waiting:
        low, high = torch.minimum(held[0], item), torch.maximum(held[0], item)
        between = []
        for other in held[1:]:
            between.append(other.clamp(low, high))
            torch.minimum(low, other, out=low)
            torch.maximum(high, other, out=high)
        held = between
    return held[0]


class Median(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, width: int) -> Tensor:
        median = _median(shifts(values, width))
        ctx.save_for_backward(values, median)
        ctx.width = width
        return median

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        values, median = ctx.saved_tensors
        half, samples = ctx.width // 2, values.shape[1]
        shifted = shifts(values, ctx.width)
        total = values.new_zeros(len(values), samples + 2 * half)
        unclaimed, claimed = gradient.clone(), torch.empty_like(values)
        for place in sorted(range(ctx.width), key=lambda place: abs(place - half)):
            torch.eq(shifted[place], median, out=claimed).mul_(unclaimed)
            total[:, place : place + samples] += claimed
            unclaimed -= claimed
        return total[:, half : half + samples], None
