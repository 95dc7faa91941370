"""Kaldi's data directories: wav.scp, with segments, utt2spk, text and spk2gender where they exist."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from asr_sr_bench.audio.excerpt import WHOLE, Excerpt
from asr_sr_bench.data.formats.manifest import check_id, locate, seconds_of
from asr_sr_bench.data.labels import GENDERS
from asr_sr_bench.data.text import read_lines, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_FILE = r"""(?P<file>"[^"$`]+"|'[^']+'|[^-\s|;&$`<>"'*?(][^\s|;&$`<>"'*?]*)"""
_SOX_FORM = r"(?: -t ?\.?(?:wav|flac|mp3|sph)| -r ?(?:16000|16k)| -c ?1| -b ?16| -e signed(?:-integer)?| -[qG])*"
_FFMPEG_FORM = r"(?: -(?:v|loglevel) \w+| -nostdin| -y| -f wav| -ar 16000| -ac 1| -(?:acodec|c:a) pcm_s16le)*"
_PLAIN_DECODES = [
    re.compile(rf"(?:[\w./-]*/)?{pattern} ?\|")
    for pattern in (
        rf"flac(?: -[cds]+| --(?:decode|stdout|silent))+ {_FILE}",
        rf"sph2pipe(?: -f (?:wav|rif)| -p| -c (?P<channel>[12]))* {_FILE}",
        rf"sox{_SOX_FORM} {_FILE}{_SOX_FORM} -(?: remix (?P<channel>[1-9]))?",
        rf"ffmpeg{_FFMPEG_FORM} -i {_FILE}{_FFMPEG_FORM} (?:-|pipe:1?)",
        rf"cat {_FILE}",
    )
]
_log = logging.getLogger(__name__)

_Place = tuple[Path, Excerpt]


def read_kaldi_dir(folder: Path) -> list[Utterance]:
    """One utterance for each line of segments, or else of wav.scp. No command is ever run."""
    recordings = {name: _recording(name, entry, folder) for name, entry in _table(folder / "wav.scp").items()}
    if (folder / "segments").is_file():
        segments = _table(folder / "segments")
        cut = {word for entry in segments.values() for word in entry.split()[:1]}
        _note_unused(folder / "wav.scp", recordings.keys() - cut, "no segment")
        recordings = {name: _segment(name, entry, folder, recordings) for name, entry in segments.items()}
    speakers, texts, genders, languages = (_table(folder / n) for n in ("utt2spk", "text", "spk2gender", "utt2lang"))
    speaker_file = folder / "utt2spk"
    if not speakers:
        speaker_file = folder / "spk2utt"
        speakers = _speakers_by_utterance(speaker_file)
    _note_unused(speaker_file, speakers.keys() - recordings.keys(), "no audio")
    _note_unused(folder / "text", texts.keys() - recordings.keys(), "no audio")
    utterances = []
    for name, (path, excerpt) in recordings.items():
        check_id(name, str(folder))
        speaker = speakers.get(name) or None
        require(speaker or not speakers, f'{speaker_file} has no speaker for "{name}". Add a line for it.')
        gender = GENDERS.get(genders.get(speaker or "", "").lower())
        text = tidy(texts.get(name, "")) or None
        utterances.append(
            Utterance(name, path, speaker, text, gender=gender, excerpt=excerpt, language=languages.get(name))
        )
    return utterances


def _note_unused(path: Path, names: Collection[str], lack: str) -> None:
    if names:
        _log.warning('Passing over %d entries of %s that have %s, such as "%s".', len(names), path, lack, min(names))


def _speakers_by_utterance(spk2utt: Path) -> dict[str, str]:
    speakers: dict[str, str] = {}
    for speaker, names in _table(spk2utt).items():
        for name in names.split():
            first = speakers.setdefault(name, speaker)
            require(first == speaker, f'{spk2utt} gives "{name}" to both {first} and {speaker}. Keep one.')
    return speakers


def _recording(name: str, entry: str, folder: Path) -> _Place:
    return place_of(entry, folder, f'{folder / "wav.scp"}: the entry for "{name}"')


def place_of(entry: str, folder: Path, where: str) -> _Place:
    """The file and channel of a path, or of a command that only decodes one, such as "flac -cds a.flac |"."""
    require(entry, f"{where} has no path. Write the id, a space and the audio file.")
    for pattern in _PLAIN_DECODES:
        decode = pattern.fullmatch(" ".join(entry.split()))
        if decode:
            channel = decode.groupdict().get("channel")
            return _find(decode["file"].strip("'\""), folder), Excerpt(channel=int(channel) - 1) if channel else WHOLE
    require(
        not (entry.startswith("|") or entry.endswith("|") or entry == "-"),
        f"{where} is a command ({entry[:80]}) that does more than decode one file, and commands are never run. Give "
        "the audio file's path instead; FLAC, SPHERE and MP3 are read as they are.",
    )
    require(
        not entry.rpartition(":")[2].isdigit() or ":" not in entry,
        f"{where} points into an archive ({entry[:80]}). Give the path of an audio file instead.",
    )
    return _find(entry, folder), WHOLE


def _segment(name: str, entry: str, folder: Path, recordings: dict[str, _Place]) -> _Place:
    where, words = f'{folder / "segments"}: the entry for "{name}"', entry.split()
    if len(words) not in (3, 4) or not (words[3:] or ["0"])[0].isdecimal():
        raise UserError(f"{where} must be a recording, a start and an end in seconds, and perhaps a channel's number.")
    require(words[0] in recordings, f'{where} names the recording "{words[0]}", which is not in wav.scp.')
    start = seconds_of(words[1], f"{where}: its start")
    end = None if re.fullmatch(r"-1(\.0*)?", words[2]) else seconds_of(words[2], f"{where}: its end")
    require(end is None or end > start, f"{where} ends at {end} s, which is not after its start.")
    path, excerpt = recordings[words[0]]
    return path, replace(excerpt, start=start, end=end, channel=int(words[3]) if words[3:] else excerpt.channel)


def _table(path: Path) -> dict[str, str]:
    """The rest of each line by its first word; empty if there is no such file."""
    table: dict[str, str] = {}
    for number, line in enumerate(read_lines(path) if path.is_file() else [], start=1):
        if words := line.split(maxsplit=1):
            require(words[0] not in table, f'{path}, line {number}: "{words[0]}" is listed twice. Keep one line.')
            table[words[0]] = "".join(words[1:]).strip()
    return table


def _find(entry: str, folder: Path) -> Path:
    """Kaldi's relative paths start from the recipe's folder, which lies two above data/train or is the current one."""
    candidates = [locate(entry, base) for base in (folder, *folder.parents[:2], Path.cwd())]
    return next((path for path in candidates if path.exists()), candidates[0])
