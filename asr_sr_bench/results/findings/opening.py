"""A run's answer in a few sentences, chosen among its findings. Every view opens with them."""

from collections.abc import Iterator, Sequence

from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.findings.wording import capital, counted, listed
from asr_sr_bench.results.grouping import group

_MOST_SYSTEMS = 6
_MOST_CHOICES = 3
_MOST_RANKINGS = 4
_HARMFUL_KINDS = ("condition", "attack", "group")


def opening(findings: Sequence[Finding]) -> list[str]:
    """Which model to use, what is worst and how sure that is, and what did not finish. `findings` are worst first."""
    by_kind = group(findings, lambda finding: finding.kind)
    about_systems = [finding for finding in findings if finding.kind in (*_HARMFUL_KINDS, "clean", "certificate")]
    systems = list(group(about_systems, lambda finding: finding.system).values())
    sentences = list(_which_to_use(by_kind.get("choice", [])))
    if len(systems) == 1:
        sentences += _in_full(systems[0])
    else:
        sentences += [own[0].sentence for own in systems[:_MOST_SYSTEMS]]
    if len(systems) > _MOST_SYSTEMS:
        sentences.append(f"{len(systems) - _MOST_SYSTEMS} more systems have no graver weakness than these.")
    sentences += [finding.sentence for finding in by_kind.get("ranking", [])[:_MOST_RANKINGS]]
    unfinished = by_kind.get("unfinished", [])
    sentences += [finding.sentence for finding in unfinished[:1]]
    if len(unfinished) > 1:
        sentences.append(f"{capital(counted(len(unfinished) - 1, 'more cell'))} did not finish either.")
    return sentences


def _which_to_use(choices: Sequence[Finding]) -> Iterator[str]:
    sure = [choice for choice in choices if choice.is_sure]
    if len(choices) <= _MOST_CHOICES:
        yield from (choice.sentence for choice in sorted(choices, key=lambda choice: not choice.is_sure))
        return
    for system, own in group(sure, lambda choice: choice.system).items():
        yield f"Use {system} {listed([choice.condition for choice in own])}."
    if len(sure) < len(choices):
        open_ones = [choice.condition for choice in choices if not choice.is_sure]
        yield f"No model is shown to be the best {listed(open_ones)}."


def _in_full(findings: Sequence[Finding]) -> Iterator[str]:
    """Of the only system: the worst finding of each kind, where else it is weak, and how it does on clean audio."""
    harmful = [finding for finding in findings if finding.kind in _HARMFUL_KINDS]
    worst = [own[0] for own in group(harmful, lambda finding: finding.kind).values()]
    weak = [finding for finding in worst if finding.is_weakness]
    yield from (finding.sentence for finding in weak)
    said = {finding.condition for finding in weak}
    others = [f.condition for f in harmful if f.is_weakness and f.kind != "attack" and f.condition not in said]
    if others:
        yield f"It is also weak {listed(list(dict.fromkeys(others)))}."
    yield from (finding.sentence for finding in findings if finding.kind in ("clean", "certificate"))
    for finding in worst:
        if not finding.is_weakness and finding.kind != "group":
            yield f"No {finding.kind} that was tried is a weakness. This one does most: {finding.sentence}"
