"""Finding out what a corpus holds, whatever its layout. No audio is decoded here."""

import atexit
import logging
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asr_sr_bench.audio.excerpt import Excerpt
from asr_sr_bench.common.files import writable
from asr_sr_bench.data.formats import asvspoof
from asr_sr_bench.data.formats.kaldi_dir import read_kaldi_dir
from asr_sr_bench.data.formats.lhotse_cuts import holds_cuts, read_cuts
from asr_sr_bench.data.formats.manifest import read_manifest
from asr_sr_bench.data.formats.parquet import read_parquet
from asr_sr_bench.data.formats.stm import find_references, read_stm
from asr_sr_bench.data.labels import SPLITS
from asr_sr_bench.data.layouts import AUDIO_SUFFIXES, audio_files, read_folder
from asr_sr_bench.data.manifest_rows import NoHeader
from asr_sr_bench.data.splits import by_id
from asr_sr_bench.data.text import form_of, read_text
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.metrics.readings.markup import is_unscored

_MANIFESTS = ("manifest.csv", "manifest.tsv", "manifest.jsonl")
_METADATA = ("metadata.csv", "metadata.jsonl")
_COMMON_VOICE = {"train.tsv": "train", "dev.tsv": "validation", "test.tsv": "test"}
_SPONTANEOUS_SPEECH = "ss-corpus-*.tsv"
_IN_THE_WILD = "meta.csv"
_LIST_FORMS = (".txt", ".tsv", ".csv")
_FROM_FOLDERS = ("speaker", "session", "gender", "split", "role")
_log = logging.getLogger(__name__)


def read_corpus(
    root: Path, columns: Mapping[str, str] | None = None, speaker_level: int | None = None, scratch: Path | None = None
) -> list[Utterance]:
    """The utterances of a folder, or of a file that lists them, sorted by id, with absolute paths.

    Audio that is embedded in the corpus's files gets a path in `scratch`, or else in a temporary folder.
    """
    root = root.expanduser()
    try:
        require(root.exists(), f"{root} does not exist. Give a folder of audio or a manifest file.")
        if listed := _read_asvspoof(root.resolve()):
            return by_id(listed)
        if shards := _parquet_files(root.absolute()):
            base = root if root.is_dir() else root.parent
            utterances = read_parquet(shards, base.absolute(), columns, scratch or _temporary_folder())
        elif root.is_dir():
            utterances = _read_folder(root.resolve(), columns, speaker_level)
        else:
            utterances = _read_file(root.parent.resolve() / root.name, columns)
    except OSError as error:
        raise UserError(f"{error.filename or root} cannot be read ({error.strerror}).") from error
    utterances = _without_unscored(utterances)
    require(utterances, f"{root} holds no utterances. Audio files end in {', '.join(sorted(AUDIO_SUFFIXES))}.")
    utterances = _tell_formats_apart([_with_writable_names(utterance) for utterance in utterances])
    _refuse_repeats(utterances, root)
    return by_id(utterances)


def _read_asvspoof(root: Path) -> list[Utterance]:
    """The utterances of an ASVspoof corpus, or none. Its reader has faster checks of its own, for 700,000 files."""
    if root.is_dir():
        lists = [] if _own_lists(root) else asvspoof.find_lists(root)
        return asvspoof.read_lists(root, lists) if lists else []
    return asvspoof.read_list(root) if form_of(root) in _LIST_FORMS and asvspoof.is_list(root) else []


def _own_lists(folder: Path) -> list[Path]:
    """The folder's wav.scp and manifests, which say what it holds whatever else lies in it."""
    return [folder / name for name in ("wav.scp", *_MANIFESTS) if (folder / name).is_file()]


def _parquet_files(root: Path) -> list[Path]:
    """The Parquet files that are the corpus. In a folder with audio files, they are only somebody's tables."""
    if not root.is_dir():
        return [root] if root.suffix.lower() == ".parquet" else []
    if _own_lists(root) or any(audio_files(root)):
        return []
    return sorted(root.rglob("[!.]*.parquet"))


def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="asr-sr-bench-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _without_unscored(utterances: list[Utterance]) -> list[Utterance]:
    kept = [utterance for utterance in utterances if not is_unscored(utterance.text or "")]
    if len(kept) < len(utterances):
        _log.warning("Passing over %d segments that the corpus marks as not to be scored.", len(utterances) - len(kept))
    return kept


def _with_writable_names(utterance: Utterance) -> Utterance:
    """Names that come from files and folders may hold bytes that are not UTF-8. Only the path keeps those."""
    names = {field: getattr(utterance, field) for field in ("id", "speaker", "session")}
    odd: dict[str, Any] = {field: writable(name) for field, name in names.items() if name and not name.isprintable()}
    return replace(utterance, **odd) if odd else utterance


def _read_folder(root: Path, columns: Mapping[str, str] | None, speaker_level: int | None) -> list[Utterance]:
    lists = _own_lists(root) or sorted(root.glob(_SPONTANEOUS_SPEECH))
    require(len(lists) <= 1, f"{root} holds {' and '.join(path.name for path in lists)}. Name the one to read.")
    if lists:
        return _read_file(lists[0], columns)
    if (root / _IN_THE_WILD).is_file() and re.match(rb"\W*file\W+speaker\W+label", (root / _IN_THE_WILD).read_bytes()):
        return read_manifest(root / _IN_THE_WILD, columns)
    if references := find_references(root):
        return read_stm(references)
    common_voice = {split: root / name for name, split in _COMMON_VOICE.items() if (root / name).is_file()}
    if common_voice and (root / "clips").is_dir():
        listed = {split: path for split, path in common_voice.items() if read_text(path).strip().count("\n")}
        return [replace(u, split=split) for split, path in listed.items() for u in read_manifest(path, columns)]
    return _with_metadata(read_folder(root, speaker_level), root, columns)


def _with_metadata(found: list[Utterance], root: Path, columns: Mapping[str, str] | None) -> list[Utterance]:
    """Hugging Face's audio folders list their files in metadata.csv, at the top or in each split's folder."""
    folders = [root, *sorted(folder for folder in root.iterdir() if folder.name.lower() in SPLITS)]
    by_path, listed = {utterance.path: utterance for utterance in found}, []
    for path in (folder / name for folder in folders for name in _METADATA if (folder / name).is_file()):
        try:
            rows = read_manifest(path, columns)
        except NoHeader as error:
            _log.warning("Passing over a file: %s", error)
            continue
        for row in rows:
            lying = by_path.get(row.path, row)
            labels: dict[str, Any] = {field: getattr(row, field) or getattr(lying, field) for field in _FROM_FOLDERS}
            listed.append(replace(row, id=(path.parent / row.id).relative_to(root).as_posix(), **labels))
    require(listed or not columns, f"data.columns is given, but {root} holds no manifest. Name the manifest's file.")
    unlisted = by_path.keys() - {utterance.path for utterance in listed}
    if listed and unlisted:
        _log.warning("Passing over %d audio files that no metadata lists, such as %s.", len(unlisted), min(unlisted))
    return listed or found


def _read_file(path: Path, columns: Mapping[str, str] | None) -> list[Utterance]:
    if path.name == "wav.scp":
        return read_kaldi_dir(path.parent)
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return [Utterance(path.stem, path)]
    if form_of(path) == ".stm":
        return read_stm([path])
    if holds_cuts(path):
        return read_cuts(path)
    return read_manifest(path, columns)


def _tell_formats_apart(utterances: list[Utterance]) -> list[Utterance]:
    """Files that differ in their extension alone keep it in their ids."""
    counts = Counter((item.id, item.path.parent, item.path.stem) for item in utterances)
    twins = {item.path for item in utterances if counts[item.id, item.path.parent, item.path.stem] > 1}
    if len(twins) > 1:
        _log.warning(
            "%d files, such as %s, differ from another in their extension alone. If they are copies, keep one format: "
            "otherwise a recording can be both trained on and tested.",
            len(twins),
            min(twins),
        )
    return [replace(item, id=item.id + item.path.suffix) if item.path in twins else item for item in utterances]


def _refuse_repeats(utterances: list[Utterance], root: Path) -> None:
    """A recording that is there twice would be counted twice, or both trained on and tested."""
    firsts: dict[str, Utterance] = {}
    places: set[tuple[Path, Excerpt]] = set()
    for utterance in utterances:
        if (utterance.path, utterance.excerpt) in places:
            raise UserError(
                f"{root} lists {utterance.path} twice. Keep one entry, or give each its own offset or channel."
            )
        if (first := firsts.setdefault(utterance.id, utterance)) is not utterance:
            raise UserError(
                f'{first.path} and {utterance.path} both have the id "{first.id}". Remove one if they are the same '
                "recording; otherwise rename it."
            )
        places.add((utterance.path, utterance.excerpt))
