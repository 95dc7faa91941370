"""The tables at the end of a run."""

import shutil
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from asr_sr_bench.results.flags import FLAGS
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section

_COLUMNS = (
    ("n", "n", "{}"),
    ("clean_accuracy", "clean", "{:.1%}"),
    ("adversarial_accuracy", "attacked", "{:.1%}"),
    ("success_rate", "success", "{:.1%}"),
    ("clean_wer", "WER", "{:.1%}"),
    ("adversarial_wer", "WER att.", "{:.1%}"),
    ("eer", "EER", "{:.1%}"),
    ("snr_db", "SNR", "{:.1f}"),
    ("pesq", "PESQ", "{:.2f}"),
)
_MOST_ROWS = 40


def print_run(run: Run) -> None:
    """One table for each model and task, then what each flag that fired means."""
    console = _console()
    fired = [name for name in FLAGS if any(name in result.row["flags"].split() for result in run.results)]
    for model, task in dict.fromkeys((result.cell.label("model"), result.cell.task) for result in run.results):
        results = [r for r in run.results if (r.cell.label("model"), r.cell.task) == (model, task)]
        columns = [column for column in _COLUMNS if any(column[0] in result.row for result in results)]
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for name in ("attack", "defense", "mode"):
            table.add_column(name, overflow="fold")
        for _, heading, _ in columns:
            table.add_column(heading, justify="right", no_wrap=True)
        table.add_column("flags", style="yellow")
        for result in results:
            cell, row = result.cell, result.row
            figures = [form.format(row[name]) if name in row else "" for name, _, form in columns]
            flags = ",".join(str(fired.index(name) + 1) for name in row["flags"].split())
            table.add_row(*map(Text, (cell.label("attack"), cell.label("defense"), cell.mode, *figures, flags)))
        console.print(f"\n{model}, task {task}", style="bold")
        console.print(table)
    for number, name in enumerate(fired, start=1):
        console.print(f"{number}. {name}: {FLAGS[name].meaning} {FLAGS[name].remedy}")


def print_sections(sections: Sequence[Section]) -> None:
    """Their text and tables. A long table is cut, and a column that no row fills is left out."""
    console = _console()
    for section in sections:
        console.print(f"\n{section.title}", style="bold")
        if section.text:
            console.print(section.text)
        for caption, rows in section.tables.items():
            filled = {name for row in rows for name, value in row.items() if value not in (None, "")}
            headings = [name for name in dict.fromkeys(name for row in rows for name in row) if name in filled]
            if not headings:
                continue
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
            for heading in headings:
                table.add_column(Text(heading), overflow="fold")
            for row in rows[:_MOST_ROWS]:
                table.add_row(*(Text("" if row.get(name) is None else str(row[name])) for name in headings))
            cut = f" (the first {_MOST_ROWS} of {len(rows)} rows)" if len(rows) > _MOST_ROWS else ""
            console.print(caption + cut, style="italic")
            console.print(table)


def _console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, width=shutil.get_terminal_size((140, 24)).columns)
