"""Average smoothing (AS) and median smoothing (MS), over centred windows with zeros beyond each utterance's ends."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.defenses.linear import apply_linear
from asr_sr_bench.errors import require

_WIDEST = 101


class _Smoothing(Defense):
    def __init__(self, width: int) -> None:
        super().__init__()
        require(
            1 <= width <= _WIDEST and width % 2 == 1,
            f"the smoothing width is {width}, but must be an odd number of samples from 1 to {_WIDEST}",
        )
        self.width = width


class AverageSmoothing(_Smoothing):
    """The mean of `width` samples."""

    def __init__(self, width: int = 17) -> None:
        super().__init__(width)

    def forward(self, batch: Batch) -> Batch:
        return batch.with_values(apply_linear(batch, self._mean, self._mean))

    def _mean(self, values: Tensor) -> Tensor:
        total = torch.zeros_like(values)
        for shifted in _shifts(values, self.width):
            total += shifted
        return total.div_(self.width)


class MedianSmoothing(_Smoothing):
    """The median of `width` samples. Its gradient goes to that sample; among equals, to the one nearest the centre."""

    def __init__(self, width: int = 7) -> None:
        super().__init__(width)

    def forward(self, batch: Batch) -> Batch:
        # Past an utterance's end, most of a window is zero, and so is its median.
        return batch.with_values(_Median.apply(batch.masked().values, self.width))


def _shifts(values: Tensor, width: int) -> tuple[Tensor, ...]:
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


class _Median(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, width: int) -> Tensor:
        median = _median(_shifts(values, width))
        ctx.save_for_backward(values, median)
        ctx.width = width
        return median

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        values, median = ctx.saved_tensors
        half, samples = ctx.width // 2, values.shape[1]
        shifts = _shifts(values, ctx.width)
        total = values.new_zeros(len(values), samples + 2 * half)
        unclaimed, claimed = gradient.clone(), torch.empty_like(values)
        for place in sorted(range(ctx.width), key=lambda place: abs(place - half)):
            torch.eq(shifts[place], median, out=claimed).mul_(unclaimed)
            total[:, place : place + samples] += claimed
            unclaimed -= claimed
        return total[:, half : half + samples], None
