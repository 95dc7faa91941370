"""A run as a notebook shows it: its answer, its main tables and some clips, in the notebook's own style."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from asr_sr_bench.errors import require
from asr_sr_bench.report.page import template
from asr_sr_bench.results.chapters.contents import main_chapters
from asr_sr_bench.results.chapters.notes import notes
from asr_sr_bench.results.chapters.verdicts import ranking_table, telling_verdicts
from asr_sr_bench.results.examples.clips import Case, example_of, without_audio
from asr_sr_bench.results.examples.failures import examples
from asr_sr_bench.results.flags import fired
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import read_sections

_EXAMPLES = 2
_MOST_PLAYED = 20


class Html(str):
    """Text that a notebook shows as a page."""

    def _repr_html_(self) -> str:
        return str(self)


def overview(run: Run) -> str:
    """What a notebook shows for a run."""
    studies = [section.chapter() for section in read_sections(run.out)]
    return template("notebook.html").render(
        summary=run.summary,
        verdicts=[(verdict, ranking_table(verdict.ranking)) for verdict in telling_verdicts(run)],
        tables=[table for chapter in (*main_chapters(run), *studies) for table in chapter.tables],
        flags=fired(run.results),
        notes=list(notes(run)),
        examples=list(islice(examples(run), _EXAMPLES)),
    )


def players(out: Path, chosen: Sequence[Case]) -> Html:
    """A player for the clean and the changed audio of each case."""
    require(len(chosen) <= _MOST_PLAYED, f"{len(chosen)} rows are too many to play; the limit is {_MOST_PLAYED}.")
    shown = [example_of(out, *case) or without_audio(*case) for case in chosen]
    page = template("notebook.html").render(summary=[], verdicts=[], tables=[], flags={}, notes=[], examples=shown)
    return Html(page)
