"""A file of key terms, as people type or export it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.table import DELIMITERS, records_of
from asr_sr_bench.data.text import read_text, tidy, unquoted
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.text import normalise

MOST_TERMS, MOST_WORDS, MOST_CHARACTERS = 100_000, 12, 200
_HEADING = re.compile(r"(key[ _-]?)?(terms?|words?|phrases?)( list)?:?", re.IGNORECASE)
_TITLE_LINES = 5
_COMMENT = re.compile(r"#(?!\d)|sep=$")
_LIST_MARK = re.compile(r"^(?:[-*•–]|\d+[.)]) +")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_SEPARATOR = re.compile(r"[\t;|，、；]|(?<!\d),|,(?!\d)")
_MARKUP = re.compile(r"</?[a-z]+/?>|&[a-z]+;|\x1b")
_EMPTY_CELLS = f"{DELIMITERS} "


def read_key_terms(path: Path) -> tuple[str, ...]:
    """The words and phrases of a file, each once. It has one a line, or a column under a heading such as "term"."""
    lines = unicodedata.normalize("NFC", read_text(path)).split("\n")
    filled = [place for place, line in enumerate(lines) if _has_content(line)]
    require(len(filled) <= MOST_TERMS, f"{path} has {len(filled):,} key terms, and the limit is {MOST_TERMS:,}.")
    distinct: dict[str, str] = {}
    for number, term in _column(path, lines, filled) or _one_a_line(path, lines, filled):
        _check(term, f"{path}, line {number}")
        distinct.setdefault(term.casefold(), term)
    require(distinct, f"{path} holds no key terms. Write one word or phrase a line.")
    return tuple(distinct.values())


def write_key_terms(terms: Iterable[str], folder: Path) -> Path:
    """A file of terms that were given from Python. Each is in quotes, so that none is taken for a comment or a row."""
    lines = ['"{}"'.format(tidy(str(term)).replace('"', '""')) for term in terms]
    path = folder / f"key-terms-{digest(lines)}.txt"
    write_text(path, "\n".join(["term", *lines]) if lines else "")
    return path


def _has_content(line: str) -> bool:
    text = tidy(line).strip(_EMPTY_CELLS)
    return bool(text.strip('"' + _EMPTY_CELLS)) and not _COMMENT.match(text)


def _column(path: Path, lines: list[str], filled: list[int]) -> list[tuple[int, str]]:
    """The terms of a table of several columns, with their line numbers. Empty if the file is no such table."""
    for start, delimiter in product(filled[:_TITLE_LINES], DELIMITERS):
        headings = [cell.strip('" ') for cell in lines[start].split(delimiter)]
        named = [place for place, heading in enumerate(headings) if _HEADING.fullmatch(heading)]
        if len(named) == 1 and sum(map(bool, headings)) > 1:
            _, *rows = (row for row in records_of(path, lines, start, delimiter) if _has_content(lines[row[0] - 1]))
            for number, cells in rows:
                require(
                    not any(cells[len(headings) :]),
                    f'{path}, line {number} has more cells than its heading. Quote a term that holds "{delimiter}".',
                )
            return [(number, tidy(cells[named[0]])) for number, cells in rows if any(cells[named[0] : named[0] + 1])]
    return []


def _one_a_line(path: Path, lines: list[str], filled: list[int]) -> Iterator[tuple[int, str]]:
    """Each line's number and term, without comments, the marks of a list, and a heading."""
    for place in filled:
        line, where = lines[place].partition(" # ")[0].strip(_EMPTY_CELLS), f"{path}, line {place + 1}"
        require(
            not _SEPARATOR.search(_QUOTED.sub("", line)),
            f'{where}: "{tidy(line)[:MOST_CHARACTERS]}" looks like several terms or columns. Write one term a line, or '
            'give their column the heading "term". Put a term that holds a comma in double quotes.',
        )
        term = _LIST_MARK.sub("", unquoted(tidy(line)))
        if place in filled[:_TITLE_LINES] and _HEADING.fullmatch(term):
            if place == filled[0]:
                continue
            require(
                _has_content(lines[place - 1]),
                f'{where}: "{term}" looks like a heading under a title. Remove the lines above it or, if it is a term, '
                "the gap.",
            )
        yield place + 1, term


def _check(term: str, where: str) -> None:
    require(
        len(term) <= MOST_CHARACTERS and len(term.split()) <= MOST_WORDS,
        f'{where}: "{term[:40]}..." is too long for a key term, which has at most {MOST_WORDS} words and '
        f"{MOST_CHARACTERS} characters. Write one word or phrase a line.",
    )
    require(not _MARKUP.search(term), f"{where}: {term!r} holds HTML or colour codes. Write the plain words.")
    require(normalise(term), f'{where}: "{term}" has no word, so it can never be heard. Remove the line.')
