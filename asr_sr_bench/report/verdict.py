"""Defenses ranked by the accuracy that is left when each utterance meets its worst attack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Self

from asr_sr_bench.metrics.statistics import wilson
from asr_sr_bench.report.cells import UNDEFENDED, attacked, group, mode, on_corpus, subject, targeted
from asr_sr_bench.results.flags import FLAGS
from asr_sr_bench.results.run import worst_case
from asr_sr_bench.results.summary import CellResult

_NO_ATTACK = "no attack"
_NAMES_LISTED = 6


@dataclass(frozen=True)
class Rate:
    """A share of the utterances, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, shares: Sequence[float]) -> Self:
        return cls(fmean(shares), *wilson(shares))

    @property
    def interval(self) -> str:
        return f"{100 * self.low:.1f}–{100 * self.high:.1f}"

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.interval})"


@dataclass(frozen=True)
class Standing:
    """One defense in a ranking. All its figures cover the `n` utterances that each of its `results` judged.

    Attributes:
        place: from 1; equal worst-case accuracies share one.
        clean_wer, worst_wer: for recognisers; the second takes each utterance's most word errors.
        snr_db: the median, over the utterances that an attack broke, of the quietest attack that did.
    """

    defense: str
    results: list[CellResult]
    n: int
    clean: Rate
    worst: Rate
    flags: list[str]
    clean_wer: float | None
    worst_wer: float | None
    snr_db: float | None
    place: int = 1

    @property
    def met_adaptive(self) -> bool:
        """Whether any attack was crafted on this very system."""
        return any(result.cell.traits["direct"] for result in self.results)


@dataclass(frozen=True)
class Ranking:
    """One model and task under one budget. An attack that has no budget is ranked by itself.

    Attributes:
        attacks, modes: those that gave results.
        warnings: why these figures may overstate robustness.
    """

    subject: str
    task: str
    budget: str
    bounded: bool
    attacks: list[str]
    modes: list[str]
    standings: list[Standing]
    warnings: list[str]

    @property
    def title(self) -> str:
        return f"{self.subject}, {self.budget}"

    @property
    def attacked(self) -> bool:
        return self.budget != _NO_ATTACK

    @property
    def coverage(self) -> str:
        return f"{', '.join(self.attacks)} ({' and '.join(self.modes)})"


def rank(results: Sequence[CellResult]) -> list[Ranking]:
    """The rankings of all untargeted cells: for each model and task, those with a budget come first."""
    rankings = []
    for cells in group((r for r in results if on_corpus(r) and not targeted(r)), subject).values():
        budgets = group([result for result in cells if attacked(result)] or cells, _budget)
        found = [_ranking(budget, members) for budget, members in budgets.items()]
        rankings += sorted(found, key=lambda ranking: not ranking.bounded)
    return rankings


def lowest_accuracies(results: Sequence[CellResult]) -> dict[str, float]:
    """Each utterance's lowest accuracy in these cells of one system. The clean audio, within any budget, counts too.

    The key is the record's `item` if it has one, which tells apart two corpora's utterances of one id.
    """
    worst = worst_case(results)
    records = (record for record in results[0].judged if record["id"] in worst)
    return {r.get("item") or r["id"]: min(worst[r["id"]], r["clean_correct"]) for r in records}


def _budget(result: CellResult) -> str:
    return result.cell.traits["budget"] or (f"{result.cell.attack} with no budget" if attacked(result) else _NO_ATTACK)


def _ranking(budget: str, results: list[CellResult]) -> Ranking:
    by_defense = group(results, lambda result: result.cell.label("defense"))
    found = [standing for name, cells in by_defense.items() if (standing := _standing(name, cells))]
    found.sort(key=lambda s: (-round(s.worst.value, 9), -s.clean.value, s.defense != UNDEFENDED))
    standings = [replace(s, place=1 + sum(o.worst.value > s.worst.value + 1e-9 for o in found)) for s in found]
    judged, first = [result for result in results if result.judged], results[0]
    return Ranking(
        subject(first),
        first.cell.task,
        budget,
        bool(first.cell.traits["budget"]),
        list(group(judged, lambda result: result.cell.label("attack"))),
        list(group(judged, mode)),
        standings,
        ["No attack was run, so this says nothing of robustness."]
        if budget == _NO_ATTACK
        else _warnings(by_defense, standings, first),
    )


def _standing(defense: str, cells: list[CellResult]) -> Standing | None:
    results = [result for result in cells if result.judged]
    if not results or not (lowest := lowest_accuracies(results)):
        return None
    records = (r for result in results for r in result.judged if r.get("item", r["id"]) in lowest)
    utterances = list(group(records, lambda record: record["id"]).values())
    words = sum(tries[0].get("words") or 0 for tries in utterances)
    clean_wer = worst_wer = None
    if words:
        clean_wer = sum(tries[0]["clean_word_errors"] for tries in utterances) / words
        worst_wer = sum(max(max(r["word_errors"], r["clean_word_errors"]) for r in t) for t in utterances) / words
    broken = (
        [r["snr_db"] for r in tries if r["clean_correct"] > 0.5 > r["correct"] and r.get("snr_db") is not None]
        for tries in utterances
    )
    quietest = [max(levels) for levels in broken if levels]
    fired = {name for result in cells for name in result.row["flags"].split()}
    return Standing(
        defense,
        results,
        len(lowest),
        Rate.of([tries[0]["clean_correct"] for tries in utterances]),
        Rate.of(list(lowest.values())),
        [name for name in FLAGS if name in fired],
        clean_wer,
        worst_wer,
        median(quietest) if quietest else None,
    )


def _warnings(by_defense: dict[str, list[CellResult]], standings: list[Standing], first: CellResult) -> list[str]:
    direct = {s.defense: [result for result in s.results if result.cell.traits["direct"]] for s in standings}
    warnings = []
    if blind := [standing.defense for standing in standings if not standing.met_adaptive]:
        warnings.append(
            f"No adaptive attack was run against {_listed(blind)}. An attacker who knows the defense usually does far "
            "better, so these figures are no evidence of robustness. Add adaptive to modes."
        )
    untried = [name for name, results in direct.items() if not any(map(_is_auto, results))]
    if untried and first.cell.traits["budget"]:
        against = "" if len(untried) == len(standings) else f" against {_listed(untried)}"
        warnings.append(
            f"The auto suite was not run{against} at this budget, so a stronger attack may leave less. "
            "Add auto to attacks before you call anything robust."
        )
    if cap := first.cell.params.get("max_queries"):
        warnings.append(f"Attacks were stopped at max_queries={cap}. With more queries they may leave less.")
    if partial := [s.defense for s in standings if "incomplete" in s.flags]:
        warnings.append(f"Some results are missing for {_listed(partial)}, so the ranking is not on equal terms.")
    if absent := [name for name in by_defense if name not in direct]:
        warnings.append(f"Not ranked, because no utterance has all its results: {_listed(absent)}.")
    return warnings


def _is_auto(result: CellResult) -> bool:
    """Under another name, the suite is known by the column that only it fills."""
    return result.cell.attack == "auto" or any(record.get("broken_by") for record in result.judged)


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_LISTED
    return ", ".join(f"“{name}”" for name in names[:_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")
