"""TorchMetrics over per-utterance records. Sums are kept and divided once, so batches and ranks weigh nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


def mostly_errors(judged: int, errors: int) -> bool:
    """Whether too few utterances have a verdict for a figure. Those few are seldom a fair sample."""
    return errors > judged


class Ratio(Metric):
    """One column's sum over another's (WER), or over the count (a mean). NaN if no record defines all its columns."""

    full_state_update = False
    sums: Tensor

    def __init__(self, *columns: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns = columns
        self.add_state("sums", torch.zeros(len(columns) + 1, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, records: Sequence[Mapping[str, Any]]) -> None:
        having = [record for record in records if self.columns[0] in record]  # most columns are other tasks'
        rows = [[*map(record.get, self.columns), 1] for record in having]
        if defined := [row for row in rows if None not in row]:
            self.sums += self.sums.new_tensor(defined).sum(dim=0)

    def compute(self) -> Tensor:
        return self.sums[0] / self.sums[1]


class R1(Ratio):
    """The harmonic mean of clean and adversarial accuracy; 0 when both are."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__("clean_correct", "correct", **kwargs)

    def compute(self) -> Tensor:
        clean, adversarial = self.sums[:2] / self.sums[2]
        return 2 * clean * adversarial / (clean + adversarial).clamp_min(torch.finfo(torch.float64).tiny)
