"""Delimited tables as spreadsheets and programs write them."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from asr_sr_bench.errors import UserError

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def records_of(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """(line number, trimmed cells) of each record from line index `start` on."""
    reader = csv.reader((line + "\n" for line in _quoted(lines[start:], delimiter)), delimiter=delimiter, strict=True,
                        skipinitialspace=True)  # fmt: skip
    number = start + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: a double quote is unclosed or misplaced. Put quotes round the whole cell, and "
            'write a quote inside it as "".'
        ) from error


def _quoted(lines: list[str], delimiter: str) -> Iterator[str]:
    """Lines fit for the csv module. Spreadsheets quote the cells of a TSV file, but programs leave quotes bare."""
    for line in lines:
        if delimiter != "\t" or '"' not in line:
            yield line.rstrip(" ")
            continue
        cells = (cell.strip() for cell in line.split("\t"))
        yield "\t".join(
            cell if re.fullmatch(r'"(?:[^"]|"")*"', cell) else '"' + cell.replace('"', '""') + '"' for cell in cells
        )


def whole_number(cell: str) -> str:
    """A spreadsheet's "1.0" or "1.00E+00" as "1". Any other cell stays as it is."""
    found = re.fullmatch(r"(\d+)(?:[.,]0*)?(?:[eE][-+]?0+)?", cell)
    return found[1] if found else cell
