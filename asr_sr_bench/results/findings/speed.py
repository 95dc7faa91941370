"""Which models no other beats on both accuracy and speed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from asr_sr_bench.results.findings.choice import Choice, Entry, leads_of
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.wording import capital, listed

_CLEARLY_FASTER = 1.2
"""Timings vary from run to run, so a smaller factor is not taken as sure."""


@dataclass(frozen=True)
class TradeOff:
    """The timed models of one choice, the most accurate first.

    Attributes:
        beaten_by: for each model that has one, the best other that is faster and has no more errors.
        doubtful: those of them that could owe it to chance.
    """

    choice: Choice
    entries: dict[str, Entry]
    beaten_by: dict[str, str]
    doubtful: tuple[str, ...]

    @property
    def unbeaten(self) -> tuple[str, ...]:
        return tuple(system for system in self.entries if system not in self.beaten_by)


def trade_offs(choices: Sequence[Choice]) -> Iterator[TradeOff]:
    """A trade-off for each condition under which at least two timed models met."""
    for choice in choices:
        entries = {system: entry for system, entry in choice.entries.items() if "rtfx" in entry.result.row}
        if len(entries) < 2 or not choice.is_overall:
            continue
        better = {name: [other for other in entries if _beats(choice, other, name)] for name in entries}
        beaten_by = {name: others[0] for name, others in better.items() if others}
        pairs = [(entries[winner], entries[loser]) for loser, winner in beaten_by.items()]
        doubtful = [
            name
            for name, (winner, loser), lead in zip(beaten_by, pairs, leads_of(choice.measure, pairs), strict=True)
            if not (lead and lead.is_sure) or _rtfx(winner) < _CLEARLY_FASTER * _rtfx(loser)
        ]
        yield TradeOff(choice, entries, beaten_by, tuple(doubtful))


def _rtfx(entry: Entry) -> float:
    return float(entry.result.row["rtfx"])


def _beats(choice: Choice, one: str, other: str) -> bool:
    """A model that left clips unanswered has a figure for the others alone, and so beats none."""
    ours, theirs = choice.entries[one], choice.entries[other]
    no_worse = badness(choice.measure, ours.figure.value) <= badness(choice.measure, theirs.figure.value)
    return no_worse and _rtfx(ours) > _rtfx(theirs) and not ours.result.missing


def speed_findings(found: Sequence[TradeOff]) -> Iterator[Finding]:
    """The findings on speed. Conditions that leave the same models unbeaten share one."""
    for unbeaten, own in group(found, lambda each: each.unbeaten).items():
        condition, title = listed(each.choice.condition for each in own), own[0].choice.measure.title
        brief = f"{capital(condition)}, no other model beats {' or '.join(unbeaten)} on both {title} and speed."
        if len(unbeaten) == 1:
            beaten = listed(name for each in own for name in each.beaten_by)
            brief = f"{capital(condition)}, {unbeaten[0]} is faster than {beaten}, and its {title} is no worse."
        if doubtful := listed(name for each in own for name in each.doubtful):
            brief += f" The lead over {doubtful} could be chance."
        entries = own[0].entries
        speeds = listed([f"{_rtfx(entry):.1f} for {name}" for name, entry in entries.items()], len(entries))
        sentence = f"{brief} The seconds of audio transcribed in one second are {speeds}."
        caveats = []
        if len({entry.result.row["timed_on"] for entry in entries.values()}) > 1:
            caveats.append("They were not all timed on one device.")
        if untimed := [name for name in own[0].choice.entries if name not in entries]:
            caveats.append(f"There is no speed for {listed(untimed)}, as there is none for stored transcripts.")
        yield Finding("speed", unbeaten[0], condition, sentence, brief, is_sure=not doubtful, caveats=caveats)
