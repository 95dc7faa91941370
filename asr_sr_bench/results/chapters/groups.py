"""Whom a system fails for."""

from collections.abc import Iterator, Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.measures.key_terms import KEY_TERMS, NUMBERS
from asr_sr_bench.results.chapters.columns import formatted, heading
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Table
from asr_sr_bench.results.grouping import distinct, fullest, group, is_clean, of_row
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, parts_met, system_name
from asr_sr_bench.tasks.description import TaskDescription

_SHOWN, _MOST_DRAWN = 3, 12
_TEXT = (
    "On clean audio, and in the cells where the system does worst. A gap is log2 of a group's error rate over that of "
    "all the others: 0 is parity, and 1 is twice the errors. Intervals resample speakers. One gap in 20 is clear by "
    "chance, and a gap may come from the texts or the microphones. groups.csv has every figure."
)


def by_group(run: Run) -> Chapter:
    """A table and a plot for each system and each column of `group_by`."""
    tables, charts = [], []
    for system, cells in group((r for r in distinct(run.results) if run.group_rows[r.cell]), system_name).items():
        measure, clean = cells[0].cell.declared.ranks_by, fullest(cells).cell
        for column in clean.group_by:
            rows, subjects, points = [], [], []
            for under, result, side in _breakdowns(cells, measure):
                for row in (row for row in run.group_rows[result.cell] if row["group_by"] == column):
                    rows.append({"Under": under} | _row(row, result.cell.declared, side))
                    if side == "clean":
                        subjects.append(group_subject(clean.name, column, row["group"]))
                    if figure := of_row(row, measure.column(side)):
                        points.append(Point.of(under, row["group"], figure))
            title = f"{system}: by {column}"
            tables.append(Table(f"groups {title}", title, rows, subjects))
            if 1 < len(subjects) <= _MOST_DRAWN:
                caption, label = f"{title}: {measure.title} with 95% intervals", capital(measure.title)
                charts += Plot(f"groups {title}", caption, column, label, points, whiskers=True).legible()
    return Chapter("groups", "Groups", _TEXT, tables, charts)


def group_subject(cell: str, column: str, name: str) -> str:
    """What a group's row on clean audio is about."""
    return f"{cell} | {column} {name}"


def _breakdowns(cells: Sequence[CellResult], measure: Measure) -> Iterator[tuple[str, CellResult, Side]]:
    """Clean audio and the worst few conditions, each with its name, and the cell and the side to read."""
    yield "clean audio", fullest(cells), "clean"
    changed = [result for result in cells if not is_clean(result)]
    changed.sort(key=lambda result: -badness(measure, result.row.get(measure.column("adversarial"), 0)))
    for result in changed[:_SHOWN]:
        yield ", ".join(parts_met(result)), result, "adversarial"


def _row(row: Row, task: TaskDescription, side: Side) -> Row:
    measure = task.ranks_by
    classes = [each for each in (KEY_TERMS, NUMBERS) if each in task.compared]
    return {
        "Group": row["group"],
        heading(measure, "adversarial"): formatted(of_row(row, measure.column(side))),
        "Gap": _gap(row, "clean_gap" if side == "clean" else "gap"),
        "Its change": None if side == "clean" else _gap(row, "gap_change"),
        **{heading(each, "adversarial"): formatted(of_row(row, each.column(side))) for each in classes},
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
