"""From a cell's records to its row of results.csv."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from statistics import fmean

from torchmetrics import MetricCollection

from asr_sr_bench.common.records import Record, Row, value_of
from asr_sr_bench.measures import SIDES, SUCCESS, Measure, Side
from asr_sr_bench.measures.labels import kind_of
from asr_sr_bench.measures.word_errors import LEADERBOARD_WER
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.metrics.statistics import crossed_interval
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.metrics import cell_metrics, figures
from asr_sr_bench.results.rates import Estimate, counts_of

SUMMARY_COLUMNS = {
    "n": "the items that have a verdict",
    "errors": "the items that have an error instead; if they outnumber the verdicts, the cell has no figures",
    "set_aside": "the sentences that count in no rate",
    "flags": "the self-checks that fired",
    "note": "a remark on the cell",
    "r1": "the harmonic mean of the clean and the adversarial accuracy",
    "worst_case_accuracy": "the accuracy when each item counts by its worse mode",
    "majority_success_rate": "the share of the clips whose attack succeeds in at least half of its draws of rooms",
    "transfer_rate": "a transfer attack's success on the clips that the target got right",
    "conditional_transfer_rate": "the transfer rate on only the clips that fooled the models of `crafted_on`",
    **dict.fromkeys(("transfer_n", "conditional_transfer_n"), "the clips behind the two transfer rates"),
    "unchanged": "the clips that the attack left as they were",
    "perceptual_n": "the clips on which PESQ and STOI were taken",
    "run": "the run that a cell came from, under `compare`",
}
"""The meanings of the columns of results.csv that belong to no measure, list or mean."""
_DISTORTIONS = ("l0", "l1", "l2", "linf", "snr_db", "peak_snr_db", "pesq", "stoi")


@dataclass(frozen=True)
class CellResult:
    """A cell with its records and its figures.

    Attributes:
        records: every stored record, errors included.
        row: its line of results.csv. Undefined measures are absent, and all are in a cell made mostly of errors.
        items: the key of each record's utterance, which tells apart two corpora's utterances of one id.
        det: for a trial list, the points (FAR, FRR) of its curve.
        estimates: of its measures, by their columns in `row`.
        spoofs: for each kind of spoof, its estimates by their columns in spoofs.csv.
        checks: what the checks for a detector's shortcuts found.
    """

    cell: Cell
    records: list[Record]
    row: Row
    items: Sequence[str] = ()
    det: Sequence[Sequence[float]] = ()
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    spoofs: Mapping[str, Mapping[str, Estimate]] = field(default_factory=dict)
    checks: Row = field(default_factory=dict)

    def estimate(self, measure: Measure, side: Side) -> Estimate | None:
        """The measure from all of the cell's evidence, as results.csv and every view have it. None if it has none.

        Example:
            rejected = load_run("runs/audit").results[0].estimate(FRR, "clean")
        """
        estimates = self.spoofs.get(measure.kind, {}) if measure.kind else self.estimates
        return estimates.get(measure.column(side))

    def each_kind(self, measures: Iterable[Measure]) -> list[Measure]:
        """The measures, with one for each of its kinds of spoof in the place of any that is led by the worst."""
        each = ([*map(measure.of_kind, self.spoofs)] if measure.by_kind else [measure] for measure in measures)
        return [measure for own in each for measure in own]

    @property
    def spoof_rows(self) -> list[Row]:
        """Its rows of spoofs.csv."""
        rows = []
        for kind, estimates in self.spoofs.items():
            row = {**self.cell.columns, "spoof": kind}
            for column, estimate in estimates.items():
                row |= estimate.columns(column) | {f"{column}_n": estimate.n}
            rows.append(row)
        return rows

    @property
    def judged(self) -> list[Record]:
        """The records that have a verdict."""
        return _judged(self.records)

    @property
    def by_item(self) -> dict[str, Record]:
        return dict(zip(self.items, self.records, strict=True))

    @property
    def judged_by_item(self) -> dict[str, Record]:
        return {item: record for item, record in self.by_item.items() if record.get("success") is not None}

    @property
    def has_figures(self) -> bool:
        return "success_rate" in self.row

    @property
    def perceptual_n(self) -> int | None:
        """On how many clips PESQ and STOI were taken, if that is only a sample of the judged ones."""
        taken = self.row.get("perceptual_n")
        return taken if taken != self.row["n"] else None

    @property
    def not_run(self) -> int:
        """The utterances that have no record yet."""
        return len(self.cell.items) - len(self.records)

    @property
    def missing(self) -> int:
        """The utterances that have an error or no record."""
        return sum("error" in record for record in self.records) + self.not_run


def summarise(cell: Cell, records: list[Record], items: Sequence[str] = ()) -> CellResult:
    """A cell's figures. A mean covers all judged utterances on which it is defined, failed attacks included."""
    judged, estimates = _judged(records), {}
    row: Row = {**cell.columns, "n": len(judged), "errors": sum("error" in record for record in records)}
    if aside := sum(bool(record.get("set_aside")) for record in records):
        row["set_aside"] = aside
    if judged and not mostly_errors(len(judged), row["errors"]):
        measures = cell.declared.estimated
        if not all(LEADERBOARD_WER.columns.size in record for record in judged):  # the rest are no fair sample
            measures = tuple(measure for measure in measures if measure != LEADERBOARD_WER)
        row |= figures(_metrics(measures), judged)
        for measure, side in product(measures, SIDES):
            if measure.column(side) in row and (counts := counts_of(measure, judged, side)):
                estimates[measure.column(side)] = Estimate.of(measure, counts)
        if all("success_by_site" in record for record in judged):
            estimates[SUCCESS.name] = _over_sites(estimates[SUCCESS.name], judged)
            row["majority_success_rate"] = fmean(record["success"] >= 0.5 for record in judged)
        for column, estimate in estimates.items():
            row |= estimate.columns(column)
        row |= _r1_interval(row) | _transferred(cell, judged) | _undefined(judged)
        if listened := sum("pesq" in record for record in judged):
            row["perceptual_n"] = listened
        if "l0" in row:
            row["unchanged"] = sum(record.get("l0") == 0 for record in judged)
    result = CellResult(cell, records, row | {"note": cell.traits.note or None}, items, estimates=estimates)
    return led_by_the_worst(replace(result, spoofs=_by_kind(cell, judged))) if result.has_figures else result


def _by_kind(cell: Cell, records: Sequence[Record]) -> dict[str, dict[str, Estimate]]:
    spoofs: dict[str, dict[str, Estimate]] = {}
    for measure in (measure for measure in cell.declared.estimated if measure.by_kind):
        for kind, side in product(sorted({kind_of(record["label"]) for record in records} - {""}), SIDES):
            if counts := counts_of(measure.of_kind(kind), records, side):
                spoofs.setdefault(kind, {})[measure.column(side)] = Estimate.of(measure.of_kind(kind), counts)
    return spoofs


def led_by_the_worst(result: CellResult) -> CellResult:
    """The result, with the figures and the name of its worst kind of spoof."""
    row, estimates = dict(result.row), dict(result.estimates)
    for measure, side in product((measure for measure in result.cell.declared.estimated if measure.by_kind), SIDES):
        column = measure.column(side)
        if own := {kind: figures[column] for kind, figures in result.spoofs.items() if column in figures}:
            estimates[column] = Estimate.worst(list(own.values()))
            row |= estimates[column].columns(column) | {f"{column}_kind": max(own, key=lambda kind: own[kind].value)}
    return replace(result, row=row, estimates=estimates)


@lru_cache(maxsize=16)
def _metrics(measures: tuple[Measure, ...]) -> MetricCollection:
    return cell_metrics(measures, sync_on_compute=False)


def _judged(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.get("success") is not None]


def _r1_interval(row: Row) -> Row:
    """R1 rises with both accuracies, so their bounds give it a wide but safe interval, even when one is 0."""
    if "r1" not in row:
        return {}
    bounds: Row = {}
    for end in ("low", "high"):
        clean, attacked = row[f"clean_accuracy_{end}"], row[f"adversarial_accuracy_{end}"]
        bounds[f"r1_{end}"] = 2 * clean * attacked / (clean + attacked) if clean + attacked else 0.0
    return bounds


def _undefined(records: Sequence[Record]) -> Row:
    """On how many utterances each distortion could not be measured."""
    counts = {name: sum(name in r and value_of(r, name) is None for r in records) for name in _DISTORTIONS}
    return {f"{name}_undefined": count for name, count in counts.items() if count}


def _over_sites(success: Estimate, records: Sequence[Record]) -> Estimate:
    """For clips that were each heard in several rooms, the interval resamples both speakers and sites."""
    heard = [
        (record.get("speaker", record["id"]), site, share * draws, draws)
        for record in records
        for site, (share, draws) in json.loads(record["success_by_site"]).items()
    ]
    speakers, sites, successes, draws = zip(*heard, strict=True)
    low, high = crossed_interval(successes, draws, speakers, sites)
    return replace(success, low=low, high=high)


def _transferred(cell: Cell, records: Sequence[Record]) -> Row:
    """Success among the utterances that the target got right, and among those of them that broke the surrogate."""
    if cell.mode != "transfer" and not (cell.traits.control and cell.attack == "random"):
        return {}
    by_words = bool(cell.declared.ranks_by.per)  # such an attack succeeds only by adding errors
    right = [record for record in records if by_words or record["clean_correct"] > 0.5]
    broke = [record for record in right if record.get("broke_surrogate")]
    row: Row = {}
    for name, own in (("transfer", right), ("conditional_transfer", broke)):
        if own:
            row |= {f"{name}_n": len(own), f"{name}_rate": fmean(record["success"] for record in own)}
    return row
