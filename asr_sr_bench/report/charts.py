"""What the figures show, as plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from asr_sr_bench.records import Record
from asr_sr_bench.report.tables import SUCCESS, Shown, shown, under_attack
from asr_sr_bench.results.grouping import (
    UNDEFENDED,
    attacked,
    distinct,
    exposed,
    group,
    mode,
    on_corpus,
    subject,
    targeted,
)
from asr_sr_bench.results.ranking import Ranking
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import ACCURACY, TRANSCRIBING, Measure

_COLOURS_A_CHART = 8
_CLEAN = "clean audio"
_EFFORT = ("steps", "iterations", "kappa")
_AUDIBILITY = {"snr_db": ("SNR in dB (higher is quieter)", (10, 50)), "pesq": ("PESQ (higher is cleaner)", (1, 4.6))}


@dataclass(frozen=True)
class Point:
    """Attributes:
    errors: how many results its figure leaves out.
    """

    x: Any
    y: float
    interval: tuple[float, float] | None = None
    errors: int = 0


@dataclass(frozen=True)
class Series:
    """Series of one name share a colour. Those made without knowing the defense are dashed or hollow."""

    name: str
    points: list[Point]
    non_adaptive: bool = False


@dataclass(frozen=True)
class Plot:
    """Attributes:
    shares: whether y is a rate.
    scatter: for points that no lines join, the least that the x axis spans, so that small gaps look small.
    whiskers: whether x holds names, each with its interval and no line.
    probit: whether both axes are rates on a normal deviate's scale.
    """

    name: str
    caption: str
    x_label: str
    y_label: str
    series: list[Series]
    shares: bool = True
    scatter: tuple[float, float] | None = None
    whiskers: bool = False
    probit: bool = False


@dataclass(frozen=True)
class Bars:
    name: str
    caption: str
    x_label: str
    values: dict[str, float]


@dataclass(frozen=True)
class HeatMap:
    """Attributes:
    measure: the column of results.csv that it shows.
    columns: each an attack and a mode.
    rows: by defense, the cell in each column, or None where there is none.
    """

    name: str
    caption: str
    title: str
    measure: str
    higher_is_better: bool
    columns: list[tuple[str, str]]
    rows: dict[str, list[CellResult | None]]


def heat_maps(results: Sequence[CellResult]) -> list[HeatMap]:
    maps = []
    for title, cells in group((r for r in results if on_corpus(r) and attacked(r)), subject).items():
        found = {(r.cell.label("defense"), r.cell.label("attack"), mode(r)): r for r in cells}
        attacks, modes = group(cells, lambda r: r.cell.label("attack")), sorted(group(cells, mode), reverse=True)
        columns = [(attack, name) for attack, own in attacks.items() for name in modes if name in map(mode, own)]
        defenses = group(cells, lambda result: result.cell.label("defense"))
        rows = {defense: [found.get((defense, *key)) for key in columns] for defense in defenses}
        for what in shown(cells[0]):
            if any(what.column in result.row for result in cells):
                name, words = f"heat map {title}{what.suffix}", under_attack(what)
                caption = f"{title}: {words}"
                maps.append(HeatMap(name, caption, _capital(words), what.column, what.higher_is_better, columns, rows))
    return maps


def curves(results: Sequence[CellResult], rankings: Sequence[Ranking]) -> list[Plot]:
    """The worst case against the budget, then a plot for each swept parameter."""
    plots = list(_budget_curves(rankings))
    swept = [(name, result) for result in distinct(results) if not exposed(result) for name in result.cell.swept]
    swept = [(name, result) for name, result in swept if name != "seed" and not result.cell.traits.control]
    for (name, title), pairs in group(swept, lambda pair: (pair[0], subject(_unswept(pair[1], pair[0])))).items():
        cells = [_unswept(result, name) for _, result in pairs]
        plots += [_sweep_curve(name, title, cells, what) for what in shown(cells[0])]
        if name.startswith("attack.") and name.rsplit(".", 1)[1] in _EFFORT:
            plots.append(_margin_curve(name, title, cells))
    return [part for plot in plots if any(len(s.points) > 1 for s in plot.series) for part in legible(plot)]


def audibility(results: Sequence[CellResult]) -> list[Plot]:
    """For each task, what every cell broke, against its mean SNR and its mean PESQ."""
    plots: list[Plot] = []
    for task, cells in group(distinct(filter(attacked, results)), lambda result: result.cell.task).items():
        several = len({result.cell.label("model") for result in cells}) > 1
        broken = [(result, share) for result in cells if (share := _broken(result)) is not None]
        for column, (label, span) in _AUDIBILITY.items():
            lines: dict[tuple[str, bool], list[Point]] = {}
            for result, share in broken:
                if column in result.row:
                    name = result.cell.attack + (f" on {result.cell.label('model')}" if several else "")
                    point = Point(result.row[column], share, errors=result.missing)
                    lines.setdefault((name, _blind(result)), []).append(point)
            series = [Series(name, points, blind) for (name, blind), points in lines.items()]
            caption = f"Task {task}: success against {label.split()[0]}"
            plot = Plot(f"audibility {task} {column}", caption, label, "Broken by the attack", series, scatter=span)
            plots += legible(plot)
    return plots


def _broken(result: CellResult) -> float | None:
    """The success on the utterances that did not meet the goal already. A recogniser's goal asks for that itself."""
    if not result.has_figures or result.cell.task in TRANSCRIBING:
        return result.row.get("success_rate")

    def already(record: Record) -> float:
        return record["clean_prediction"] == record.get("target") if targeted(result) else 1 - record["clean_correct"]

    open_to_it = sum(1 - already(record) for record in result.judged)
    gained = sum(max(record["success"] - already(record), 0.0) for record in result.judged)
    return gained / open_to_it if open_to_it else None


def distances(results: Sequence[CellResult]) -> list[Bars]:
    """How far each waveform defense moves clean audio. Models that give the same values share one chart."""
    found: dict[tuple[tuple[str, float], ...], list[str]] = {}
    measured = sorted((r for r in results if "defense_l2" in r.row), key=lambda result: result.row["n"])
    for title, cells in group(measured, subject).items():
        values = {result.cell.label("defense"): result.row["defense_l2"] for result in cells}
        found.setdefault(tuple(sorted(values.items(), key=lambda item: item[1])), []).append(title)
    label = "Mean L2 distance between input and output"
    return [
        Bars(f"distance {titles[0]}", f"{'; '.join(titles)}: distance from the identity", label, dict(values))
        for values, titles in found.items()
    ]


def _budget_curves(rankings: Sequence[Ranking]) -> Iterator[Plot]:
    """Only budgets that met the same attacks lie on one curve, since a weaker attack would pass for a smaller one."""
    bounded = [(r, r.cell.traits) for r in rankings if r.bounded and r.contenders]
    for trait, label in (("epsilon", "ε"), ("snr_db", "SNR budget in dB")):
        budgets = [(ranking, getattr(own, trait)) for ranking, own in bounded if getattr(own, trait) is not None]
        for (title, attacks), members in group(budgets, lambda pair: (pair[0].subject, _attacks(pair[0]))).items():
            first = members[0][0]
            others = [r.budget for r, _ in budgets if r.subject == title and _attacks(r) != attacks]
            left_out = f". Not on it, since they met other attacks: {', '.join(others)}" if others else ""
            for measure in first.measures:
                name = f"worst case by {trait} {title}" + ("" if measure == first.measure else f" {measure.name}")
                caption = f"{title}: worst-case {measure.title} against {label}, over {attacks}{left_out}"
                yield Plot(name, caption, label, f"Worst-case {measure.title}", _worst_cases(members, measure))


def _worst_cases(budgets: Sequence[tuple[Ranking, float]], measure: Measure) -> list[Series]:
    lines: dict[tuple[str, bool], list[Point]] = {}
    for ranking, x in budgets:
        for standing in ranking.contenders:
            if measure in standing.worst:
                rate = standing.worst[measure]
                point = Point(x, rate.value, (rate.low, rate.high), standing.errors)
                lines.setdefault((standing.defense, not standing.met_adaptive), []).append(point)
    return [Series(defense, points, blind) for (defense, blind), points in lines.items()]


def _attacks(ranking: Ranking) -> str:
    return ", ".join(sorted({result.cell.attack for standing in ranking.standings for result in standing.results}))


def _varying(cells: Sequence[CellResult]) -> list[str]:
    return [kind for kind in ("attack", "defense") if len({result.cell.label(kind) for result in cells}) > 1]


def _sweep_curve(name: str, title: str, cells: list[CellResult], what: Shown) -> Plot:
    kind = name.split(".")[0]
    varying = _varying(cells) or ["attack" if kind == "defense" else "defense"]

    def line(result: CellResult) -> str:
        return ", ".join(result.cell.label(k) for k in varying)

    series = [
        Series(label, _points(members, name, what.column), blind)
        for (label, blind), members in group(filter(attacked, cells), lambda r: (line(r), _blind(r))).items()
    ]
    if kind != "attack" and what.clean and what.column != SUCCESS.column:
        if len(series) == 1 and what.column == ACCURACY.column("adversarial"):
            series.append(Series("R1", _points(list(filter(attacked, cells)), name, "r1"), series[0].non_adaptive))
        defenses = group(cells, lambda result: result.cell.label("defense"))
        for label, members in defenses.items():
            points = _points(members, name, what.clean)
            series.append(Series(_CLEAN if len(defenses) == 1 else f"{_CLEAN}, {label}", points))
    caption = f"{title}: {what.title} against {name}"
    return Plot(f"curve {name} {title}{what.suffix}", caption, name, _capital(what.title), series)


def _margin_curve(name: str, title: str, cells: list[CellResult]) -> Plot:
    """The margin is measured on the system that was attacked: in non-adaptive mode, the undefended one."""
    systems = group(cells, lambda r: (r.cell.label("attack"), UNDEFENDED if _blind(r) else r.cell.label("defense")))
    several = "attack" in _varying(cells)
    series = [
        Series(f"{attack}, {defense}" if several else defense, _points(members, name, "margin"))
        for (attack, defense), members in systems.items()
    ]
    caption = f"{title}: mean margin on the attacked system against {name}. A margin below 0 is a success"
    return Plot(f"margin {name} {title}", caption, name, "Margin loss", series, shares=False)


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]


def _unswept(result: CellResult, name: str) -> CellResult:
    """The same result, with labels that leave out one swept parameter."""
    return replace(result, cell=replace(result.cell, swept=[other for other in result.cell.swept if other != name]))


def _blind(result: CellResult) -> bool:
    return on_corpus(result) and not result.cell.traits.direct


def _points(results: Sequence[CellResult], name: str, column: str) -> list[Point]:
    """One point for each value of the parameter, from the cell that judged the most utterances."""
    points = []
    for x, same in group((r for r in results if column in r.row), lambda result: result.cell.params[name]).items():
        fullest = max(same, key=lambda result: result.row["n"])
        row = fullest.row
        interval = (row[f"{column}_low"], row[f"{column}_high"]) if f"{column}_low" in row else None
        points.append(Point(x, row[column], interval, fullest.missing))
    return points


def legible(plot: Plot) -> list[Plot]:
    """The plot in as many parts as its colours need."""
    named = list(group((series for series in plot.series if series.points), lambda series: series.name).values())
    parts = [named[start : start + _COLOURS_A_CHART] for start in range(0, len(named), _COLOURS_A_CHART)]
    return [
        replace(
            plot,
            series=[series for same in part for series in same],
            caption=plot.caption + (f" ({number} of {len(parts)})" if len(parts) > 1 else ""),
        )
        for number, part in enumerate(parts, start=1)
    ]
