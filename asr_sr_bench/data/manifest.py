"""Corpora that are listed in a CSV, TSV or JSON Lines file."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.audio.excerpt import WHOLE, Excerpt
from asr_sr_bench.data.labels import GENDERS, ROLES, SIDES, SPLITS
from asr_sr_bench.data.manifest_rows import Row, read_rows
from asr_sr_bench.data.text import tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_CHANNELS = SIDES | {str(number): number for number in range(64)}
_ROUNDED_SECONDS = 1.0
_SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"}
_log = logging.getLogger(__name__)


def read_manifest(path: Path, columns: Mapping[str, str] | None = None) -> list[Utterance]:
    """One utterance a row. Every cell is text, so speaker 007 stays 007. Paths start from the manifest's folder.

    `columns` names the column of any field whose name is not a usual one, as in {"text": "ref"}.
    """
    rows = read_rows(path, columns or {})
    if any(row.headings.get("path") == "audiofile" and "prompt_id" in dict(row.others) for row in rows):
        rows = _validated_answers(path, rows)
    for field in ("speaker", "split"):
        blank = [r.line for r in rows if not r.cells.get(field) and not (field == "split" and r.cells.get("role"))]
        if blank and any(row.cells.get(field) for row in rows):
            raise UserError(f"{path}, line {blank[0]}: the {field} is empty, but other rows have one. Fill it in.")
    folder = _audio_folder(path, rows)
    _refuse_ambiguous_times(path, rows)
    channels = _channels(path, rows)
    return _named([_utterance(row, path, folder, channels) for row in _one_spelling_a_speaker(path, rows)], folder)


def _one_spelling_a_speaker(path: Path, rows: Sequence[Row]) -> Iterator[Row]:
    """An accent may be part of its letter or follow it, which is one name. `Ann` beside `ann` may be a slip, or not."""
    spellings: dict[str, str] = {}
    for row in rows:
        name = tidy(row.cells.get("speaker", ""))
        first = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first == name:
            yield row
        elif unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", name):
            yield replace(row, cells=row.cells | {"speaker": first})
        else:
            raise UserError(
                f'{path}, line {row.line}: the speaker is "{name}", and an earlier row has "{first}". Spell them alike '
                "if they are one person, and further apart if they are two."
            )


def _validated_answers(path: Path, rows: list[Row]) -> list[Row]:
    """Common Voice Spontaneous Speech gives a split only to the answers whose transcripts were validated."""
    validated = [row for row in rows if row.cells.get("split", "") not in ("", "unassigned")]
    unsplit = [replace(row, cells=row.cells | {"split": ""}) for row in rows]
    kept = validated or [row for row in unsplit if row.cells.get("text")] or unsplit
    if len(kept) < len(rows):
        _log.warning("Passing over %d rows of %s that have no validated transcript.", len(rows) - len(kept), path)
    return kept


def _refuse_ambiguous_times(path: Path, rows: Sequence[Row]) -> None:
    """A time such as 1,200 has a decimal comma only if the file's other times agree."""
    times = [(row.line, row.cells[field]) for row in rows for field in ("start", "end") if row.cells.get(field)]
    with_comma = [(line, time) for line, time in times if "," in time]
    ambiguous = [(line, time) for line, time in with_comma if re.fullmatch(r"[1-9]\d{0,2},\d{3}", time)]
    others = [time for _, time in times if "," not in time and time != "0"]
    if ambiguous and others and ambiguous == with_comma:
        line, time = ambiguous[0]
        raise UserError(
            f'{path}, line {line}: the time "{time}" may be {time.replace(",", "")} or {time.replace(",", ".")}. '
            "Write one of these."
        )


def _channels(path: Path, rows: Sequence[Row]) -> set[str]:
    """The values of the column `channel`. One word among its numbers would turn them all into labels."""
    channels = {row.channel for row in rows} - {""}
    words = {channel for channel in channels - _CHANNELS.keys() if not channel.isdigit()}
    if words and any(map(str.isdigit, channels)):
        row = next(row for row in rows if row.channel in words)
        raise UserError(
            f'{path}, line {row.line}: the channel is "{row.cells["channel"]}", but other rows give a number. Write '
            "one, or leave it empty to average the channels."
        )
    return channels


def _audio_folder(manifest: Path, rows: Sequence[Row]) -> Path:
    """Common Voice lists bare names, and keeps the files in `clips` or `audios`."""
    names = [row.cells.get("path", "") for row in rows[:100]]
    if any(os.path.isfile(locate(name, manifest.parent)) for name in names):  # noqa: PTH113
        return manifest.parent
    folders = (manifest.parent / name for name in ("clips", "audios"))
    return next((folder for folder in folders if folder.is_dir()), manifest.parent)


def locate(written: str, folder: Path) -> Path:
    """The absolute path of a file that a list in `folder` names, with Windows' backslashes or without."""
    return Path(os.path.normpath(folder / os.path.expanduser(written.replace("\\", "/"))))  # noqa: PTH111


def check_id(name: str, where: str) -> None:
    """Saved audio is named after its id, which must therefore stay inside a folder."""
    require(
        not {"", ".", ".."} & set(re.split(r"[/\\]", name)) and name.isprintable(),
        f"{where}: the id {name!r} cannot serve as a file name. Use one such as ann-001 or ann/001.",
    )


def _utterance(row: Row, manifest: Path, folder: Path, channels: set[str]) -> Utterance:
    where, cells = f"{manifest}, line {row.line}", row.cells
    require(cells.get("path"), f"{where}: no path is given. Name an audio file, or remove the row.")
    require(not re.search(r"[\0\n]", cells["path"]), f"{where}: the path runs over several lines. Check its quotes.")
    for field, cell in cells.items():
        if cell in _SPREADSHEET_ERRORS:
            raise UserError(f"{where}: the {field} is {cell}, which is a spreadsheet's error. Write its value.")
    if cells.get("id"):
        check_id(cells["id"], where)
    excerpt = _stretch(row, where)
    if row.channel and channels <= _CHANNELS.keys():  # otherwise it is a label, such as "mobile"
        excerpt = replace(excerpt, channel=_CHANNELS[row.channel], only_channel=channels == {"1"})
    return Utterance(
        id=cells.get("id", ""),
        path=locate(re.sub(r"^(\$data_root|\{data_root\})/", "", cells["path"]), folder),
        speaker=tidy(cells.get("speaker", "")) or None,
        text=tidy(re.sub("[\0\ud800-\udfff]", "", cells.get("text", ""))) or None,
        session=tidy(cells.get("session", "")) or None,
        gender=GENDERS.get(cells.get("gender", "").lower()),
        split=_label(cells, "split", SPLITS, where),
        role=_label(cells, "role", ROLES, where),
        excerpt=excerpt,
        language=tidy(cells.get("language", "")) or None,
        columns=row.others,
    )


def _stretch(row: Row, where: str) -> Excerpt:
    def time(field: str) -> float | None:
        return seconds_of(row.cells[field], f"{where}: the {field}") if row.cells.get(field) else None

    start, end = time("start"), time("end")
    if start is None and end is None:
        # Only NeMo cuts a file to its duration. Elsewhere that column describes the file, in any unit.
        cut = time("duration") if row.headings["path"] == "audiofilepath" else None
        return Excerpt(end=cut, slack=_ROUNDED_SECONDS) if cut else WHOLE
    require(
        row.cells.get("start") != "",
        f"{where}: the start is empty, but there is an end. Write 0 for the file's own start.",
    )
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
