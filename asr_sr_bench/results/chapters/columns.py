"""Cells' figures as tables have them."""

from collections.abc import Iterable, Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import ACCURACY, SUCCESS, Measure, Side
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.chapters.parts import Table
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, is_clean, mode, of_row, on_corpus, targeted
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital

_MEANS = {
    "masking_loss": ("Masking loss", ".3g"),
    "audible_share": ("Bins above", ".2%"),
    "audible_excess_db": ("By (dB)", ".1f"),
    "snr_db": ("SNR (dB)", ".1f"),
    "pesq": ("PESQ", ".2f"),
    "stoi": ("STOI", ".2f"),
    "queries": ("Queries", ".0f"),
    "majority_success_rate": ("In half the draws or more", ".1%"),
    "fitted_success": ("Where it was fitted", ".1%"),
    "empty": ("Empty", ".1%"),
    "heard_words": ("Words a clip", ".1f"),
    "clean_abstained": ("Abstains", ".1%"),
    "actual_dcf": ("Actual DCF", ".3f"),
}
"""The heading and the format of each column of results.csv that tables show without an interval."""


def cell_table(name: str, caption: str, figures: Iterable[tuple[CellResult, Row]]) -> Table:
    """A row for each cell, with its names in front. A model, task, defense or seed that all share is in the caption."""
    rows, subjects, shared = [], [], []
    for result, row in figures:
        rows.append(_names(result) | row)
        subjects.append(result.cell.name)
    for column in ("Model", "Task", "Defense", "Seed"):
        values = {row[column] for row in rows}
        if len(values) == 1 and None not in values:
            shared.append(f"{column.lower()} {values.pop()}")
            rows = [row | {column: None} for row in rows]
    return Table(name, f"{caption}: {', '.join(shared)}" if shared else caption, rows, subjects)


def _names(result: CellResult) -> Row:
    """The mode is left out where the attacker has nothing to adapt to."""
    cell = result.cell
    names: Row = dict.fromkeys(("Model", "Task", "Defense", "Attack", "Mode", "Budget", "Channel", "Seed"))
    names |= {"Model": cell.label("model"), "Task": cell.task, "Defense": cell.label("defense")}
    if attacked(result):
        can_adapt = cell.defense != UNDEFENDED or cell.channel != NO_CHANNEL or cell.mode == "transfer"
        names |= {"Attack": cell.label("attack"), "Mode": mode(result) if can_adapt else None}
    if cell.channel != NO_CHANNEL or is_clean(result):
        names["Channel"] = "clean audio" if is_clean(result) else cell.label("channel")
    return names | {"Budget": cell.traits.budget, "Seed": cell.params["seed"] if "seed" in cell.swept else None}


def formatted(value: float | Estimate | None, form: str = "") -> str | None:
    """An estimate comes with its interval. None stays None, so that a column without figures is left out."""
    return None if value is None else format(value, form)


def rate(result: CellResult | None, measure: Measure, side: Side = "adversarial") -> str | None:
    """A cell's estimate, with its interval."""
    return formatted(result.estimate(measure, side)) if result else None


def rates(result: CellResult, measures: Sequence[Measure], side: Side = "adversarial") -> Row:
    """A column for each measure."""
    return {heading(measure, side): rate(result, measure, side) for measure in measures}


def heading(measure: Measure, side: Side) -> str:
    return f"Clean {measure.title}" if side == "clean" else capital(measure.title)


def means(result: CellResult, *columns: str, prefix: str = "") -> Row:
    """Some columns of results.csv, each under its heading. `prefix` comes before their names there."""
    row: Row = {}
    for name in columns:
        title, form = _MEANS[name]
        row[title] = formatted(result.row.get(prefix + name), form)
        if name == "pesq":
            row["Clips with PESQ and STOI"] = result.perceptual_n
    return row


def r1(result: CellResult) -> str | None:
    """A cell's R1 with its interval, if its task is ranked by accuracy."""
    return formatted(of_row(result.row, "r1")) if result.cell.declared.ranks_by == ACCURACY else None


def counts(result: CellResult) -> Row:
    """How many items its figures rest on, and how many they lack."""
    figure = result.estimate(result.cell.declared.ranks_by, "adversarial")
    judged = figure.n if figure else result.row["n"]
    return {"n": judged, "Errors": result.row["errors"] or None, "Not run": result.not_run or None}


def counts_and_note(result: CellResult) -> Row:
    return counts(result) | {"Note": result.cell.traits.note}


def attack_measures(result: CellResult) -> Sequence[Measure]:
    """What tells how an attack did. The task's measures say little of a targeted one, or of a generator."""
    return [SUCCESS] if targeted(result) or not on_corpus(result) else result.cell.declared.all


def file_name(title: str, measure: Measure, measures: Sequence[Measure]) -> str:
    """The files of a task's further measures are told apart by those measures' names."""
    return title if measure == measures[0] else f"{title} {measure.name}"
