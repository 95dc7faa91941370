"""Which of several models to use, under each condition and within each attacker's budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.measures.key_terms import KEY_TERMS, NUMBERS
from asr_sr_bench.metrics.statistics import LEAST_UNITS
from asr_sr_bench.results.effects import lie_apart, paired
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.grouping import UNDEFENDED, distinct, exposed, fullest, group, on_corpus
from asr_sr_bench.results.leads import between_models, compare_both_ways
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.rates import Estimate, badness
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import CLEAN, capital, channel_of, does, percent, system_of

_CLASSES = (KEY_TERMS, NUMBERS)
"""Models are compared on these too, wherever their references have any."""


class Entry(NamedTuple):
    """One model's figure under one condition."""

    result: CellResult
    side: Side
    figure: Estimate


class Lead(NamedTuple):
    """How many fewer errors one model makes than another. `gap` is None if they share no items."""

    gap: Estimate | None
    is_clear: bool


@dataclass(frozen=True)
class Choice:
    """Several systems' figures under one condition, the best first, and whether that one beats all the others.

    Attributes:
        gap: the best one's lead over the second, on the items that both had.
        entries: where the figures are from, if each is from one cell.
    """

    condition: str
    measure: Measure
    figures: dict[str, Estimate]
    is_sure: bool
    gap: Estimate | None = None
    entries: Mapping[str, Entry] = field(default_factory=dict)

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
        sentence = f"{words}, against {percent(rival.value)} for {second}."
        return Finding("choice", best, condition, sentence, f"{brief}.", measure, figure, rival, lead, self.is_sure)


def choices_without_attack(results: Sequence[CellResult]) -> Iterator[Choice]:
    """On clean audio and under each channel that at least two models met. Those of one measure are one family."""
    contests = list(_contests(results))
    for measure in dict.fromkeys([*(cells[0].cell.declared.ranks_by for cells, _ in contests), *_CLASSES]):
        fields = [entries for cells, side in contests for entries in _entries(cells, side, measure) if len(entries) > 1]
        leads = iter(clear_leads(measure, [(best, rival) for best, *rivals in fields for rival in rivals]))
        for entries in fields:
            best, own = entries[0], list(islice(leads, len(entries) - 1))
            condition = CLEAN if best.side == "clean" else channel_of(best.result.cell)
            by_system = {system_of(entry.result.cell): entry for entry in entries}
            figures = {system: entry.figure for system, entry in by_system.items()}
            is_sure = all(lead.is_clear for lead in own) and not best.result.missing
            yield Choice(condition, measure, figures, is_sure, own[0].gap, by_system)


def clear_leads(measure: Measure, contests: Sequence[tuple[Entry, Entry]]) -> list[Lead]:
    """For each model that is ahead and one that is behind it, the lead. They are tested as one family."""
    clips: dict[str, int] = {}
    family = [paired(measure, (one.result, one.side), (other.result, other.side), clips) for one, other in contests]
    tests = compare_both_ways(list(filter(None, family)))
    by_pairs, leads = {test.pairs: test for test in tests}, []
    for (ahead, behind), pairs in zip(contests, family, strict=True):
        gap, is_clear = None, lie_apart(measure, ahead.figure, behind.figure)
        if pairs:
            test = by_pairs[pairs]
            low, high = test.interval if test.n >= LEAST_UNITS else (None, None)
            gap, is_clear = Estimate(test.change, low, high, test.n), is_clear or test.worse
        leads.append(Lead(gap, is_clear))
    return leads


def _contests(results: Sequence[CellResult]) -> Iterator[tuple[list[CellResult], Side]]:
    """For each condition, a cell of each model and the side to read. Models meet under the same defense and seed."""
    usable = [result for result in distinct(results) if on_corpus(result) and result.cell.declared.ranked]
    usable = [result for result in usable if result.cell.defense == UNDEFENDED] or usable
    for own in group(usable, lambda r: (r.cell.task, r.cell.label("defense"), r.cell.params.get("seed"))).values():
        by_model = group(own, lambda result: result.cell.label("model"))
        yield list(map(fullest, by_model.values())), "clean"
        for cells in group(filter(exposed, own), lambda result: result.cell.label("channel")).values():
            yield cells, "adversarial"


def _entries(cells: Sequence[CellResult], side: Side, measure: Measure) -> Iterator[list[Entry]]:
    """The best first. Runs that were given different key terms do not meet on them."""
    if measure not in (cells[0].cell.declared.ranks_by, *_CLASSES):
        return
    for own in group(cells, lambda result: frozenset(result.cell.key_terms) if measure == KEY_TERMS else None).values():
        entries = [Entry(result, side, figure) for result in own if (figure := result.estimate(measure, side))]
        yield sorted(entries, key=lambda entry: badness(measure, entry.figure.value))


def choices_under_attack(rankings: Sequence[Ranking]) -> Iterator[Choice]:
    """For each budget, by each model's worst case: without a defense, or else under its best one."""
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
