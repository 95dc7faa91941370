"""Which of several models to use, under each condition and within each attacker's budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.results.comparison import Pairs
from asr_sr_bench.results.effects import lie_apart, paired
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.grouping import UNDEFENDED, distinct, exposed, fullest, group, on_corpus
from asr_sr_bench.results.leads import between_models, compare_both_ways
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.rates import Estimate, badness
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import CLEAN, capital, channel_of, does, percent, system_of


@dataclass(frozen=True)
class Choice:
    """Several systems' figures under one condition, the best first, and whether that one beats all the others."""

    condition: str
    measure: Measure
    figures: dict[str, Estimate]
    is_sure: bool

    @property
    def finding(self) -> Finding:
        (best, figure), (second, rival), *_ = self.figures.items()
        measure, condition = self.measure, self.condition
        lead = badness(measure, rival.value) - badness(measure, figure.value)
        if self.is_sure:
            brief = words = f"{capital(condition)}, use {best}: it {does(measure, figure)}"
        else:
            undecided = f"{capital(condition)}, no model is shown to be the best"
            brief = f"{undecided}, though {best} leads" if lead else undecided
            words = f"{undecided}: {best} {does(measure, figure)}"
        sentence = f"{words}, against {percent(rival.value)} for {second}."
        return Finding("choice", best, condition, sentence, f"{brief}.", measure, figure, rival, lead, self.is_sure)


class _Entry(NamedTuple):
    """One model's figure under one condition."""

    result: CellResult
    side: Side
    figure: Estimate


def choices_without_attack(results: Sequence[CellResult]) -> Iterator[Choice]:
    """On clean audio and under each channel that at least two models met, tested as one family."""
    contests = [entries for entries in _contests(results) if len(entries) > 1]
    clips: dict[str, int] = {}
    leads: dict[int, Pairs | None] = {}
    for best, *rivals in contests:
        measure, ahead = best.result.cell.declared.ranks_by, (best.result, best.side)
        leads |= {id(rival): paired(measure, ahead, (rival.result, rival.side), clips) for rival in rivals}
    clear = {test.pairs for test in compare_both_ways(list(filter(None, leads.values()))) if test.worse}
    for best, *rivals in contests:
        measure = best.result.cell.declared.ranks_by
        beaten = [leads[id(rival)] in clear or lie_apart(measure, best.figure, rival.figure) for rival in rivals]
        condition = CLEAN if best.side == "clean" else channel_of(best.result.cell)
        figures = {system_of(entry.result.cell): entry.figure for entry in (best, *rivals)}
        yield Choice(condition, measure, figures, all(beaten) and not best.result.missing)


def _contests(results: Sequence[CellResult]) -> Iterator[list[_Entry]]:
    """For each condition, the models' entries, the best first. Models meet under the same defense and seed."""
    usable = [result for result in distinct(results) if on_corpus(result) and result.cell.declared.ranked]
    usable = [result for result in usable if result.cell.defense == UNDEFENDED] or usable
    for own in group(usable, lambda r: (r.cell.task, r.cell.label("defense"), r.cell.params.get("seed"))).values():
        by_model = group(own, lambda result: result.cell.label("model"))
        yield _entries(list(map(fullest, by_model.values())), "clean")
        for cells in group(filter(exposed, own), lambda result: result.cell.label("channel")).values():
            yield _entries(cells, "adversarial")


def _entries(cells: Sequence[CellResult], side: Side) -> list[_Entry]:
    measure = cells[0].cell.declared.ranks_by
    entries = [_Entry(result, side, figure) for result in cells if (figure := result.estimate(measure, side))]
    return sorted(entries, key=lambda entry: badness(measure, entry.figure.value))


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
