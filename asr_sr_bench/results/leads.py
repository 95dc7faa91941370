"""Who leads whom: paired tests of the worst case of a task's ranking measure, between defenses and between models."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from asr_sr_bench.measures import SIDES, Measure
from asr_sr_bench.results.comparison import LEVEL, Comparison, Pairs, compare
from asr_sr_bench.results.grouping import MODES, UNDEFENDED, distinct, group, labels_of, settled
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.rates import Count, badness, is_imposter, value, worst_counts
from asr_sr_bench.results.summary import CellResult

_ALL_PAIRS_UP_TO = 8


@dataclass(frozen=True)
class Lead:
    """How far one system, `first`, is ahead of another on the items and attacks that both met.

    Attributes:
        values: the measure of each, on the items that both have results for.
        gap: from the first's errors to the second's, on those items.
        errors: how many results each one lacks.
        caveat: how the two were not treated alike, if they were not.
        tested: every item that both met, with each missing result taken against `first`. None if its lead cannot count.
        p_value: of `tested`, adjusted for all the leads that could have been tested beside this one.
    """

    first: str
    second: str
    measure: Measure
    values: tuple[float, float]
    gap: Comparison
    errors: tuple[int, int]
    caveat: str
    tested: Pairs | None
    p_value: float | None = None

    @property
    def clear(self) -> bool:
        return self.p_value is not None and self.p_value < LEVEL


@dataclass(frozen=True)
class _Side:
    """One system, with the cells that it is compared on."""

    name: str
    standing: Standing
    counts: dict[str, Count]
    errors: int


def between_defenses(ranking: Ranking) -> list[Lead]:
    """Every pair that has figures; among many defenses, each against the leader and against no defense."""
    standings = _measured(ranking)
    anchors = {0, *(place for place, standing in enumerate(standings) if standing.defense == UNDEFENDED)}
    pairs = [(standings[a], standings[b]) for a, b in _pairs(len(standings), anchors)]
    units: dict[str, int] = {}
    leads = [_lead(ranking.measure, (a.defense, b.defense), a, b, units) for a, b in pairs]
    return _with_p_values(leads, possible=math.comb(len(standings), 2))


def between_models(rankings: Sequence[Ranking]) -> dict[str, list[Lead]]:
    """By task and budget: two models under each defense that both have, or else under their leading ones."""
    found = {}
    terms = group(filter(_measured, rankings), lambda r: ", ".join([f"task {r.task}", *r.cell.setting, r.budget]))
    for title, rivals in terms.items():
        leads, pairs, possible = [], _pairs(len(rivals), {0}), 0
        units: dict[str, int] = {}
        for one, other in ((_measured(rivals[a]), _measured(rivals[b])) for a, b in pairs):
            theirs = {standing.defense: standing for standing in other}
            matched = [(mine, theirs[mine.defense]) for mine in one if mine.defense in theirs]
            possible += len(matched) or len(one) * len(other)
            for a, b in matched or [(one[0], other[0])]:
                leads.append(_lead(rivals[0].measure, (_system(a), _system(b)), a, b, units))
        if any(leads):
            found[title] = _with_p_values(leads, possible * math.comb(len(rivals), 2) // len(pairs))
    return found


def _with_p_values(tried: Sequence[Lead | None], possible: int) -> list[Lead]:
    """Either system of a pair could have led, so the family holds each pair both ways round.

    Where only some of the `possible` pairs were tried, the p-values grow in proportion, as in Bonferroni's rule.
    """
    leads = [lead for lead in tried if lead]
    family = [lead.tested for lead in leads if lead.tested]
    turned = [replace(pairs, before=pairs.after, after=pairs.before) for pairs in family]
    tests = {test.pairs: test for test in compare(family + turned)}
    for place, lead in enumerate(leads):
        if lead.tested:
            leads[place] = replace(lead, p_value=min(1.0, tests[lead.tested].p_value * possible / len(tried)))
    return leads


def _measured(ranking: Ranking) -> list[Standing]:
    return [standing for standing in ranking.standings if standing.worst]


def _system(standing: Standing) -> str:
    model = standing.results[0].cell.label("model")
    return model if standing.defense == UNDEFENDED else f"{model} with {standing.defense}"


def _pairs(count: int, anchors: set[int]) -> list[tuple[int, int]]:
    if count <= _ALL_PAIRS_UP_TO:
        return list(itertools.combinations(range(count), 2))
    return sorted({(min(a, b), max(a, b)) for a in anchors for b in range(count) if a != b})


def _lead(
    measure: Measure, names: tuple[str, str], one: Standing, other: Standing, units: dict[str, int]
) -> Lead | None:
    """None if they have no item in common. `units` is as in `_paired`."""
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
    (gap,) = compare([_paired({item: (first.counts[item], second.counts[item]) for item in both}, units)])
    tested = None
    if objection := _objection(measure, first, second):
        caveats.append(f"A lead of {first.name} does not count: {objection}.")
    else:
        cautious = {item: _against_first(measure, first, second, item, label) for item, label in labels.items()}
        tested = _paired(cautious, units)
    if len({is_imposter(measure, label) for label in labels.values()}) == 1 and measure.balanced:
        caveats.append("Only imposters, or only enrolled speakers, were tested.")
    values, errors = (figure(first), figure(second)), (first.errors, second.errors)
    return Lead(first.name, second.name, measure, values, gap, errors, " ".join(caveats), tested)


def _paired(counts: Mapping[str, tuple[Count, Count]], units: dict[str, int]) -> Pairs:
    """Two systems' errors, by item. Trials share their recordings, so those of one speaker are one unit of chance.

    Args:
        units: the number of each item or speaker in this family of tests. New ones are added.
    """
    names = [mine.speakers[1] if mine.speakers else item for item, (mine, _) in counts.items()]
    return Pairs.of(
        before=[mine.errors for mine, _ in counts.values()],
        after=[theirs.errors for _, theirs in counts.values()],
        sizes=[mine.size for mine, _ in counts.values()],
        clips=[units.setdefault(name, len(units)) for name in names],
        classes=[mine.imposter for mine, _ in counts.values()],
    )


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


def _differing(one: CellResult, other: CellResult) -> list[str]:
    mine, theirs = one.cell.params, other.cell.params
    kinds = ["attack.", "channel.", "max_queries"]
    if one.cell.label("defense") == other.cell.label("defense"):  # otherwise their names tell them apart
        kinds.append("defense.")
    names = [
        name for name in {**mine, **theirs} if name.startswith(tuple(kinds)) and mine.get(name) != theirs.get(name)
    ]
    return [f"{name} ({' and '.join(sorted(str(own.get(name)) for own in (mine, theirs)))})" for name in names]
