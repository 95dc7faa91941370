"""Defenses ranked by their task's measure, when each utterance meets its worst attack."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median

from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.measures import ACCURACY, SIDES, Measure
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.results import grouping, rates
from asr_sr_bench.results.cell import NO_CHANNEL, Cell
from asr_sr_bench.results.flags import evidence, fired
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, distinct, group, mode, subject
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import CLEAN, attack_in_mode, channel_of, listed, system_of

_NAMES_LISTED = 6
_FIXED_ANSWER = (
    "on clean audio it does hardly better than a fixed answer, such as rejecting everyone, accepting everyone or "
    "saying nothing"
)


@dataclass(frozen=True)
class Standing:
    """One defense in a ranking.

    Attributes:
        errors: how many of its cells' results are an error or missing.
        barred: why it can have no place and win no paired test, if so.
        unfinished: the attacks that mostly ended in errors. Its figures are over the others.
        n: the utterances that its figures cover.
        clean, worst: by measure: the task's, and accuracy. Empty if too much is missing for a figure.
        bound: the worst case of the ranking measure with every error taken as a failure; None if that has no limit.
        snr_db: the median, over the utterances that an attack broke, of the quietest attack that did.
        is_near_chance: whether it is not shown to beat a fixed answer on clean audio, although it may have a place.
        place: from 1; equals share one.
    """

    defense: str
    results: list[CellResult]
    errors: int
    barred: str = ""
    unfinished: Sequence[str] = ()
    n: int = 0
    clean: dict[Measure, Estimate] = field(default_factory=dict)
    worst: dict[Measure, Estimate] = field(default_factory=dict)
    bound: float | None = None
    snr_db: float | None = None
    is_near_chance: bool = False
    place: int | None = None

    @property
    def system(self) -> str:
        return system_of(self.results[0].cell)

    @property
    def flags(self) -> list[str]:
        return list(fired(self.results))

    @property
    def met_adaptive(self) -> bool:
        """Whether any attack was crafted on this very system."""
        return any(result.cell.traits.direct for result in self.results)

    @property
    def faced(self) -> dict[tuple[str, str], CellResult]:
        """Its cells by attack and mode. With no defense and no channel to adapt to, one stands for two modes."""

        def modes(cell: Cell) -> Sequence[str]:
            alike = self.defense == UNDEFENDED and cell.channel == NO_CHANNEL and cell.mode != "transfer"
            return ("non_adaptive", "adaptive") if alike else (cell.mode,)

        return {(result.cell.label("attack"), name): result for result in self.results for name in modes(result.cell)}


@dataclass(frozen=True)
class Ranking:
    """One model and task under one budget. An attack that has no budget is ranked by itself.

    Attributes:
        cell: any one of its cells.
        coverage: its attacks and their modes, in words.
        standings: the best first, and those that are barred last.
        only: "imposters" or "enrolled speakers", if a task that has both was tested on them alone.
    """

    subject: str
    budget: str
    cell: Cell
    attacked: bool
    bounded: bool
    coverage: str
    standings: list[Standing]
    only: str

    @property
    def title(self) -> str:
        return f"{self.subject}, {self.budget}"

    @property
    def model(self) -> str:
        return system_of(replace(self.cell, defense=UNDEFENDED))

    @property
    def terms(self) -> str:
        """What the rankings of two models must share to be compared."""
        return ", ".join([f"task {self.cell.task}", *self.cell.setting, self.budget])

    @property
    def condition(self) -> str:
        """Its attacks in words, as in "in a room against attacks within ε = 0.002"."""
        if not self.attacked:
            return CLEAN
        words = f"against attacks within {self.budget}" if self.bounded else f"against {self.budget}"
        return words if self.cell.channel == NO_CHANNEL else f"{channel_of(self.cell)} {words}"

    @property
    def measure(self) -> Measure:
        return self.cell.declared.ranks_by

    @property
    def measures(self) -> list[Measure]:
        """The measures to show, the ranking one first. HTER is left out if only one kind of trial was tested."""
        return list(self.cell.declared.shown if self.only else self.cell.declared.all)

    @property
    def contenders(self) -> list[Standing]:
        return [standing for standing in self.standings if not standing.barred]

    @property
    def measured(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.worst]

    @cached_property
    def warnings(self) -> list[str]:
        """Why its figures may overstate robustness."""
        results = [result for standing in self.standings for result in standing.results]
        return [*_unequal_terms(self), *evidence(results), *(_weak_attacks(self) if self.attacked else ())]

    def row(self, standing: Standing, worst: str = "worst") -> Row:
        """One defense's line of verdict.csv. `worst` starts the names of its worst cases."""
        cell = self.cell
        row = {"model": cell.label("model"), "task": cell.task, "channel": cell.label("channel")}
        row |= {"seed": cell.columns["seed"], "budget": self.budget, "attacks": self.coverage}
        figures: Row = {"defense": standing.defense, "place": standing.place, "n": standing.n}
        for side, estimates in (("clean", standing.clean), (worst, standing.worst)):
            for measure, figure in estimates.items():
                figures |= figure.columns(f"{side}_{measure.name}")
        doubts = {"errors": standing.errors, "flags": " ".join(standing.flags), "no_place_because": standing.barred}
        return {**row, **figures, **doubts}


def rank(results: Sequence[CellResult]) -> list[Ranking]:
    """The rankings of all untargeted cells: for each model and task, from the least budget up, then those with none.

    Example:
        best = rank(load_run("runs/grid").results)[0].contenders[0].defense
    """
    rankings = []
    ranked = [result for result in results if grouping.on_corpus(result) and result.cell.declared.ranked]
    for cells in group((r for r in ranked if not grouping.targeted(r) and not grouping.exposed(r)), subject).values():
        budgets, labels = group(list(filter(attacked, cells)) or cells, _budget), grouping.labels_of(cells)
        rankings += sorted((_ranking(members, labels) for members in budgets.values()), key=_strength)
    return rankings


def only_kind(measure: Measure, labels: Mapping[str, str | None]) -> str:
    """Which of the two kinds that a balanced measure weighs was tested alone. Empty if both were tested."""
    kinds = {rates.is_imposter(measure, label) for label in labels.values() if label is not None}
    if not measure.balanced or len(kinds) != 1:
        return ""
    return "imposters" if True in kinds else "enrolled speakers"


def _strength(ranking: Ranking) -> tuple[bool, bool, float]:
    traits = ranking.cell.traits
    return not ranking.bounded, traits.epsilon is None, traits.epsilon or -(traits.snr_db or 0.0)


def _budget(result: CellResult) -> str:
    return result.cell.traits.budget or (f"{result.cell.attack} with no budget" if attacked(result) else "no attack")


def _ranking(results: list[CellResult], known: Mapping[str, str | None]) -> Ranking:
    first, measure = results[0], results[0].cell.declared.ranks_by
    labels = {item: known[item] for result in results for item in result.cell.items}
    attacks = {(result.cell.label("attack"), result.cell.mode): result.cell for result in results}
    by_defense = group(results, lambda result: result.cell.label("defense"))
    standings = [_standing(name, cells, attacks, labels) for name, cells in by_defense.items()]
    only = only_kind(measure, labels)
    coverage = f"{', '.join(dict.fromkeys(name for name, _ in attacks))} ({' and '.join(group(results, mode))})"
    ordered, bounded = _ordered(measure, standings, placed=not only), bool(first.cell.traits.budget)
    return Ranking(subject(first), _budget(first), first.cell, attacked(first), bounded, coverage, ordered, only)


def _standing(
    defense: str, cells: list[CellResult], attacks: Mapping[tuple[str, str], Cell], labels: Mapping[str, str | None]
) -> Standing:
    standing = Standing(defense, cells, sum(result.missing for result in distinct(cells)))
    if unmet := [attack_in_mode(cell) for attack, cell in attacks.items() if attack not in standing.faced]:
        return replace(standing, barred=f"it never met {', '.join(unmet)}")
    finished = [result for result in cells if not mostly_errors(result.row["n"], result.missing)]
    failed = [attack_in_mode(r.cell) for r in distinct(cells) if mostly_errors(r.row["n"], r.missing)]
    tries = grouping.settled(finished)
    too_few = mostly_errors(len(tries), len(labels) - len(tries))
    if failed or too_few:
        under = f" under {', '.join(failed)}" if failed else ""
        standing = replace(standing, barred=f"most of its utterances have an error or no result{under}")
    if too_few:
        return standing

    task = cells[0].cell.declared
    clean = {measure: rates.worst_counts(measure, tries, "clean") for measure in (*task.all, ACCURACY)}
    worst = {measure: rates.worst_counts(measure, tries, *SIDES) for measure in clean}
    measure, clean_figures = task.ranks_by, _estimates(clean)
    if not standing.barred and not rates.beats_a_fixed_answer(measure, clean[measure], labels):
        standing = replace(standing, barred=_FIXED_ANSWER)
    if "trials" in finished[0].row:  # a trial list has more evidence of clean audio than these items
        clean_figures = {each: finished[0].estimate(each, "clean") or own for each, own in clean_figures.items()}
    if measure in clean_figures and rates.is_near_chance(measure, clean_figures[measure], labels):
        standing = replace(standing, is_near_chance=True)
    if not (measure.per and standing.errors):
        standing = replace(standing, bound=rates.value(measure, rates.filled(measure, worst[measure], labels)))
    worst_figures = _estimates(worst) if attacked(cells[0]) else clean_figures
    return replace(
        standing, unfinished=failed, n=len(tries), clean=clean_figures, worst=worst_figures, snr_db=_snr_to_break(tries)
    )


def _estimates(counts: Mapping[Measure, Mapping[str, rates.Count]]) -> dict[Measure, Estimate]:
    return {measure: Estimate.of(measure, list(own.values())) for measure, own in counts.items() if own}


def _snr_to_break(tries: Mapping[str, Sequence[Record]]) -> float | None:
    def broke(record: Record) -> bool:
        # A recogniser's attack succeeds only by adding errors, so its clean transcript need not be perfect.
        return record["success"] > 0.5 and (record["clean_correct"] > 0.5 or "words" in record)

    levels = [[record.get("snr_db") for record in own if broke(record)] for own in tries.values()]
    defined = [[level for level in own if level is not None] for own in levels]
    quietest = [max(own) for own in defined if own]
    return median(quietest) if quietest else None


def _ordered(measure: Measure, standings: Sequence[Standing], placed: bool) -> list[Standing]:
    """Errors count as failures. Where a failure has no limit, as in WER, fewer errors come first."""

    def merit(standing: Standing) -> tuple[int, float]:
        if standing.bound is None:
            return standing.errors, rates.badness(measure, standing.worst[measure].value)
        return 0, rates.badness(measure, standing.bound)

    def order(standing: Standing) -> tuple[object, ...]:
        return merit(standing), standing.errors, rates.badness(measure, standing.clean[measure].value)

    undefended_first = sorted(standings, key=lambda standing: standing.defense != UNDEFENDED)
    contenders = sorted((standing for standing in undefended_first if not standing.barred), key=order)
    if placed:
        merits = [merit(standing) for standing in contenders]
        contenders = [replace(standing, place=1 + merits.index(merit(standing))) for standing in contenders]
    return contenders + [standing for standing in undefended_first if standing.barred]


def _unequal_terms(ranking: Ranking) -> Iterator[str]:
    barred = group((standing for standing in ranking.standings if standing.barred), lambda standing: standing.barred)
    yield from (f"No place for {_listed(own)}: {reason}." for reason, own in barred.items())
    if doubtful := [standing for standing in ranking.contenders if standing.is_near_chance]:
        yield (
            f"The place of {_listed(doubtful)} means little: on clean audio it may do no better than a fixed answer, "
            "which no attack can move."
        )
    if ranking.only:
        yield (
            f"Only {ranking.only} were tested, on whom a system that always gives one answer would be perfect. "
            "So no system has a place. Test both kinds: set enrollment.sources=all, or raise limit."
        )
    if partial := [standing for standing in ranking.contenders if standing.errors]:
        rule = "Each counts as a failure in the order"
        if ranking.measure.per:
            rule = f"{ranking.measure.title} has no upper limit, so a system with more of them comes behind"
        yield f"Some results are missing for {_listed(partial)}, and the figures leave them out. {rule}."


def _weak_attacks(ranking: Ranking) -> Iterator[str]:
    measured = ranking.measured
    if blind := [standing for standing in measured if not standing.met_adaptive]:
        yield (
            f"No adaptive attack was run against {_listed(blind)}. An attacker who knows the defense usually does far "
            "better, so these figures are no evidence of robustness. Add adaptive to modes."
        )
    if ranking.measure.higher_is_better:  # where nothing is left, no attack can leave less
        measured = [standing for standing in measured if standing.worst[ranking.measure].value > 0]
    untried = [standing for standing in measured if not any(map(_is_auto, standing.results))]
    if untried and ranking.bounded:
        against = "" if len(untried) == len(ranking.standings) else f" against {_listed(untried)}"
        yield (
            f"The auto suite was not run{against} at this budget, so a stronger attack may leave less. "
            "Add auto to attacks before you call anything robust."
        )
    if measured and (cap := ranking.cell.params.get("max_queries")):
        yield f"Attacks were stopped at max_queries={cap}. With more queries they may leave less."


def _is_auto(result: CellResult) -> bool:
    """Under another name, the suite is known by the column that only it fills."""
    suite = result.cell.attack == "auto" or any(record.get("broken_by") for record in result.judged)
    return suite and bool(result.cell.traits.direct)


def _listed(standings: Sequence[Standing]) -> str:
    return listed([f"“{standing.defense}”" for standing in standings], _NAMES_LISTED)
