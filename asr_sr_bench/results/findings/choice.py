"""Which of several models to use, under each condition and within each attacker's budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.results.comparison import compare
from asr_sr_bench.results.effects import lie_apart, paired
from asr_sr_bench.results.estimates import Estimate, estimate
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.findings.wording import CLEAN, capital, channel_of, does, percent, system_of
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, declared, distinct, exposed, group, on_corpus
from asr_sr_bench.results.leads import between_models
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.summary import CellResult


@dataclass(frozen=True)
class _Entry:
    """One model's figure under one condition."""

    result: CellResult
    side: Side
    figure: Estimate


def choices(results: Sequence[CellResult], rankings: Sequence[Ranking]) -> list[Finding]:
    """One for each condition that at least two models met."""
    return [*_without_attack(results), *_under_attack(rankings)]


def _without_attack(results: Sequence[CellResult]) -> Iterator[Finding]:
    contests = [entries for entries in _contests(results) if len(entries) > 1]
    clips: dict[str, int] = {}
    family, of_rival = [], {}
    for best, *rivals in contests:
        measure = declared(best.result).ranks_by
        for rival in rivals:
            ahead = paired(measure, (best.result, best.side), (rival.result, rival.side), clips)
            behind = paired(measure, (rival.result, rival.side), (best.result, best.side), clips)
            if ahead and behind:  # either could have led, so the family holds both
                family += [ahead, behind]
                of_rival[id(rival)] = ahead
    worse = {test.pairs for test in compare(family) if test.worse}
    for best, *rivals in contests:
        measure = declared(best.result).ranks_by
        beaten = [of_rival.get(id(r)) in worse or lie_apart(measure, best.figure, r.figure) for r in rivals]
        condition = CLEAN if best.side == "clean" else channel_of(best.result.cell)
        names = [system_of(entry.result.cell) for entry in (best, rivals[0])]
        is_sure = all(beaten) and not best.result.missing
        yield _choice(condition, measure, names, [best.figure, rivals[0].figure], is_sure)


def _contests(results: Sequence[CellResult]) -> Iterator[list[_Entry]]:
    """For each condition, the models' entries, the best first. Models meet under the same defense and seed."""
    usable = [result for result in distinct(results) if on_corpus(result) and declared(result).ranked]
    if any(result.cell.defense == UNDEFENDED for result in usable):
        usable = [result for result in usable if result.cell.defense == UNDEFENDED]
    for own in group(usable, lambda r: (r.cell.task, r.cell.label("defense"), r.cell.params.get("seed"))).values():
        by_model = group(own, lambda result: result.cell.label("model")).values()
        yield _entries([max(cells, key=lambda r: (r.row["n"], not attacked(r))) for cells in by_model], "clean")
        for cells in group(filter(exposed, own), lambda result: result.cell.label("channel")).values():
            yield _entries(cells, "adversarial")


def _entries(cells: Sequence[CellResult], side: Side) -> list[_Entry]:
    measure = declared(cells[0]).ranks_by
    entries = [_Entry(result, side, figure) for result in cells if (figure := estimate(result, measure, side))]
    return sorted(entries, key=lambda entry: badness(measure, entry.figure.value))


def _under_attack(rankings: Sequence[Ranking]) -> Iterator[Finding]:
    """By each model's worst case: without a defense, or else under its best one."""
    usable = [ranking for ranking in rankings if ranking.bounded and ranking.contenders]
    for rivals in group(usable, lambda ranking: (ranking.task, *ranking.cell.setting, ranking.budget)).values():
        if len(rivals) < 2:
            continue
        measure, cell = rivals[0].measure, rivals[0].cell
        standings = sorted(map(_stands_for, rivals), key=lambda each: badness(measure, each.worst[measure].value))
        best, *others = (_lead_name(standing) for standing in standings)
        leads = [lead for own in between_models(rivals).values() for lead in own]
        beaten = {lead.second for lead in leads if lead.first == best and lead.clear and not lead.caveat}
        condition = f"against attacks within {rivals[0].budget}"
        if channel_of(cell) != CLEAN:
            condition = f"{channel_of(cell)} {condition}"
        names = [system_of(standing.results[0].cell) for standing in standings[:2]]
        figures = [standing.worst[measure] for standing in standings[:2]]
        yield _choice(condition, measure, names, figures, beaten.issuperset(others))


def _stands_for(ranking: Ranking) -> Standing:
    return next((each for each in ranking.contenders if each.defense == UNDEFENDED), ranking.contenders[0])


def _lead_name(standing: Standing) -> str:
    model = standing.results[0].cell.label("model")
    return model if standing.defense == UNDEFENDED else f"{model} with {standing.defense}"


def _choice(
    condition: str, measure: Measure, names: Sequence[str], figures: Sequence[Estimate], is_sure: bool
) -> Finding:
    """`names` and `figures` are the leader's and the runner-up's."""
    (best, second), (figure, rival) = names, figures
    contrast = f"{does(measure, figure)}, against {percent(rival.value)} for {second}"
    if is_sure:
        sentence = f"{capital(condition)}, use {best}: it {contrast}."
    else:
        sentence = f"{capital(condition)}, no model is shown to be the best: {best} {contrast}."
    lead = badness(measure, rival.value) - badness(measure, figure.value)
    return Finding("choice", best, condition, sentence, measure, figure, rival, harm=lead, is_sure=is_sure)
