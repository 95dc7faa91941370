"""Whom a system fails for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.results.chapters.columns import heading, of_row, point, printed, system_name
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Series, Table
from asr_sr_bench.results.findings.wording import capital
from asr_sr_bench.results.grouping import attacked, declared, distinct, exposed, group, mode
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult

_SHOWN, _MOST_DRAWN = 3, 12
_TEXT = (
    "On clean audio, and in the cells where the system does worst. A gap is log2 of a group's error rate over that of "
    "all the others: 0 is parity, and 1 is twice the errors. Intervals resample speakers. One gap in 20 is clear by "
    "chance, and a gap may come from the texts or the microphones. groups.csv has every figure."
)


@dataclass(frozen=True)
class _Breakdown:
    """One cell's rows of groups.csv, read on clean audio or under its condition."""

    result: CellResult
    side: Side
    rows: Sequence[Row]

    @property
    def name(self) -> str:
        if self.side == "clean":
            return "clean audio"
        cell = self.result.cell
        parts = [part for part in cell.setting if part.startswith("channel")]
        if attacked(self.result):
            parts.insert(0, f"{cell.label('attack')} ({mode(self.result)})")
        return ", ".join(parts)


def by_group(run: Run) -> Chapter:
    """A table and a plot for each system and each column of `group_by`."""
    rows_of = {id(result): rows for result, rows in zip(run.results, run.group_rows, strict=True)}
    tables, charts = [], []
    for system, cells in group((r for r in distinct(run.results) if rows_of[id(r)]), system_name).items():
        measure = declared(cells[0]).ranks_by
        changed = [result for result in cells if attacked(result) or exposed(result)]
        changed.sort(key=lambda result: -badness(measure, result.row.get(measure.column("adversarial"), 0)))
        fullest = max(cells, key=lambda result: (result.row["n"], not (attacked(result) or exposed(result))))
        shown = [_Breakdown(fullest, "clean", rows_of[id(fullest)])]
        shown += [_Breakdown(result, "adversarial", rows_of[id(result)]) for result in changed[:_SHOWN]]
        for column in cells[0].cell.group_by:
            own = [replace(each, rows=[row for row in each.rows if row["group_by"] == column]) for each in shown]
            tables.append(_table(f"{system}: by {column}", own, measure))
            if 1 < len(own[0].rows) <= _MOST_DRAWN:
                charts += _plot(f"{system}: by {column}", column, own, measure).legible()
    return Chapter("groups", "Groups", _TEXT, tables, charts)


def group_subject(cell: str, column: str, name: str) -> str:
    """What a group's row on clean audio is about."""
    return f"{cell} | {column} {name}"


def _table(title: str, breakdowns: Sequence[_Breakdown], measure: Measure) -> Table:
    clean = breakdowns[0]
    subjects = [group_subject(clean.result.cell.name, row["group_by"], row["group"]) for row in clean.rows]
    rows = [_row(each, row, measure) for each in breakdowns for row in each.rows]
    return Table(f"groups {title}", title, rows, subjects)


def _row(breakdown: _Breakdown, row: Row, measure: Measure) -> Row:
    is_clean = breakdown.side == "clean"
    return {
        "Under": breakdown.name,
        "Group": row["group"],
        heading(measure, "adversarial"): printed(of_row(row, measure.column(breakdown.side))),
        "Gap": _gap(row, "clean_gap" if is_clean else "gap"),
        "Its change": None if is_clean else _gap(row, "gap_change"),
        "n": row["n"],
        "Speakers": row["speakers"],
        "Errors": row["errors"] or None,
        "Note": row["note"],
    }


def _gap(row: Row, column: str) -> str | None:
    gap = of_row(row, column)
    if gap is None:
        return None
    return f"{gap.value:+.2f}" if gap.low is None else f"{gap.value:+.2f} ({gap.low:+.2f} to {gap.high:+.2f})"


def _plot(title: str, column: str, breakdowns: Sequence[_Breakdown], measure: Measure) -> Plot:
    series = []
    for each in breakdowns:
        figures = {row["group"]: of_row(row, measure.column(each.side)) for row in each.rows}
        series.append(Series(each.name, [point(name, figure) for name, figure in figures.items() if figure]))
    caption = f"{title}: {measure.title} with 95% intervals"
    return Plot(f"groups {title}", caption, column, capital(measure.title), series, whiskers=True)
