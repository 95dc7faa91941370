"""What each defense gains or costs with no attack, and which defenses a trained model holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr_sr_bench.measures import Measure
from asr_sr_bench.results.effects import Rise, is_large
from asr_sr_bench.results.findings.choice import Entry, leads_of
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.findings.systems import finding_of
from asr_sr_bench.results.grouping import UNDEFENDED, fullest, group, on_corpus
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import CLEAN, SPOOFED, listed, percent


def defense_findings(results: Sequence[CellResult]) -> list[Finding]:
    """The large changes from a model without a defense to the same model with it, the largest first."""
    usable = [result for result in results if on_corpus(result) and result.has_figures and result.cell.declared.ranked]
    found: list[Finding] = []
    for own in group(usable, lambda r: (r.cell.label("model"), r.cell.task, r.cell.params.get("seed"))).values():
        by_defense = group(own, lambda result: result.cell.label("defense"))
        if UNDEFENDED in by_defense:
            bare, defended = fullest(by_defense.pop(UNDEFENDED)), list(map(fullest, by_defense.values()))
            found += (finding for measure in bare.cell.declared.shown for finding in _changes(measure, bare, defended))
    return sorted(found, key=lambda finding: -abs(finding.harm))


def _changes(measure: Measure, bare: CellResult, defended: Sequence[CellResult]) -> Iterator[Finding]:
    """Those of one measure, which are tested as one family."""
    if not (before := bare.estimate(measure, "clean")):
        return
    without = Entry(bare, "clean", before)
    entries = [Entry(result, "clean", after) for result in defended if (after := result.estimate(measure, "clean"))]
    harms = [badness(measure, entry.figure.value) - badness(measure, before.value) for entry in entries]
    contests = [(without, entry) if harm > 0 else (entry, without) for entry, harm in zip(entries, harms, strict=True)]
    for entry, harm, (ahead, behind), lead in zip(entries, harms, contests, leads_of(measure, contests), strict=True):
        lead = lead or Rise.between(measure, ahead.figure, behind.figure, None)
        if not is_large(abs(harm), badness(measure, ahead.figure.value), lead.is_sure):
            continue
        ending = f", against {percent(before.value)} without that defense. {lead.doubt}"
        if lead.is_sure:
            ending = f", clearly {'worse' if harm > 0 else 'better'} than {percent(before.value)} without that defense."
        finding = finding_of(
            "clean", entry.result, SPOOFED if measure.by_kind else CLEAN, measure, entry.figure, ending
        )
        yield replace(finding, kind="defense", compared_with=before, harm=harm, is_sure=lead.is_sure)


def built_in_findings(results: Sequence[CellResult]) -> Iterator[Finding]:
    """One for each model that was trained with defenses, which no table names."""
    held = {result.cell.label("model"): result.cell.traits.built_in for result in results}
    for model, defenses in held.items():
        if defenses:
            sentence = f"All figures of {model} include {listed(defenses)}, which its training built into it."
            sentence += f" The defense “{UNDEFENDED}” means that no other was added."
            yield Finding("built_in", model, "", sentence, sentence)
