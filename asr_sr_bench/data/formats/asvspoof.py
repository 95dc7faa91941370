"""ASVspoof's corpora as they ship: a countermeasure's lists, their audio, and the lists that enroll speakers."""

import gc
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from asr_sr_bench.data.keys import evaluated, keys_of, places
from asr_sr_bench.data.labels import BONAFIDE, GENDERS, SPLITS, SPOOF
from asr_sr_bench.data.layouts import without_audio_suffix
from asr_sr_bench.data.listing import listing_of
from asr_sr_bench.data.table import MAX_TITLE_LINES, is_comment, words_of
from asr_sr_bench.data.text import read_lines, read_text
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_LISTS = ("ASVspoof2019.*.cm.*.txt", "ASVspoof5.train.tsv", "ASVspoof5.*.track_1.tsv", "trial_metadata.txt")
_LIST_FOLDERS = ("", "ASVspoof*/", "CM/", "keys/CM/", "keys/*/CM/", "*keys*/keys/*/CM/")
_AUDIO_FOLDERS = ("flac*", "wav*", "ASVspoof*/flac*", "ASVspoof*/wav*")
_ENROLLMENT_LISTS = {
    r"(ASVspoof5\..*)\.trial\.tsv": r"\1.enroll.tsv",
    r"(ASVspoof\d+\.\w+\.asv\.\w+)\.\w+\.trl\.txt": r"\1.*male.trn.txt",
    r"trial_metadata\.txt": "*.asv.eval.*male.trn.txt",
}
_LEVELS_ABOVE = 5
_CLIPS_SOUGHT = 200
_NOT_IN_NAMES = re.compile(r"[/\\]|^\.")
_log = logging.getLogger(__name__)


def find_lists(root: Path) -> list[Path]:
    """The countermeasure's lists that an ASVspoof corpus in this folder has, if it is one."""
    return sorted({path for folder in _LIST_FOLDERS for name in _LISTS for path in root.glob(folder + name)})


def is_list(path: Path) -> bool:
    """Whether a file starts with keys such as `bonafide`. A manifest may too, but it names files by their paths."""
    lines = read_text(path).split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    rows = [words_of(line.lower()) for line in lines]
    keyed = [word for words in rows if BONAFIDE in words or SPOOF in words for word in words]
    names_files = any(without_audio_suffix(word) != word for words in rows for word in words)
    return bool(keyed) and not names_files and not any(map(_NOT_IN_NAMES.search, keyed))


def read_lists(root: Path, lists: Sequence[Path]) -> list[Utterance]:
    """The utterances of those lists whose audio lies under `root`. Few people fetch every part of a corpus."""
    by_split: dict[str | None, Path] = {}
    utterances, unheard = [], []
    for path in lists:
        own = _utterances(path, [root])
        if not own:
            unheard.append(path.relative_to(root).as_posix())
            continue
        first = by_split.setdefault(own[0].split, path)
        require(first == path, f"{root} holds both {first} and {path}. Give one of these lists as data.root.")
        utterances += own
    require(utterances, f"{root} holds no audio for {', '.join(unheard)}. Give the folder above the lists and flac/.")
    if unheard:
        _log.warning("Passing over %s, whose audio is not under %s.", ", ".join(unheard), root)
    return utterances


def read_list(path: Path) -> list[Utterance]:
    """The utterances of one list. For example, `read_list(Path("/LA/lists/ASVspoof2019.LA.cm.eval.trl.txt"))`."""
    utterances = _utterances(path, path.parents[:_LEVELS_ABOVE])
    require(
        utterances, f"The audio that {path} lists was not found. Put its folder flac/ beside the list, or above it."
    )
    return utterances


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the garbage collector, whose search for cycles among 700,000 new records takes longer than making them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_uncollected()
def _utterances(path: Path, bases: Sequence[Path]) -> list[Utterance]:
    """The utterances of a list, or none if no folder in `bases` holds its audio."""
    listing = evaluated(listing_of(path, read_lines(path)))
    keys = keys_of(listing)
    require(not keys.is_verification, f"{path} lists trials. Give it as data.trials, and its corpus as data.root.")
    if keys.clips is None:
        raise UserError(f"{path} names no clips. Give a list such as ASVspoof2019.LA.cm.eval.trl.txt.")
    clips = list(map(without_audio_suffix, keys.clips))
    places(listing, clips)
    for clip in filter(_NOT_IN_NAMES.search, clips):
        raise UserError(f'{path} names the clip "{clip}", which is a path. For paths, give a manifest with a header.')
    found = next(_audio_places(bases, clips), None)
    if found is None:
        return []
    folder, suffix = found
    split = next((SPLITS[word] for word in path.name.lower().split(".") if word in SPLITS), None)
    if "subset" in keys.columns:
        split = "test"

    @cache
    def described(attack: str, *cells: str) -> tuple[str | None, tuple[tuple[str, str], ...]]:
        columns = dict(zip(keys.columns, cells, strict=True)) | {"spoof": attack or BONAFIDE}
        return GENDERS.get(columns.get("gender", "").lower()), tuple(columns.items())

    speakers = [None] * len(keys) if keys.speakers is None else keys.speakers
    rows = zip(clips, speakers, keys.attacks, map(described, keys.attacks, *keys.columns.values()), strict=True)
    return [
        Utterance(clip, folder / (clip + suffix), who, gender=gender, split=split, columns=own, spoof=attack or None)
        for clip, who, attack, (gender, own) in rows
    ]


def _audio_places(bases: Sequence[Path], clips: list[str]) -> Iterator[tuple[Path, str]]:
    """Each folder and extension under which some of the clips are found, the nearest first."""
    sought = clips[:: len(clips) // _CLIPS_SOUGHT + 1]
    for base in bases:
        for folder in [base, *(found for pattern in _AUDIO_FOLDERS for found in sorted(base.glob(pattern)))]:
            for suffix in (".flac", ".wav"):
                if any((folder / (clip + suffix)).is_file() for clip in sought):
                    yield folder, suffix


def enrollment_lists(trials: Path) -> list[Path]:
    """The enrollment lists that ship with a list of trials, as *.eval.female.trn.txt does with *.eval.gi.trl.txt."""
    for name, beside in _ENROLLMENT_LISTS.items():
        named = re.fullmatch(name, trials.name)
        if named:
            found = sorted(trials.parent.glob(named.expand(beside)))
            require(
                found, f"{trials} has no {named.expand(beside)} beside it. Name those lists with data.enrollments=."
            )
            return found
    return []


def read_enrollments(paths: Sequence[Path]) -> dict[str, list[str]]:
    """The names of the recordings that enroll each speaker, from lines such as `LA_0073 LA_D_A1,LA_D_A2`."""
    enrollments: dict[str, list[str]] = {}
    for path in paths:
        for number, line in enumerate(read_lines(path), start=1):
            names = words_of(line)
            if not names or is_comment(line):
                continue
            speaker, *recordings = names
            require(recordings, f"{path}, line {number}: {line[:100]!r} is not a speaker and their recordings.")
            own = enrollments.setdefault(speaker, [])
            own += [name for name in dict.fromkeys(recordings) if name not in own]
    return enrollments
