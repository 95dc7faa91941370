"""How results change with a budget or a swept parameter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from asr_sr_bench.measures import ACCURACY, SUCCESS, Measure
from asr_sr_bench.results.chapters.columns import attack_measures, file_name
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point
from asr_sr_bench.results.chapters.tuning import best_values
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, distinct, exposed, group, is_blind, of_row, subject
from asr_sr_bench.results.ranking import Ranking
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital

_EFFORT = ("steps", "iterations", "kappa")
_TEXT = "How the results change with each swept parameter. Bands are 95% intervals, drawn where there are few lines."
_TUNED = (
    " A defense's best value goes by R1, the harmonic mean of clean and attacked accuracy, or by the mean of the two "
    "error rates. It was chosen on the utterances that score it, so confirm it on others."
)
_Line = tuple[str, bool]
"""A line's name, and whether its audio was made without knowing the system."""


def curves(results: Sequence[CellResult], rankings: Sequence[Ranking]) -> Chapter:
    """The worst case against the budget, then a plot for each swept parameter, and the best value of each defense."""
    plots = [*_budget_curves(rankings), *_sweep_curves(results)]
    joined = [part for plot in plots if any(len(line) > 1 for line in plot.lines) for part in plot.legible()]
    tuning = best_values(results)
    return Chapter("curves", "Curves", _TEXT + _TUNED if tuning.rows else _TEXT, [tuning], joined)


def _budget_curves(rankings: Sequence[Ranking]) -> Iterator[Plot]:
    """Only budgets that met the same attacks lie on one curve, since a weaker attack would pass for a smaller one."""
    for trait, label in (("epsilon", "ε"), ("snr_db", "SNR budget in dB")):
        usable = [r for r in rankings if r.bounded and r.contenders and getattr(r.cell.traits, trait) is not None]
        for (title, attacks), members in group(usable, lambda ranking: (ranking.subject, _attacks(ranking))).items():
            others = [ranking.budget for ranking in usable if ranking.subject == title and _attacks(ranking) != attacks]
            left_out = f". Not on it, since they met other attacks: {', '.join(others)}" if others else ""
            for measure in members[0].measures:
                name = file_name(f"worst case by {trait} {title}", measure, members[0].measures)
                caption = f"{title}: worst-case {measure.title} against {label}, over {attacks}{left_out}"
                points = [point for ranking in members for point in _worst_cases(ranking, trait, measure)]
                yield Plot(name, caption, label, f"Worst-case {measure.title}", points)


def _worst_cases(ranking: Ranking, trait: str, measure: Measure) -> Iterator[Point]:
    budget = getattr(ranking.cell.traits, trait)
    for each in ranking.contenders:
        if measure in each.worst:
            yield Point.of(each.defense, budget, each.worst[measure], each.errors, not each.met_adaptive)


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
    kind, hit, varying = option.split(".")[0], list(filter(attacked, cells)), _varying(cells)
    named_by = varying or ["attack" if kind == "defense" else "defense"]

    def attacked_line(result: CellResult) -> _Line:
        return ", ".join(map(result.cell.label, named_by)), is_blind(result)

    def clean_line(result: CellResult) -> _Line:
        return f"clean audio, {result.cell.label('defense')}" if "defense" in varying else "clean audio", False

    points = _points(hit, option, measure.column("adversarial"), attacked_line)
    if kind != "attack" and measure != SUCCESS:
        if measure == ACCURACY and len(group(hit, attacked_line)) == 1:
            points += _points(hit, option, "r1", lambda result: ("R1", is_blind(result)))
        points += _points(cells, option, measure.column("clean"), clean_line)
    name = file_name(f"curve {option} {title}", measure, attack_measures(cells[0]))
    return Plot(name, f"{title}: {measure.title} against {option}", option, capital(measure.title), points)


def _margin_curve(option: str, title: str, cells: Sequence[CellResult]) -> Plot:
    """The margin is measured on the system that was attacked: in non-adaptive mode, the undefended one."""
    several = "attack" in _varying(cells)

    def line(result: CellResult) -> _Line:
        defense = UNDEFENDED if is_blind(result) else result.cell.label("defense")
        return f"{result.cell.label('attack')}, {defense}" if several else defense, False

    caption = f"{title}: mean margin on the attacked system against {option}. A margin below 0 is a success"
    points = _points(cells, option, "margin", line)
    return Plot(f"margin {option} {title}", caption, option, "Margin loss", points, shares=False)


def _points(cells: Sequence[CellResult], option: str, column: str, line: Callable[[CellResult], _Line]) -> list[Point]:
    """For each line and each value of the option, the column's figure in the cell that judged the most utterances."""
    measured = [(r, figure) for r in cells if (figure := r.estimates.get(column) or of_row(r.row, column))]
    points = []
    for ((name, blind), x), same in group(measured, lambda pair: (line(pair[0]), pair[0].cell.params[option])).items():
        fullest, figure = max(same, key=lambda pair: pair[1].n)
        points.append(Point.of(name, x, figure, fullest.missing, blind))
    return points
