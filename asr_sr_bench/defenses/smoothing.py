"""Average smoothing (AS) and median smoothing (MS), over centred windows with zeros beyond each utterance's ends."""

import torch
from torch import Tensor

from asr_sr_bench._kernels.median import Median, shifts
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
        for shifted in shifts(values, self.width):
            total += shifted
        return total.div_(self.width)


class MedianSmoothing(_Smoothing):
    """The median of `width` samples. Its gradient goes to that sample; among equals, to the one nearest the centre."""

    def __init__(self, width: int = 7) -> None:
        super().__init__(width)

    def forward(self, batch: Batch) -> Batch:
        # Past an utterance's end, most of a window is zero, and so is its median.
        return batch.with_values(Median.apply(batch.masked().values, self.width))
