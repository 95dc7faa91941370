"""Tables as LaTeX that fits the text of a plain article, with every value kept as text."""

import itertools
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from asr_sr_bench.report.markup import one_line
from asr_sr_bench.results.chapters.parts import Table

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*`"}  # after a row's \\, a bracket or a star would be read as its argument
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "→": r"$\rightarrow$",
        "ε": r"$\varepsilon$",
        "κ": r"$\kappa$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "×": r"$\times$",
    }
)
_CHECKPOINT = re.compile(r"(?:[^\s,+]*[/\\])?([^\s,+/\\]+)[/\\]model\.ckpt")
_LINE, _LINES = 345, 40  # an article's text is that many points wide, and a page takes that many lines of a table
_LETTER, _GAP = 4.5, 8  # points, in \footnotesize
_LONGEST_WORD = 13  # letters, as in "(100.0–100.0)". Five columns of that width fit the line
_FLOATS_HELD = 12  # LaTeX stops if too many wait for a place


def latex(table: Table, label: str) -> str:
    """`table` environments, which need the booktabs package. A table that is too wide or too long comes in parts."""
    rows = [[_shortened(value) for value in row] for row in (table.headings, *table.body)]
    numeric = table.numeric
    if len(_side_by_side(rows)) > 1:  # the parts' rows are then known by their numbers
        rows, numeric = [[str(number or "Row"), *row] for number, row in enumerate(rows)], [True, *numeric]
    tabulars: list[list[str]] = []
    for columns in _side_by_side(rows):
        part = [[row[column] for column in columns] for row in rows]
        tabulars += _tabulars(part, [numeric[column] for column in columns])
    lines = []
    for number, tabular in enumerate(tabulars):
        title = rf"Table~\ref{{tab:{label}}}, continued"
        if number == 0:
            title = rf"\caption{{{_text(_shortened(table.caption), 2 * _LONGEST_WORD)}}}\label{{tab:{label}}}"
        lines += [r"\begin{table}[htbp]", rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}"]
        lines += [title + r"\par", *tabular, r"\end{table}"]
        if (number + 1) % _FLOATS_HELD == 0:
            lines.append(r"\clearpage")
    return "\n".join([*lines, ""])


def _tabulars(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> Iterator[list[str]]:
    """The lines of one `tabular` for each page. The first row holds the headings."""
    natural = [max(map(_letters, column)) for column in zip(*rows, strict=True)]
    widths = _fitted(natural, _narrowest(rows))
    wrapped = [width < full for width, full in zip(widths, natural, strict=True)]
    shapes = ["r" if is_figure else "l" for is_figure in numeric]
    for column in itertools.compress(range(len(shapes)), wrapped):
        shapes[column] = f"p{{{_LETTER * widths[column]:.0f}pt}}"

    def line(row: Sequence[str]) -> str:
        cells = [_text(value, width) for value, width in zip(row, widths, strict=True)]
        for column in itertools.compress(range(len(cells)), wrapped):
            cells[column] = (r"\raggedleft " if numeric[column] else r"\raggedright ") + cells[column]
        return " & ".join(cells) + r" \tabularnewline"

    def height(row: Sequence[str]) -> int:
        return max(
            len(textwrap.wrap(value, math.ceil(width)) or [""]) for value, width in zip(row, widths, strict=True)
        )

    heading, *body = rows
    ends = itertools.accumulate(map(height, body))
    for _, page in itertools.groupby(zip(body, ends, strict=True), lambda pair: pair[1] // _LINES):
        start = [rf"\begin{{tabular}}{{{''.join(shapes)}}}", r"\toprule", line(heading), r"\midrule"]
        yield [*start, *(line(row) for row, _ in page), r"\bottomrule", r"\end{tabular}"]


def _shortened(value: str) -> str:
    return _CHECKPOINT.sub(r"\1", one_line(value))


def _text(value: str, width: float) -> str:
    """A word that is wider than its column may break anywhere."""
    words = []
    for word in value.split(" "):
        joint = r"\allowbreak{}" if _letters(word) > width else ""
        words.append(joint.join(letter.translate(_LATEX) for letter in word))
    return " ".join(words)


def _letters(text: str) -> float:
    """Its width in letters, of which a capital or a sign is more than one."""
    return len(text) + 0.7 * len(re.findall(r"[A-Zmw%→@&#+=]", text))


def _narrowest(rows: Sequence[Sequence[str]]) -> list[float]:
    """Each column's width in letters, if it is wrapped at every space."""
    words = (" ".join(column).split() for column in zip(*rows, strict=True))
    return [min(max(map(_letters, own), default=1), _LONGEST_WORD) for own in words]


def _room(columns: int) -> float:
    """The letters that a line has for so many columns."""
    return (_LINE - _GAP * columns) / _LETTER


def _fitted(natural: Sequence[float], narrowest: Sequence[float]) -> list[float]:
    """Columns are widened until the line is full, those first that need the least to be on one line."""
    widths, spare = list(narrowest), _room(len(natural)) - sum(narrowest)
    neediest_last = sorted(range(len(widths)), key=lambda column: natural[column] - narrowest[column])
    for done, column in enumerate(neediest_last):
        share = spare / (len(widths) - done)
        widths[column] = min(natural[column], narrowest[column] + share)
        spare -= widths[column] - narrowest[column]
    return widths


def _side_by_side(rows: Sequence[Sequence[str]]) -> list[list[int]]:
    """The columns of each part. Each has the first."""
    widths, parts = _narrowest(rows), [[0]]
    for column in range(1, len(widths)):
        together = [*parts[-1], column]
        if sum(widths[each] for each in together) > _room(len(together)):
            parts.append([0])
        parts[-1].append(column)
    return parts
