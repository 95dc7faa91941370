"""What a chapter is made of. All text in it is plain text, which each output format escapes in its own way."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from asr_sr_bench.results.grouping import group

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
        anchors: by the number of a row, the ids of the findings whose figure it holds.
    """

    name: str
    caption: str
    rows: list[dict[str, Any]]
    subjects: Sequence[str] = ()
    anchors: Mapping[int, Sequence[str]] = field(default_factory=dict)

    @property
    def headings(self) -> list[str]:
        filled = {heading for row in self.rows for heading, value in row.items() if value not in (None, "")}
        return [heading for heading in dict.fromkeys(key for row in self.rows for key in row) if heading in filled]

    @property
    def body(self) -> list[list[str]]:
        headings = self.headings
        return [["" if row.get(heading) is None else str(row[heading]) for heading in headings] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures only."""
        return [all(map(_FIGURE.fullmatch, column)) for column in zip(*self.body, strict=True)]


@dataclass(frozen=True)
class Point:
    """One figure of a plot. `errors` is how many results it leaves out."""

    x: Any
    y: float
    interval: tuple[float, float] | None = None
    errors: int = 0


@dataclass(frozen=True)
class Series:
    """One line of a plot. Those of one name share a colour, and non-adaptive ones are dashed or hollow."""

    name: str
    points: list[Point]
    non_adaptive: bool = False


@dataclass(frozen=True)
class Plot:
    """Series of points on two axes.

    Attributes:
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

    def legible(self) -> list["Plot"]:
        """The plot in as many parts as its colours need; in none if it has no points."""
        named = list(group((series for series in self.series if series.points), lambda series: series.name).values())
        parts = [named[start : start + _COLOURS_A_CHART] for start in range(0, len(named), _COLOURS_A_CHART)]
        plots = [replace(self, series=[series for same in part for series in same]) for part in parts]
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
        columns: the two lines of each heading, such as an attack and a mode.
    """

    name: str
    caption: str
    title: str
    higher_is_better: bool
    corner: str
    columns: list[tuple[str, str]]
    rows: dict[str, list[Tile]]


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

    @property
    def is_empty(self) -> bool:
        """Whether the run has nothing to say on this."""
        return not self.charts and not any(table.rows for table in self.tables)


def counted_errors(count: int) -> str:
    """As in "1 error" and "3 errors"."""
    return "1 error" if count == 1 else f"{count} errors"
