"""Who leads whom: paired tests of the worst case of a task's ranking measure, between defenses and between models."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from asr_sr_bench.measures import SIDES, Measure
from asr_sr_bench.results.comparison import LEVEL, Comparison, Pairs, compare, compare_both_ways
from asr_sr_bench.results.grouping import MODES, UNDEFENDED, distinct, group, labels_of, settled
from asr_sr_bench.results.ranking import Ranking, Standing, only_kind
from asr_sr_bench.results.rates import Count, badness, is_imposter, value, worst_counts
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import attack_in_mode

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
        doubt: why it could be chance, where its own interval makes it look real.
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
    doubt: str = ""

    @property
    def clear(self) -> bool:
        """Whether the test finds it, and its own interval leaves out zero."""
        return self.p_value is not None and self.p_value < LEVEL and self.gap.looks_worse

    @property
    def holds(self) -> bool:
        """Whether a recommendation may rest on it."""
        return self.clear and not self.caveat


class _Side(NamedTuple):
    """One system, with its worst case and its missing results in the cells that it is compared on."""

    name: str
    standing: Standing
    counts: dict[str, Count]
    errors: int


def between_defenses(ranking: Ranking) -> list[Lead]:
    """The lead in each pair of defenses. Among many, each meets only the leader and the undefended system."""
    standings = ranking.measured
    anchors = {0, *(place for place, standing in enumerate(standings) if standing.defense == UNDEFENDED)}
    pairs = [(standings[a], standings[b]) for a, b in _pairs(len(standings), anchors)]
    return _leads(ranking.measure, [{a.defense: a, b.defense: b} for a, b in pairs], math.comb(len(standings), 2))


def between_models(rankings: Sequence[Ranking]) -> dict[str, list[Lead]]:
    """The leads between models, by task and budget: under each defense that both have, or else their best ones."""
    found = {}
    for terms, rivals in group((each for each in rankings if each.measured), lambda each: each.terms).items():
        matches, pairs, possible = [], _pairs(len(rivals), {0}), 0
        for one, other in ((rivals[a].measured, rivals[b].measured) for a, b in pairs):
            alike = [(mine, theirs) for mine in one for theirs in other if mine.defense == theirs.defense]
            possible += len(alike) or len(one) * len(other)
            matches += [{a.system: a, b.system: b} for a, b in alike or [(one[0], other[0])]]
        if pairs:
            found[terms] = _leads(rivals[0].measure, matches, possible * math.comb(len(rivals), 2) // len(pairs))
    return {terms: leads for terms, leads in found.items() if leads}


def _pairs(count: int, anchors: set[int]) -> list[tuple[int, int]]:
    if count <= _ALL_PAIRS_UP_TO:
        return list(itertools.combinations(range(count), 2))
    return sorted({(min(a, b), max(a, b)) for a in anchors for b in range(count) if a != b})


def _leads(measure: Measure, matches: Sequence[Mapping[str, Standing]], possible: int) -> list[Lead]:
    """Where only some of the `possible` matches are tried, the p-values grow in proportion, as in Bonferroni's rule."""
    units: dict[str, int] = {}
    leads = [lead for match in matches if (lead := _lead(measure, match, units))]
    tests = {test.pairs: test for test in compare_both_ways([lead.tested for lead in leads if lead.tested])}
    return [_judged(lead, tests[lead.tested], possible / len(matches)) if lead.tested else lead for lead in leads]


def _judged(lead: Lead, test: Comparison, factor: float) -> Lead:
    lead = replace(lead, p_value=min(1.0, test.p_value * factor))
    if lead.clear or not lead.gap.looks_worse:
        return lead
    doubt = "Missing results count against the system that is ahead." if any(lead.errors) else test.doubt
    return replace(lead, doubt=doubt)


def _lead(measure: Measure, match: Mapping[str, Standing], units: dict[str, int]) -> Lead | None:
    """Between two systems, given by their names. None if they have no item in common."""
    cells, caveats = _common_attacks(*match.values())
    sides = [
        _Side(name, standing, worst_counts(measure, settled(own), *SIDES), sum(r.missing for r in distinct(own)))
        for (name, standing), own in zip(match.items(), cells, strict=True)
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
    if only := only_kind(measure, labels):
        caveats.append(f"Only {only} were tested.")
    values, errors = (figure(first), figure(second)), (first.errors, second.errors)
    return Lead(first.name, second.name, measure, values, gap, errors, " ".join(caveats), tested)


def _paired(counts: Mapping[str, tuple[Count, Count]], units: dict[str, int]) -> Pairs:
    """Two systems' errors, by item. Trials share their recordings, so those of one speaker are one unit of chance.

    Args:
        units: the number of each item or speaker in this family of tests. New ones are added.
    """
    rows = []
    for item, (mine, theirs) in counts.items():
        unit = units.setdefault(mine.speakers[1] if mine.speakers else item, len(units))
        rows.append((mine.errors, theirs.errors, mine.size, unit, mine.imposter))
    return Pairs.of(*zip(*rows, strict=True))


def _common_attacks(one: Standing, other: Standing) -> tuple[list[list[CellResult]], list[str]]:
    """Each one's cells under the attacks that both met, or all its cells if there are none; and the caveats."""
    shared, caveats = _matches(one, other), []
    if not shared:
        return [one.results, other.results], ["They met different attacks."]
    if _unmet(one, other) or _unmet(other, one):
        caveats.append(f"Only on what both met: {', '.join(f'{attack} {MODES[mode]}' for attack, mode in shared)}.")
    if settings := sorted({setting for pair in shared.values() for setting in _differing(*pair)}):
        caveats.append(f"These settings differ: {', '.join(settings)}.")
    return list(map(list, zip(*shared.values(), strict=True))), caveats


def _matches(one: Standing, other: Standing) -> dict[tuple[str, str], tuple[CellResult, CellResult]]:
    """For each attack and mode of `one`, its cell and the nearest of `other`'s. Labels show only a sweep's values."""
    mine, theirs = one.faced, other.faced

    def kind(key: tuple[str, str], result: CellResult) -> tuple[str, str, str]:
        return result.cell.attack, result.cell.crafted_on, key[1]

    pairs = [(a, b) for a in mine for b in theirs if kind(a, mine[a]) == kind(b, theirs[b])]
    found: dict[tuple[str, str], tuple[str, str]] = {}
    for a, b in sorted(pairs, key=lambda pair: len(_differing(mine[pair[0]], theirs[pair[1]]))):
        if a not in found and b not in found.values():
            found[a] = b
    return {key: (mine[key], theirs[found[key]]) for key in mine if key in found}


def _common_utterances(one: Sequence[CellResult], other: Sequence[CellResult]) -> Mapping[str, str | None]:
    """With their labels. One that is an imposter to only one of the two is another question for each."""
    mine, theirs = labels_of(one), labels_of(other)
    pairs = {item: {mine[item], theirs[item]} - {None} for item in mine if item in theirs}
    return {item: next(iter(labels), None) for item, labels in pairs.items() if len(labels) < 2}


def _unmet(one: Standing, other: Standing) -> list[str]:
    """The attacks that `other` met, and `one` did not."""
    met = {theirs.cell.key for _, theirs in _matches(one, other).values()}
    return [attack_in_mode(result.cell) for result in distinct(other.results) if result.cell.key not in met]


def _objection(measure: Measure, first: _Side, second: _Side) -> str:
    if unmet := _unmet(first.standing, second.standing):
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
    kinds: tuple[str, ...] = ("attack.", "channel.", "max_queries")
    if one.cell.label("defense") == other.cell.label("defense"):  # otherwise their names tell them apart
        kinds += ("defense.",)
    names = [name for name in mine | theirs if name.startswith(kinds) and mine.get(name) != theirs.get(name)]
    return [f"{name} ({' and '.join(sorted(str(own.get(name)) for own in (mine, theirs)))})" for name in names]
