"""A run's answer in a few short sentences, chosen among its findings. Every view opens with them."""

from collections.abc import Iterator, Sequence

from asr_sr_bench.measures.key_terms import KEY_TERMS
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.wording import capital, counted, does, listed

_FEW = 2
_ALWAYS_TOLD = ("built_in", "check", "lapse", "certificate", "unfinished")


def opening(findings: Sequence[Finding]) -> list[str]:
    """Which model or defense to use, what is worst, and what did not finish. `findings` are worst first."""

    def of_kind(*kinds: str) -> list[Finding]:
        return [finding for finding in findings if finding.kind in kinds and finding.brief]

    choices, unfinished = of_kind("choice"), of_kind("unfinished")
    harmful = of_kind("condition", "attack", "spoof", "group")
    by_measure = group(choices, lambda choice: choice.measure).values()
    sentences = [sentence for own in by_measure for sentence in _which_to_use(own)]
    sentences = sentences or [finding.brief for finding in of_kind("ranking")[:_FEW]]
    by_system = list(group(of_kind("defense"), lambda finding: finding.system).values())
    sentences += [finding.brief for own in by_system[:_FEW] for finding in own]  # a gain never goes without its cost
    sentences += [finding.brief for finding in of_kind("speed")[:_FEW]]
    if len({finding.system for finding in findings if finding.cell}) > 1:
        sentences += _of_several_systems(harmful, of_kind("clean"), {each.system for each in choices if each.is_sure})
    else:
        sentences += _of_one_system(harmful, of_kind("clean"))
    sentences += [finding.brief for kind in _ALWAYS_TOLD for finding in of_kind(kind)[:1]]
    if len(unfinished) > 1:
        sentences.append(f"{capital(counted(len(unfinished) - 1, 'more cell'))} did not finish either.")
    return sentences


def _which_to_use(choices: Sequence[Finding]) -> Iterator[str]:
    if len(choices) <= _FEW:
        yield from (choice.brief for choice in sorted(choices, key=lambda each: (not each.is_sure, -each.harm)))
        return
    first = choices[0]
    if first.measure and first.estimate and not any(choice.is_sure for choice in choices):
        yield f"No model is shown to have the best {first.measure.title} in any condition."
        if first.measure != KEY_TERMS:
            yield f"{capital(first.condition)}, {first.system} {does(first.measure, first.estimate)}."
        return
    for system, own in group((each for each in choices if each.is_sure), lambda choice: choice.system).items():
        yield f"Use {system} {_conditions(own)}."
    if unsure := [choice for choice in choices if not choice.is_sure]:
        yield f"No model is shown to be the best {_conditions(unsure)}."


def _of_several_systems(harmful: Sequence[Finding], clean: Sequence[Finding], chosen: set[str]) -> Iterator[str]:
    """The worst finding of the two weakest. The others are only named, as is one whose figure a choice has given."""
    worst = [own[0] for own in group(harmful, lambda finding: finding.system).values() if own[0].is_weakness]
    told = [finding for finding in worst[:_FEW] if finding is worst[0] or finding.system not in chosen]
    yield from (finding.brief for finding in told)
    if not any(finding.is_sure for finding in told):
        yield from [finding.brief for finding in harmful if finding.is_weakness and finding.is_sure][:1]
    if others := worst[len(told) :]:
        yield f"The tables show weaknesses of {listed(finding.system for finding in others)} too."
    yield from _without_weakness(harmful)
    if not worst and not any(finding.compared_with for finding in harmful[:1]):
        rest = sorted((finding for finding in clean if finding.system not in chosen), key=_errors, reverse=True)
        yield from (finding.brief for finding in rest[:_FEW])


def _of_one_system(harmful: Sequence[Finding], clean: Sequence[Finding]) -> Iterator[str]:
    """Its worst weakness of each kind, where else it is weak, and the clean figures that those have not given."""
    weak = [finding for finding in harmful if finding.is_weakness]
    worst = [own[0] for own in group(weak, lambda finding: finding.kind).values()]
    yield from (finding.brief for finding in worst)
    said = {finding.condition for finding in worst}
    for is_sure, words in ((True, "It is also weak"), (False, "It may also be weak")):
        elsewhere = [f for f in weak if f.kind != "attack" and f.is_sure == is_sure and f.condition not in said]
        if elsewhere:
            yield f"{words} {_conditions(elsewhere)}."
        said |= {finding.condition for finding in elsewhere}
    yield from _without_weakness(harmful)
    given = {finding.measure for finding in worst or harmful[:1]}
    yield from (finding.brief for finding in clean if finding.measure not in given)


def _without_weakness(harmful: Sequence[Finding]) -> Iterator[str]:
    """The kinds of test that found no weakness. If none found any, the finding that comes nearest."""
    weak = {finding.kind for finding in harmful if finding.is_weakness}
    if tried := sorted({finding.kind for finding in harmful} - weak - {"group"}):
        systems = listed(finding.system for finding in harmful if finding.kind in tried)
        yield f"No {' or '.join(tried)} that was tried found a weakness in {systems}."
    if harmful and not weak:
        yield f"At worst, {harmful[0].brief[0].lower()}{harmful[0].brief[1:]}"


def _errors(finding: Finding) -> float:
    assert finding.measure and finding.estimate
    return badness(finding.measure, finding.estimate.value)


def _conditions(findings: Sequence[Finding]) -> str:
    return listed(finding.condition for finding in findings)
