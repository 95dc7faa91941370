"""How results change with a budget or a swept parameter, and the best value of a swept defense."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from asr_sr_bench.measures import ACCURACY, SUCCESS, Measure
from asr_sr_bench.results.chapters.columns import attack_measures, file_name, of_row, point, printed, rates
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Series, Table
from asr_sr_bench.results.estimates import Estimate, estimate
from asr_sr_bench.results.findings.wording import capital
from asr_sr_bench.results.grouping import (
    UNDEFENDED,
    attacked,
    declared,
    distinct,
    exposed,
    group,
    mode,
    on_corpus,
    subject,
)
from asr_sr_bench.results.ranking import Ranking
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.tuning import best_values

_CLEAN = "clean audio"
_EFFORT = ("steps", "iterations", "kappa")
_TEXT = "How the results change with each swept parameter. Bands are 95% intervals, drawn where there are few lines."
_TUNED = (
    " A defense's best value goes by R1, the harmonic mean of clean and attacked accuracy, or by the mean of the two "
    "error rates. It was chosen on the utterances that score it, so confirm it on others."
)


def curves(results: Sequence[CellResult], rankings: Sequence[Ranking]) -> Chapter:
    """The worst case against the budget, then a plot for each swept parameter."""
    plots = [*_budget_curves(rankings), *_sweep_curves(results)]
    lines = [part for plot in plots if any(len(series.points) > 1 for series in plot.series) for part in plot.legible()]
    tuning = _tuning_table(results)
    return Chapter("curves", "Curves", _TEXT + _TUNED if tuning.rows else _TEXT, [tuning], lines)


def is_blind(result: CellResult) -> bool:
    """Whether its audio was made without knowing the system that judges it."""
    return on_corpus(result) and not result.cell.traits.direct


def _budget_curves(rankings: Sequence[Ranking]) -> Iterator[Plot]:
    """Only budgets that met the same attacks lie on one curve, since a weaker attack would pass for a smaller one."""
    bounded = [(r, r.cell.traits) for r in rankings if r.bounded and r.contenders]
    for trait, label in (("epsilon", "ε"), ("snr_db", "SNR budget in dB")):
        budgets = [(ranking, getattr(own, trait)) for ranking, own in bounded if getattr(own, trait) is not None]
        for (title, attacks), members in group(budgets, lambda pair: (pair[0].subject, _attacks(pair[0]))).items():
            measures = members[0][0].measures
            others = [r.budget for r, _ in budgets if r.subject == title and _attacks(r) != attacks]
            left_out = f". Not on it, since they met other attacks: {', '.join(others)}" if others else ""
            for measure in measures:
                name = file_name(f"worst case by {trait} {title}", measure, measures)
                caption = f"{title}: worst-case {measure.title} against {label}, over {attacks}{left_out}"
                yield Plot(name, caption, label, f"Worst-case {measure.title}", _worst_cases(members, measure))


def _worst_cases(budgets: Sequence[tuple[Ranking, float]], measure: Measure) -> list[Series]:
    lines: dict[tuple[str, bool], list[Point]] = {}
    for ranking, x in budgets:
        for standing in ranking.contenders:
            if measure in standing.worst:
                line = lines.setdefault((standing.defense, not standing.met_adaptive), [])
                line.append(point(x, standing.worst[measure], standing.errors))
    return [Series(defense, points, blind) for (defense, blind), points in lines.items()]


def _attacks(ranking: Ranking) -> str:
    return ", ".join(sorted({result.cell.attack for standing in ranking.standings for result in standing.results}))


def _sweep_curves(results: Sequence[CellResult]) -> Iterator[Plot]:
    asked_for = [result for result in distinct(results) if not exposed(result) and not result.cell.traits.control]
    for option in dict.fromkeys(option for result in asked_for for option in result.cell.swept if option != "seed"):
        swept = [_unswept(result, option) for result in asked_for if option in result.cell.swept]
        for title, cells in group(swept, subject).items():
            yield from (_sweep_curve(option, title, cells, measure) for measure in attack_measures(cells[0]))
            if option.startswith("attack.") and option.rpartition(".")[2] in _EFFORT:
                yield _margin_curve(option, title, cells)


def _unswept(result: CellResult, option: str) -> CellResult:
    """The same result, with labels that leave out one swept option."""
    return replace(result, cell=replace(result.cell, swept=[other for other in result.cell.swept if other != option]))


def _varying(cells: Sequence[CellResult]) -> list[str]:
    return [kind for kind in ("attack", "defense") if len({result.cell.label(kind) for result in cells}) > 1]


def _sweep_curve(option: str, title: str, cells: Sequence[CellResult], measure: Measure) -> Plot:
    kind, hit = option.split(".")[0], list(filter(attacked, cells))
    varying = _varying(cells) or ["attack" if kind == "defense" else "defense"]
    lines = group(hit, lambda result: (", ".join(map(result.cell.label, varying)), is_blind(result)))
    under_attack = partial(estimate, measure=measure, side="adversarial")
    series = [Series(label, _points(own, option, under_attack), blind) for (label, blind), own in lines.items()]
    if kind != "attack" and measure != SUCCESS:
        if len(series) == 1 and measure == ACCURACY:
            series.append(Series("R1", _points(hit, option, lambda r: of_row(r.row, "r1")), series[0].non_adaptive))
        defenses = group(cells, lambda result: result.cell.label("defense"))
        for defense, own in defenses.items():
            label = _CLEAN if len(defenses) == 1 else f"{_CLEAN}, {defense}"
            series.append(Series(label, _points(own, option, partial(estimate, measure=measure, side="clean"))))
    name = file_name(f"curve {option} {title}", measure, attack_measures(cells[0]))
    return Plot(name, f"{title}: {measure.title} against {option}", option, capital(measure.title), series)


def _margin_curve(option: str, title: str, cells: Sequence[CellResult]) -> Plot:
    """The margin is measured on the system that was attacked: in non-adaptive mode, the undefended one."""
    several = "attack" in _varying(cells)

    def line(result: CellResult) -> str:
        defense = UNDEFENDED if is_blind(result) else result.cell.label("defense")
        return f"{result.cell.label('attack')}, {defense}" if several else defense

    lines = group(cells, line)
    series = [Series(name, _points(own, option, lambda r: of_row(r.row, "margin"))) for name, own in lines.items()]
    caption = f"{title}: mean margin on the attacked system against {option}. A margin below 0 is a success"
    return Plot(f"margin {option} {title}", caption, option, "Margin loss", series, shares=False)


def _points(cells: Sequence[CellResult], option: str, read: Callable[[CellResult], Estimate | None]) -> list[Point]:
    """One point for each value of the option, from the cell that judged the most utterances."""
    measured = [(result, figure) for result in cells if (figure := read(result))]
    points = []
    for x, same in group(measured, lambda pair: pair[0].cell.params[option]).items():
        fullest, figure = max(same, key=lambda pair: pair[1].n)
        points.append(point(x, figure, fullest.missing))
    return points


def _tuning_table(results: Sequence[CellResult]) -> Table:
    """For each swept defense and each attack on it, the best values."""
    rows = []
    for best, *tied in best_values(results):
        cell, task = best.cell, declared(best)
        row = {"Defense": cell.defense, "Best value": _swept_values(best), "Attack": cell.label("attack")}
        r1 = printed(of_row(best.row, "r1")) if task.ranks_by == ACCURACY else None
        figures = {"Mode": mode(best), "R1": r1} | rates(best, task.all, "clean") | rates(best, task.all)
        rest = {"Errors": best.missing or None, "Tied with": ", ".join(map(_swept_values, tied))}
        rows.append({**row, **figures, **rest, "Model": cell.label("model"), "Task": cell.task})
    return Table("best by r1", "The best value of each swept defense parameter", rows)


def _swept_values(result: CellResult) -> str:
    return result.cell.label("defense").removeprefix(result.cell.defense).strip()
