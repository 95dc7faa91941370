"""CSV exports that a spreadsheet opens as they are, with users' text kept as text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from asr_sr_bench.common.files import write_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def as_text(value: Any) -> Any:
    """A value for a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], first: Sequence[str] = ()) -> None:
    """The columns in `first` are always there, in that order; any others follow. None is an empty field."""
    rows = list(rows)
    columns = list(dict.fromkeys([*first, *(key for row in rows for key in row)]))
    lines: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    write_text(path, "".join(map(_line, lines)))


def _line(values: Iterable[Any]) -> str:
    """The csv module quotes a carriage return in a cell only if its own lines end in one."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerow(map(as_text, values))
    return text.getvalue().removesuffix("\r\n") + "\n"
