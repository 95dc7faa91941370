"""The findings about one system's spoofs: how many of each kind it accepts, and why that may mean less."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr_sr_bench.measures import EER, FRR, Measure
from asr_sr_bench.measures.spoofing import BPCER
from asr_sr_bench.results import shortcuts
from asr_sr_bench.results.effects import GRAVE
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.findings.systems import MOST_ITEMS, finding_of
from asr_sr_bench.results.grouping import fullest
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import CLEAN, SPOOFED, capital, evidence, percent, system_of


def spoofing_findings(results: Sequence[CellResult]) -> Iterator[Finding]:
    """The findings on the spoofs that one model met, under one defense, task and seed."""
    measured = [result for result in results if result.has_figures and result.spoofs]
    if not measured:
        return
    result = fullest(measured)
    for measure in result.each_kind(result.cell.declared.shown):
        if measure.kind and (figure := result.estimate(measure, "clean")):
            yield _of_kind(result, measure, figure)
    yield from _checks(result)


def _of_kind(result: CellResult, measure: Measure, figure: Estimate) -> Finding:
    """A system that rejects everything accepts no spoof, so the sentence says what it does to genuine speech."""
    genuine = next(each for each in result.cell.declared.shown if each in (FRR, BPCER))
    rejected, ending = result.estimate(genuine, "clean"), "."
    if rejected:
        ending = f", while it {genuine.phrase.format(percent(rejected.value))}."
    accepted = [item for item, record in result.judged_by_item.items() if measure.errors(record, "clean")]
    return replace(
        finding_of("spoof", result, SPOOFED, measure, figure, ending),
        harm=figure.value,
        is_sure=(figure.low or 0) >= GRAVE,
        is_weakness=figure.value >= GRAVE,
        items=accepted[:MOST_ITEMS],
    )


def _checks(result: CellResult) -> Iterator[Finding]:
    system = system_of(result.cell)

    def check(claim: str, figure: Estimate, meaning: str, condition: str = CLEAN) -> Finding:
        sentence = f"{claim} ({evidence(figure, 'clip')}). {meaning}"
        brief = f"{claim}. {meaning}"
        return Finding("check", system, condition, sentence, brief, is_sure=True, cell=result.cell.name)

    if "reversed_score" in result.row["flags"].split() and (eer := result.estimate(EER, "clean")):
        claim = f"The EER of {system} is {percent(eer.value)}, which is worse than guessing"
        yield check(claim, eer, "Its score may run the wrong way, and has to be higher for genuine speech.")
    for trait in filter(lambda trait: trait.is_shortcut, shortcuts.traits(result)):
        claim = (
            f"The {trait.name} alone tells these spoofs from bona fide clips, at an EER of {percent(trait.eer.value)}"
        )
        yield check(claim, trait.eer, f"So {system} may score well without hearing what makes a spoof.")
    for change in filter(lambda change: change.is_shortcut, shortcuts.changes(result)):
        condition = f"when the {change.clips} are {change.words}"
        verb = "accepts" if change.clips == shortcuts.SPOOFS else "rejects"
        claim = f"{capital(condition)}, {system} {verb} {percent(change.after.value)} of them"
        meaning = (
            f"Unchanged, it {verb} {percent(change.before.value)}, so it goes by something that should not matter."
        )
        yield check(claim, change.after, meaning, condition)
