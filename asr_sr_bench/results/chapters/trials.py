"""A trial list as a whole: its EER, its least cost and its DET curve."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import EER, FAR, FRR, Side
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.chapters.columns import formatted, means, rate
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Table
from asr_sr_bench.results.grouping import exposed, group, of_row
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import system_of

_MOST_CURVES = 16
_TEXT = (
    "With no attack. EER and minDCF cover every trial and need no threshold; their intervals resample speakers. FAR, "
    "FRR and the actual DCF (P = 0.01) are at the threshold that was fixed beforehand. They leave out any trials that "
    "set it, so the actual DCF can lie under the minDCF. Both costs are 1."
)


def whole_lists(results: Sequence[CellResult]) -> Chapter:
    """A row and a curve for each system, on clean audio and under each channel."""
    scored = [r for r in results if "trials" in r.row and FAR in r.cell.declared.shown]
    scored = [r for r in scored if exposed(r) or r.cell.channel == NO_CHANNEL]
    lists = [same[0] for same in group(scored, _name).values()]
    points = [Point(_name(result), far, frr) for result in lists[:_MOST_CURVES] for far, frr in result.det]
    plot = Plot("det", "Detection error trade-off", "False accepts", "False rejects", points, probit=True)
    table = Table("trial list", "The whole list", list(map(_row, lists)))
    return Chapter("verification", "Verification", _TEXT, [table], plot.legible())


def _name(result: CellResult) -> str:
    name = system_of(result.cell)
    return f"{name}, {result.cell.label('channel')}" if exposed(result) else name


def _row(result: CellResult) -> Row:
    side: Side = "adversarial" if exposed(result) else "clean"
    row = {"System": _name(result)} | {measure.title: rate(result, measure, side) for measure in (EER, FAR, FRR)}
    return row | {
        "minDCF, P = 0.01": cost(result, "min_dcf"),
        "minDCF, P = 0.05": cost(result, "min_dcf_05"),
        **means(result, "actual_dcf"),
        "Trials": result.row["trials"],
        "Errors": result.row["list_errors"] or None,
        "Scores": result.row["scores"],
    }


def cost(result: CellResult, column: str) -> str | None:
    """A detection cost, with its interval if it has one."""
    figure = of_row(result.row, column)
    if figure is None or figure.low is None:
        return formatted(result.row.get(column), ".3f")
    return f"{figure.value:.3f} ({figure.low:.3f}–{figure.high:.3f})"
