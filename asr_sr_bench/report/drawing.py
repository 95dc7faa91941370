"""Charts as PNG images. Names are drawn as they are: a `$` starts no formula."""

import io
import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtri

from asr_sr_bench.report.markup import one_line
from asr_sr_bench.results.chapters.parts import Bars, Chapter, Chart, HeatMap, Plot
from asr_sr_bench.results.wording import counted

MOST_CHARTS = 48
"""Of one chapter."""
_INK, _MUTED = "#1c2530", "#5b6673"
_COLOURS = ("#1f6fb2", "#d9622b", "#1a9574", "#b8528f", "#d19a00", "#56b4e9", "#6a51a3", "#5b6673")
_MARKERS = "osD^vPX*"
_RAMP = LinearSegmentedColormap.from_list("broken_to_holding", ["#f0997a", "#faf3e6", "#79b4de"])
_STYLE = {
    "text.parse_math": False,
    "font.size": 10.5,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": "#c5ccd4",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "xtick.color": _MUTED,
    "ytick.color": _MUTED,
    "legend.frameon": False,
}
_DPI, _WIDTH = 150, 5.4
_LONGEST_NAME, _MOST_TICKS, _MOST_BANDS, _MOST_NUMBERS, _MOST_NAMES = 40, 9, 4, 600, 80


class Picture(NamedTuple):
    """A PNG image. `chart` is what was drawn into it, unless a study drew it."""

    caption: str
    png: bytes
    chart: Chart | None = None


def draw(chapters: Sequence[Chapter], drawn: Iterable[Picture] = ()) -> dict[str, list[Picture]]:
    """Their charts, by the name of their chapter. One that is among the pictures `drawn` is not drawn again."""
    charts = {chapter.name: chapter.charts[:MOST_CHARTS] for chapter in chapters}
    looks, known = assign_looks(itertools.chain(*charts.values())), {repr(each.chart): each.png for each in drawn}
    return {
        name: [Picture(chart.caption, known.get(repr(chart)) or png(chart, looks), chart) for chart in own]
        for name, own in charts.items()
    }


def shade(value: float, higher_is_better: bool) -> str:
    """A heat map's colour: orange where the attack wins, blue where the system holds."""
    return to_hex(_RAMP(float(value if higher_is_better else 1 - value)))


def assign_looks(charts: Iterable[Chart]) -> dict[str, int]:
    """A number for each name, which fixes its colour and marker everywhere. Names in one chart differ in colour."""
    together = [chart.names for chart in charts if isinstance(chart, Plot)]
    looks: dict[str, int] = {}
    for name in dict.fromkeys(itertools.chain(*together)):
        beside = {looks[other] % len(_COLOURS) for names in together if name in names for other in looks.keys() & names}
        free = (number for number in itertools.count() if number not in looks.values())
        looks[name] = next(n for n in free if n % len(_COLOURS) not in beside or len(beside) == len(_COLOURS))
    return looks


def png(chart: Chart, looks: Mapping[str, int]) -> bytes:
    """The same whatever the user's matplotlibrc says. A character that the font lacks is drawn as a box."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(layout="constrained")
        axes = figure.add_subplot()
        if isinstance(chart, Plot) and chart.probit:
            _trade_off(figure, axes, chart, looks)
        elif isinstance(chart, Plot):
            _plot(figure, axes, chart, looks)
        elif isinstance(chart, Bars):
            _bars(figure, axes, chart)
        else:
            _heat_map(figure, axes, chart)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=_DPI, metadata={"Software": None})
    return image.getvalue()


def _short(name: str) -> str:
    half, text = _LONGEST_NAME // 2, one_line(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def _x_axis(axes: Axes, plot: Plot) -> dict[Any, float]:
    """Lay out the axis, and return where each value lies on it. Values that are not all numbers are evenly spaced."""
    values = list(dict.fromkeys(point.x for point in plot.points))
    axes.set_xlabel(_short(plot.x_label))
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        axes.set_xticks(range(len(values)), [_short(str(value)) for value in values])
        return {value: place for place, value in enumerate(values)}
    values.sort()
    if plot.scatter:
        axes.update_datalim([(end, 0) for end in plot.scatter])
    else:
        if values[0] > 0 and values[-1] >= 8 * values[0]:
            axes.set_xscale("log")
            axes.minorticks_off()
        spots = np.log(values) if axes.get_xscale() == "log" else np.array(values)
        ticks, last = [], -np.inf
        for value, spot in zip(values, spots, strict=True):
            if spot - last >= np.ptp(spots) / _MOST_TICKS:
                ticks.append(value)
                last = spot
        axes.set_xticks(ticks, [f"{value:g}" for value in ticks])
    return {value: value for value in values}


def _look(number: int) -> dict[str, Any]:
    turn, place = divmod(number, len(_COLOURS))
    return {"color": _COLOURS[place], "marker": _MARKERS[(place + turn) % len(_MARKERS)]}


def _plot(figure: Figure, axes: Axes, plot: Plot, numbers: Mapping[str, int]) -> None:
    places, names = _x_axis(axes, plot), plot.names
    looks: dict[str, dict[str, Any]] = {
        name: _look(numbers[name]) | {"linestyle": "" if plot.scatter or plot.whiskers else "-"} for name in names
    }
    hollow: dict[str, Any] = {"markerfacecolor": "none", "linestyle": "" if plot.scatter else "--"}
    for line in plot.lines:
        points, name = sorted(line, key=lambda point: places[point.x]), line[0].name
        xs, look = [places[point.x] for point in points], looks[name]
        if plot.whiskers and not plot.scatter:
            xs = [x + 0.12 * (names.index(name) - (len(names) - 1) / 2) for x in xs]
            axes.set_xlim(-0.5, len(places) - 0.5)
        style = look | (hollow if line[0].non_adaptive else {})
        axes.plot(xs, [point.y for point in points], markersize=7 if plot.scatter else 5, alpha=0.9, **style)
        for x, point in zip(xs, points, strict=True):
            if point.errors:
                axes.annotate(counted(point.errors, "error"), (x, point.y), (4, 4), textcoords="offset points", size=8)
            if plot.whiskers:
                axes.plot([x, x], point.interval or (point.y, point.y), color=look["color"])
        intervals = [point.interval for point in points if point.interval]
        if not plot.whiskers and len(plot.lines) <= _MOST_BANDS and len(intervals) == len(points):
            lows, highs = zip(*intervals, strict=True)
            axes.fill_between(xs, lows, highs, color=look["color"], alpha=0.1, linewidth=0)
    if plot.shares:
        highest = [point.interval[1] if plot.whiskers and point.interval else point.y for point in plot.points]
        top = max(0.01 if plot.whiskers else 1.0, *highest)
        axes.set_ylim(-0.04 * top, 1.04 * top)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    else:
        axes.axhline(0, color=_MUTED, linewidth=0.8)
    axes.set_ylabel(plot.y_label)
    axes.grid(axis="y")
    handles, labels = [Line2D([], [], **looks[name]) for name in names], [_short(name) for name in names]
    if any(point.non_adaptive for point in plot.points):
        handles.append(Line2D([], [], color=_INK, marker="o", **hollow))
        labels.append("non-adaptive")
    columns = max(1, min(4, 72 // (max(map(len, labels)) + 7)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=9.5, columnspacing=1.2)
    figure.set_size_inches(_WIDTH, 3.3 + 0.22 * -(-len(labels) // columns))


def _trade_off(figure: Figure, axes: Axes, plot: Plot, numbers: Mapping[str, int]) -> None:
    for line in plot.lines:
        axes.plot(*ndtri([(point.x, point.y) for point in line]).T, color=_look(numbers[line[0].name])["color"])
    lines = list(axes.lines)
    least = min(0.01, *(min(point.x, point.y) for point in plot.points))
    ticks = [rate for rate in (1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8) if rate >= least]
    ends = ndtri([least, 0.8])
    axes.plot(ends, ends, color=_MUTED, linewidth=0.6, linestyle=":")
    for axis, label in ((axes.xaxis, plot.x_label), (axes.yaxis, plot.y_label)):
        axis.set_ticks(ndtri(ticks), [f"{100 * rate:g}%" for rate in ticks])
        axis.set_label_text(label)
    axes.set(xlim=ends, ylim=ends)
    axes.grid()
    figure.legend(lines, list(map(_short, plot.names)), loc="outside lower center", fontsize=9.5)
    figure.set_size_inches(_WIDTH, 4.6 + 0.22 * len(lines))


def _name_rows(axes: Axes, names: list[str]) -> None:
    every = -(-len(names) // _MOST_NAMES)
    axes.set_yticks(range(0, len(names), every), [_short(name) for name in names[::every]], color=_INK)
    axes.tick_params(length=0)


def _bars(figure: Figure, axes: Axes, chart: Bars) -> None:
    count = len(chart.values)
    bars = axes.barh(range(count), list(chart.values.values()), height=0.65, color=_COLOURS[0])
    if count <= _MOST_NAMES:
        axes.bar_label(bars, fmt="{:.3g}", padding=3, fontsize=9.5)
    _name_rows(axes, list(chart.values))
    axes.set_ylim(count - 0.4, -0.6)
    axes.margins(x=0.15)
    figure.supxlabel(chart.x_label, fontsize=10.5)
    figure.set_size_inches(_WIDTH, 0.9 + 0.26 * min(count, _MOST_NAMES))


def _heat_map(figure: Figure, axes: Axes, chart: HeatMap) -> None:
    values = np.array([[tile.value for tile in row.values()] for row in chart.rows.values()], dtype=float)
    errors = np.array([[tile.errors for tile in row.values()] for row in chart.rows.values()])
    ramp = _RAMP if chart.higher_is_better else _RAMP.reversed()
    image = axes.imshow(values, cmap=ramp, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if values.size <= _MOST_NUMBERS and max(values.shape) <= _MOST_NAMES:
        for row, column in np.argwhere(~np.isnan(values) | (errors > 0)):
            number = "–" if np.isnan(values[row, column]) else f"{100 * values[row, column]:.1f}"
            text = f"{number}\n({errors[row, column]})" if errors[row, column] else number
            axes.text(column, row, text, ha="center", va="center", in_layout=False)
    else:
        figure.colorbar(image, format=PercentFormatter(1, decimals=0))
    every = -(-len(chart.columns) // _MOST_NAMES)
    labels = [f"{_short(attack)}, {mode}" for attack, mode in chart.columns[::every]]
    axes.set_xticks(range(0, len(chart.columns), every), labels, rotation=40, ha="right", color=_INK)
    _name_rows(axes, list(chart.rows))
    axes.spines[:].set_visible(False)
    in_brackets = f"\n{counted(errors.sum(), 'error')}, in brackets" if errors.any() else ""
    axes.set_title(f"{chart.title} (%){in_brackets}")
    rows, columns = np.minimum(values.shape, _MOST_NAMES)
    names_wide, labels_high = 0.09 * max(len(_short(name)) for name in chart.rows), 0.06 * max(map(len, labels))
    row_high = 0.45 if errors.any() else 0.28
    figure.set_size_inches(2.4 + names_wide + 0.55 * columns, 0.8 + labels_high + row_high * rows)
