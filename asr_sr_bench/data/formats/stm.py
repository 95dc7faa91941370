"""NIST's STM references: `FILE CHANNEL SPEAKER START END [<LABELS>] WORDS`, one segment a line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from asr_sr_bench.audio.excerpt import Excerpt
from asr_sr_bench.data.formats.manifest import check_id, seconds_of
from asr_sr_bench.data.labels import GENDERS, SPLITS
from asr_sr_bench.data.layouts import audio_files, without_audio_suffix
from asr_sr_bench.data.text import read_lines, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_SEGMENT = re.compile(r"(\S+) (\S+) (\S+) (\S+) (\S+)(?: <(\S*)>(?= |$))?(.*)")
_CHANNELS = {"a": 0, "b": 1, "na": None}
_FOLDERS = ("", "stm/", "*/stm/")


def find_references(root: Path) -> list[Path]:
    """The STM files in a folder, or in its `stm` folders as TED-LIUM has them."""
    return sorted(path for folder in _FOLDERS for path in root.glob(f"{folder}[!.]*.stm"))


def read_stm(paths: Sequence[Path]) -> list[Utterance]:
    """One utterance a segment. Its audio lies under the reference's folder, or beside that if it is named `stm`.

    For example, `read_stm([Path("/TEDLIUM/test/stm/talk.stm")])` finds /TEDLIUM/test/sph/talk.sph.
    """
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.parent.parent if path.parent.name == "stm" else path.parent].append(path)
    utterances = []
    for folder, own in by_folder.items():
        audio = defaultdict(list)
        for file in audio_files(folder):
            audio[file.stem].append(file)
        split = SPLITS.get(folder.name.lower()) if len(by_folder) > 1 else None
        utterances += [utterance for path in own for utterance in _segments(path, audio, split)]
    return utterances


def _segments(path: Path, audio: dict[str, list[Path]], split: str | None) -> Iterator[Utterance]:
    lines = enumerate(map(tidy, read_lines(path)), start=1)
    found = {f"{path}, line {n}": _SEGMENT.fullmatch(line) for n, line in lines if line and not line.startswith(";")}
    first_channel = 0 if any(segment and segment[2] == "0" for segment in found.values()) else 1
    for where, segment in found.items():
        if segment is None:
            raise UserError(f"{where} is no segment. Write: FILE CHANNEL SPEAKER START END WORDS.")
        name, side, speaker, first, last, labels, words = segment.groups(default="")
        start, end = seconds_of(first, f"{where}: the start"), seconds_of(last, f"{where}: the end")
        if end == start and not words:
            continue
        require(end > start, f"{where}: the end ({end}) is not after the start ({start}).")
        files = audio.get(without_audio_suffix(name), [])
        require(files, f'{where}: no audio file is named "{name}". Put it beside this file, or in a folder below.')
        require(len(files) == 1, f'{where}: "{name}" may be {" or ".join(map(str, files))}. Keep one of them.')
        check_id(name, where)
        gender = next((GENDERS[label] for label in labels.lower().split(",") if label in ("male", "female")), None)
        excerpt = Excerpt(start, end, _channel(side, first_channel, where))
        own = f"{files[0].stem}-{side}-{start:09.3f}-{end:09.3f}"
        yield Utterance(own, files[0], speaker, words.strip() or None, files[0].stem, gender, split, excerpt=excerpt)


def _channel(side: str, first: int, where: str) -> int | None:
    """NIST counts channels from 1. A file that has a channel 0 counts from that."""
    if side.isdecimal():
        return int(side) - first
    require(side.lower() in _CHANNELS, f'{where}: the channel is "{side}". Write A or B, or a number from 1.')
    return _CHANNELS[side.lower()]
