"""Corpora that are described by their folders: LibriSpeech, SpeakerGuard's sets, one folder a speaker, or flat."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.data.labels import ROLES, SPLITS
from asr_sr_bench.data.text import read_text, tidy
from asr_sr_bench.data.utterance import Utterance

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mp3", ".mp4"}
    | {".oga", ".ogg", ".opus", ".sph", ".wav", ".webm", ".wma"}
)
# Folder name: (split, role).
SPEAKERGUARD_SETS = {
    "Spk10_enroll": (None, "enroll"),
    "Spk10_test": (None, "test"),
    "Spk10_imposter": (None, "imposter"),
    "Spk251_train": ("train", None),
    "Spk251_test": ("test", None),
}
_LIBRISPEECH_NAME = re.compile(r"(\d+)-(\d+)-\d+")
_log = logging.getLogger(__name__)


def read_folder(root: Path) -> list[Utterance]:
    """Every audio file under the absolute path `root`, labelled by where it lies."""
    files = list(_audio_files(root, frozenset()))
    if known := [path for path in files if path.parent.parent.name in SPEAKERGUARD_SETS]:
        utterances = [_in_speakerguard_set(path) for path in known]
    elif known := [path for path in files if _is_librispeech(path)]:
        utterances = _librispeech(known)
        if any(path.parents[2] == root for path in known):  # the user's own speakers may lie beside these
            utterances += [_in_speaker_folder(path, root) for path in files if not _is_librispeech(path)]
    else:
        utterances = _plain(files, root)
    if others := sorted(set(files) - {utterance.path for utterance in utterances}):
        _log.warning("Passing over %d audio files outside the corpus's layout, such as %s.", len(others), others[0])
    return utterances


def _audio_files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, but never in a circle. Hidden files and the litter of archivers are passed over."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir", "lost+found"):
            continue
        if entry.is_dir():
            yield from _audio_files(folder / entry.name, above | {real})
        elif (path := folder / entry.name).suffix.lower() in AUDIO_SUFFIXES:
            yield path


def _plain(files: list[Path], root: Path) -> list[Utterance]:
    """Top folders are speakers, unless all are named for splits (train, test) or for roles (enroll, test)."""
    tops = [path.relative_to(root).parts[0] for path in files]
    names = {top.lower() for top in tops}
    if not (names <= SPLITS.keys() or names <= ROLES.keys()):
        return [_in_speaker_folder(path, root) for path in files]
    utterances = []
    for path, top in zip(files, tops, strict=True):
        found = _in_speaker_folder(path, root / top)
        split, role = (SPLITS[top.lower()], None) if names <= SPLITS.keys() else (None, ROLES[top.lower()])
        utterances.append(replace(found, id=f"{top}/{found.id}", split=split, role=role))
    return utterances


def _in_speaker_folder(path: Path, root: Path) -> Utterance:
    folders = path.relative_to(root).parts[:-1]
    speaker = folders[0] if folders else None
    session = "/".join(folders[1:]) or None
    if (name := _LIBRISPEECH_NAME.fullmatch(path.stem)) and name[1] == speaker:
        session = name[2]
    return Utterance("/".join([*folders, path.stem]), path, speaker, session=session)


def _in_speakerguard_set(path: Path) -> Utterance:
    folder = path.parents[1]
    split, role = SPEAKERGUARD_SETS[folder.name]
    found = _in_speaker_folder(path, folder)
    return replace(found, id=f"{folder.name}/{found.id}", split=split, role=role)


def _is_librispeech(path: Path) -> bool:
    name = _LIBRISPEECH_NAME.fullmatch(path.stem)
    return name is not None and name.groups() == path.parts[-3:-1]


def _librispeech(files: list[Path]) -> list[Utterance]:
    # Where people have converted the corpus in place, the FLAC file is the original.
    originals = {path.with_suffix("") for path in files if path.suffix == ".flac"}
    files = [path for path in files if path.suffix == ".flac" or path.with_suffix("") not in originals]
    texts: dict[str, str] = {}
    chapters = sorted({path.parent for path in files})
    for chapter in chapters:
        if (transcript := chapter / f"{chapter.parent.name}-{chapter.name}.trans.txt").is_file():
            lines = (tidy(line).partition(" ") for line in read_text(transcript).split("\n"))
            texts |= {name: text for name, _, text in lines if text}
    genders: dict[str, str] = {}
    for folder in sorted({folder for chapter in chapters for folder in chapter.parents[1:3]}):
        if (table := folder / "SPEAKERS.TXT").is_file():
            genders |= dict(re.findall(r"^(\d+)\s*\|\s*([FM])\s*\|", read_text(table), re.M))
    return [
        Utterance(path.stem, path, path.parts[-3], texts.get(path.stem), path.parts[-2], genders.get(path.parts[-3]))
        for path in files
    ]
