"""Corpora that are listed in a CSV, TSV or JSON Lines file."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from asr_sr_bench.audio.excerpt import WHOLE, Excerpt
from asr_sr_bench.data.labels import GENDERS, ROLES, SPLITS
from asr_sr_bench.data.table import DELIMITERS, MAX_TITLE_LINES, column_key, records_of, whole_number
from asr_sr_bench.data.text import read_text, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

# Each field's column names, in lower case without spaces or underscores. The first that is present is used.
_COLUMNS = {
    "path": (
        "path",
        "audiofilepath",
        "audiopath",
        "filepath",
        "wav",
        "audio",
        "wavfilename",
        "wavpath",
        "filename",
        "file",
    ),
    "speaker": ("speaker", "speakerid", "spkid", "spk", "clientid", "label"),
    "text": ("text", "transcript", "transcription", "sentence", "wrd", "txt"),
    "split": ("split",),
    "role": ("role",),
    "session": ("session",),
    "gender": ("gender", "sex"),
    "id": ("id", "utteranceid", "uttid"),
    "language": ("language", "lang", "locale"),
    "start": ("offset", "start", "starttime", "begin"),
    "end": ("end", "stop", "endtime"),
    "duration": ("duration",),
    "channel": ("channel",),
}
_NOT_FOR_GROUPS = ("path", "speaker", "text", "id", "start", "end", "duration")
_CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1} | {str(number): number for number in range(64)}
_ROUNDED_SECONDS = 1.0

Spellings = Mapping[str, tuple[str, ...]]


class NoHeader(UserError):
    """The file is no manifest."""


@dataclass(frozen=True)
class _Row:
    """Attributes:
    cells, headings: by field. A heading is the column's name as a key.
    others: the other cells, and those of fields that can make groups, under their columns' own names.
    """

    line: int
    cells: dict[str, str]
    headings: dict[str, str]
    others: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, line: int, names: Sequence[str], values: Sequence[str], positions: Mapping[str, int]) -> Self:
        taken = {positions.get(field) for field in _NOT_FOR_GROUPS}
        pairs = enumerate(zip(names, values, strict=False))
        return cls(
            line,
            {field: values[position] for field, position in positions.items()},
            {field: column_key(names[position]) for field, position in positions.items()},
            tuple((name, tidy(value)) for place, (name, value) in pairs if name and value and place not in taken),
        )

    @property
    def channel(self) -> str:
        return whole_number(self.cells.get("channel", "")).lower()


def read_manifest(path: Path, columns: Mapping[str, str] | None = None) -> list[Utterance]:
    """One utterance a row. Every cell is text, so speaker 007 stays 007. Paths start from the manifest's folder.

    `columns` names the column of any field whose name is not a usual one, as in {"text": "ref"}.
    """
    require(
        path.suffix.lower() not in (".xlsx", ".xls", ".ods", ".numbers"),
        f'{path} is a workbook. Save the sheet as "CSV UTF-8" and give that file.',
    )
    lines, spellings = read_text(path).split("\n"), _spellings(columns or {})
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    rows = list((_json_rows if is_json else _table_rows)(path, lines, spellings))
    require(rows, f"{path} lists no audio. Add a row for each file.")
    for field, name in (columns or {}).items():
        require(any(field in row.cells for row in rows), f'{path} has no column "{name}". Check data.columns.{field}.')
    for field in ("speaker", "split"):
        blank = [r.line for r in rows if not r.cells.get(field) and not (field == "split" and r.cells.get("role"))]
        if blank and any(row.cells.get(field) for row in rows):
            raise UserError(f"{path}, line {blank[0]}: the {field} is empty, but other rows have one. Fill it in.")
    folder = _audio_folder(path, rows)
    channels = {row.channel for row in rows} - {""}
    return _named([_utterance(row, path, folder, channels) for row in rows], folder)


def _spellings(columns: Mapping[str, str]) -> Spellings:
    for field in columns.keys() - _COLUMNS.keys():
        raise UserError(f"data.columns.{field} is not a field. Choose from: {', '.join(_COLUMNS)}.")
    claimed = {column_key(name) for name in columns.values()}
    usual = {field: tuple(name for name in names if name not in claimed) for field, names in _COLUMNS.items()}
    return usual | {field: (column_key(name),) for field, name in columns.items()}


def _audio_folder(manifest: Path, rows: Sequence[_Row]) -> Path:
    """Common Voice lists bare names, and keeps the files in `clips`."""
    names = [row.cells.get("path", "") for row in rows[:100]]
    beside = any(os.path.isfile(locate(name, manifest.parent)) for name in names)  # noqa: PTH113
    return manifest.parent if beside or not (manifest.parent / "clips").is_dir() else manifest.parent / "clips"


def path_column(names: list[str]) -> str | None:
    """The one of these column names that a manifest would find the audio under."""
    position = _fields(names, "data", _COLUMNS).get("path")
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


def _utterance(row: _Row, manifest: Path, folder: Path, channels: set[str]) -> Utterance:
    where, cells = f"{manifest}, line {row.line}", row.cells
    require(cells.get("path"), f"{where}: no path is given. Name an audio file, or remove the row.")
    require(not re.search(r"[\0\n]", cells["path"]), f"{where}: the path runs over several lines. Check its quotes.")
    if cells.get("id"):
        check_id(cells["id"], where)
    excerpt = _stretch(row, where)
    if row.channel and channels <= _CHANNELS.keys():  # otherwise it is a label, such as "mobile"
        excerpt = replace(excerpt, channel=_CHANNELS[row.channel], only_channel=channels == {"1"})
    return Utterance(
        id=cells.get("id", ""),
        path=locate(re.sub(r"^(\$data_root|\{data_root\})/", "", cells["path"]), folder),
        speaker=tidy(cells.get("speaker", "")) or None,
        text=tidy(cells.get("text", "")) or None,
        session=tidy(cells.get("session", "")) or None,
        gender=GENDERS.get(cells.get("gender", "").lower()),
        split=_label(cells, "split", SPLITS, where),
        role=_label(cells, "role", ROLES, where),
        excerpt=excerpt,
        language=tidy(cells.get("language", "")) or None,
        columns=row.others,
    )


def _stretch(row: _Row, where: str) -> Excerpt:
    def time(field: str) -> float | None:
        return seconds_of(row.cells[field], f"{where}: the {field}") if row.cells.get(field) else None

    start, end = time("start"), time("end")
    if start is None and end is None:
        # Only NeMo cuts a file to its duration. Elsewhere that column describes the file, in any unit.
        cut = time("duration") if row.headings["path"] == "audiofilepath" else None
        return Excerpt(end=cut, slack=_ROUNDED_SECONDS) if cut else WHOLE
    start = start or 0.0
    speechbrain = (row.headings["path"], row.headings.get("end")) == ("wav", "stop")
    in_samples = speechbrain and row.cells.get("start", "0").isdigit() and row.cells["end"].isdigit()
    if in_samples and start == end:
        return WHOLE
    duration = time("duration") if end is None else None
    end = start + duration if duration else end
    require(end is None or end > start, f"{where}: the end ({end}) is not after the start ({start}).")
    return Excerpt(start, end, in_samples=in_samples)


def seconds_of(written: str, what: str) -> float:
    """A time such as 3.5, 3,5 or 1:02:03.5."""
    require(
        re.fullmatch(r"(\d{1,3}:){0,2}(\d{1,12}([.,]\d*)?|\.\d+)([eE][-+]?\d{1,2})?", written),
        f'{what} is "{written}". Give seconds, such as 3.5, or h:mm:ss.',
    )
    parts = reversed(written.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def _label(row: dict[str, str], field: str, spellings: Mapping[str, str], where: str) -> str | None:
    value = row.get(field, "")
    if value and value.lower() not in spellings:
        raise UserError(f'{where}: the {field} is "{value}". Use {", ".join(dict.fromkeys(spellings.values()))}.')
    return spellings.get(value.lower())


def _named(utterances: list[Utterance], folder: Path) -> list[Utterance]:
    """A row without an id is named by its path below the manifest's folder, or else below the files' common one."""
    parents = {utterance.path.parent for utterance in utterances}
    base = folder if all(parent.is_relative_to(folder) for parent in parents) else os.path.commonpath(list(parents))
    counts = Counter(utterance.path for utterance in utterances)

    def name(item: Utterance) -> str:
        whole = (item.path.parent.relative_to(base) / item.path.stem).as_posix()
        if counts[item.path] == 1:
            return whole
        channel = "" if item.excerpt.channel is None else f"-channel{item.excerpt.channel}"
        timed = item.excerpt.start or item.excerpt.end
        return whole + channel + (f"-{item.excerpt.start:.10g}-{item.excerpt.end or 0:.10g}" if timed else "")

    return [item if item.id else replace(item, id=name(item)) for item in utterances]


def _fields(names: Sequence[str], where: str, spellings: Spellings) -> dict[str, int]:
    """The position among `names` of each field that is there."""
    keys, positions = [column_key(name) for name in names], {}
    for field, known in spellings.items():
        found = next((spelling for spelling in known if spelling in keys), None)
        if found:
            require(keys.count(found) == 1, f'{where}: two columns are named "{found}". Remove or rename one.')
            positions[field] = keys.index(found)
    return positions


def _json_rows(path: Path, lines: list[str], spellings: Spellings) -> Iterator[_Row]:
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
        values = [json.dumps(value) if isinstance(value, bool) else value for value in record.values()]
        positions = _fields(list(record), where, spellings)
        for field, position in positions.items():
            require(isinstance(values[position], str | None), f"{where}: the {field} must be text or a number.")
        texts = [value.strip() if isinstance(value, str) else "" for value in values]
        yield _Row.of(number, list(record), texts, positions)


def _table_rows(path: Path, lines: list[str], spellings: Spellings) -> Iterator[_Row]:
    start, delimiter = _find_header(path, lines, spellings)
    records = records_of(path, lines, start, delimiter)
    _, header = next(records)
    positions = _fields(header, f"{path}, line {start + 1}", spellings)
    width = max(position for position, name in enumerate(header) if name) + 1
    for number, cells in records:
        if not any(cells) or cells == header:
            continue
        if any(cells[width:]) or (len(cells) < width and len(cells) <= max(positions.values())):
            raise UserError(
                f"{path}, line {number}: {len(cells)} cells, but the header has {width}. Give every row a cell for "
                f"each column, and put double quotes round a cell that contains {delimiter!r}."
            )
        yield _Row.of(number, header, cells, positions)


def _find_header(path: Path, lines: list[str], spellings: Spellings) -> tuple[int, str]:
    """The index and delimiter of the line that names a path column and the most others. Titles may lie above it."""
    known = {spelling for own in spellings.values() for spelling in own}
    best, most = None, 0
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in "\t" + DELIMITERS if path.suffix.lower() == ".tsv" else DELIMITERS:
            keys = {column_key(cell) for cell in line.split(delimiter)}
            if keys & set(spellings["path"]) and len(keys & known) > most:
                best, most = (index, delimiter), len(keys & known)
    if best is None:
        first = next((line for line in lines if line.strip()), "")
        raise NoHeader(
            f'{path} has no header row with a "path" column; it starts with {first[:80]!r}. Add a first row such as '
            "path,speaker,text, or name that column with data.columns.path=."
        )
    return best
