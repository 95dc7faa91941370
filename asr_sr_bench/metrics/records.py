"""TorchMetrics over per-utterance records. Sums are kept and divided once, so batches and ranks weigh nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

Records = Sequence[Mapping[str, Any]]

DISTORTIONS = ("l0", "l1", "l2", "linf", "snr_db", "peak_snr_db", "pesq", "stoi")
_MASKING = ("masking_loss", "audible_share", "audible_excess_db")
MEANS = (
    *DISTORTIONS,
    *_MASKING,
    *(f"first_stage_{name}" for name in ("success", *_MASKING, "snr_db", "pesq")),
    *("fitted_success", "validation_success", "fitting_queries", "empty", "heard_words", "queries", "margin"),
    *("defense_l2", "threshold", "eer", "added_words", "clean_abstained", "abstained"),
    *("set_overlap", "queries_to_first", "syntheses", "seconds", "naturalness"),
    *("spectrogram_distance", "raw_distance", "embedding_distance"),
)
"""The columns whose plain mean results.csv has. They describe an attack or a system, and rank nothing."""


def mostly_errors(judged: int, errors: int) -> bool:
    """Whether too few utterances have a verdict for a figure. Those few are seldom a fair sample."""
    return errors > judged


class _Sums(Metric):
    """The sums of some columns, and a count, over the records in which all of them are defined."""

    full_state_update = False
    sums: Tensor

    def __init__(self, *columns: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns = columns
        self.add_state("sums", torch.zeros(len(columns) + 1, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, records: Records) -> None:
        having = [record for record in records if self.columns[0] in record]  # most columns are other tasks'
        rows = [[*map(record.get, self.columns), 1] for record in having]
        if defined := [row for row in rows if None not in row]:
            self.sums += self.sums.new_tensor(defined).sum(dim=0)


class Ratio(_Sums):
    """One column's sum over another's (WER, CER), or over the count (a mean). NaN if no utterance defines it."""

    def compute(self) -> Tensor:
        return self.sums[0] / self.sums[1]


class R1(_Sums):
    """The harmonic mean of clean and adversarial accuracy; 0 when both are."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__("clean_correct", "correct", **kwargs)

    def compute(self) -> Tensor:
        clean, adversarial = self.sums[:2] / self.sums[2]
        return 2 * clean * adversarial / (clean + adversarial).clamp_min(torch.finfo(torch.float64).tiny)
