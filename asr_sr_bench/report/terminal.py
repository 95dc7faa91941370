"""The tables at the end of a run."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from asr_sr_bench.common.files import writable
from asr_sr_bench.results.chapters.columns import formatted
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.flags import evidence, fired
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, distinct, group, is_clean
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.summary import CellResult

_OF_ATTACKS = ("attack", "mode", "success", "SNR", "PESQ")
_MOST_ROWS = 40
_LONGEST_WORD = 24


def print_run(run: Run) -> None:
    """One table for each model and task, then what each flag that fired means. ASDF has tables of its own."""
    console, flags = _console(), fired(run.results)
    once = {result.cell for result in distinct(run.results)}
    shown = [result for result in run.results if attacked(result) or result.cell in once]
    shown = [result for result in shown if result.cell.traits.transformation is None]
    for title, results in group(shown, lambda each: f"{each.cell.label('model')}, task {each.cell.task}").items():
        console.print(f"\n{title}", style="bold")
        _print_table(console, Table(title, title, [_row(result, results, list(flags)) for result in results]))
    for number, (name, flag) in enumerate(flags.items(), start=1):
        console.print(f"{number}. {name}: {flag.meaning} {flag.remedy}")
    for line in evidence(run.results):
        console.print(line)


def _row(result: CellResult, others: Sequence[CellResult], flags: Sequence[str]) -> dict[str, Any]:
    """A cell's figures without their intervals, so that they fit. Its flags are given by their numbers."""
    cell, row = result.cell, result.row
    line: dict[str, Any] = {"attack": cell.label("attack"), "defense": cell.label("defense"), "mode": cell.mode}
    has_attacks = any(map(attacked, others))
    setting = ", ".join(cell.setting)
    if not has_attacks and is_clean(result):
        setting = ", ".join(["clean audio", *cell.setting])
    if not has_attacks and all(other.cell.defense == UNDEFENDED for other in others):
        line["defense"] = None
    line |= {"setting": setting, "n": row["n"], "errors": row["errors"] or None, "not run": result.not_run or None}
    for measure in cell.declared.shown:
        if has_attacks or not any(map(is_clean, others)):
            line[f"clean\n{measure.title}"] = formatted(row.get(measure.column("clean")), ".1%")
        heading = f"attacked\n{measure.title}" if has_attacks else measure.title
        line[heading] = formatted(row.get(measure.column("adversarial")), ".1%")
    line["success"] = formatted(row.get("success_rate"), ".1%")
    line["list\nEER" if "trials" in row else "clean\ncalibration\nEER"] = formatted(row.get("eer"), ".1%")
    line["threshold"] = formatted(row.get("threshold"), ".4g")
    line |= {"SNR": formatted(row.get("snr_db"), ".1f"), "PESQ": formatted(row.get("pesq"), ".2f")}
    line["PESQ\nclips"] = result.perceptual_n
    line["flags"] = ",".join(str(flags.index(name) + 1) for name in row["flags"].split())
    return line if attacked(result) else line | dict.fromkeys(_OF_ATTACKS)


def print_sections(sections: Sequence[Section | Chapter]) -> None:
    """Their text and tables. A long table is cut, and a note of all rows is said once."""
    console = _console()
    for chapter in (each.chapter() if isinstance(each, Section) else each for each in sections):
        console.print(f"\n{chapter.title}", style="bold")
        if chapter.text:
            console.print(chapter.text, soft_wrap=True)  # a command must stay on one line
        for table in (table for table in chapter.tables if table.headings):
            rows, note = table.rows[:_MOST_ROWS], table.rows[0].get("Note")
            is_shared = note and len(rows) > 1 and all(row.get("Note") == note for row in rows)
            cut = f" (the first {_MOST_ROWS} of {len(table.rows)} rows)" if len(table.rows) > _MOST_ROWS else ""
            console.print(table.caption + cut, style="italic")
            _print_table(console, replace(table, rows=[row | {"Note": None} for row in rows] if is_shared else rows))
            if is_shared:
                console.print(f"Note: {note}")


def _print_table(console: Console, table: Table) -> None:
    """Where its words would not fit side by side, each row becomes a line of named values."""
    headings, widths = table.headings, table.longest_words(_LONGEST_WORD)
    if sum(widths) + 2 * len(widths) > console.width:
        for row in table.body:
            named = (f"{' '.join(name.split())}: {cell}" for name, cell in zip(headings, row, strict=True) if cell)
            console.print("- " + "; ".join(named), soft_wrap=True)
        return
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, width, is_numeric in zip(headings, widths, table.numeric, strict=True):
        justify: JustifyMethod = "right" if is_numeric else "left"
        style = "yellow" if heading == "flags" else ""
        drawn.add_column(Text(writable(heading)), justify=justify, style=style, min_width=width, overflow="fold")
    for row in table.body:
        drawn.add_row(*(Text(writable(cell)) for cell in row))
    console.print(drawn, crop=False)


class _Console(Console):
    """A console that prints any text, such as half an emoji."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(writable(text), **options)


def _console() -> Console:
    return _Console(highlight=False, markup=False, emoji=False, width=shutil.get_terminal_size((140, 24)).columns)
