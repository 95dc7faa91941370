"""Corpora that are listed in a CSV, TSV or JSON Lines file."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.audio.excerpt import WHOLE, Excerpt
from asr_sr_bench.common.files import is_file
from asr_sr_bench.data.formats.spoof_column import with_keys_as_spoofs, with_spoofs
from asr_sr_bench.data.labels import GENDERS, ROLES, SIDES, SPLITS
from asr_sr_bench.data.manifest_rows import SPREADSHEET_ERRORS, Row, manifest_rows
from asr_sr_bench.data.table import whole_number
from asr_sr_bench.data.text import folded, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_CHANNELS = SIDES | {str(number): number for number in range(64)}
_ROUNDED_SECONDS = 1.0
_log = logging.getLogger(__name__)


def read_manifest(path: Path, columns: Mapping[str, str] | None = None) -> list[Utterance]:
    """One utterance a row. Every cell is text, so speaker 007 stays 007. Paths start from the manifest's folder.

    `columns` names the column of any field whose name is not a usual one, as in {"text": "ref"}.
    """
    columns = columns or {}
    rows = with_keys_as_spoofs(manifest_rows(path, columns), columns.values())
    if any(row.headings.get("path") == "audiofile" and "prompt_id" in dict(row.others) for row in rows):
        rows = _validated_answers(path, rows)
    _refuse_gaps(rows, "speaker")
    _refuse_gaps([row for row in rows if row["split"] or not row["role"]], "split")
    _refuse_ambiguous_times(rows)
    folder, channels = _audio_folder(path, rows), _channels(rows)
    speakers = _one_spelling_a_speaker(rows)
    utterances = [_utterance(row, folder, speakers[row["speaker"]], channels) for row in rows]
    return _named(with_spoofs(utterances, rows), folder)


def _validated_answers(path: Path, rows: list[Row]) -> list[Row]:
    """Common Voice Spontaneous Speech gives a split only to the answers whose transcripts were validated."""
    validated = [row for row in rows if row["split"] not in ("", "unassigned")]
    unsplit = [replace(row, cells=row.cells | {"split": ""}) for row in rows]
    kept = validated or [row for row in unsplit if row["text"]] or unsplit
    if len(kept) < len(rows):
        _log.warning("Passing over %d rows of %s that have no validated transcript.", len(rows) - len(kept), path)
    return kept


def _refuse_gaps(rows: Sequence[Row], field: str) -> None:
    blank = [row for row in rows if not row[field]]
    if 0 < len(blank) < len(rows):
        raise UserError(f"{blank[0].where}: the {field} is empty, but other rows have one. Fill it in.")


def _refuse_ambiguous_times(rows: Sequence[Row]) -> None:
    """A time such as 1,200 has a decimal comma only if the file's other times agree."""
    times = [(row.where, row[field]) for row in rows for field in ("start", "end") if row[field] not in ("", "0")]
    with_comma = [(where, time) for where, time in times if "," in time]
    if 0 < len(with_comma) < len(times) and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", time) for _, time in with_comma):
        where, time = with_comma[0]
        whole, decimal = time.replace(",", ""), time.replace(",", ".")
        raise UserError(f'{where}: the time "{time}" may be {whole} or {decimal}. Write one of these.')


def _one_spelling_a_speaker(rows: Sequence[Row]) -> dict[str, str]:
    """An accent may be part of its letter or follow it, which is one name. `Ann` beside `ann` may be a slip, or not."""
    firsts: dict[str, str] = {}
    speakers = {}
    for row in rows:
        name = tidy(row["speaker"])
        first = firsts.setdefault(folded(name).rstrip("."), name)
        if unicodedata.normalize("NFC", first) != unicodedata.normalize("NFC", name):
            raise UserError(
                f'{row.where}: the speaker is "{name}", and an earlier row has "{first}". Spell them alike if they are '
                "one person, and further apart if they are two."
            )
        speakers[row["speaker"]] = first
    return speakers


def _channel(row: Row) -> str:
    return whole_number(row["channel"]).lower()


def _channels(rows: Sequence[Row]) -> set[str]:
    """The values of the column `channel`. One word among its numbers would turn them all into labels."""
    channels = set(map(_channel, rows)) - {""}
    words = {channel for channel in channels - _CHANNELS.keys() if not channel.isdigit()}
    if words and any(map(str.isdigit, channels)):
        row = next(row for row in rows if _channel(row) in words)
        raise UserError(
            f'{row.where}: the channel is "{row["channel"]}", but other rows give a number. Write one, or leave it '
            "empty to average the channels."
        )
    return channels


def _audio_folder(manifest: Path, rows: Sequence[Row]) -> Path:
    """Common Voice lists bare names, and keeps the files in `clips` or `audios`."""
    if any(is_file(locate(row["path"], manifest.parent)) for row in rows[:100]):
        return manifest.parent
    folders = (manifest.parent / name for name in ("clips", "audios"))
    return next((folder for folder in folders if folder.is_dir()), manifest.parent)


def locate(written: str, folder: Path) -> Path:
    """The absolute path of a file that a list in `folder` names, with Windows' backslashes or without."""
    return Path(os.path.normpath(folder / os.path.expanduser(written.replace("\\", "/"))))  # noqa: PTH111


def check_id(name: str, where: str) -> None:
    """Refuse an id that is no safe file name, because saved audio is named after its id."""
    require(
        not {"", ".", ".."} & set(re.split(r"[/\\]", name)) and name.isprintable(),
        f"{where}: the id {name!r} cannot serve as a file name. Use one such as ann-001 or ann/001.",
    )


def _utterance(row: Row, folder: Path, speaker: str, channels: set[str]) -> Utterance:
    require(row["path"], f"{row.where}: no path is given. Name an audio file, or remove the row.")
    require(not re.search(r"[\0\n]", row["path"]), f"{row.where}: the path runs over several lines. Check its quotes.")
    for field, cell in row.cells.items():
        if cell in SPREADSHEET_ERRORS:
            raise UserError(f"{row.where}: the {field} is {cell}, which is a spreadsheet's error. Write its value.")
    if row["id"]:
        check_id(row["id"], row.where)
    excerpt = _stretch(row)
    if row["channel"] and channels <= _CHANNELS.keys():  # otherwise it is a label, such as "mobile"
        excerpt = replace(excerpt, channel=_CHANNELS[_channel(row)], only_channel=channels == {"1"})
    return Utterance(
        id=row["id"],
        path=locate(re.sub(r"^(\$data_root|\{data_root\})/", "", row["path"]), folder),
        speaker=speaker or None,
        text=tidy(re.sub("[\0\ud800-\udfff]", "", row["text"])) or None,
        session=tidy(row["session"]) or None,
        gender=GENDERS.get(row["gender"].lower()),
        split=_label(row, "split", SPLITS),
        role=_label(row, "role", ROLES),
        excerpt=excerpt,
        language=tidy(row["language"]) or None,
        columns=row.others,
    )


def _stretch(row: Row) -> Excerpt:
    def time(field: str) -> float | None:
        return seconds_of(row[field], f"{row.where}: the {field}") if row[field] else None

    start, end = time("start") or 0.0, time("end")
    if not (row["start"] or row["end"]):
        # Only NeMo cuts a file to its duration. Elsewhere that column describes the file, in any unit.
        cut = time("duration") if row.headings["path"] == "audiofilepath" else None
        return Excerpt(end=cut, slack=_ROUNDED_SECONDS) if cut else WHOLE
    first = row.cells.get("start", "0")
    require(first, f"{row.where}: the start is empty, but there is an end. Write 0 for the file's own start.")
    speechbrain = (row.headings["path"], row.headings.get("end")) == ("wav", "stop")
    in_samples = speechbrain and first.isdigit() and row["end"].isdigit()
    if in_samples and start == end:
        return WHOLE
    duration = time("duration") if end is None else None
    end = start + duration if duration else end
    require(end is None or end > start, f"{row.where}: the end ({end}) is not after the start ({start}).")
    return Excerpt(start, end, in_samples=in_samples)


def seconds_of(written: str, what: str) -> float:
    """The seconds of a time such as 3.5, 3,5 or 1:02:03.5. `what` names the time in a message."""
    require(
        re.fullmatch(r"(\d{1,3}:){0,2}(\d{1,12}([.,]\d*)?|\.\d+)([eE][-+]?\d{1,2})?", written),
        f'{what} is "{written}". Give seconds, such as 3.5, or h:mm:ss.',
    )
    parts = reversed(written.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def _label(row: Row, field: str, spellings: Mapping[str, str]) -> str | None:
    label = spellings.get(row[field].lower())
    if row[field] and not label:
        choices = ", ".join(dict.fromkeys(spellings.values()))
        raise UserError(f'{row.where}: the {field} is "{row[field]}". Use {choices}.')
    return label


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
