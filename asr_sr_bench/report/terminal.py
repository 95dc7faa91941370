"""The tables at the end of a run."""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from asr_sr_bench.common.files import writable
from asr_sr_bench.results.flags import FLAGS, evidence
from asr_sr_bench.results.grouping import attacked, declared, distinct, group, tested
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.summary import CellResult

_OF_ATTACKS = ("success_rate", "snr_db", "pesq")
_MOST_ROWS = 40
_LONGEST_WORD = 24


@dataclass(frozen=True)
class _Column:
    name: str
    heading: str
    form: str = ".1%"


def print_run(run: Run) -> None:
    """One table for each model and task, then what each flag that fired means."""
    console = _console()
    fired = [name for name in FLAGS if any(name in result.row["flags"].split() for result in run.results)]
    once = {id(result) for result in distinct(run.results)}
    shown = [result for result in run.results if attacked(result) or id(result) in once]
    for title, results in group(shown, tested).items():
        rows = list(map(_row, results))
        columns = [column for column in _columns(results) if any(column.name in row for row in rows)]
        names, lines = ["attack", "defense", "mode"] if any(map(attacked, results)) else ["defense"], []
        if any(result.cell.setting for result in results):
            names.append("setting")
        for result, row in zip(results, rows, strict=True):
            cell = result.cell
            named = {
                "attack": cell.label("attack"),
                "defense": cell.label("defense"),
                "setting": ", ".join(cell.setting),
            }
            named["mode"] = cell.mode if attacked(result) else ""
            labels = [named[name] for name in names]
            figures = [format(row[column.name], column.form) if column.name in row else "" for column in columns]
            flags = ",".join(str(fired.index(name) + 1) for name in result.row["flags"].split())
            lines.append([*labels, *figures, flags])
        console.print(f"\n{title}", style="bold")
        numeric = [column.heading for column in columns]
        _print_table(console, [*names, *numeric, "flags"], lines, numeric)
    for number, name in enumerate(fired, start=1):
        console.print(f"{number}. {name}: {FLAGS[name].meaning} {FLAGS[name].remedy}")
    for line in evidence(run.results):
        console.print(line)


def _row(result: CellResult) -> dict[str, Any]:
    """Without what only an attack has, if there was none."""
    row = result.row | {"not_run": result.not_run}
    return {name: value for name, value in row.items() if attacked(result) or name not in _OF_ATTACKS}


def _columns(results: Sequence[CellResult]) -> list[_Column]:
    columns = [_Column("n", "n", "d")]
    if any(result.row["errors"] for result in results):
        columns.append(_Column("errors", "errors", "d"))
    if any(result.not_run for result in results):
        columns.append(_Column("not_run", "not run", "d"))
    for measure in declared(results[0]).shown:
        columns.append(_Column(measure.column("clean"), f"clean\n{measure.title}"))
        columns.append(
            _Column(
                measure.column("adversarial"),
                f"{'attacked' if any(map(attacked, results)) else 'heard'}\n{measure.title}",
            )
        )
    return [
        *columns,
        _Column("success_rate", "success"),
        _Column("eer", "list\nEER" if "trials" in results[0].row else "clean\ncalibration\nEER"),
        _Column("snr_db", "SNR", ".1f"),
        _Column("pesq", "PESQ", ".2f"),
    ]


def print_sections(sections: Sequence[Section]) -> None:
    """Their text and tables. A long table is cut, an empty column left out, and a note of all rows said once."""
    console = _console()
    for section in sections:
        console.print(f"\n{section.title}", style="bold")
        if section.text:
            console.print(section.text, soft_wrap=True)  # a command must stay on one line
        for caption, rows in section.tables.items():
            filled = {name for row in rows for name, value in row.items() if value not in (None, "")}
            headings = [name for name in dict.fromkeys(name for row in rows for name in row) if name in filled]
            if not headings:
                continue
            notes = {row.get("Note") for row in rows}
            repeated = len(rows) > 1 and len(notes) == 1
            shared = notes.pop() if repeated and len(headings) > 1 else None
            if shared:
                headings.remove("Note")
            lines = [
                ["" if row.get(name) is None else str(row[name]) for name in headings] for row in rows[:_MOST_ROWS]
            ]
            cut = f" (the first {_MOST_ROWS} of {len(rows)} rows)" if len(rows) > _MOST_ROWS else ""
            console.print(caption + cut, style="italic")
            _print_table(console, headings, lines)
            if shared:
                console.print(f"Note: {shared}")


def _print_table(
    console: Console, headings: Sequence[str], rows: Sequence[Sequence[str]], numeric: Collection[str] = ()
) -> None:
    """Where its words would not fit side by side, each row becomes a line of named values."""
    words = [[word for cell in column for word in cell.split()] for column in zip(headings, *rows, strict=True)]
    widths = [min(_LONGEST_WORD, max(map(len, column), default=1)) for column in words]
    if sum(widths) + 2 * len(widths) > console.width:
        for row in rows:
            named = (f"{' '.join(name.split())}: {cell}" for name, cell in zip(headings, row, strict=True) if cell)
            console.print("- " + "; ".join(named), soft_wrap=True)
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, width in zip(headings, widths, strict=True):
        justify: JustifyMethod = "right" if heading in numeric else "left"
        style = "yellow" if heading == "flags" else ""
        table.add_column(Text(writable(heading)), justify=justify, style=style, min_width=width, overflow="fold")
    for row in rows:
        table.add_row(*(Text(writable(cell)) for cell in row))
    console.print(table, crop=False)


class _Console(Console):
    """A console that prints any text, such as half an emoji."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(writable(text), **options)


def _console() -> Console:
    return _Console(highlight=False, markup=False, emoji=False, width=shutil.get_terminal_size((140, 24)).columns)
