"""Which chapters a run has, in the order of reading."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from asr_sr_bench.results.chapters import (
    attacks,
    certificates,
    conditions,
    curves,
    distortion,
    grid,
    groups,
    hallucination,
    notes,
    speakers,
    trials,
)
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.run import Run


def main_chapters(run: Run) -> list[Chapter]:
    """Those that answer what this kind of run asks. Every view has them."""
    results = run.results
    return _filled(
        conditions.which_to_use(run),
        grid.targeted_success(results),
        conditions.everyday(run),
        trials.whole_lists(results),
        attacks.transfer(results),
        attacks.over_the_air(results),
        attacks.one_waveform(results),
        attacks.masking(results),
        certificates.proofs(results),
        hallucination.invented_words(results),
        groups.by_group(run),
    )


def chart_chapters(run: Run) -> list[Chapter]:
    """Those that picture a grid of attacks and defenses."""
    results = run.results
    return _filled(
        grid.attack_against_defense(results),
        curves.curves(results, [verdict.ranking for verdict in run.verdicts]),
        distortion.distances(results),
        distortion.audibility(results),
    )


def appendix(run: Run) -> list[Chapter]:
    """Those for looking things up."""
    affected = speakers.affected([verdict.ranking for verdict in run.verdicts])
    return _filled(affected, grid.all_results(run.results), notes.terms(run.results))


def with_anchors(chapters: Sequence[Chapter], findings: Iterable[Finding]) -> list[Chapter]:
    """The chapters, with each finding's id on the first row that is about its cell or its group."""
    waiting = group(findings, _subject)

    def anchored(table: Table) -> Table:
        found = {row: waiting.pop(subject) for row, subject in enumerate(table.subjects) if subject in waiting}
        return replace(table, anchors={row: [finding.id for finding in own] for row, own in found.items()})

    return [replace(chapter, tables=list(map(anchored, chapter.tables))) for chapter in chapters]


def _subject(finding: Finding) -> str:
    where = dict(finding.where)
    if "group" in where:
        return groups.group_subject(finding.cell, where["group_by"], where["group"])
    return finding.cell


def _filled(*chapters: Chapter) -> list[Chapter]:
    return [chapter for chapter in chapters if not chapter.is_empty]
