"""The lines of a trial list in VoxCeleb's, Kaldi's, NIST's or ASVspoof's form, or under a header."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from asr_sr_bench.data.keys import evaluated, keys_of
from asr_sr_bench.data.labels import SIDES, TRIAL_KEYS
from asr_sr_bench.data.layouts import AUDIO_SUFFIXES
from asr_sr_bench.data.listing import MAX_ROWS, listing_of
from asr_sr_bench.data.table import (
    DELIMITERS,
    MAX_TITLE_LINES,
    cells_of,
    column_key,
    is_comment,
    list_lines,
    whole_number,
    words_of,
)
from asr_sr_bench.data.text import read_lines
from asr_sr_bench.errors import UserError, require

# Of the enrollment, the test and the label, as `column_key` gives them.
_HEADINGS = (r"(enrol|model|ref)[a-z]*", r"(test|probe|segment)[a-z]*", r"label|key|(is)?targettype|istarget|same")
_SIDE_HEADING = r"(test|probe|segment)?(side|channel)"
_BARE_ORDERS = ("enrollment test label", "label enrollment test", "enrollment test side label")  # Kaldi, VoxCeleb, NIST
_ASVSPOOF_TRIAL = re.compile(r'(bonafide|\s-)[\s,;|"]+((non)?target|bonafide)|\bA\d\d[\s,;|"]+spoof', re.I)
_FORMS = '"1 ann/1.wav ann/2.wav" (0 for a non-target), or "ENROLL TEST target" (or nontarget, or spoof)'


class TrialRow(NamedTuple):
    """One line of a list. `channel` is that of the test's file, from 0, and `attack` a spoof's kind, if it says."""

    enrollment: str
    test: str
    channel: int | None
    label: str
    attack: str = ""


@dataclass(frozen=True)
class _Form:
    """Where the trials start, as an index of the lines, and the places of their parts among a line's `width` cells."""

    start: int
    delimiter: str
    width: int
    enrollment: int
    test: int
    label: int
    side: int | None = None


def trial_rows(path: Path, in_corpus: Callable[[str], bool]) -> Iterator[TrialRow]:
    """Each trial of a list. A line that is no trial, title, header or comment is refused by its number.

    `in_corpus` says whether a word names a recording or a speaker, which tells a faulty first trial from a title.
    For example, `list(trial_rows(Path("veri_test.txt"), ids.__contains__))`.
    """
    lines = read_lines(path)
    require(len(lines) <= MAX_ROWS + 1, f"{path} has {len(lines)} lines, and the limit is {MAX_ROWS} trials.")
    if any(map(_ASVSPOOF_TRIAL.search, lines[:MAX_TITLE_LINES])):
        return _asvspoof_rows(path, lines)
    return _plain_rows(path, lines, in_corpus)


def _asvspoof_rows(path: Path, lines: list[str]) -> Iterator[TrialRow]:
    keys = keys_of(evaluated(listing_of(path, lines)))
    require(keys.is_verification, f"{path} has no targets. If it is a countermeasure's list, give it as data.root.")
    if keys.speakers is None or keys.clips is None:
        raise UserError(f"{path} must name each trial's claimed speaker, and then its clip.")
    return map(TrialRow, keys.speakers, keys.clips, repeat(None), keys.labels, keys.attacks)


def _plain_rows(path: Path, lines: list[str], in_corpus: Callable[[str], bool]) -> Iterator[TrialRow]:
    form = _find_form(path, lines)
    for number, line in enumerate(lines[: form.start], start=1):
        if _is_faulty_trial(line, form, in_corpus):
            raise _no_trial(path, number, line)
    for number, line in list_lines(path, lines, form.start):
        yield _row(path, number, line, form)


def _row(path: Path, number: int, line: str, form: _Form) -> TrialRow:
    cells = cells_of(line, form.delimiter)
    cells += [""] * (form.width - len(cells))
    enrollment, test, label = cells[form.enrollment], cells[form.test], _label(cells[form.label])
    if label is None or not (enrollment and test) or len(cells) > form.width:
        raise _no_trial(path, number, line)
    if form.side is None:
        return TrialRow(enrollment, test, None, label)
    channel = _channel(cells[form.side])
    if channel is None:
        raise UserError(f'{path}, line {number}: the side is "{cells[form.side]}". Write a or b.')
    return TrialRow(enrollment, test, channel, label)


def _no_trial(path: Path, number: int, line: str) -> UserError:
    return UserError(f"{path}, line {number}: {line[:100]!r} is not a trial. Write {_FORMS}.")


def _is_faulty_trial(line: str, form: _Form, in_corpus: Callable[[str], bool]) -> bool:
    cells = cells_of(line, form.delimiter)
    if is_comment(line) or _headed_form(cells, 0, form.delimiter):
        return False
    if len(cells) == form.width and (in_corpus(cells[form.enrollment]) or in_corpus(cells[form.test])):
        return True
    return sum(map(in_corpus, words_of(line))) > 1


@lru_cache(maxsize=64)
def _label(cell: str) -> str | None:
    return TRIAL_KEYS.get(whole_number(cell).lower())


@lru_cache(maxsize=64)
def _channel(cell: str) -> int | None:
    return SIDES.get(whole_number(cell).lower())


def _find_form(path: Path, lines: list[str]) -> _Form:
    """The form that a header gives, or else that of the first trial. Titles may lie above either."""
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in DELIMITERS + " ":
            cells = cells_of(line, delimiter)
            headed = _headed_form(cells, index + 1, delimiter)
            if headed:
                return _without_named_channels(headed, lines)
            bare = _bare_form(cells, index, delimiter)
            if bare and not is_comment(line):
                return bare
        if sum(line.lower().count(suffix) for suffix in AUDIO_SUFFIXES) > 1 and not is_comment(line):
            raise _no_trial(path, index + 1, line)
    raise UserError(f"{path} holds no trial with a label. Write one a line: {_FORMS}.")


def _headed_form(cells: list[str], start: int, delimiter: str) -> _Form | None:
    keys = [column_key(cell) for cell in cells]
    sides = [place for place, key in enumerate(keys) if re.fullmatch(_SIDE_HEADING, key)]
    places = []
    for heading in _HEADINGS:
        named = [place for place, key in enumerate(keys) if re.fullmatch(heading, key) and place not in sides]
        if len(named) != 1:
            return None
        places += named
    enrollment, test, label = places
    side = min(sides, key=lambda place: keys[place].endswith("channel"), default=None)
    return _Form(start, delimiter, len(cells), enrollment, test, label, side)


def _without_named_channels(form: _Form, lines: list[str]) -> _Form:
    """A column `channel` in which no row gives a side holds labels, such as "mobile"."""
    if form.side is None or column_key(cells_of(lines[form.start - 1], form.delimiter)[form.side]).endswith("side"):
        return form
    rows = (cells_of(line, form.delimiter) for line in lines[form.start :])
    if any(_channel(cells[form.side]) is not None for cells in rows if len(cells) > form.side):
        return form
    return replace(form, side=None)


def _bare_form(cells: list[str], start: int, delimiter: str) -> _Form | None:
    """The form of a trial under no header. Empty columns may lie to its left."""
    filled = [place for place, cell in enumerate(cells) if cell]
    for order in map(str.split, _BARE_ORDERS):
        if len(order) != len(filled):
            continue
        form = _Form(start, delimiter, len(cells), **dict(zip(order, filled, strict=True)))
        if _label(cells[form.label]) is not None and (form.side is None or cells[form.side].lower() in ("a", "b")):
            return form
    return None
