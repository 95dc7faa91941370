"""From a run's results to all of its findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.certificates import certified
from asr_sr_bench.results.effects import Effect
from asr_sr_bench.results.findings.advice import Adviser
from asr_sr_bench.results.findings.choice import choices
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.findings.systems import SystemFindings
from asr_sr_bench.results.findings.wording import system_of
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.verdict import Verdict


def by_system(results: Sequence[CellResult]) -> list[list[CellResult]]:
    """The cells of each model under one defense, seed and task."""
    return list(group(results, lambda result: (system_of(result.cell), result.cell.task)).values())


def find(
    results: Sequence[CellResult],
    effects: Sequence[Effect],
    verdicts: Sequence[Verdict],
    groups: Mapping[str, Sequence[Row]],
    out: Path,
) -> list[Finding]:
    """The weaknesses first, and among them the gravest. `groups` are each cell's rows of groups.csv, by its name."""
    is_alone = len({system_of(result.cell) for result in results}) == 1
    effects_of = group(effects, lambda effect: id(effect.result))
    found: list[Finding] = []
    for own in by_system(results):
        own_effects = [effect for result in own for effect in effects_of.get(id(result), ())]
        found += SystemFindings(own, own_effects, groups, "it" if is_alone else system_of(own[0].cell))
    found.sort(key=_gravity, reverse=True)
    found += [*choices(results, [verdict.ranking for verdict in verdicts]), *_rankings(verdicts)]
    adviser, cells = Adviser.of(out), {result.cell.name: result.cell for result in results}
    for place, finding in enumerate(found):
        advice = adviser.command_for(finding, cells[finding.cell]) if adviser and finding.cell else None
        found[place] = replace(finding, advice=advice, id=f"{finding.kind}-{place + 1}")
    return found


def _gravity(finding: Finding) -> tuple[bool, bool, bool, float, bool]:
    """An attack without a budget can always be loud enough to win, so it comes behind the other weaknesses."""
    can_harm = finding.kind in ("condition", "attack")
    return finding.is_weakness, not finding.is_loud, can_harm or finding.is_weakness, finding.harm, finding.is_sure


def _rankings(verdicts: Sequence[Verdict]) -> Iterator[Finding]:
    """Those that say more than one cell does: of several defenses or seeds, or with a proof."""
    told: set[int] = set()
    for verdict in verdicts:
        ranking = verdict.ranking
        proved = any(certified(standing.results) for standing in ranking.standings) and ranking.attacked
        if id(ranking) in told or not (len(ranking.standings) > 1 or verdict.other_seeds or proved):
            continue
        told.update(map(id, verdict.other_seeds))
        sentence = f"{ranking.title}: {verdict.headline}"
        yield Finding("ranking", ranking.cell.label("model"), ranking.budget, sentence, caveats=ranking.warnings)
