"""Finding out what a corpus holds, whatever its layout. No audio is decoded here."""

import logging
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.data.kaldi_dir import read_kaldi_dir
from asr_sr_bench.data.layouts import AUDIO_SUFFIXES, read_folder
from asr_sr_bench.data.manifest import read_manifest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_MANIFESTS = ("manifest.csv", "manifest.tsv", "manifest.jsonl")
_log = logging.getLogger(__name__)


def read_corpus(root: Path) -> list[Utterance]:
    """The utterances of a folder, a manifest or a Kaldi data directory, sorted by id, with absolute paths."""
    root = root.expanduser()
    try:
        require(root.exists(), f"{root} does not exist. Give a folder of audio or a manifest file.")
        utterances = _read(root.resolve() if root.is_dir() else root.parent.resolve() / root.name)
    except OSError as error:
        raise UserError(f"{error.filename or root} cannot be read ({error.strerror}).") from error
    require(utterances, f"{root} holds no utterances. Audio files end in {', '.join(sorted(AUDIO_SUFFIXES))}.")
    if garbled := [str(item.path) for item in utterances if re.search("[\ud800-\udfff]", str(item.path))]:
        raise UserError(f"The name {garbled[0]!r} is not UTF-8, so results could not record it. Rename the file.")
    utterances = _tell_formats_apart(utterances)
    _refuse_repeats(utterances, root)
    return sorted(utterances, key=lambda utterance: utterance.id)


def _read(root: Path) -> list[Utterance]:
    if root.is_dir():
        lists = [root / name for name in ("wav.scp", *_MANIFESTS) if (root / name).is_file()]
        require(len(lists) <= 1, f"{root} holds {' and '.join(path.name for path in lists)}. Name the one to read.")
        return _read(lists[0]) if lists else read_folder(root)
    if root.name == "wav.scp":
        return read_kaldi_dir(root.parent)
    if root.suffix.lower() in AUDIO_SUFFIXES:
        return [Utterance(root.stem, root)]
    return read_manifest(root)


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
    by_id: dict[str, Utterance] = {}
    paths: set[Path] = set()
    for utterance in utterances:
        if utterance.path in paths:
            raise UserError(f"{root} lists {utterance.path} twice. Keep one entry.")
        if (first := by_id.setdefault(utterance.id, utterance)) is not utterance:
            raise UserError(
                f'{first.path} and {utterance.path} both have the id "{first.id}". Remove one if they are the same '
                "recording; otherwise rename it."
            )
        paths.add(utterance.path)
