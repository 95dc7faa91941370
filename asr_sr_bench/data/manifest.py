"""Corpora that are listed in a CSV, TSV or JSON Lines file."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.data.labels import GENDERS, ROLES, SPLITS
from asr_sr_bench.data.table import DELIMITERS, MAX_TITLE_LINES, column_key, records_of
from asr_sr_bench.data.text import read_text, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

# Each field's column names, in lower case without spaces or underscores. The first that is present is used.
_COLUMNS = {
    "path": ("path", "audiofilepath", "audiopath", "filepath", "wav", "audio", "filename", "file"),
    "speaker": ("speaker", "speakerid", "spkid", "spk", "clientid"),
    "text": ("text", "transcript", "transcription", "sentence"),
    "split": ("split",),
    "role": ("role",),
    "session": ("session",),
    "gender": ("gender", "sex"),
    "id": ("id", "utteranceid", "uttid"),
    "start": ("offset", "start", "starttime"),
    "end": ("end", "stop", "endtime"),
}

_Row = tuple[int, dict[str, str]]  # the line number, and the cells by field


def read_manifest(path: Path) -> list[Utterance]:
    """One utterance a row. Every cell is text, so speaker 007 stays 007. Paths start from the manifest's folder."""
    require(
        path.suffix.lower() not in (".xlsx", ".xls", ".ods", ".numbers"),
        f'{path} is a workbook. Save the sheet as "CSV UTF-8" and give that file.',
    )
    lines = read_text(path).split("\n")
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    rows = list(_json_rows(path, lines) if is_json else _table_rows(path, lines))
    require(rows, f"{path} lists no audio. Add a row for each file.")
    utterances = [_utterance(row, path, line) for line, row in rows]
    for field in ("speaker", "split"):
        blank = [line for line, row in rows if not row.get(field) and not (field == "split" and row.get("role"))]
        if blank and any(row.get(field) for _, row in rows):
            raise UserError(f"{path}, line {blank[0]}: the {field} is empty, but other rows have one. Fill it in.")
    return _named(utterances, path.parent)


def path_column(names: list[str]) -> str | None:
    """The one of these column names that a manifest would find the audio under."""
    position = _fields(names, "data").get("path")
    return None if position is None else names[position]


def locate(written: str, folder: Path) -> Path:
    """The absolute path of a file that a list in `folder` names, with Windows' backslashes or without."""
    return Path(os.path.normpath(folder / os.path.expanduser(written.replace("\\", "/"))))  # noqa: PTH111


def check_id(name: str, where: str) -> None:
    """Saved audio is named after its id, which must therefore stay inside a folder."""
    require(
        not {"", ".", ".."} & set(re.split(r"[/\\]", name)) and name.isprintable(),
        f"{where}: the id {name!r} cannot serve as a file name. Use one such as ann-001 or ann/001.",
    )


def _utterance(row: dict[str, str], manifest: Path, line: int) -> Utterance:
    where = f"{manifest}, line {line}"
    require(row.get("path"), f"{where}: no path is given. Name an audio file, or remove the row.")
    require(not re.search(r"[\0\n]", row["path"]), f"{where}: the path runs over several lines. Check its quotes.")
    require(
        not row.get("start", "").strip("0.,:") and not row.get("end"),
        f"{where} gives a start or an end, and utterances that are parts of a recording are not supported. Cut them "
        "into files first; if each row is a whole file, remove those columns.",
    )
    if row.get("id"):
        check_id(row["id"], where)
    return Utterance(
        id=row.get("id", ""),
        path=locate(row["path"], manifest.parent),
        speaker=tidy(row.get("speaker", "")) or None,
        text=tidy(row.get("text", "")) or None,
        session=tidy(row.get("session", "")) or None,
        gender=GENDERS.get(row.get("gender", "").lower()),
        split=_label(row, "split", SPLITS, where),
        role=_label(row, "role", ROLES, where),
    )


def _label(row: dict[str, str], field: str, spellings: Mapping[str, str], where: str) -> str | None:
    value = row.get(field, "")
    if value and value.lower() not in spellings:
        raise UserError(f'{where}: the {field} is "{value}". Use {", ".join(dict.fromkeys(spellings.values()))}.')
    return spellings.get(value.lower())


def _named(utterances: list[Utterance], folder: Path) -> list[Utterance]:
    """A row without an id is named by its path below the manifest's folder, or else below the files' common one."""
    parents = {utterance.path.parent for utterance in utterances}
    base = folder if all(parent.is_relative_to(folder) for parent in parents) else os.path.commonpath(list(parents))
    return [
        item if item.id else replace(item, id=(item.path.parent.relative_to(base) / item.path.stem).as_posix())
        for item in utterances
    ]


def _fields(names: list[str], where: str) -> dict[str, int]:
    """The position among `names` of each field that is there."""
    keys, positions = [column_key(name) for name in names], {}
    for field, spellings in _COLUMNS.items():
        if found := next((spelling for spelling in spellings if spelling in keys), None):
            require(keys.count(found) == 1, f'{where}: two columns are named "{found}". Remove or rename one.')
            positions[field] = keys.index(found)
    return positions


def _json_rows(path: Path, lines: list[str]) -> Iterator[_Row]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        expected = 'Write one object a line, with straight quotes: {"path": "a.wav", "speaker": "007"}.'
        try:
            record = json.loads(line.strip(), parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{where} is not JSON ({getattr(error, 'msg', 'nested too deeply')}). {expected}") from None
        require(isinstance(record, dict), f"{where} is not a JSON object. {expected}")
        values = list(record.values())
        row = {field: values[position] for field, position in _fields(list(record), where).items()}
        for field, value in row.items():
            require(value is None or isinstance(value, str), f"{where}: the {field} must be text or a number.")
        yield number, {field: value.strip() for field, value in row.items() if value}


def _table_rows(path: Path, lines: list[str]) -> Iterator[_Row]:
    start, delimiter = _find_header(path, lines)
    records = records_of(path, lines, start, delimiter)
    _, header = next(records)
    positions = _fields(header, f"{path}, line {start + 1}")
    width = max(position for position, name in enumerate(header) if name) + 1
    for number, cells in records:
        if not any(cells) or cells == header:
            continue
        if any(cells[width:]) or (len(cells) < width and len(cells) <= max(positions.values())):
            raise UserError(
                f"{path}, line {number}: {len(cells)} cells, but the header has {width}. Give every row a cell for "
                f"each column, and put double quotes round a cell that contains {delimiter!r}."
            )
        yield number, {field: cells[position] for field, position in positions.items()}


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The index and delimiter of the line that names a path column and the most others. Titles may lie above it."""
    known = {spelling for spellings in _COLUMNS.values() for spelling in spellings}
    best, most = None, 0
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in "\t" + DELIMITERS if path.suffix.lower() == ".tsv" else DELIMITERS:
            keys = {column_key(cell) for cell in line.split(delimiter)}
            if keys & set(_COLUMNS["path"]) and len(keys & known) > most:
                best, most = (index, delimiter), len(keys & known)
    if best is None:
        first = next((line for line in lines if line.strip()), "")
        raise UserError(
            f'{path} has no header row with a "path" column; it starts with {first[:80]!r}. Add a first row such as '
            "path,speaker,text."
        )
    return best
