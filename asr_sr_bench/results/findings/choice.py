"""Which of several models to use, under each condition and within each attacker's budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from asr_sr_bench.common.hashing import digest
from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.measures.key_terms import KEY_TERMS, NUMBERS
from asr_sr_bench.results.comparison import compare_both_ways
from asr_sr_bench.results.effects import Rise
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.grouping import UNDEFENDED, distinct, exposed, fullest, group, on_corpus
from asr_sr_bench.results.leads import between_models
from asr_sr_bench.results.pairing import Answers, Clips, paired
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.rates import Estimate, badness
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import CLEAN, capital, channel_of, does, listed, percent, system_of

_CLASSES = (KEY_TERMS, NUMBERS)
"""Models are compared on these too, wherever their references have any."""


class Entry(NamedTuple):
    """One model's figure under one condition."""

    result: CellResult
    side: Side
    figure: Estimate

    @property
    def answers(self) -> Answers:
        return Answers(self.result, self.side)


@dataclass(frozen=True)
class Choice:
    """Several systems' figures under one condition, the best first, and whether that one beats all the others.

    Attributes:
        gap: the best one's lead over the second, on the items that both had.
        doubt: why it is not sure, where the figures or the gap make it look so.
        entries: where the figures are from, if each is from one cell.
    """

    condition: str
    measure: Measure
    figures: dict[str, Estimate]
    is_sure: bool
    gap: Estimate | None = None
    doubt: str = ""
    entries: Mapping[str, Entry] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return next(iter(self.figures))

    @property
    def is_overall(self) -> bool:
        """Whether it goes by the measure that ranks its task."""
        return self.measure not in _CLASSES

    @property
    def is_told(self) -> bool:
        """Whether it is a finding. One on numbers, which nobody asked for, is left to the tables."""
        return self.measure != NUMBERS

    @property
    def finding(self) -> Finding:
        (best, figure), (second, rival), *_ = self.figures.items()
        measure = self.measure
        condition = self.condition if self.is_overall else f"for {measure.per} {self.condition}"
        lead = badness(measure, rival.value) - badness(measure, figure.value)
        if self.is_sure:
            brief = words = f"{capital(condition)}, use {best}: it {does(measure, figure)}"
        else:
            undecided = f"{capital(condition)}, no model is shown to be the best"
            brief = f"{undecided}, though {best} leads" if lead else undecided
            words = f"{undecided}: {best} {does(measure, figure)}"
        sentence = f"{words}, against {percent(rival.value)} for {second}. {self.doubt}".strip()
        return Finding("choice", best, condition, sentence, f"{brief}.", measure, figure, rival, lead, self.is_sure)


def choices_without_attack(results: Sequence[CellResult]) -> Iterator[Choice]:
    """The choices on clean audio and under each channel that several models met. One measure's are one family."""
    contests = list(_contests(results))
    for measure in dict.fromkeys([*(cells[0].cell.declared.ranks_by for cells, _ in contests), *_CLASSES]):
        fields = [entries for cells, side in contests for entries in _entries(cells, side, measure) if len(entries) > 1]
        leads = leads_of(measure, [(best, rival) for best, *rivals in fields for rival in rivals])
        for entries in fields:
            yield _choice(measure, entries, list(islice(leads, len(entries) - 1)))


def _choice(measure: Measure, entries: Sequence[Entry], leads: Sequence[Rise | None]) -> Choice:
    """`leads` are those of the first entry over each of the others."""
    by_system = {system_of(entry.result.cell): entry for entry in entries}
    (name, best), *rivals = by_system.items()
    unbeaten = [rival for (rival, _), lead in zip(rivals, leads, strict=True) if not (lead and lead.is_sure)]
    first, doubt = leads[0], ""
    if first is None:
        doubt = "They were not tested on the same clips."
    elif first.is_sure and unbeaten:
        doubt = f"The lead over {listed(unbeaten)} is not shown to be real."
    elif first.is_sure and best.result.missing:
        doubt = f"Some results of {name} are missing."
    elif not first.is_sure and (first.estimate.low or 0) > 0:
        doubt = first.doubt
    condition = CLEAN if best.side == "clean" else channel_of(best.result.cell)
    figures = {system: entry.figure for system, entry in by_system.items()}
    is_sure = not unbeaten and not best.result.missing
    return Choice(condition, measure, figures, is_sure, first.estimate if first else None, doubt, by_system)


def leads_of(measure: Measure, contests: Sequence[tuple[Entry, Entry]]) -> Iterator[Rise | None]:
    """The lead of each first model over its second, tested as one family. None where they share no items."""
    clips: Clips = {}
    family = [paired(measure, ahead.answers, behind.answers, clips) for ahead, behind in contests]
    tests = {test.pairs: test for test in compare_both_ways(list(filter(None, family)))}
    for (ahead, behind), pairs in zip(contests, family, strict=True):
        if pairs is None:
            yield None
        elif ahead.result.cell.items.keys() == behind.result.cell.items.keys():
            yield Rise.between(measure, ahead.figure, behind.figure, tests[pairs])
        else:  # their own figures are of different audio, which may be why they differ
            yield Rise.of(tests[pairs])


def _contests(results: Sequence[CellResult]) -> Iterator[tuple[list[CellResult], Side]]:
    """For each condition, a cell of each model and the side to read. Models meet under the same defense and seed."""
    usable = [result for result in distinct(results) if on_corpus(result) and result.cell.declared.ranked]
    usable = [result for result in usable if result.cell.defense == UNDEFENDED] or usable
    for own in group(usable, lambda r: (r.cell.task, r.cell.label("defense"), r.cell.params.get("seed"))).values():
        by_model = group(own, lambda result: result.cell.label("model"))
        yield list(map(fullest, by_model.values())), "clean"
        for cells in group(filter(exposed, own), _channel).values():
            yield cells, "adversarial"


def _channel(result: CellResult) -> str:
    """Its name with all its settings, since two runs that are compared may mean different things by one name."""
    params = result.cell.portable_params
    settings = {name: params[name] for name in params if name.startswith("channel.") and params[name] is not None}
    return digest(result.cell.channel, settings)


def _entries(cells: Sequence[CellResult], side: Side, measure: Measure) -> Iterator[list[Entry]]:
    """The best first. Runs that were given different key terms do not meet on them."""
    if measure not in (cells[0].cell.declared.ranks_by, *_CLASSES):
        return
    for own in group(cells, lambda result: frozenset(result.cell.key_terms) if measure == KEY_TERMS else None).values():
        entries = [Entry(result, side, figure) for result in own if (figure := result.estimate(measure, side))]
        yield sorted(entries, key=lambda entry: badness(measure, entry.figure.value))


def choices_under_attack(rankings: Sequence[Ranking]) -> Iterator[Choice]:
    """A choice for each budget, by each model's worst case: without a defense, or else under its best one."""
    usable = [ranking for ranking in rankings if ranking.bounded and ranking.contenders]
    for rivals in group(usable, lambda ranking: ranking.terms).values():
        if len(rivals) < 2:
            continue
        measure = rivals[0].measure
        best, *others = sorted(map(_stands_for, rivals), key=lambda each: badness(measure, each.worst[measure].value))
        leads = [lead for own in between_models(rivals).values() for lead in own]
        beaten = {lead.second for lead in leads if lead.first == best.system and lead.holds}
        figures = {standing.system: standing.worst[measure] for standing in (best, *others)}
        yield Choice(rivals[0].condition, measure, figures, all(other.system in beaten for other in others))


def _stands_for(ranking: Ranking) -> Standing:
    return next((each for each in ranking.contenders if each.defense == UNDEFENDED), ranking.contenders[0])
