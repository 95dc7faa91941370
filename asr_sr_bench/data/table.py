"""Delimited tables as spreadsheets and programs write them."""

import csv
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from asr_sr_bench.data.layouts import AUDIO_SUFFIXES
from asr_sr_bench.data.text import unquoted
from asr_sr_bench.errors import UserError, require

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
_LONGEST_CELL = 2_000_000
"""The transcript of four hours has about 220,000 characters."""
_LONGEST_QUOTED_LINE = 100_000  # under the limit of the csv module
_NOT_IN_PROSE = "\t|"
"""Programs that part cells with these quote nothing, so a quote there may be part of the text."""
_AUDIO_ENDS = tuple(AUDIO_SUFFIXES)
_log = logging.getLogger(__name__)


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """A column's name without its case, spaces and punctuation. For example, "File_Path " gives "filepath"."""
    return re.sub(r"[\W_]", "", name.lower())


def find_columns(names: Sequence[str], spellings: Mapping[str, str], where: str) -> dict[str, int]:
    """The position in a header of each field that it has. Of a field's spellings, the first that is there counts.

    >>> find_columns(["Text", "File", "Path"], {"path": "path file", "speaker": "speaker"}, "m.csv")
    {'path': 2}
    """
    keys, positions = [column_key(name) for name in names], {}
    for field, known in spellings.items():
        found = next((spelling for spelling in known.split(" ") if spelling in keys), None)
        if found:
            require(keys.count(found) == 1, f'{where}: two columns are named "{found}". Remove or rename one.')
            positions[field] = keys.index(found)
    return positions


def cells_of(line: str, delimiter: str) -> list[str]:
    """The trimmed cells of one line, without the empty ones at its end.

    >>> cells_of('ann, "a, b.wav",,', ",")
    ['ann', 'a, b.wav']
    """
    if '"' in line:
        cells = next(csv.reader([line.strip(" ")[:_LONGEST_QUOTED_LINE]], delimiter=delimiter, skipinitialspace=True))
    elif delimiter == " ":
        return line.split()
    else:
        cells = line.split(delimiter)
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def words_of(line: str) -> list[str]:
    """The words of a line, whatever delimiters and quotes part them."""
    return re.findall(r'[^\s,;|"]+', line)


def is_blank(line: str) -> bool:
    """Whether a line has only empty cells."""
    return not line.strip(DELIMITERS + ' "')


def is_comment(line: str) -> bool:
    """Whether a line starts with "# ". A spreadsheet's #N/A, and a name that starts with #, have no such space."""
    return "#" in line and line.strip()[:2] in ("#", "# ")


def list_lines(path: Path, lines: Sequence[str], start: int) -> Iterator[tuple[int, str]]:
    """Each row of a list, with its line number, from the index `start` on.

    Blank lines and comments are passed over, and so is a header that is repeated where two lists were joined.
    """
    above, comments, is_empty = set(lines[:start]), [], True
    for number, line in enumerate(lines[start:], start=start + 1):
        if is_blank(line) or line in above:
            continue
        if is_comment(line):
            comments.append(number)
        else:
            is_empty = False
            yield number, line
    require(not is_empty, f"{path}, line {start}: nothing follows this header. Write one clip or trial a line.")
    if comments:
        _log.warning("Passing over %d comments among the rows of %s, from line %d.", len(comments), path, comments[0])


def records_of(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """(line number, trimmed cells) of each record, from the header at line index `start` on.

    A quoted cell may hold line breaks, but a quotation that opens in one row and closes in another never joins them.

    >>> list(records_of(Path(), ["path|text", 'a.wav|"Go', 'b.wav|on"'], 0, "|"))[1:]
    [(2, ['a.wav', '"Go']), (3, ['b.wav', 'on"'])]
    """
    width, index = len(_split(lines[start], delimiter)), start
    broken: list[int] = []
    while index < len(lines):
        cells, count = _record(path, lines, index, delimiter, width)
        if count > 1:
            broken.append(index + 1)
        yield index + 1, cells
        index += count
    if broken:
        _log.warning("%s has line breaks inside %d quoted rows, the first at line %d.", path, len(broken), broken[0])


def names_audio(line: str, delimiter: str) -> bool:
    """Whether a cell of the line is the name of an audio file.

    >>> names_audio("ann,a.wav", ",")
    True
    """
    return any(cell.strip('"').lower().endswith(_AUDIO_ENDS) for cell in _split(line, delimiter))


def _record(path: Path, lines: list[str], index: int, delimiter: str, width: int) -> tuple[list[str], int]:
    """The cells of the record that starts at `lines[index]`, and the number of lines that it takes."""
    bare = _split(lines[index], delimiter)
    if '"' not in lines[index]:
        return bare, 1
    cells, count = _quoted_record(lines, index, delimiter)
    rows = sum(_is_row(line, delimiter, width) for line in lines[index : index + count])
    well_quoted = bool(cells) and rows <= 1
    if delimiter in _NOT_IN_PROSE:
        swallows_cells = len(cells) < len(bare) == width
        if swallows_cells or not well_quoted:
            return [unquoted(cell) for cell in bare], 1
    if not well_quoted:
        raise UserError(
            f"{path}, line {index + 1}: a double quote is unclosed or misplaced. Put quotes round the whole cell, and "
            'write a quote inside it as "".'
        )
    return cells, count


def _quoted_record(lines: Sequence[str], index: int, delimiter: str) -> tuple[list[str], int]:
    """The record as spreadsheets quote it, and its number of lines. It has no cells if it breaks their rules."""
    following = (lines[place].rstrip(" ") + "\n" for place in range(index, len(lines)))
    reader = csv.reader(following, delimiter=delimiter, strict=True, skipinitialspace=True)
    usual_limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        return [cell.strip() for cell in next(reader)], reader.line_num
    except csv.Error:
        return [], 1
    finally:
        csv.field_size_limit(usual_limit)


def _is_row(line: str, delimiter: str, width: int) -> bool:
    return names_audio(line, delimiter) or (delimiter in _NOT_IN_PROSE and line.count(delimiter) + 1 >= width)


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in line.split(delimiter)]


def whole_number(cell: str) -> str:
    """A spreadsheet's "1.0" or "1.00E+00" as "1". Any other cell stays as it is."""
    found = re.fullmatch(r"(\d+)(?:[.,]0*)?(?:[eE][-+]?0+)?", cell)
    return found[1] if found else cell
