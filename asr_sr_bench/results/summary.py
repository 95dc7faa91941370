"""From a cell's records to its row of results.csv."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import numpy as np
from torchmetrics import MetricCollection

from asr_sr_bench.metrics.records import DISTORTIONS, MEANS, RATES, RATIOS, mostly_errors, record_metrics
from asr_sr_bench.metrics.statistics import bootstrap, crossed_interval
from asr_sr_bench.records import Record, Row, value_of
from asr_sr_bench.results.rates import Rate, share_interval, speakers_of, worst_counts
from asr_sr_bench.results.store import Cell
from asr_sr_bench.tasks.measures import SIDES, TASKS, Measure


@dataclass(frozen=True)
class CellResult:
    """A cell with its records and its figures.

    Attributes:
        records: every stored record, errors included.
        row: its line of results.csv. Undefined measures are absent, and all are in a cell made mostly of errors.
        items: the key of each record's utterance, which tells apart two corpora's utterances of one id.
        det: for a trial list, the points (FAR, FRR) of its curve.
    """

    cell: Cell
    records: list[Record]
    row: Row
    items: Sequence[str] = ()
    det: Sequence[Sequence[float]] = ()

    @property
    def judged(self) -> list[Record]:
        """The records that have a verdict."""
        return _judged(self.records)

    @property
    def by_item(self) -> dict[str, Record]:
        return dict(zip(self.items, self.records, strict=True))

    @property
    def has_figures(self) -> bool:
        return "success_rate" in self.row

    @property
    def not_run(self) -> int:
        """The utterances that have no record yet."""
        return len(self.cell.items) - len(self.records)

    @property
    def missing(self) -> int:
        """The utterances that have an error or no record."""
        return sum("error" in record for record in self.records) + self.not_run


def summarise(cell: Cell, records: list[Record], items: Sequence[str] = ()) -> CellResult:
    """Every mean covers all judged utterances on which the measure is defined, failed attacks included."""
    judged, metrics = _judged(records), _metrics()
    row: Row = {**cell.columns, "n": len(judged), "errors": sum("error" in record for record in records)}
    if aside := sum(bool(record.get("set_aside")) for record in records):
        row["set_aside"] = aside
    if judged and not mostly_errors(len(judged), row["errors"]):
        metrics.reset()
        metrics.update(judged)
        row |= {name: float(value) for name, value in metrics.compute().items() if not math.isnan(value)}
        if not all("leaderboard_words" in record for record in judged):  # those that have it are no fair sample
            row = {name: value for name, value in row.items() if not name.endswith("_leaderboard_wer")}
        row |= _intervals(judged, row) | _over_sites(judged) | _transferred(cell, judged)
        row |= _balanced(TASKS[cell.task].ranks_by, judged)
        if "l0" in row:
            row["unchanged"] = sum(record.get("l0") == 0 for record in judged)
        for name in DISTORTIONS:
            if undefined := sum(name in record and value_of(record, name) is None for record in judged):
                row[f"{name}_undefined"] = undefined
    return CellResult(cell, records, row | {"note": cell.traits.note or None}, items)


def _balanced(measure: Measure, records: Sequence[Record]) -> Row:
    """The columns of a measure that weighs imposters and enrolled speakers alike. It needs both."""
    columns: Row = {}
    for side in SIDES:
        counts = list(worst_counts(measure, {record["id"]: [record] for record in records}, side).values())
        if len({count.imposter for count in counts}) == 2:
            columns |= Rate.of(measure, counts).columns(measure.column(side))
    return columns


@cache
def _metrics() -> MetricCollection:
    return record_metrics(sync_on_compute=False)


def _judged(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.get("success") is not None]


def _intervals(records: Sequence[Record], row: Row) -> Row:
    def column(name: str) -> list[float]:
        return [value_of(record, name) for record in records if record.get(name) is not None]

    def speakers(name: str) -> list[tuple[str, str] | None]:
        return [speakers_of(record) for record in records if record.get(name) is not None]

    bounds = {name: share_interval(column(MEANS[name]), speakers(MEANS[name])) for name in RATES if name in row}
    for name, (errors, size) in RATIOS.items():
        if name in row:
            counted = [record for record in records if value_of(record, size)]
            bounds[name] = bootstrap(
                [[value_of(record, part) for record in counted] for part in (errors, size)], np.divide
            )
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


def _over_sites(records: Sequence[Record]) -> Row:
    """For clips that were each heard in several rooms. The interval of success resamples both speakers and sites."""
    if not all("success_by_site" in record for record in records):
        return {}
    heard = [
        (record.get("speaker", record["id"]), site, share * draws, draws)
        for record in records
        for site, (share, draws) in json.loads(record["success_by_site"]).items()
    ]
    speakers, sites, successes, draws = zip(*heard, strict=True)
    low, high = crossed_interval(successes, draws, speakers, sites)
    majority = fmean(record["success"] >= 0.5 for record in records)
    return {"success_rate_low": low, "success_rate_high": high, "majority_success_rate": majority}


def _transferred(cell: Cell, records: Sequence[Record]) -> Row:
    """Success among the utterances that the target got right, and among those of them that broke the surrogate."""
    if cell.mode != "transfer" and not (cell.traits.control and cell.attack == "random"):
        return {}
    right = [record for record in records if record["clean_correct"] > 0.5 or "words" in record]
    broke = [record for record in right if record.get("broke_surrogate")]
    row: Row = {}
    for name, own in (("transfer", right), ("conditional_transfer", broke)):
        row |= {f"{name}_n": len(own), f"{name}_rate": fmean(record["success"] for record in own)} if own else {}
    return row
