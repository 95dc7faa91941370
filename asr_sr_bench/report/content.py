"""All that a report holds, ready for the page, the terminal and W&B."""

from dataclasses import dataclass
from pathlib import Path

from asr_sr_bench.report.charts import HeatMap
from asr_sr_bench.report.examples import Example
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.tables import Table, ranking_table
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.verdict import Verdict

PAGE = "report.html"
_MOST_HEADLINES = 8


@dataclass(frozen=True)
class Picture:
    caption: str
    path: Path


@dataclass(frozen=True)
class Part:
    """A run's own `Section`, with those of its figures that exist."""

    title: str
    text: str
    tables: list[Table]
    pictures: list[Picture]


@dataclass(frozen=True)
class Report:
    """Attributes:
    pictures: by kind: "heat_maps", "curves", "distances" and "audibility".
    synthetic: the models that were tested on the demonstration's voices.
    overview: every verdict in one table.
    terms: what was tested, and with which settings.
    failures: each verdict by speaker and by utterance.
    """

    run: Run
    title: str
    verdicts: list[Verdict]
    successes: list[Table]
    between_defenses: list[Table]
    between_models: list[Table]
    heat_maps: list[HeatMap]
    tuning: Table
    everything: Table
    pictures: dict[str, list[Picture]]
    parts: list[Part]
    examples: list[Example]
    notes: list[str]
    synthetic: list[str]
    findings: list[Finding]
    overview: Table
    terms: list[Table]
    failures: list[Table]

    @property
    def path(self) -> Path:
        return self.run.out / PAGE

    @property
    def summary(self) -> list[Section]:
        """The verdict, for the terminal."""
        sections = [
            Section(
                f"Verdict: {verdict.ranking.title}",
                "\n".join([verdict.headline, *(f"Warning: {warning}" for warning in verdict.ranking.warnings)]),
                {f"Worst case over {verdict.ranking.coverage}": ranking_table(verdict.ranking).rows},
            )
            for verdict in self.verdicts
        ]
        if self.run.left_out:
            sections.append(Section("Left out, and so in no figure", "\n".join(self.run.left_out)))
        for finding in self.findings:
            sections.append(
                Section(finding.title, finding.text, {table.caption: table.rows for table in finding.tables})
            )
        return sections

    @property
    def conclusion(self) -> list[Section]:
        """What the terminal leads with."""
        lines = [f"{verdict.ranking.title}: {verdict.headline}" for verdict in self.verdicts[:_MOST_HEADLINES]]
        lines += [line for finding in self.findings for line in finding.conclusion]
        return [Section("In short", "\n".join(lines))] if lines else []
