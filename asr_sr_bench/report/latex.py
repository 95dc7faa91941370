"""Tables as LaTeX that fits the text of a plain article, with every value kept as text."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from asr_sr_bench.report.markup import one_line
from asr_sr_bench.report.tables import Table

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
_LETTER, _GAP = 4.8, 12  # points, in \footnotesize
_LONGEST = 22  # letters; a longer column is wrapped


def latex(table: Table, label: str) -> str:
    """`table` environments, which need the booktabs package. A table that is too wide or too long comes in parts."""
    rows = [[_CHECKPOINT.sub(r"\1", one_line(value)) for value in row] for row in (table.headings, *table.body)]
    numeric = table.numeric
    if len(_side_by_side(rows)) > 1:  # the parts' rows are then known by their numbers
        rows, numeric = [[str(number or "Row"), *row] for number, row in enumerate(rows)], [True, *numeric]
    widths, caption = _widths(rows), _text(_CHECKPOINT.sub(r"\1", one_line(table.caption)))
    lines = []
    for number, (body, columns) in enumerate(itertools.product(_pages(rows[1:]), _side_by_side(rows))):
        shapes = [f"p{{{_LETTER * _LONGEST:.0f}pt}}" if widths[c] > _LONGEST else "lr"[numeric[c]] for c in columns]
        heading, *cells = (" & ".join(_text(row[c]) for c in columns) + r" \\" for row in (rows[0], *body))
        title = rf"Table~\ref{{tab:{label}}}, continued" if number else rf"\caption{{{caption}}}\label{{tab:{label}}}"
        lines += [r"\begin{table}[htbp]", r"\centering\footnotesize", title + r"\par"]
        lines += [rf"\begin{{tabular}}{{{''.join(shapes)}}}", r"\toprule", heading, r"\midrule", *cells, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{table}", *[r"\clearpage"] * (number % 12 == 11)]  # LaTeX holds few floats
    return "\n".join([*lines, ""])


def _text(value: str) -> str:
    """A word that is too long for a column may break anywhere."""

    def word(letters: str) -> str:
        return (r"\allowbreak{}" if len(letters) > 16 else "").join(letter.translate(_LATEX) for letter in letters)

    return " ".join(map(word, value.split(" "))) if len(value) > _LONGEST else value.translate(_LATEX)


def _widths(rows: Sequence[Sequence[str]]) -> list[float]:
    """In letters, of which a capital or a sign is more than one."""
    return [
        max(len(value) + 0.6 * len(re.findall(r"[A-Zmw%→@&#]", value)) for value in column)
        for column in zip(*rows, strict=True)
    ]


def _side_by_side(rows: Sequence[Sequence[str]]) -> list[list[int]]:
    """The columns of each part. Each has the first."""
    widths, parts = [_LETTER * min(width, _LONGEST) + _GAP for width in _widths(rows)], [[0]]
    for column in range(1, len(widths)):
        if sum(widths[other] for other in (*parts[-1], column)) > _LINE:
            parts.append([0])
        parts[-1].append(column)
    return parts


def _pages(rows: Sequence[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    heights = itertools.accumulate(math.ceil(1.2 * max(map(len, row)) / _LONGEST) for row in rows)
    for _, page in itertools.groupby(zip(rows, heights, strict=True), lambda pair: pair[1] // _LINES):
        yield [row for row, _ in page]
