"""From a cell's records to its row of results.csv."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from torchmetrics import MetricCollection

from asr_sr_bench.metrics.records import DISTORTIONS, MEANS, RATES, RATIOS, record_metrics
from asr_sr_bench.metrics.statistics import bootstrap, wilson
from asr_sr_bench.results.store import Cell, Record


@dataclass(frozen=True)
class CellResult:
    """Attributes:
    records: every stored record, errors included.
    row: its line of results.csv. Undefined measures are absent.
    """

    cell: Cell
    records: list[Record]
    row: Record

    @property
    def judged(self) -> list[Record]:
        """The records that have a verdict."""
        return _judged(self.records)


def summarise(cell: Cell, records: list[Record]) -> CellResult:
    """Every mean covers all judged utterances on which the measure is defined, failed attacks included."""
    judged, metrics = _judged(records), _metrics()
    row: Record = {**cell.columns, "n": len(judged), "errors": sum("error" in record for record in records)}
    if aside := sum(bool(record.get("set_aside")) for record in records):
        row["set_aside"] = aside
    if judged:
        metrics.reset()
        metrics.update(judged)
        row |= {name: float(value) for name, value in metrics.compute().items() if not math.isnan(value)}
        row |= _intervals(judged, row)
        if "l0" in row:
            row["unchanged"] = sum(record.get("l0") == 0 for record in judged)
        for name in DISTORTIONS:
            if undefined := sum(name in record and record[name] is None for record in judged):
                row[f"{name}_undefined"] = undefined
    return CellResult(cell, records, row | {"note": cell.traits.get("note") or None})


@cache
def _metrics() -> MetricCollection:
    return record_metrics(sync_on_compute=False)


def _judged(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.get("success") is not None]


def _intervals(records: Sequence[Record], row: Record) -> Record:
    def column(name: str) -> list[float]:
        return [record[name] for record in records if record.get(name) is not None]

    bounds = {name: wilson(column(MEANS[name])) for name in RATES if name in row}
    bounds |= {name: bootstrap([*map(column, pair)], np.divide) for name, pair in RATIOS.items() if name in row}
    if "r1" in row:
        # R1 rises with both accuracies, so their bounds give it a wide but safe interval, even when one is 0.
        ends = zip(bounds["clean_accuracy"], bounds["adversarial_accuracy"], strict=True)
        low, high = (2 * clean * attacked / (clean + attacked) if clean + attacked else 0.0 for clean, attacked in ends)
        bounds["r1"] = (low, high)
    return {
        f"{name}_{end}": value
        for name, pair in bounds.items()
        for end, value in zip(("low", "high"), pair, strict=True)
    }
