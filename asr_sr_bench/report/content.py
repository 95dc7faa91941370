"""All that a report holds, ready for the page, the terminal and W&B."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from asr_sr_bench.report.drawing import Picture
from asr_sr_bench.results.chapters.groups import group_subject
from asr_sr_bench.results.chapters.parts import Chapter
from asr_sr_bench.results.chapters.verdicts import ranking_table, telling_verdicts
from asr_sr_bench.results.examples.clips import Example
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.flags import evidence
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.wording import capital

PAGE = "report.html"


@dataclass(frozen=True)
class Report:
    """A run's chapters, with their pictures and its examples.

    Attributes:
        main: those that answer what the run asks.
        further, appendix: those before the examples, and those after them.
        pictures: by the name of their chapter.
        studies: a generated or ASDF run's own chapters.
    """

    run: Run
    main: Sequence[Chapter]
    further: Sequence[Chapter]
    pictures: Mapping[str, Sequence[Picture]]
    studies: Sequence[Chapter] = ()
    appendix: Sequence[Chapter] = ()
    examples: Sequence[Example] = ()

    @property
    def path(self) -> Path:
        return self.run.out / PAGE

    @property
    def summary(self) -> list[Chapter]:
        """The terminal's chapters: the verdicts, less what it has shown already, and the main chapters."""
        chapters, with_flags = [], evidence(self.run.results)
        for verdict in telling_verdicts(self.run):
            ranking = verdict.ranking
            answer = "" if verdict.brief in self.run.summary else capital(verdict.answer)
            warnings = [f"Warning: {warning}" for warning in ranking.warnings if warning not in with_flags]
            text = "\n".join(filter(None, [answer, *verdict.remarks, *warnings]))
            caption = f"Worst case over {ranking.coverage}" if ranking.attacked else "On clean audio"
            table = replace(ranking_table(ranking), caption=caption)
            chapters.append(Chapter("verdict", f"Verdict: {ranking.title}", text, [table]))
        if self.run.left_out:
            chapters.append(Chapter("left_out", "Left out, and so in no figure", "\n".join(self.run.left_out)))
        return [*chapters, *self.main]

    @cached_property
    def anchors(self) -> dict[str, dict[int, list[str]]]:
        """By a table's name and the number of a row, the ids of the weaknesses whose figure is first shown there."""
        waiting = group((finding for finding in self.run.findings if finding.is_weakness), _subject)
        anchors: dict[str, dict[int, list[str]]] = {}
        for table in (table for chapter in (*self.main, *self.appendix) for table in chapter.tables):
            for number, subject in enumerate(table.subjects):
                for finding in [f for f in waiting.get(subject, ()) if str(f.estimate) in table.rows[number].values()]:
                    anchors.setdefault(table.name, {}).setdefault(number, []).append(finding.id)
                    waiting[subject].remove(finding)
        return anchors


def _subject(finding: Finding) -> str:
    where = dict(finding.where)
    return group_subject(finding.cell, where["group_by"], where["group"]) if "group" in where else finding.cell
