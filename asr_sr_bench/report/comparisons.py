"""Paired tests of worst-case accuracy, between defenses and between models, and the sentence that they allow."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from asr_sr_bench.metrics.statistics import Paired, paired_test
from asr_sr_bench.report.cells import MODES, UNDEFENDED, group
from asr_sr_bench.report.verdict import Ranking, Standing, lowest_accuracies
from asr_sr_bench.results.summary import CellResult

_LEVEL = 0.05
_ALL_PAIRS_UP_TO = 8


@dataclass(frozen=True)
class Comparison:
    """Two systems on the utterances and attacks that both met. `first` is the one with more accuracy left.

    Attributes:
        adjusted_p: Holm's, over all the pairs that could have been tested beside this one.
        caveat: how the two were not treated alike, if they were not.
    """

    first: str
    second: str
    accuracies: tuple[float, float]
    test: Paired
    caveat: str
    adjusted_p: float = 1.0

    @property
    def clear(self) -> bool:
        return self.adjusted_p < _LEVEL


def between_defenses(ranking: Ranking) -> list[Comparison]:
    """Every pair; among many defenses, each against the leader and against no defense."""
    standings = ranking.standings
    anchors = {0, *(place for place, standing in enumerate(standings) if standing.defense == UNDEFENDED)}
    pairs = [(standings[a], standings[b]) for a, b in _pairs(len(standings), anchors)]
    return _holm([_compare(a.defense, a, b.defense, b) for a, b in pairs], math.comb(len(standings), 2))


def between_models(rankings: Sequence[Ranking]) -> dict[str, list[Comparison]]:
    """By task and budget: two models under each defense that both have, or else under their leading ones."""
    found = {}
    for (task, budget), rivals in group((r for r in rankings if r.standings), lambda r: (r.task, r.budget)).items():
        comparisons, pairs, possible = [], _pairs(len(rivals), {0}), 0
        for one, other in ((rivals[a], rivals[b]) for a, b in pairs):
            theirs = {standing.defense: standing for standing in other.standings}
            matched = [(mine, theirs[mine.defense]) for mine in one.standings if mine.defense in theirs]
            possible += len(matched) or len(one.standings) * len(other.standings)
            for a, b in matched or [(one.standings[0], other.standings[0])]:
                comparisons.append(_compare(_system(a), a, _system(b), b))
        if pairs and (tested := _holm(comparisons, possible * math.comb(len(rivals), 2) // len(pairs))):
            found[f"task {task}, {budget}"] = tested
    return found


def headline(ranking: Ranking, comparisons: Sequence[Comparison]) -> str:
    """The ranking in one sentence, which claims a lead only where a paired test bears it out."""
    if not ranking.standings:
        return "There are no results to rank."
    leader, *others = ranking.standings
    kept = f"{leader.worst.value:.1%}"
    if not ranking.attacked:
        return f"The highest clean accuracy is {kept}, with {_named(leader)}."
    if not others:
        return f"With {_named(leader)}, accuracy is {leader.clean.value:.1%} clean and {kept} {_under(leader)}."
    if leader.worst.value == 0:
        return "No defense holds: these attacks leave no accuracy at all."
    rival = next((s for s in ranking.standings if s.defense == UNDEFENDED), others[0])
    ahead = {c.first for c in comparisons if c.second == rival.defense and c.clear and not c.caveat}
    if best := next((standing for standing in ranking.standings if standing.defense in ahead), None):
        return (
            f"{_named(best)} keeps {best.worst.value:.1%} accuracy {_under(best)}, clearly more than the "
            f"{rival.worst.value:.1%} with {_named(rival)}."
        )
    if leader.defense == UNDEFENDED:
        return f"No defense does better than going without, which keeps {kept} accuracy {_under(leader)}."
    other = "going without" if rival.defense == UNDEFENDED else _named(rival)
    return f"{_named(leader)} keeps {kept} accuracy {_under(leader)}, and is not shown to beat {other}."


def _named(standing: Standing) -> str:
    return "no added defense" if standing.defense == UNDEFENDED else f"“{standing.defense}”"


def _under(standing: Standing) -> str:
    return "under these attacks" if standing.met_adaptive else "under non-adaptive attacks alone"


def _system(standing: Standing) -> str:
    model = standing.results[0].cell.label("model")
    return model if standing.defense == UNDEFENDED else f"{model} with {standing.defense}"


def _pairs(count: int, anchors: set[int]) -> list[tuple[int, int]]:
    if count <= _ALL_PAIRS_UP_TO:
        return list(itertools.combinations(range(count), 2))
    return sorted({(min(a, b), max(a, b)) for a in anchors for b in range(count) if a != b})


def _faced(standing: Standing) -> dict[tuple[str, str], CellResult]:
    """Its cells by attack and mode. With no defense, one cell stands for both modes."""
    return {
        (result.cell.label("attack"), mode): result
        for result in standing.results
        for mode in (MODES if standing.defense == UNDEFENDED else [result.cell.mode])
    }


def _compare(name: str, one: Standing, other_name: str, other: Standing) -> Comparison | None:
    """None if they have no utterance in common."""
    mine, theirs = _faced(one), _faced(other)
    sides, caveats = [one.results, other.results], []
    if shared := [key for key in mine if key in theirs]:
        kept = [[mine[key] for key in shared], [theirs[key] for key in shared]]
        if any({r.cell.key for r in a} != {r.cell.key for r in b} for a, b in zip(sides, kept, strict=True)):
            attacks = ", ".join(f"{attack} {MODES.get(mode, mode)}" for attack, mode in shared)
            caveats.append(f"Only on what both met: {attacks}.")
        if settings := sorted({setting for key in shared for setting in _differing(mine[key], theirs[key])}):
            caveats.append(f"These settings differ: {', '.join(settings)}.")
        sides = kept
    else:
        caveats.append("They met different attacks.")
    first, second = map(lowest_accuracies, sides)
    if not (utterances := [key for key in first if key in second]):
        return None
    columns = [(name, [first[key] for key in utterances]), (other_name, [second[key] for key in utterances])]
    (name, higher), (other_name, lower) = sorted(columns, key=lambda column: -round(fmean(column[1]), 9))
    return Comparison(name, other_name, (fmean(higher), fmean(lower)), paired_test(higher, lower), " ".join(caveats))


def _differing(one: CellResult, other: CellResult) -> list[str]:
    mine, theirs = one.cell.params, other.cell.params
    names = [name for name in mine if name.startswith("attack.") or name == "max_queries"]
    return [name for name in names if mine[name] != theirs.get(name)]


def _holm(comparisons: Sequence[Comparison | None], family: int) -> list[Comparison]:
    """Holm's step-down correction. Pairs of the family that were not tested count as p = 1."""
    tested, floor = [comparison for comparison in comparisons if comparison], 0.0
    for done, place in enumerate(sorted(range(len(tested)), key=lambda place: tested[place].test.p_value)):
        floor = max(floor, min(1.0, (family - done) * tested[place].test.p_value))
        tested[place] = replace(tested[place], adjusted_p=floor)
    return tested
