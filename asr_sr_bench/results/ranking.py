"""Defenses ranked by their task's measure, when each utterance meets its worst attack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from asr_sr_bench.common.records import Record
from asr_sr_bench.measures import ACCURACY, SIDES, Measure
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.results.cell import NO_CHANNEL, Cell
from asr_sr_bench.results.estimates import estimate
from asr_sr_bench.results.flags import FLAGS, evidence
from asr_sr_bench.results.grouping import (
    MODES,
    UNDEFENDED,
    attacked,
    declared,
    distinct,
    exposed,
    group,
    labels_of,
    mode,
    on_corpus,
    settled,
    subject,
    targeted,
)
from asr_sr_bench.results.rates import (
    Count,
    Estimate,
    badness,
    beats_a_fixed_answer,
    filled,
    is_imposter,
    value,
    worst_counts,
)
from asr_sr_bench.results.summary import CellResult

_NO_ATTACK = "no attack"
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
        n: the utterances that its figures cover.
        clean, worst: by measure: the task's, and accuracy. Empty if too much is missing for a figure.
        bound: the worst case of the ranking measure with every error taken as a failure; None if that has no limit.
        snr_db: the median, over the utterances that an attack broke, of the quietest attack that did.
        place: from 1; equals share one.
        unfinished: the attacks that mostly ended in errors. Its figures are over the others.
    """

    defense: str
    results: list[CellResult]
    flags: list[str]
    errors: int
    barred: str = ""
    n: int = 0
    clean: dict[Measure, Estimate] = field(default_factory=dict)
    worst: dict[Measure, Estimate] = field(default_factory=dict)
    bound: float | None = None
    snr_db: float | None = None
    place: int | None = None
    unfinished: Sequence[str] = ()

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
        standings: the best first, and those that are barred last.
        only: "imposters" or "enrolled speakers", if a task that has both was tested on them alone.
        warnings: why these figures may overstate robustness.
    """

    subject: str
    task: str
    budget: str
    bounded: bool
    attacks: list[str]
    modes: list[str]
    standings: list[Standing]
    only: str
    warnings: list[str]

    @property
    def title(self) -> str:
        return f"{self.subject}, {self.budget}"

    @property
    def cell(self) -> Cell:
        """Any one of its cells."""
        return self.standings[0].results[0].cell

    @property
    def attacked(self) -> bool:
        return self.budget != _NO_ATTACK

    @property
    def coverage(self) -> str:
        return f"{', '.join(self.attacks)} ({' and '.join(self.modes)})"

    @property
    def measure(self) -> Measure:
        return self.cell.declared.ranks_by

    @property
    def measures(self) -> list[Measure]:
        """Those to show, the ranking one first. Half a total of one kind of error would mean nothing."""
        return list(self.cell.declared.shown if self.only else self.cell.declared.all)

    @property
    def contenders(self) -> list[Standing]:
        return [standing for standing in self.standings if not standing.barred]


def rank(results: Sequence[CellResult]) -> list[Ranking]:
    """The rankings of all untargeted cells: for each model and task, from the least budget up, then those with none.

    Example:
        best = rank(load_run("runs/grid").results)[0].contenders[0].defense
    """
    rankings = []
    ranked = (r for r in results if on_corpus(r) and declared(r).ranked and not targeted(r) and not exposed(r))
    for cells in group(ranked, subject).values():
        budgets = group([result for result in cells if attacked(result)] or cells, _budget)
        labels = labels_of(cells)
        found = [_ranking(budget, members, labels) for budget, members in budgets.items()]
        rankings += sorted(found, key=_strength)
    return rankings


def _strength(ranking: Ranking) -> tuple[bool, bool, float]:
    traits = ranking.cell.traits
    return not ranking.bounded, traits.epsilon is None, traits.epsilon or -(traits.snr_db or 0.0)


def _budget(result: CellResult) -> str:
    return result.cell.traits.budget or (f"{result.cell.attack} with no budget" if attacked(result) else _NO_ATTACK)


def _ranking(budget: str, results: list[CellResult], known: Mapping[str, str | None]) -> Ranking:
    first, measure = results[0], declared(results[0]).ranks_by
    labels = {item: known[item] for result in results for item in result.cell.items}
    attacks = list(group(results, lambda result: (result.cell.label("attack"), result.cell.mode)))
    by_defense = group(results, lambda result: result.cell.label("defense"))
    standings = [_standing(name, cells, attacks, labels) for name, cells in by_defense.items()]
    only = _only(measure, labels)
    ranking = Ranking(
        subject(first),
        first.cell.task,
        budget,
        bool(first.cell.traits.budget),
        list(dict.fromkeys(attack for attack, _ in attacks)),
        list(group(results, mode)),
        _ordered(measure, standings, placed=not only),
        only,
        [],
    )
    return replace(ranking, warnings=[*_unequal_terms(ranking), *evidence(results), *_weak_attacks(ranking)])


def _only(measure: Measure, labels: Mapping[str, str | None]) -> str:
    kinds = {is_imposter(measure, label) for label in labels.values() if label is not None}
    if not measure.balanced or len(kinds) != 1:
        return ""
    return "imposters" if True in kinds else "enrolled speakers"


def _standing(
    defense: str, cells: list[CellResult], attacks: Sequence[tuple[str, str]], labels: Mapping[str, str | None]
) -> Standing:
    fired = {name for result in cells for name in result.row["flags"].split()}
    errors = sum(result.missing for result in distinct(cells))
    standing = Standing(defense, cells, [name for name in FLAGS if name in fired], errors)
    unmet = [f"{attack} ({MODES[name]})" for attack, name in attacks if (attack, name) not in standing.faced]
    if unmet:
        return replace(standing, barred=f"it never met {', '.join(unmet)}")
    finished = [result for result in cells if not mostly_errors(result.row["n"], result.missing)]
    failed = [f"{r.cell.label('attack')} ({mode(r)})" for r in distinct(cells) if mostly_errors(r.row["n"], r.missing)]
    tries = settled(finished)
    too_few = mostly_errors(len(tries), len(labels) - len(tries))
    if failed or too_few:
        under = f" under {', '.join(failed)}" if failed else ""
        standing = replace(standing, barred=f"most of its utterances have an error or no result{under}")
    if too_few:
        return standing

    task = declared(cells[0])
    clean = {measure: worst_counts(measure, tries, "clean") for measure in (*task.all, ACCURACY)}
    worst = {measure: worst_counts(measure, tries, *SIDES) for measure in clean}
    measure = task.ranks_by
    if not standing.barred and not beats_a_fixed_answer(measure, clean[measure], labels):
        standing = replace(standing, barred=_FIXED_ANSWER)
    clean_figures = _estimates(clean)
    for each in clean_figures:  # a trial list has more evidence of clean audio than these items
        whole = estimate(finished[0], each, "clean")
        if whole and "trials" in finished[0].row:
            clean_figures[each] = whole
    return replace(
        standing,
        n=len(tries),
        clean=clean_figures,
        worst=_estimates(worst) if any(map(attacked, cells)) else clean_figures,
        bound=None if measure.per and errors else value(measure, filled(measure, worst[measure], labels)),
        snr_db=_snr_to_break(tries),
        unfinished=failed,
    )


def _estimates(counts: Mapping[Measure, Mapping[str, Count]]) -> dict[Measure, Estimate]:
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
            return standing.errors, badness(measure, standing.worst[measure].value)
        return 0, badness(measure, standing.bound)

    def order(standing: Standing) -> tuple[object, ...]:
        return merit(standing), standing.errors, badness(measure, standing.clean[measure].value)

    undefended_first = sorted(standings, key=lambda standing: standing.defense != UNDEFENDED)
    contenders = sorted((standing for standing in undefended_first if not standing.barred), key=order)
    if placed:
        merits = [merit(standing) for standing in contenders]
        contenders = [replace(standing, place=1 + merits.index(merit(standing))) for standing in contenders]
    return contenders + [standing for standing in undefended_first if standing.barred]


def _unequal_terms(ranking: Ranking) -> list[str]:
    barred = group((standing for standing in ranking.standings if standing.barred), lambda standing: standing.barred)
    warnings = [f"No place for {_listed(own)}: {reason}." for reason, own in barred.items()]
    if ranking.only:
        warnings.append(
            f"Only {ranking.only} were tested, on whom a system that always gives one answer would be perfect. "
            "So no system has a place. Test both kinds: set enrollment.sources=all, or raise limit."
        )
    partial = [standing for standing in ranking.contenders if standing.errors]
    if partial:
        rule = "Each counts as a failure in the order"
        if ranking.measure.per:
            rule = f"{ranking.measure.title} has no upper limit, so a system with more of them comes behind"
        warnings.append(f"Some results are missing for {_listed(partial)}, and the figures leave them out. {rule}.")
    return warnings


def _weak_attacks(ranking: Ranking) -> list[str]:
    if not ranking.attacked:
        return []
    measured, warnings = [standing for standing in ranking.standings if standing.worst], []
    blind = [standing for standing in measured if not standing.met_adaptive]
    if blind:
        warnings.append(
            f"No adaptive attack was run against {_listed(blind)}. An attacker who knows the defense usually does far "
            "better, so these figures are no evidence of robustness. Add adaptive to modes."
        )
    if ranking.measure.higher_is_better:  # where nothing is left, no attack can leave less
        measured = [standing for standing in measured if standing.worst[ranking.measure].value > 0]
    untried = [standing for standing in measured if not any(map(_is_auto, standing.results))]
    if untried and ranking.bounded:
        against = "" if len(untried) == len(ranking.standings) else f" against {_listed(untried)}"
        warnings.append(
            f"The auto suite was not run{against} at this budget, so a stronger attack may leave less. "
            "Add auto to attacks before you call anything robust."
        )
    cap = ranking.cell.params.get("max_queries")
    if cap and measured:
        warnings.append(f"Attacks were stopped at max_queries={cap}. With more queries they may leave less.")
    return warnings


def _is_auto(result: CellResult) -> bool:
    """Under another name, the suite is known by the column that only it fills."""
    suite = result.cell.attack == "auto" or any(record.get("broken_by") for record in result.judged)
    return suite and bool(result.cell.traits.direct)


def _listed(standings: Sequence[Standing]) -> str:
    rest = len(standings) - _NAMES_LISTED
    return ", ".join(f"“{s.defense}”" for s in standings[:_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")
