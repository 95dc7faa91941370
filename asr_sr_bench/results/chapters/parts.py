"""What a chapter is made of. All text in it is plain text, which each output format escapes in its own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.rates import Estimate

_FIGURE = re.compile(r"(?:[-+<\d\s.,%()–→]|\b(?:to|vs|undefined|errors?)\b)*")
_COLOURS_A_CHART = 8


@dataclass(frozen=True)
class Table:
    """Rows of values that are formatted for reading.

    >>> Table("wer", "Word errors", [{"Model": "whisper", "WER": "6.8%", "Errors": None}]).headings
    ['Model', 'WER']

    Attributes:
        name: what its files are named after.
        rows: each maps a heading to a value. A column that no row fills is left out.
        subjects: for each row, the name of the cell or the group that it is about, if the rows are about such.
    """

    name: str
    caption: str
    rows: list[dict[str, Any]]
    subjects: Sequence[str] = ()

    @cached_property
    def headings(self) -> list[str]:
        filled = {heading for row in self.rows for heading, value in row.items() if value not in (None, "")}
        return [heading for heading in dict.fromkeys(key for row in self.rows for key in row) if heading in filled]

    @cached_property
    def body(self) -> list[list[str]]:
        return [["" if row.get(name) is None else str(row[name]) for name in self.headings] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures only."""
        return [all(map(_FIGURE.fullmatch, column)) for column in zip(*self.body, strict=True)]

    def longest_words(self, most: int) -> list[int]:
        """How narrow each column can be with no word broken, in letters. A word of over `most` may be broken."""
        columns = zip(self.headings, *self.body, strict=True)
        return [min(max(map(len, " ".join(column).split()), default=1), most) for column in columns]


@dataclass(frozen=True)
class Point:
    """One figure of a plot.

    Attributes:
        name: of its line. Lines of one name share a colour, and non-adaptive ones are dashed or hollow.
        errors: how many results it leaves out.
    """

    name: str
    x: Any
    y: float
    errors: int = 0
    non_adaptive: bool = False
    interval: tuple[float, float] | None = None

    @classmethod
    def of(cls, name: str, x: Any, figure: Estimate, errors: int = 0, non_adaptive: bool = False) -> Self:
        interval = None if figure.low is None or figure.high is None else (figure.low, figure.high)
        return cls(name, x, figure.value, errors, non_adaptive, interval)


@dataclass(frozen=True)
class Plot:
    """Points on two axes.

    Attributes:
        shares: whether y is a rate.
        scatter: for points that no lines join, the least that the x axis spans, so that small gaps look small.
        whiskers: whether each point has its interval, and no line. Unless it is a scatter, x holds names.
        probit: whether both axes are rates on a normal deviate's scale.
    """

    name: str
    caption: str
    x_label: str
    y_label: str
    points: list[Point]
    shares: bool = True
    scatter: tuple[float, float] | None = None
    whiskers: bool = False
    probit: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(point.name for point in self.points))

    @property
    def lines(self) -> list[list[Point]]:
        return list(group(self.points, lambda point: (point.name, point.non_adaptive)).values())

    def legible(self) -> list[Self]:
        """The plot in as many parts as its colours need; in none if it has no points."""
        names = self.names
        parts = group(self.points, lambda point: names.index(point.name) // _COLOURS_A_CHART)
        plots = [replace(self, points=points) for points in parts.values()]
        if len(plots) == 1:
            return plots
        return [replace(plot, caption=f"{self.caption} ({n} of {len(plots)})") for n, plot in enumerate(plots, 1)]


@dataclass(frozen=True)
class Bars:
    """One bar for each name."""

    name: str
    caption: str
    x_label: str
    values: dict[str, float]


@dataclass(frozen=True)
class Tile:
    """One place of a heat map: its figure if it has one, how many results that leaves out, and its cell's flags."""

    value: float | None = None
    errors: int = 0
    flags: str = ""


@dataclass(frozen=True)
class HeatMap:
    """A rate for each row and column, shaded by how bad it is.

    Attributes:
        title: of the rate.
        corner: what the rows are.
        rows: each has every column, by the two lines of its heading, such as an attack and a mode.
    """

    name: str
    caption: str
    title: str
    higher_is_better: bool
    corner: str
    rows: dict[str, dict[tuple[str, str], Tile]]

    @property
    def columns(self) -> list[tuple[str, str]]:
        return list(next(iter(self.rows.values())))


Chart = Plot | Bars | HeatMap


@dataclass(frozen=True)
class Chapter:
    """One question about a run, with the tables and charts that answer it.

    Attributes:
        name: its anchor in the page, and its metric in W&B, after `report/`.
        text: how to read it.
        exports: tables that repeat a chart, and so are only written as files.
        is_folded: its tables are for looking things up, so a page shows them only when asked.
    """

    name: str
    title: str
    text: str
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    exports: Sequence[Table] = ()
    is_folded: bool = False
