"""A file of key terms, as people type or export it."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.text import read_text, tidy, unquoted
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.text import normalise

MOST_TERMS, MOST_WORDS, MOST_CHARACTERS = 100_000, 12, 200
_HEADING = re.compile(r"(key[ _-]?)?(terms?|words?|phrases?)( list)?:?", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!\d)|sep=$")
_LIST_MARK = re.compile(r"^(?:[-*•–]|\d+[.)]) +")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_SEPARATOR = re.compile(r"[\t;|，、；]|(?<!\d),|,(?!\d)")
_EMPTY_CELLS = ",;\t| "


def read_key_terms(path: Path) -> tuple[str, ...]:
    """The words and phrases of a file that has one a line, each once.

    Blank lines, comments after a #, the marks of a list and a heading such as "term" are passed over.
    """
    text = unicodedata.normalize("NFC", read_text(path.expanduser()))
    lines = [(number, line.strip(_EMPTY_CELLS)) for number, line in enumerate(text.split("\n"), start=1)]
    lines = [(number, line) for number, line in lines if tidy(line).strip('"') and not _COMMENT.match(tidy(line))]
    require(len(lines) <= MOST_TERMS, f"{path} has {len(lines):,} key terms, and the limit is {MOST_TERMS:,}.")
    terms = [_term(line, f"{path}, line {number}") for number, line in lines]
    if len(terms) > 1 and _HEADING.fullmatch(terms[0]):
        del terms[0]
    require(terms, f"{path} holds no key terms. Write one word or phrase a line.")
    distinct: dict[str, str] = {}
    for term in terms:
        distinct.setdefault(term.casefold(), term)
    return tuple(distinct.values())


def write_key_terms(terms: Iterable[str], folder: Path) -> Path:
    """A file of terms that were given from Python. Each is in quotes, so that none is taken for a comment or a row."""
    lines = ['"{}"'.format(tidy(str(term)).replace('"', '""')) for term in terms]
    path = folder / f"key-terms-{digest(lines)}.txt"
    write_text(path, "\n".join(["term", *lines]) if lines else "")
    return path


def _term(line: str, where: str) -> str:
    line = line.partition(" # ")[0].strip(_EMPTY_CELLS)
    require(
        len(line) <= MOST_CHARACTERS and len(line.split()) <= MOST_WORDS,
        f'{where}: "{line[:40]}..." is too long for a key term, which has at most {MOST_WORDS} words and '
        f"{MOST_CHARACTERS} characters. Write one word or phrase a line.",
    )
    require(
        not _SEPARATOR.search(_QUOTED.sub("", line)),
        f'{where}: "{tidy(line)}" looks like several terms or columns. Write one term a line, and nothing else. Put a '
        "term that holds a comma in double quotes.",
    )
    term = _LIST_MARK.sub("", unquoted(tidy(line)))
    require(normalise(term), f'{where}: "{term}" has no word, so it can never be heard. Remove the line.')
    return term
