"""From a run's results to all of its findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.effects import Effect
from asr_sr_bench.results.findings.advice import Adviser
from asr_sr_bench.results.findings.choice import Choice, choices_under_attack
from asr_sr_bench.results.findings.defenses import built_in_findings, defense_findings
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.findings.lapses import lapse_findings
from asr_sr_bench.results.findings.speed import TradeOff, speed_findings
from asr_sr_bench.results.findings.spoofing import spoofing_findings
from asr_sr_bench.results.findings.systems import findings_of
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.verdict import Verdict
from asr_sr_bench.results.wording import CLEAN, does, system_name


def find(
    results: Sequence[CellResult],
    effects: Mapping[str, Sequence[Effect]],
    groups: Mapping[Cell, Sequence[Row]],
    choices: Sequence[Choice],
    trade_offs: Sequence[TradeOff],
    verdicts: Sequence[Verdict],
    out: Path,
) -> list[Finding]:
    """The weaknesses first, and among them the gravest. The arguments are the attributes of a `Run`."""
    found: list[Finding] = []
    for system, own in group(results, system_name).items():
        found += findings_of(own, effects[system], groups)
        found += spoofing_findings(own)
    found.sort(key=_gravity, reverse=True)
    told = [choice for choice in choices if choice.is_told]
    found += [choice.finding for choice in (*told, *choices_under_attack([each.ranking for each in verdicts]))]
    found += speed_findings(trade_offs)
    found += _rankings(verdicts)
    found += defense_findings(results)
    found += built_in_findings(results)
    found += _near_chance(verdicts)
    found += lapse_findings(results)
    adviser, cells = Adviser.of(out), {result.cell.name: result.cell for result in results}
    for place, finding in enumerate(found):
        advice = adviser.command_for(finding, cells[finding.cell]) if adviser and finding.cell else None
        found[place] = replace(finding, advice=advice, id=f"{finding.kind}-{place + 1}")
    return found


def _gravity(finding: Finding) -> tuple[bool, bool, bool, float, bool]:
    """An attack without a budget can always be loud enough to win, so it comes behind the other weaknesses."""
    can_harm = finding.kind in ("condition", "attack", "spoof")
    return finding.is_weakness, not finding.is_loud, can_harm or finding.is_weakness, finding.harm, finding.is_sure


def _near_chance(verdicts: Sequence[Verdict]) -> Iterator[Finding]:
    """One for each system that has a place although it may not work at all."""
    rankings = [verdict.ranking for verdict in verdicts]
    doubtful = {each.system: (own.measure, each) for own in rankings for each in own.contenders if each.is_near_chance}
    for system, (measure, standing) in doubtful.items():
        claim = f"On clean audio, {system} {does(measure, standing.clean[measure])}"
        sentence = f"{claim}, which may be no better than a fixed answer. So its figures show no robustness."
        yield Finding("check", system, CLEAN, sentence, sentence)


def _rankings(verdicts: Sequence[Verdict]) -> Iterator[Finding]:
    """Those that say more than one cell does: of several defenses or seeds, or with a proof."""
    for verdict in verdicts:
        ranking = verdict.ranking
        says_more = len(ranking.standings) > 1 or len(verdict.seeds) > 1 or (verdict.remarks and ranking.attacked)
        if says_more and ranking is verdict.seeds[0]:
            sentence, caveats = f"{ranking.title}: {verdict.headline}", ranking.warnings
            yield Finding("ranking", ranking.model, ranking.condition, sentence, verdict.brief, caveats=caveats)
