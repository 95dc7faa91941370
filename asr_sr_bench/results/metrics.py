"""A cell's figures as TorchMetrics metrics, for a plain Trainer and for bench.py alike."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric, MetricCollection

from asr_sr_bench.common.records import AVERAGED, Record
from asr_sr_bench.measures import SIDES, Measure, Side
from asr_sr_bench.metrics.records import R1, Ratio
from asr_sr_bench.results.rates import counts_of, figure_of, totals


class MeasureMetric(Metric):
    """One side of a measure. NaN if no item has a part in it, or if a balanced one has met only one kind of item.

    >>> from asr_sr_bench.measures import WER
    >>> MeasureMetric(WER, "adversarial")([{"word_errors": 1, "words": 2}, {"word_errors": 0, "words": 6}]).item()
    0.125
    """

    full_state_update = False
    totals: Tensor

    def __init__(self, measure: Measure, side: Side, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.measure, self.side = measure, side
        self.add_state("totals", torch.zeros(1 + measure.balanced, 2, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, records: Sequence[Record]) -> None:
        self.totals += self.totals.new_tensor(totals(self.measure, counts_of(self.measure, records, self.side)))

    def compute(self) -> Tensor:
        if not self.totals[:, 1].all():
            return self.totals.new_tensor(torch.nan)
        return self.totals.new_tensor(figure_of(self.measure, self.totals.tolist()))


def cell_metrics(measures: Sequence[Measure], **kwargs: Any) -> MetricCollection:
    """A metric for each of these measures, and for each mean of what an attack cost, by its column in results.csv."""
    metrics: dict[str, Metric | MetricCollection] = {
        measure.column(side): MeasureMetric(measure, side, **kwargs)
        for measure in measures
        for side in SIDES
        if measure.column(side) and not measure.by_kind  # the kinds are not known in advance
    }
    means = {name: Ratio(name, **kwargs) for name in AVERAGED}
    return MetricCollection({**metrics, **means, "r1": R1(**kwargs)}, compute_groups=False)


def figures(metrics: MetricCollection, records: Sequence[Record]) -> dict[str, float]:
    """The figures that the records define. Under several ranks, each passes its own records and gets the whole."""
    metrics.reset()
    metrics.update(records)
    return {name: value.item() for name, value in metrics.compute().items() if not value.isnan()}
