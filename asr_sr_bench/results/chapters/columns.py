"""A cell's figures as tables and plots have them."""

from collections.abc import Sequence
from typing import Any

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import SUCCESS, Measure, Side
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.chapters.parts import Point
from asr_sr_bench.results.estimates import Estimate, estimate
from asr_sr_bench.results.findings.wording import capital, system_of
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, declared, mode, on_corpus, targeted
from asr_sr_bench.results.summary import CellResult


def formatted(value: float | None, form: str) -> str | None:
    """None stays None, so that a column without figures is left out."""
    return None if value is None else format(value, form)


def printed(figure: Estimate | None) -> str | None:
    """With its interval."""
    return None if figure is None else str(figure)


def rate(result: CellResult | None, measure: Measure, side: Side = "adversarial") -> str | None:
    """A cell's estimate, with its interval."""
    return printed(estimate(result, measure, side)) if result else None


def rates(result: CellResult, measures: Sequence[Measure], side: Side = "adversarial") -> Row:
    """A column for each measure."""
    return {heading(measure, side): rate(result, measure, side) for measure in measures}


def heading(measure: Measure, side: Side) -> str:
    return f"Clean {measure.title}" if side == "clean" else capital(measure.title)


def of_row(row: Row, column: str) -> Estimate | None:
    """A figure that is no cell's measure, such as R1 or a group's rate."""
    if column not in row:
        return None
    return Estimate(row[column], row.get(f"{column}_low"), row.get(f"{column}_high"), row["n"])


def in_points(change: float, low: float | None, high: float | None) -> str:
    """A change of a rate, with its interval if it has one.

    >>> in_points(0.25, -0.01, 0.51), in_points(0.0, None, None)
    ('+25.0 (-1.0 to +51.0)', '+0.0')
    """
    if low is None or high is None:
        return f"{100 * change:+.1f}"
    return f"{100 * change:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def point(x: Any, figure: Estimate, errors: int = 0) -> Point:
    if figure.low is None or figure.high is None:
        return Point(x, figure.value, None, errors)
    return Point(x, figure.value, (figure.low, figure.high), errors)


def counts(result: CellResult) -> Row:
    """How many items its figures rest on, and how many they lack."""
    figure = estimate(result, declared(result).ranks_by, "adversarial")
    judged = figure.n if figure else result.row["n"]
    return {"n": judged, "Errors": result.row["errors"] or None, "Not run": result.not_run or None}


def system_name(result: CellResult) -> str:
    """The model with its defense and its task, as a caption."""
    return f"{system_of(result.cell)}, task {result.cell.task}"


def attack_names(result: CellResult) -> Row:
    """Empty without an attack. The mode is left out where the attacker has nothing to adapt to."""
    cell = result.cell
    if not attacked(result):
        return {"Attack": None, "Mode": None}
    can_adapt = cell.defense != UNDEFENDED or cell.channel != NO_CHANNEL or cell.mode == "transfer"
    return {"Attack": cell.label("attack"), "Mode": mode(result) if can_adapt else None}


def attack_measures(result: CellResult) -> Sequence[Measure]:
    """What tells how an attack did. The task's measures say little of a targeted one, or of a generator."""
    if targeted(result) or not on_corpus(result):
        return [SUCCESS]
    return declared(result).all


def file_name(title: str, measure: Measure, measures: Sequence[Measure]) -> str:
    """The files of a task's further measures are told apart by those measures' names."""
    return title if measure == measures[0] else f"{title} {measure.name}"
