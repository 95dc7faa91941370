"""Whom a system fails for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from asr_sr_bench.records import Row
from asr_sr_bench.report.charts import Plot, Point, Series
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.tables import Table, formatted
from asr_sr_bench.results.conditions import system_name
from asr_sr_bench.results.grouping import attacked, declared, distinct, exposed, group, mode
from asr_sr_bench.results.rates import Rate, badness
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import Measure, Side

_CLEAN = "clean audio"
_SHOWN, _MOST_DRAWN = 3, 12
_TEXT = (
    "A gap is log2 of a group's error rate over that of all the others: 0 is parity, and 1 is twice the errors. "
    "Intervals resample speakers. One gap in 20 is clear by chance, and a gap may come from the texts or the "
    "microphones. groups.csv has every figure."
)


@dataclass(frozen=True)
class _View:
    """The groups of one column, on clean audio or in one cell."""

    name: str
    side: Side
    rows: list[Row]


def by_group(run: Run) -> Finding:
    finding = Finding("Groups", _TEXT, [])
    rows_of = {id(result): rows for result, rows in zip(run.results, run.group_rows, strict=True)}
    for system, cells in group((r for r in distinct(run.results) if rows_of[id(r)]), system_name).items():
        measure, fullest = declared(cells[0]).ranks_by, max(cells, key=lambda result: result.row["n"])
        changed = [result for result in cells if attacked(result) or exposed(result)]
        changed.sort(key=lambda result: -badness(measure, result.row.get(measure.column("adversarial"), 0)))
        views = [_View(_CLEAN, "clean", rows_of[id(fullest)])]
        views += [_View(_name(result), "adversarial", rows_of[id(result)]) for result in changed]
        for column in cells[0].cell.group_by:
            own = [replace(view, rows=[row for row in view.rows if row["group_by"] == column]) for view in views]
            _add(finding, f"{system}: by {column}", column, own, measure)
    return finding


def _add(finding: Finding, title: str, column: str, views: Sequence[_View], measure: Measure) -> None:
    def lines(shown: Sequence[_View]) -> list[dict[str, Any]]:
        return [_line(view.name, row, measure, view.side) for view in shown for row in view.rows]

    worst = views[: 1 + _SHOWN]
    cut = len(worst) < len(views)
    finding.tables.append(Table(f"groups {title}", title + (", clean and at its worst" if cut else ""), lines(worst)))
    if cut:
        finding.details.append(Table(f"all groups {title}", f"{title}, in every cell", lines(views)))
    series = [Series(view.name, _points(view.rows, measure.column(view.side))) for view in worst]
    if 1 < len(views[0].rows) <= _MOST_DRAWN and any(each.points for each in series):
        caption = f"{title}: {measure.title} with 95% intervals"
        finding.charts.append(Plot(f"groups {title}", caption, column, measure.title, series, whiskers=True))


def _name(result: CellResult) -> str:
    cell = result.cell
    attack = [f"{cell.label('attack')} ({mode(result)})"] if attacked(result) else []
    return ", ".join(attack + [part for part in cell.setting if part.startswith("channel")])


def _line(name: str, row: Row, measure: Measure, side: Side) -> dict[str, Any]:
    column = measure.column(side)
    figure = (
        str(Rate(row[column], row[f"{column}_low"], row[f"{column}_high"]))
        if f"{column}_low" in row
        else formatted(row.get(column), ".1%")
    )
    line = {"Under": name, "Group": row["group"], "n": row["n"], "Speakers": row["speakers"], measure.title: figure}
    gaps = (
        {"Gap": _gap(row, "clean_gap")}
        if side == "clean"
        else {"Gap": _gap(row, "gap"), "Its change": _gap(row, "gap_change")}
    )
    return line | gaps | {"Errors": row["errors"] or None, "Note": row["note"]}


def _gap(row: Row, name: str) -> str | None:
    interval = f" ({row[f'{name}_low']:+.2f} to {row[f'{name}_high']:+.2f})" if f"{name}_low" in row else ""
    return f"{row[name]:+.2f}{interval}" if name in row else None


def _points(rows: Sequence[Row], column: str) -> list[Point]:
    return [
        Point(
            row["group"], row[column], (row[f"{column}_low"], row[f"{column}_high"]) if f"{column}_low" in row else None
        )
        for row in rows
        if column in row
    ]
