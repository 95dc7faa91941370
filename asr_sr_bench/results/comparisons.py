"""Paired tests of the worst case of a task's ranking measure, between defenses and between models."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from asr_sr_bench.metrics.statistics import Paired, holm, paired_test
from asr_sr_bench.records import Record
from asr_sr_bench.results.grouping import MODES, UNDEFENDED, distinct, group, labels_of, settled
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.rates import Count, badness, is_imposter, value, worst_counts
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import SIDES, Measure

_LEVEL = 0.05
_SPEAKERS_TO_TEST = 12
_ALL_PAIRS_UP_TO = 8


@dataclass(frozen=True)
class Comparison:
    """Two systems on the utterances and attacks that both met. `first` is the better one there.

    Attributes:
        test: of the second's errors less the first's, on the utterances that both have results for.
        errors: how many results each one lacks.
        p_value: with every missing result taken against `first`. None if its lead cannot count.
        adjusted_p: Holm's, over all the pairs that could have been tested beside this one.
        caveat: how the two were not treated alike, if they were not.
    """

    first: str
    second: str
    measure: Measure
    values: tuple[float, float]
    test: Paired
    errors: tuple[int, int]
    p_value: float | None
    caveat: str
    adjusted_p: float | None = None

    @property
    def clear(self) -> bool:
        return self.adjusted_p is not None and self.adjusted_p < _LEVEL


@dataclass(frozen=True)
class _Side:
    """One system, with the cells that it is compared on."""

    name: str
    standing: Standing
    counts: dict[str, Count]
    errors: int


def between_defenses(ranking: Ranking) -> list[Comparison]:
    """Every pair that has figures; among many defenses, each against the leader and against no defense."""
    standings = _measured(ranking)
    anchors = {0, *(place for place, standing in enumerate(standings) if standing.defense == UNDEFENDED)}
    pairs = [(standings[a], standings[b]) for a, b in _pairs(len(standings), anchors)]
    return _holm([_compare(ranking, (a.defense, b.defense), a, b) for a, b in pairs], math.comb(len(standings), 2))


def between_models(rankings: Sequence[Ranking]) -> dict[str, list[Comparison]]:
    """By task and budget: two models under each defense that both have, or else under their leading ones."""
    found = {}
    terms = group(filter(_measured, rankings), lambda r: ", ".join([f"task {r.task}", *r.cell.setting, r.budget]))
    for title, rivals in terms.items():
        comparisons, pairs, possible = [], _pairs(len(rivals), {0}), 0
        for one, other in ((_measured(rivals[a]), _measured(rivals[b])) for a, b in pairs):
            theirs = {standing.defense: standing for standing in other}
            matched = [(mine, theirs[mine.defense]) for mine in one if mine.defense in theirs]
            possible += len(matched) or len(one) * len(other)
            for a, b in matched or [(one[0], other[0])]:
                comparisons.append(_compare(rivals[0], (_system(a), _system(b)), a, b))
        if any(comparisons):
            found[title] = _holm(comparisons, possible * math.comb(len(rivals), 2) // len(pairs))
    return found


def _measured(ranking: Ranking) -> list[Standing]:
    return [standing for standing in ranking.standings if standing.worst]


def _system(standing: Standing) -> str:
    model = standing.results[0].cell.label("model")
    return model if standing.defense == UNDEFENDED else f"{model} with {standing.defense}"


def _pairs(count: int, anchors: set[int]) -> list[tuple[int, int]]:
    if count <= _ALL_PAIRS_UP_TO:
        return list(itertools.combinations(range(count), 2))
    return sorted({(min(a, b), max(a, b)) for a in anchors for b in range(count) if a != b})


def _compare(ranking: Ranking, names: tuple[str, str], one: Standing, other: Standing) -> Comparison | None:
    """None if they have no utterance in common."""
    measure = ranking.measure
    cells, caveats = _common_attacks(one, other)
    sides = [
        _Side(name, standing, worst_counts(measure, settled(own), *SIDES), sum(r.missing for r in distinct(own)))
        for name, standing, own in zip(names, (one, other), cells, strict=True)
    ]
    labels = _common_utterances(*cells)
    both = [item for item in labels if all(item in side.counts for side in sides)]
    if not both:
        return None

    def figure(side: _Side) -> float:
        return value(measure, [side.counts[item] for item in both])

    first, second = sorted(sides, key=lambda side: badness(measure, figure(side)))
    test = paired_counts([(first.counts[item], second.counts[item]) for item in both])
    p_value: float | None = test.p_value
    objection = _objection(measure, first, second)
    if objection:
        p_value = None
        caveats.append(f"A lead of {first.name} does not count: {objection}.")
    elif len(both) < len(labels):
        cautious = paired_counts(
            [_against_first(measure, first, second, item, label) for item, label in labels.items()]
        )
        p_value = max(test.p_value, cautious.p_value) if cautious.difference > 0 else 1.0
    if len({is_imposter(measure, label) for label in labels.values()}) == 1 and measure.balanced:
        caveats.append("Only imposters, or only enrolled speakers, were tested.")
    values, errors = (figure(first), figure(second)), (first.errors, second.errors)
    return Comparison(first.name, second.name, measure, values, test, errors, p_value, " ".join(caveats))


def _common_attacks(one: Standing, other: Standing) -> tuple[list[list[CellResult]], list[str]]:
    """Each one's cells under the attacks that both met, or all its cells if there are none; and the caveats."""
    mine, theirs, shared = one.faced, other.faced, _matches(one, other)
    if not shared:
        return [one.results, other.results], ["They met different attacks."]
    cells, caveats = [[mine[key] for key in shared], [theirs[key] for key in shared.values()]], []
    if _unmet(one, other) or _unmet(other, one):
        caveats.append(f"Only on what both met: {', '.join(f'{attack} {MODES[mode]}' for attack, mode in shared)}.")
    settings = sorted({setting for pair in zip(*cells, strict=True) for setting in _differing(*pair)})
    if settings:
        caveats.append(f"These settings differ: {', '.join(settings)}.")
    return cells, caveats


def _matches(one: Standing, other: Standing) -> dict[tuple[str, str], tuple[str, str]]:
    """For each attack and mode of `one`, that of `other` whose parameters are nearest. Labels show only a sweep's."""
    mine, theirs = one.faced, other.faced

    def kind(key: tuple[str, str], result: CellResult) -> tuple[str, str, str]:
        return result.cell.attack, result.cell.crafted_on, key[1]

    pairs = [(a, b) for a in mine for b in theirs if kind(a, mine[a]) == kind(b, theirs[b])]
    found: dict[tuple[str, str], tuple[str, str]] = {}
    for a, b in sorted(pairs, key=lambda pair: len(_differing(mine[pair[0]], theirs[pair[1]]))):
        if a not in found and b not in found.values():
            found[a] = b
    return {key: found[key] for key in mine if key in found}


def _common_utterances(one: Sequence[CellResult], other: Sequence[CellResult]) -> Mapping[str, str | None]:
    """With their labels. One that is an imposter to only one of the two is another question for each."""
    mine, theirs = labels_of(one), labels_of(other)
    pairs = {item: {mine[item], theirs[item]} - {None} for item in mine if item in theirs}
    return {item: next(iter(labels), None) for item, labels in pairs.items() if len(labels) < 2}


def _unmet(one: Standing, other: Standing) -> list[str]:
    """The attacks that `other` met, and `one` did not."""
    theirs = other.faced
    met = {theirs[key].cell.key for key in _matches(one, other).values()}
    unmet = [result for result in distinct(other.results) if result.cell.key not in met]
    return [f"{result.cell.label('attack')} ({MODES[result.cell.mode]})" for result in unmet]


def _objection(measure: Measure, first: _Side, second: _Side) -> str:
    unmet = _unmet(first.standing, second.standing)
    if unmet:
        return f"it never met {', '.join(unmet)}"
    if measure.per and first.errors:
        return f"some of its results are missing, and {measure.title} has no upper limit"
    return first.standing.barred


def _against_first(measure: Measure, first: _Side, second: _Side, item: str, label: str | None) -> tuple[Count, Count]:
    """A result that the first lacks is a failure, and one that the second lacks is none."""
    mine = first.counts.get(item, Count(1.0, 1.0, is_imposter(measure, label)))
    return mine, second.counts.get(item, replace(mine, errors=0.0))


def paired_counts(pairs: Sequence[tuple[Count, Count]]) -> Paired:
    """Of each pair's second errors less its first. Where all counts name their speakers, those are the units."""
    better, worse = zip(*pairs, strict=True)
    sizes, strata = [count.size for count in better], [count.imposter for count in better]
    speakers = [count.speakers[1] for count in better if count.speakers]
    clusters = speakers if len(speakers) == len(better) else None
    return paired_test([count.errors for count in worse], [count.errors for count in better], sizes, strata, clusters)


def paired_by_speaker(pairs: Sequence[tuple[Count, Count]], records: Sequence[Record]) -> Paired:
    """As `paired_counts`, over speakers where there are enough of them for any difference to be shown."""
    speakers = [record.get("speaker") for record in records]
    enough = None not in speakers and len(set(speakers)) >= _SPEAKERS_TO_TEST
    units = [(str(speaker), str(speaker)) if enough else None for speaker in speakers]
    return paired_counts(
        [(replace(first, speakers=unit), second) for (first, second), unit in zip(pairs, units, strict=True)]
    )


def _differing(one: CellResult, other: CellResult) -> list[str]:
    mine, theirs = one.cell.params, other.cell.params
    alike = one.cell.label("defense") == other.cell.label("defense")  # otherwise their names tell them apart
    kinds = ("attack.", "channel.", "max_queries", *["defense."] * alike)
    names = [name for name in {**mine, **theirs} if name.startswith(kinds) and mine.get(name) != theirs.get(name)]
    return [f"{name} ({' and '.join(sorted(str(own.get(name)) for own in (mine, theirs)))})" for name in names]


def _holm(comparisons: Sequence[Comparison | None], family: int) -> list[Comparison]:
    found = [comparison for comparison in comparisons if comparison]
    adjusted = holm([comparison.p_value for comparison in found], family)
    return [replace(comparison, adjusted_p=p_value) for comparison, p_value in zip(found, adjusted, strict=True)]
