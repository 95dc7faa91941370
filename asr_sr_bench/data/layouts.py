"""Corpora that their folders describe: LibriSpeech, SpeakerGuard, TIMIT, VoxCeleb, a folder a speaker, or flat."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from asr_sr_bench.data.labels import GENDERS, ROLES, SPLITS
from asr_sr_bench.data.text import read_lines, read_text, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require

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
_LABELS = {"split": SPLITS, "role": ROLES, "gender": GENDERS}
_LIBRISPEECH_NAME = re.compile(r"(\d+)-(\d+)-\d+")
_TIMIT = re.compile(r"/(?:(?P<split>train|test)/)?dr\d/(?P<gender>[fm])\w{4}/s[aix]\d+(?:\.wav)+$", re.I)
_VOXCELEB_SPEAKER = re.compile(r"id\d{5}")
_log = logging.getLogger(__name__)


def read_folder(root: Path, speaker_level: int | None = None) -> list[Utterance]:
    """Every audio file under the absolute path `root`, labelled by where it lies.

    `speaker_level` says which folder below `root`, from 1, is the speaker's.
    """
    files = list(audio_files(root))
    speakerguard = [path for path in files if path.parent.parent.name in SPEAKERGUARD_SETS]
    librispeech = [path for path in files if _is_librispeech(path)]
    if speaker_level:
        depth = min((len(path.relative_to(root).parts) - 1 for path in files), default=speaker_level)
        require(
            depth >= speaker_level, f"data.speaker_level={speaker_level}, but {root} has audio {depth} folders deep."
        )
        utterances = _plain(files, root, speaker_level - 1)
    elif speakerguard:
        utterances = [_in_speakerguard_set(path) for path in speakerguard]
    elif librispeech:
        utterances = _librispeech(librispeech)
        if any(path.parents[2] == root for path in librispeech):  # the user's own speakers may lie beside these
            utterances += [_in_speaker_folder(path, root) for path in files if not _is_librispeech(path)]
    elif files and all(_TIMIT.search(path.as_posix()) for path in files):
        present = set(files)  # a common copy has each file twice, as SX1.WAV and SX1.WAV.wav
        return [_in_timit(path, root) for path in files if path.with_suffix("") not in present]
    else:
        utterances = list(map(_as_voxceleb, _plain(files, root, _levels_above_speakers(files, root))))
    others = sorted(set(files) - {utterance.path for utterance in utterances})
    if others:
        _log.warning("Passing over %d audio files outside the corpus's layout, such as %s.", len(others), others[0])
    return utterances


def audio_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every audio file under a folder, in the order of their names.

    Links are followed, but never in a circle. Hidden files, archivers' litter and our runs are passed over.
    """
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir", "lost+found"):
            continue
        path = folder / entry.name
        if entry.is_dir():
            if not _is_a_run(path):
                yield from audio_files(path, above | {real})
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            yield path


def _is_a_run(folder: Path) -> bool:
    """An `out` inside `data.root` holds attacked and unpacked audio, which must not join the corpus on the next run."""
    return (folder / "store").is_dir() and any(folder.glob("environment*.yaml"))


def without_audio_suffix(name: str) -> str:
    """A name without its audio extension. For example, `without_audio_suffix("a.flac")` is "a"."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and dot + suffix.lower() in AUDIO_SUFFIXES else name


def _levels_above_speakers(files: list[Path], root: Path) -> int:
    """How many levels of folders name splits, roles or genders, or are one folder over others, and so no speakers."""
    folders = {path.parent.relative_to(root).parts for path in files}
    depth, level = min(map(len, folders), default=0), 0
    while level < depth:
        names = {parts[level].lower() for parts in folders}
        is_label = names <= SPLITS.keys() or names <= ROLES.keys()
        has_deeper = level + 1 < depth
        if not (is_label or (has_deeper and (len(names) == 1 or names <= GENDERS.keys()))):
            break
        level += 1
    return level


def _plain(files: list[Path], root: Path, levels: int) -> list[Utterance]:
    """The speakers' folders lie below `levels` others, which may name splits, roles or genders."""
    tops = {path.relative_to(root).parts[:levels] for path in files}
    labelled = {}
    for level, names in enumerate(zip(*tops, strict=True)):
        for field, spellings in _LABELS.items():
            if {name.lower() for name in names} <= spellings.keys():
                labelled[field] = level
                break
    utterances = []
    for path in files:
        folders = path.relative_to(root).parts
        labels: dict[str, Any] = {field: _LABELS[field][folders[level].lower()] for field, level in labelled.items()}
        utterances.append(_in_speaker_folder(path, root, levels, **labels))
    return utterances


def _in_speaker_folder(path: Path, root: Path, levels: int = 0, **labels: Any) -> Utterance:
    folders = path.relative_to(root).parts[:-1]
    speaker = folders[levels] if len(folders) > levels else None
    name = _LIBRISPEECH_NAME.fullmatch(path.stem)
    session = name[2] if name and name[1] == speaker else "/".join(folders[levels + 1 :])
    return Utterance("/".join([*folders, path.stem]), path, speaker, session=session or None, **labels)


def _in_timit(path: Path, root: Path) -> Utterance:
    """A transcript lies beside its audio, and starts with its first and last sample."""
    place = _TIMIT.search(path.as_posix())
    assert place is not None
    stem = path.with_name(path.name.partition(".")[0])
    written = [read_text(file) for file in map(stem.with_suffix, (".TXT", ".txt")) if file.is_file()]
    return Utterance(
        stem.relative_to(root).as_posix(),
        path,
        path.parent.name,
        tidy(re.sub(r"^\s*\d+\s+\d+", "", written[0])) if written else None,
        gender=place["gender"].upper(),
        split=place["split"] and place["split"].lower(),
        columns=(("dialect", path.parents[1].name),),
    )


def _in_speakerguard_set(path: Path) -> Utterance:
    split, role = SPEAKERGUARD_SETS[path.parents[1].name]
    return _in_speaker_folder(path, path.parents[2], 1, split=split, role=role)


def _as_voxceleb(utterance: Utterance) -> Utterance:
    """VoxCeleb's archives unpack side by side, each with its own folders above `id10001/VIDEO/00001.wav`."""
    if not _VOXCELEB_SPEAKER.fullmatch(utterance.path.parent.parent.name):
        return utterance
    return replace(utterance, speaker=utterance.path.parts[-3], session=utterance.path.parts[-2])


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
            lines = (tidy(line).partition(" ") for line in read_lines(transcript))
            texts |= {name: text for name, _, text in lines if text}
    genders: dict[str, str] = {}
    for folder in sorted({folder for chapter in chapters for folder in chapter.parents[1:3]}):
        if (table := folder / "SPEAKERS.TXT").is_file():
            genders |= dict(re.findall(r"^(\d+)\s*\|\s*([FM])\s*\|", read_text(table), re.M))
    return [
        Utterance(path.stem, path, path.parts[-3], texts.get(path.stem), path.parts[-2], genders.get(path.parts[-3]))
        for path in files
    ]
