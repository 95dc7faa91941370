"""A run as a notebook shows it: its verdict and some clips, in the notebook's own style."""

from collections.abc import Sequence
from pathlib import Path

from asr_sr_bench.errors import require
from asr_sr_bench.records import Record
from asr_sr_bench.report import tables
from asr_sr_bench.report.examples import choose_examples, example_of
from asr_sr_bench.report.findings import findings
from asr_sr_bench.report.page import template
from asr_sr_bench.results.flags import FLAGS
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import read_sections
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.verdict import verdicts

_EXAMPLES = 2
_MOST_PLAYED = 20


class Html(str):
    def _repr_html_(self) -> str:
        return str(self)


def overview(run: Run) -> str:
    judged, sections = verdicts(run.results), read_sections(run.out)
    others = tables.success_tables(run.results)
    found = findings(run)
    others += [table for finding in found for table in finding.tables]
    others += [tables.Table("", caption, rows) for section in sections for caption, rows in section.tables.items()]
    fired = {name for result in run.results for name in result.row["flags"].split()}
    errors = {record["error"]: None for result in run.results for record in result.records if "error" in record}
    return template("notebook.html").render(
        verdicts=[(verdict, tables.ranking_table(verdict.ranking)) for verdict in judged],
        tables=others,
        flags={name: flag for name, flag in FLAGS.items() if name in fired},
        notes=[
            *(line for finding in found for line in finding.conclusion),
            *(f"Left out: {reason}." for reason in run.left_out),
            *(f"Failed: {error}" for error in list(errors)[:3]),
        ],
        examples=choose_examples(run.out, run.results)[:_EXAMPLES],
    )


def players(out: Path, chosen: Sequence[tuple[CellResult, Record]]) -> Html:
    require(len(chosen) <= _MOST_PLAYED, f"{len(chosen)} rows are too many to play; the limit is {_MOST_PLAYED}.")
    examples = [example_of(out, result, record) if record.get("audio") else None for result, record in chosen]
    silent = [record["id"] for (_, record), example in zip(chosen, examples, strict=True) if example is None]
    notes = [f"There is no adversarial audio of {name}." for name in silent]
    page = template("notebook.html")
    return Html(page.render(verdicts=[], tables=[], flags={}, notes=notes, examples=list(filter(None, examples))))
