"""What channels alone do to each system, and which of several models to use under each."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import EER, Measure
from asr_sr_bench.measures.word_errors import CAPPED_WER
from asr_sr_bench.results.chapters.columns import counts, in_points, point, rate, rates, system_name
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Series, Table
from asr_sr_bench.results.effects import Effect
from asr_sr_bench.results.estimates import estimate
from asr_sr_bench.results.findings.wording import CLEAN, capital, channel_of, system_of
from asr_sr_bench.results.grouping import declared, distinct, exposed, group
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult

_CONDITIONS = (
    "Each system heard the same clips through each channel. The channel that hurts most comes first. The rise is that "
    "of the errors over clean audio, in points, with a 95% interval."
)
_CHOICE = "A model is named only where its lead over all the others is beyond chance."


def which_to_use(run: Run) -> Chapter:
    """Where several models met channels: a row for each condition, and a column for each system."""
    figures: dict[tuple[str, Measure], dict[str, str | None]] = {}
    for result in sorted(run.results, key=lambda result: result.row["n"]):  # the fullest cell has the last word
        measure, system = declared(result).ranks_by, system_of(result.cell)
        figures.setdefault((CLEAN, measure), {})[system] = rate(result, measure, "clean")
        if exposed(result):
            figures.setdefault((channel_of(result.cell), measure), {})[system] = rate(result, measure)
    rows: dict[Measure, list[Row]] = {}
    for finding in run.findings:
        if finding.kind == "choice" and finding.measure and (finding.condition, finding.measure) in figures:
            row = {"Condition": capital(finding.condition), **figures[finding.condition, finding.measure]}
            rows.setdefault(finding.measure, []).append(
                row | {"Use": finding.system if finding.is_sure else "not settled"}
            )
    tables = [
        Table(f"which to use {measure.name}", f"Each model's {measure.title}, with 95% intervals", own)
        for measure, own in rows.items()
    ]
    return Chapter("which_to_use", "Which to use", _CHOICE, tables if any(map(exposed, run.results)) else [])


def everyday(run: Run) -> Chapter:
    """For each system, every channel at each of its severities."""
    effects = {id(each.result): each for each in run.effects if each.measure == declared(each.result).ranks_by}

    def harm(cells: Sequence[CellResult]) -> float:
        return max((effects[id(result)].rise.value for result in cells if id(result) in effects), default=-1.0)

    tables, charts = [], []
    heard = [result for result in distinct(run.results) if exposed(result) and declared(result).ranked]
    for system, cells in group(heard, system_name).items():
        channels = sorted(group(cells, lambda result: result.cell.channel).values(), key=harm, reverse=True)
        ordered = [result for own in channels for result in own]
        rows = [_row(result, effects.get(id(result))) for result in ordered]
        tables.append(Table(f"conditions {system}", system, rows, [result.cell.name for result in ordered]))
        charts += _curves(system, [own for own in channels if len(own) > 1])
    return Chapter("everyday_conditions", "Everyday conditions", _CONDITIONS, tables, charts)


def _row(result: CellResult, effect: Effect | None) -> Row:
    task = declared(result)
    row = {"Channel": result.cell.label("channel")} | rates(result, task.all)
    row["Rise"] = in_points(effect.rise.value, effect.rise.low, effect.rise.high) if effect else None
    row |= rates(result, task.shown, "clean")
    return row | rates(result, [CAPPED_WER, EER]) | counts(result) | {"Note": result.cell.traits.note}


def _curves(system: str, channels: Sequence[Sequence[CellResult]]) -> list[Plot]:
    """A line for each channel that was swept."""
    if not channels:
        return []
    measure, series = declared(channels[0][0]).ranks_by, []
    for cells in channels:
        figures = [(estimate(cells[0], measure, "clean"), 0)]
        figures += [(estimate(result, measure, "adversarial"), result.missing) for result in cells]
        points = [point(step, figure, errors) for step, (figure, errors) in enumerate(figures) if figure]
        series.append(Series(cells[0].cell.channel, points))
    caption = f"{system}: {measure.title} by severity, in the order given"
    axis = "Severity (0 is clean)"
    return Plot(f"severity {system}", caption, axis, capital(measure.title), series).legible()
