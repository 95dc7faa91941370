"""The ids of exported audio, and the transcripts that come back under them."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.manifest_rows import JSON_LINES, SPREADSHEET_ERRORS, WORKBOOKS, Form, read_rows
from asr_sr_bench.data.subtitles import has_timings, read_subtitles
from asr_sr_bench.data.text import form_of, read_lines, read_text
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision, Passage
from asr_sr_bench.errors import UserError, require

_ID = re.compile(r"clip-[0-9a-f]{16}\b", re.IGNORECASE)
_KALDI_LINE = re.compile(rf"(?:\S*[/\\])?(?P<id>{_ID.pattern})(?:\.wav)?:?(?:\s+(?P<text>.*))?", re.IGNORECASE)
_SPEAKER_LABEL = re.compile(r"^\s*speaker[ _]?(?:\d+|[a-z]):(?=\s|$)", re.IGNORECASE | re.MULTILINE)
_FILES = (".srt", ".vtt", ".txt")
"""Of several files for one id, the first of these kinds is read."""
_TABLE = Form(
    columns={
        "id": "id uttid utteranceid clipid path file filename audio audiofilepath",
        "text": "text transcript transcription hypothesis predtext prediction",
    },
    needed=("id",),
    header="id,text",
    record='{"id": "clip-0123456789abcdef", "text": "Hello."}',
)
_log = logging.getLogger(__name__)


def exported_id(utterance: Utterance, condition: object = None) -> str:
    """The name of a checked utterance's audio in an export. It tells nothing, and no spreadsheet takes it for a number.

    For example, `exported_id(utterance)` is that of its clean audio, such as "clip-5f1d0c9a7b3e2d41".
    """
    return f"clip-{digest(utterance.id, utterance.digest, condition)}"


def read_transcripts(source: Path) -> dict[str, Decision]:
    """The transcripts in a file or a folder, by their exported ids. An empty one says that no word was heard.

    For example, `read_transcripts(Path("returned.csv"))["clip-5f1d0c9a7b3e2d41"].answer`.
    """
    require(source.exists(), f"{source} does not exist. Give the file or the folder that came back.")
    if source.is_dir():
        return _from_folder(source)
    transcripts: dict[str, Decision] = {}
    for where, written, text in _from_kaldi(source) if _is_kaldi(source) else _from_table(source):
        found = _ID.search(written)
        if not found:
            raise UserError(f'{where}: "{written[:100]}" is no id of an export. Use those in its manifest.csv.')
        name = found[0].lower()
        require(name not in transcripts, f"{where}: {name} is there twice. Keep one row, with its whole transcript.")
        require(text not in SPREADSHEET_ERRORS, f"{where}: the text is {text}, a spreadsheet's error. Write the words.")
        require(not _ID.search(text), f"{where}: the text holds an id, so rows have run together. Check the quotes.")
        transcripts[name] = Decision(_words(text))
    return transcripts


def _words(text: str) -> str:
    return " ".join(_SPEAKER_LABEL.sub("", text).split())


def _is_kaldi(path: Path) -> bool:
    """Whether a file's first line is an id and words. A table's is a header or a title."""
    if form_of(path) in (".csv", *JSON_LINES, *WORKBOOKS):
        return False
    return bool(_KALDI_LINE.fullmatch(read_text(path).strip().partition("\n")[0]))


def _from_kaldi(path: Path) -> Iterator[tuple[str, str, str]]:
    for number, line in enumerate(read_lines(path), start=1):
        found = _KALDI_LINE.fullmatch(line.strip())
        if found:
            yield f"{path}, line {number}", found["id"], found["text"] or ""
        elif line.strip():
            raise UserError(
                f"{path}, line {number}: {line[:100]!r} starts with no id. Write each transcript on one line."
            )


def _from_table(path: Path) -> Iterator[tuple[str, str, str]]:
    """A JSON object whose text is null has no transcript."""
    rows = [row for row in read_rows(path, _TABLE) if "text" in row.cells]
    require(rows, f'{path} has no transcripts. Put them in a column "text", beside the column "id".')
    return ((row.where, row["id"], row["text"]) for row in rows)


def _from_folder(folder: Path) -> dict[str, Decision]:
    files, strays = defaultdict(list), []
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() not in _FILES or path.name.startswith("."):
            continue
        found = _ID.search(path.name.replace("_", " "))
        if found:
            files[found[0].lower()].append(path)
        else:
            strays.append(path.name)
    require(
        files, f"{folder} has no .txt, .srt or .vtt file that is named by an exported id. For a table, name the file."
    )
    if strays:
        _log.warning("Passing over %d files in %s that are named by no id, such as %s.", len(strays), folder, strays[0])
    return {name: _from_files(paths) for name, paths in files.items()}


def _from_files(paths: list[Path]) -> Decision:
    """Some tools write each transcript in several forms, which must then agree."""
    first, *others = sorted(paths, key=lambda path: _FILES.index(path.suffix.lower()))
    decision = _from_file(first)
    for other in others:
        is_same = _from_file(other).answer.replace(" ", "") == decision.answer.replace(" ", "")
        require(is_same, f"{first} and {other} hold different transcripts of one clip. Keep one of them.")
    return decision


def _from_file(path: Path) -> Decision:
    if path.suffix.lower() == ".txt":
        text = read_text(path)
        require(not has_timings(text), f"{path} holds times among its words. Name it .srt or .vtt, or take them out.")
        require(not _ID.search(text), f"{path} holds an id among its words. Keep only the transcript in it.")
        return Decision(_words(text))
    passages = tuple(Passage(start, end, _words(text)) for start, end, text in read_subtitles(path))
    return Decision(" ".join(passage.text for passage in passages if passage.text), passages=passages)
