"""What the figures show, as plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from asr_sr_bench.report.cells import UNDEFENDED, attacked, distinct, group, measure, mode, on_corpus, subject
from asr_sr_bench.report.tables import MEASURES
from asr_sr_bench.report.verdict import Ranking
from asr_sr_bench.results.summary import CellResult

_COLOURS_A_CHART = 8
_CLEAN = "clean audio"
_EFFORT = ("steps", "iterations", "kappa")
_AUDIBILITY = {"snr_db": ("SNR in dB (higher is quieter)", (10, 50)), "pesq": ("PESQ (higher is cleaner)", (1, 4.6))}


@dataclass(frozen=True)
class Point:
    x: Any
    y: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Series:
    """Series of one name share a colour. Those made without knowing the defense are dashed or hollow."""

    name: str
    points: list[Point]
    non_adaptive: bool = False


@dataclass(frozen=True)
class Plot:
    """Attributes:
    shares: whether y lies in [0, 1].
    scatter: for points that no lines join, the least that the x axis spans, so that small gaps look small.
    """

    name: str
    caption: str
    x_label: str
    y_label: str
    series: list[Series]
    shares: bool = True
    scatter: tuple[float, float] | None = None


@dataclass(frozen=True)
class Bars:
    name: str
    caption: str
    x_label: str
    values: dict[str, float]


@dataclass(frozen=True)
class HeatMap:
    """Attributes:
    columns: each an attack and a mode.
    rows: by defense, the cell in each column, or None where it has no result.
    """

    name: str
    caption: str
    measure: str
    columns: list[tuple[str, str]]
    rows: dict[str, list[CellResult | None]]


def heat_maps(results: Sequence[CellResult]) -> list[HeatMap]:
    maps = []
    for title, cells in group((r for r in results if on_corpus(r) and attacked(r)), subject).items():
        column = measure(cells[0])
        found = {(r.cell.label("defense"), r.cell.label("attack"), mode(r)): r for r in cells if column in r.row}
        attacks, modes = group(cells, lambda r: r.cell.label("attack")), sorted(group(cells, mode), reverse=True)
        columns = [(attack, name) for attack, own in attacks.items() for name in modes if name in map(mode, own)]
        defenses = group(cells, lambda result: result.cell.label("defense"))
        rows = {defense: [found.get((defense, *key)) for key in columns] for defense in defenses}
        if found:
            maps.append(HeatMap(f"heat map {title}", f"{title}: {MEASURES[column].lower()}", column, columns, rows))
    return maps


def curves(results: Sequence[CellResult], rankings: Sequence[Ranking]) -> list[Plot]:
    """Worst-case accuracy against the budget, then a plot for each swept parameter."""
    plots = list(_budget_curves(rankings))
    swept = [(name, result) for result in distinct(results) for name in result.cell.swept]
    for (name, title), pairs in group(swept, lambda pair: (pair[0], subject(_unswept(pair[1], pair[0])))).items():
        plots += _sweep_curves(name, title, [_unswept(result, name) for _, result in pairs])
    return [part for plot in plots if any(len(s.points) > 1 for s in plot.series) for part in _legible(plot)]


def audibility(results: Sequence[CellResult]) -> list[Plot]:
    """For each task, every cell's success rate against its mean SNR and its mean PESQ."""
    plots: list[Plot] = []
    for task, cells in group(distinct(filter(attacked, results)), lambda result: result.cell.task).items():
        # Looks go by position, so an attack that one chart lacks comes last.
        ordered = sorted(cells, key=lambda result: len(_AUDIBILITY.keys() - result.row.keys()))
        for column, (label, span) in _AUDIBILITY.items():
            measured = (result for result in ordered if column in result.row)
            series = [
                Series(attack, [Point(r.row[column], r.row["success_rate"]) for r in members], blind)
                for (attack, blind), members in group(measured, lambda r: (r.cell.attack, _blind(r))).items()
            ]
            caption = f"Task {task}: success against {label.split()[0]}"
            plot = Plot(f"audibility {task} {column}", caption, label, MEASURES["success_rate"], series, scatter=span)
            plots += _legible(plot)
    return plots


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
    bounded = [(r, r.standings[0].results[0].cell.traits) for r in rankings if r.bounded and r.standings]
    for trait, label in (("epsilon", "ε"), ("snr_db", "SNR budget in dB")):
        budgets = [(ranking, traits[trait]) for ranking, traits in bounded if traits.get(trait) is not None]
        for (title, attacks), members in group(budgets, lambda pair: (pair[0].subject, _attacks(pair[0]))).items():
            points = [(standing, x, standing.worst) for ranking, x in members for standing in ranking.standings]
            series = [
                Series(defense, [Point(x, rate.value, (rate.low, rate.high)) for _, x, rate in own], blind)
                for (defense, blind), own in group(points, lambda p: (p[0].defense, not p[0].met_adaptive)).items()
            ]
            caption = f"{title}: worst-case accuracy against {label}, over {attacks}"
            yield Plot(f"worst case by {trait} {title}", caption, label, "Worst-case accuracy", series)


def _attacks(ranking: Ranking) -> str:
    return ", ".join(sorted({result.cell.attack for standing in ranking.standings for result in standing.results}))


def _sweep_curves(name: str, title: str, cells: list[CellResult]) -> Iterator[Plot]:
    kind, column = name.split(".")[0], measure(cells[0])
    varying = [k for k in ("attack", "defense") if len({result.cell.label(k) for result in cells}) > 1]
    varying = varying or ["attack" if kind == "defense" else "defense"]

    def line(result: CellResult) -> str:
        return ", ".join(result.cell.label(k) for k in varying)

    series = [
        Series(label, _points(members, name, column), blind)
        for (label, blind), members in group(filter(attacked, cells), lambda r: (line(r), _blind(r))).items()
    ]
    if kind != "attack" and column == "adversarial_accuracy":
        if len(series) == 1:
            series.append(Series("R1", _points(list(filter(attacked, cells)), name, "r1"), series[0].non_adaptive))
        defenses = group(cells, lambda result: result.cell.label("defense"))
        for label, members in defenses.items():
            points = _points(members, name, "clean_accuracy")
            series.append(Series(_CLEAN if len(defenses) == 1 else f"{_CLEAN}, {label}", points))
    y_label = "Accuracy" if column == "adversarial_accuracy" else MEASURES[column]
    yield Plot(f"curve {name} {title}", f"{title}: {y_label.lower()} against {name}", name, y_label, series)

    if kind == "attack" and name.rsplit(".", 1)[1] in _EFFORT:
        # The margin is measured on the system that was attacked: in non-adaptive mode, the undefended one.
        systems = group(cells, lambda r: (r.cell.label("attack"), UNDEFENDED if _blind(r) else r.cell.label("defense")))
        series = [
            Series(f"{attack}, {defense}" if "attack" in varying else defense, _points(members, name, "margin"))
            for (attack, defense), members in systems.items()
        ]
        caption = f"{title}: mean margin on the attacked system against {name}. A margin below 0 is a success"
        yield Plot(f"margin {name} {title}", caption, name, "Margin loss", series, shares=False)


def _unswept(result: CellResult, name: str) -> CellResult:
    """The same result, with labels that leave out one swept parameter."""
    return replace(result, cell=replace(result.cell, swept=[other for other in result.cell.swept if other != name]))


def _blind(result: CellResult) -> bool:
    return on_corpus(result) and not result.cell.traits["direct"]


def _points(results: Sequence[CellResult], name: str, column: str) -> list[Point]:
    """One point for each value of the parameter, from the cell that judged the most utterances."""
    points = []
    for x, same in group((r for r in results if column in r.row), lambda result: result.cell.params[name]).items():
        row = max(same, key=lambda result: result.row["n"]).row
        interval = (row[f"{column}_low"], row[f"{column}_high"]) if f"{column}_low" in row else None
        points.append(Point(x, row[column], interval))
    return points


def _legible(plot: Plot) -> list[Plot]:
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
