"""All that a report holds, ready for the page and the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from asr_sr_bench.results.chapters.parts import Chapter, Chart
from asr_sr_bench.results.chapters.verdicts import ranking_table, telling_verdicts
from asr_sr_bench.results.examples import Example
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section

PAGE = "report.html"
MOST_CHARTS = 48
"""Of one chapter."""


@dataclass(frozen=True)
class Picture:
    """A PNG file. `chart` is what was drawn into it, unless a study drew it."""

    caption: str
    path: Path
    chart: Chart | None = None


@dataclass(frozen=True)
class Report:
    """A run's chapters, with their pictures and its examples.

    Attributes:
        studies: a generated or ASDF run's own chapters.
        main: those that answer what the run asks.
        further, appendix: those before the examples, and those after them.
        pictures: by the name of their chapter.
    """

    run: Run
    title: str
    studies: Sequence[Chapter]
    main: Sequence[Chapter]
    further: Sequence[Chapter]
    appendix: Sequence[Chapter]
    pictures: Mapping[str, Sequence[Picture]]
    examples: Sequence[Example]

    @property
    def path(self) -> Path:
        return self.run.out / PAGE

    @property
    def summary(self) -> list[Section]:
        """The verdicts and the main chapters, for the terminal."""
        sections = []
        for verdict in telling_verdicts(self.run):
            ranking = verdict.ranking
            text = "\n".join([verdict.headline, *(f"Warning: {warning}" for warning in ranking.warnings)])
            caption = f"Worst case over {ranking.coverage}" if ranking.attacked else "On clean audio"
            sections.append(Section(f"Verdict: {ranking.title}", text, {caption: ranking_table(ranking).rows}))
        if self.run.left_out:
            sections.append(Section("Left out, and so in no figure", "\n".join(self.run.left_out)))
        for chapter in self.main:
            tables = {table.caption: table.rows for table in chapter.tables}
            sections.append(Section(chapter.title, chapter.text, tables))
        return sections
