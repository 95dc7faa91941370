"""The rows of a CSV, TSV or JSON Lines manifest, with their cells by field. No cell is interpreted here."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from asr_sr_bench.data.table import DELIMITERS, MAX_TITLE_LINES, column_key, find_columns, names_audio, records_of
from asr_sr_bench.data.text import form_of, read_lines, tidy
from asr_sr_bench.errors import UserError, require

# Each field's column names, in lower case without spaces or underscores. The first that is present is used.
_COLUMNS = {
    "path": "path audiofilepath audiopath audiofile filepath wav audio wavfilename wavpath filename file",
    "speaker": "speaker speakerid spkid spk clientid label",
    "text": "text transcript transcription sentence wrd txt",
    "split": "split",
    "role": "role",
    "session": "session",
    "gender": "gender sex",
    "id": "id utteranceid uttid",
    "language": "language lang locale",
    "start": "offset start starttime begin",
    "end": "end stop endtime",
    "duration": "duration",
    "channel": "channel side",
    "spoof": "spoof isspoof",
}
_NOT_FOR_GROUPS = ("path", "speaker", "text", "id", "start", "end", "duration", "spoof")

WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
JSON_LINES = (".jsonl", ".ndjson", ".json")
SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"}


@dataclass(frozen=True)
class Form:
    """A kind of table.

    Attributes:
        columns: each field's column names, as `find_columns` takes them.
        needed: the fields that make a line its header.
        header, record: for messages, a first row and a line of JSON Lines.
        optional: the fields whose cells a row may leave off its end.
    """

    columns: Mapping[str, str]
    needed: tuple[str, ...]
    header: str
    record: str = "{...}"
    optional: tuple[str, ...] = ()


_MANIFEST = Form(
    _COLUMNS,
    needed=("path",),
    header="path,speaker,text, or name that column with data.columns.path=",
    record='{"path": "a.wav", "speaker": "007"}',
)


class NoHeader(UserError):
    """The file has no header of the wanted form, so it may be a table of something else."""


@dataclass(frozen=True)
class Row:
    """One row of a manifest. `row["speaker"]` is a field's cell, which is empty if there is no such column.

    Attributes:
        where: its file and line, for messages.
        cells, headings: by field. A heading is the column's name as a key.
        others: the other cells, and those of fields that can make groups, under their columns' own names.
    """

    where: str
    cells: dict[str, str]
    headings: dict[str, str]
    others: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, where: str, names: Sequence[str], values: Sequence[str], positions: Mapping[str, int]) -> Self:
        taken = {positions.get(field) for field in _NOT_FOR_GROUPS}
        pairs = enumerate(zip(names, values, strict=False))
        return cls(
            where,
            {field: values[position] for field, position in positions.items()},
            {field: column_key(names[position]) for field, position in positions.items()},
            tuple((name, tidy(value)) for place, (name, value) in pairs if name and value and place not in taken),
        )

    def __getitem__(self, field: str) -> str:
        return self.cells.get(field, "")


def read_rows(path: Path, form: Form) -> list[Row]:
    """Every row of a CSV, TSV or JSON Lines file that has this form. Blank rows are passed over."""
    require(
        path.suffix.lower() not in WORKBOOKS, f'{path} is a workbook. Save the sheet as "CSV UTF-8" and give that file.'
    )
    read = _json_rows if form_of(path) in JSON_LINES else _table_rows
    return list(read(path, read_lines(path), form))


def manifest_rows(path: Path, columns: Mapping[str, str]) -> list[Row]:
    """Every row of a manifest. For example, `manifest_rows(Path("manifest.csv"), {"text": "ref"})`."""
    rows = read_rows(path, replace(_MANIFEST, columns=_spellings(columns)))
    require(rows, f"{path} lists no audio. Add a row for each file.")
    for field, name in columns.items():
        require(any(field in row.cells for row in rows), f'{path} has no column "{name}". Check data.columns.{field}.')
    return rows


def path_column(names: list[str]) -> str | None:
    """The one of these column names that a manifest would find the audio under."""
    position = find_columns(names, _COLUMNS, "data").get("path")
    return None if position is None else names[position]


def is_about_the_source(name: str) -> bool:
    """Whether a manifest would take this column for a file or a stretch of one, as it does `end_time`."""
    return any(column_key(name) in _COLUMNS[field].split() for field in ("path", "start", "end", "duration", "channel"))


def _spellings(columns: Mapping[str, str]) -> dict[str, str]:
    """Each field's column names. One that the user gives to a field is that field's alone."""
    for field in columns.keys() - _COLUMNS.keys():
        raise UserError(f"data.columns.{field} is not a field. Choose from: {', '.join(_COLUMNS)}.")
    given = {field: column_key(name) for field, name in columns.items()}
    free = {field: [name for name in names.split() if name not in given.values()] for field, names in _COLUMNS.items()}
    return {field: " ".join(names) for field, names in free.items() if names} | given


def _json_rows(path: Path, lines: list[str], form: Form) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        expected = f"Write one object a line, with straight quotes: {form.record}."
        try:
            record = json.loads(line.strip(), parse_int=str, parse_float=str, object_pairs_hook=tuple)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{where} is not JSON ({getattr(error, 'msg', 'nested too deeply')}). {expected}") from None
        require(isinstance(record, tuple), f"{where} is not a JSON object. {expected}")
        names = [name for name, _ in record]  # as pairs, a name that is there twice is seen
        values = [json.dumps(value) if isinstance(value, bool) else value for _, value in record]
        positions = find_columns(names, form.columns, where)
        if "text" in positions and values[positions["text"]] is None:  # which is no text, and not an empty one
            del positions["text"]
        for field, position in positions.items():
            require(isinstance(values[position], str | None), f"{where}: the {field} must be text or a number.")
        texts = [value.strip() if isinstance(value, str) else "" for value in values]
        yield Row.of(where, names, texts, positions)


def _table_rows(path: Path, lines: list[str], form: Form) -> Iterator[Row]:
    start, delimiter = _find_header(path, lines, form)
    for number, title in enumerate(lines[:start], start=1):
        require(
            not names_audio(title, delimiter),
            f"{path}, line {number}: a row lies above the header, which is line {start + 1}. Keep one header, on top.",
        )
    records = records_of(path, lines, start, delimiter)
    _, header = next(records)
    positions = find_columns(header, form.columns, f"{path}, line {start + 1}")
    width = max(position for position, name in enumerate(header) if name) + 1
    least = max(position for field, position in positions.items() if field not in form.optional) + 1
    for number, cells in records:
        if not any(cells) or cells == header:
            continue
        if any(cells[width:]) or len(cells) < least:
            raise UserError(
                f"{path}, line {number}: {len(cells)} cells, but the header has {width}. Give every row a cell for "
                f"each column, and put double quotes round a cell that contains {delimiter!r}."
            )
        yield Row.of(f"{path}, line {number}", header, cells + [""] * (width - len(cells)), positions)


def _find_header(path: Path, lines: list[str], form: Form) -> tuple[int, str]:
    """The index and delimiter of the line with the needed columns and the most others. Titles may lie above it."""
    known = {spelling for own in form.columns.values() for spelling in own.split()}
    needed = [set(form.columns[field].split()) for field in form.needed]
    best, most = None, 0
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in "\t" + DELIMITERS if form_of(path) == ".tsv" else DELIMITERS:
            keys = {column_key(cell) for cell in line.split(delimiter)}
            if all(keys & spellings for spellings in needed) and len(keys & known) > most:
                best, most = (index, delimiter), len(keys & known)
    if best is None:
        first = next((line for line in lines if line.strip()), "")
        columns = ", ".join(f'a "{field}" column' for field in form.needed)
        raise NoHeader(
            f"{path} has no header row with {columns}; it starts with {first[:80]!r}. Add a first row such as "
            f"{form.header}."
        )
    return best
