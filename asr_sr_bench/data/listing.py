"""Long lists of keys and scores, one clip or trial a line, as named columns. No cell is interpreted here.

ASVspoof's lists have no header, so their columns are known by their number and by what they hold.
"""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from asr_sr_bench.data.labels import BONAFIDE, KEYS, NO_ATTACK, SPOOF
from asr_sr_bench.data.table import (
    MAX_TITLE_LINES,
    cells_of,
    column_key,
    find_columns,
    is_blank,
    is_comment,
    list_lines,
)
from asr_sr_bench.errors import UserError, require

MAX_ROWS = 5_000_000
# Each field's headings, as `column_key` gives them. The first that is present is used.
_HEADINGS = {
    "clip": "filename file utterance utt uttid utteranceid flacfilename clip path test trial id",
    "speaker": "spk speaker speakerid spkid enroll enrollment model",
    "key": "asvlabel sasvlabel key label cmlabel",
    "attack": "attack attackid attacklabel systemid",
    "cm": "cmscore cm",
    "asv": "asvscore asv",
    "sasv": "sasvscore sasv",
    "score": "score llr",
}
FIELDS = tuple(_HEADINGS)
_KEYED = (
    "speaker clip gender codec quality _ _ attack key _",  # ASVspoof 5
    "speaker clip codec transmission attack key trim subset",  # 2021 LA
    "speaker clip codec source attack key trim subset vocoder _ _ _ _",  # 2021 DF
    "speaker clip room microphone distance _ _ _ _ key trim subset",  # 2021 PA
    "speaker clip gender attack key",  # ASVspoof 5's trials
    "speaker clip environment attack key",  # 2019's countermeasures
    "speaker clip attack key",  # 2019's trials, and SASV
    "clip attack key",
    "speaker clip key",
)
_LAYOUTS = (
    *_KEYED,
    *(f"{layout} score" for layout in _KEYED),
    "attack key score",  # 2019's own verifier
    "clip key score",
    "speaker clip score key",
    "clip score key",
    "score key",
    "key score",
    "clip key",
    "speaker clip score",
    "clip score",
)
"""The first that fits is taken. A column named _ is not read."""
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"(?<!\S)[-+]?\d+,\d+([eE][-+]?\d+)?(?!\S)")
_SAMPLED = 500


@dataclass(frozen=True)
class Listing:
    """The cells of a list, by column.

    Attributes:
        columns: arrays of text. Each is named by one of `FIELDS`, or else as the list names it.
        headings: the list's own name for each field, as a key, if it has a header.
        lines: each row's line number.
    """

    path: Path
    columns: dict[str, np.ndarray]
    headings: dict[str, str]
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, columns={name: own[rows] for name, own in self.columns.items()}, lines=self.lines[rows])

    def refuse(self, wrong: np.ndarray, field: str, remedy: str) -> None:
        """Raise an error that names the first row where `wrong` is true, if there is one."""
        if wrong.any():
            row = wrong.argmax()
            cell = self.columns[field][row][:100]
            raise UserError(f'{self.path}, line {self.lines[row]}: the {field} is "{cell}". {remedy}')


def listing_of(path: Path, lines: Sequence[str]) -> Listing:
    """The list in the lines of the file at `path`. Titles and a header may lie above it, and comments among it.

    >>> listing_of(Path(), ["ann a - A07 spoof", "ann b - - bonafide"]).columns["attack"].tolist()
    ['A07', '-']
    """
    require(len(lines) <= MAX_ROWS + 1, f"{path} has {len(lines)} lines, and the limit is {MAX_ROWS}.")
    sampled = [line for line in lines[:: len(lines) // _SAMPLED + 1] if not is_blank(line)]
    require(sampled, f"{path} is empty. Write one clip or trial a line.")
    delimiter = Counter(map(_delimiter, reversed(sampled))).most_common(1)[0][0]
    sample = [cells_of(line, delimiter) for line in reversed(sampled)]
    width = Counter(map(len, sample)).most_common(1)[0][0]
    sample = [cells for cells in sample if len(cells) == width]
    start, header = _find_start(path, lines, delimiter, sample[0])
    positions = find_columns(header, _HEADINGS, str(path))
    headings = {field: column_key(header[position]) for field, position in positions.items()}
    names = _named(header, headings) if header else _layout(path, sample)
    table, numbers = _table(path, lines, start, delimiter, len(names))
    columns = {name: column for name, column in zip(names, table.T, strict=True) if name.strip("_")}
    return Listing(path, columns, headings, numbers)


def _delimiter(line: str) -> str:
    return next((mark for mark in "\t;|," if mark in _DECIMAL_COMMA.sub("", line.strip())), " ")


def _find_start(path: Path, lines: Sequence[str], delimiter: str, typical: list[str]) -> tuple[int, list[str]]:
    """The index of the first row, and the header if there is one. What looks like a row is never a title."""
    shapes = {re.sub(r"\d+", "0", cell) for cell in typical if re.search(r"\d", cell) and not cell.isdigit()}
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        cells = cells_of(line, delimiter)
        if is_comment(line):
            continue
        if len(cells) >= len(typical) and _is_header(cells):
            return index + 1, cells
        has_value = any(cell.lower() in KEYS or _NUMBER.fullmatch(cell) for cell in cells)
        if (has_value and len(cells) == len(typical)) or shapes & {re.sub(r"\d+", "0", cell) for cell in cells}:
            return index, []
    raise UserError(f"{path} holds no keys or scores. Write one clip or trial a line, as in: LA_E_1 spoof -1.5")


def _is_header(cells: list[str]) -> bool:
    keys = set(map(column_key, cells))
    has_value = any(_NUMBER.fullmatch(cell) for cell in cells)
    return not has_value and sum(not keys.isdisjoint(own.split()) for own in _HEADINGS.values()) > 1


def _named(header: list[str], headings: dict[str, str]) -> list[str]:
    """Each column's name. A second column for one field, such as cm-label beside asv-label, is not read."""
    names = {heading: "_" for known in _HEADINGS.values() for heading in known.split()}
    names |= {heading: field for field, heading in headings.items()}
    return [names.get(column_key(name), name.lower()) for name in header]


def _layout(path: Path, sample: list[list[str]]) -> list[str]:
    """The first layout that most rows fit. The others are refused later, by their lines."""
    indent = next(place for place, cell in enumerate(sample[0]) if cell)
    for layout in _LAYOUTS:
        names = ["_"] * indent + layout.split()
        if len(names) == len(sample[0]) and _fits(names, sample):
            return names
    raise UserError(
        f"{path} has rows such as {' '.join(sample[0])[:100]!r}, whose columns cannot be told apart. Add a header that "
        "names them: filename, spk, attack, key (in words), and score or any of cm-score, asv-score and sasv-score."
    )


def _fits(names: list[str], sample: list[list[str]]) -> bool:
    rows = [dict(zip(names, cells, strict=True)) for cells in sample]
    genuine = [row for row in rows if KEYS.get(row.get("key", "").lower(), SPOOF) != SPOOF]
    checks = {
        "key": [row.get("key", BONAFIDE).lower() in KEYS for row in rows],
        "score": [bool(_NUMBER.fullmatch(row.get("score", "0"))) for row in rows],
        "clip": [_is_name(row.get("clip", "")) and _is_name(row.get("speaker", "")) for row in rows],
        "attack": [row.get("attack", "").lower() in NO_ATTACK for row in genuine],
        "gender": [row.get("gender", "f").lower() in ("f", "m") for row in rows],
    }
    return all(2 * sum(passed) >= len(passed) for passed in checks.values())


def _is_name(cell: str) -> bool:
    return cell.isdigit() or not (_NUMBER.fullmatch(cell) or cell.lower() in KEYS)


def _table(path: Path, lines: Sequence[str], start: int, delimiter: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    """(rows, width) cells, and each row's line number. Cells that are alike share one string."""
    numbers = []
    flat: list[str] = []
    for number, line in list_lines(path, lines, start):
        cells = cells_of(line, delimiter)
        if len(cells) < width and delimiter != " " and line.count(delimiter) >= width - 1:
            cells += [""] * (width - len(cells))
        if len(cells) != width:
            raise UserError(
                f"{path}, line {number}: {line[:100]!r} has {len(cells)} cells, but the list has {width} columns. "
                "Mend the line, or remove it."
            )
        flat += map(sys.intern, cells)
        numbers.append(number)
    return np.array(flat, np.object_).reshape(-1, width), np.array(numbers)
