"""Kaldi's data directories: wav.scp, with utt2spk, text and spk2gender where they exist."""

from pathlib import Path

from asr_sr_bench.data.labels import GENDERS
from asr_sr_bench.data.manifest import check_id, locate
from asr_sr_bench.data.text import read_text, tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require


def read_kaldi_dir(folder: Path) -> list[Utterance]:
    """One utterance for each line of wav.scp. A line that is a command is refused, never run."""
    require(
        not (folder / "segments").exists(),
        f"{folder} has a segments file, and utterances that are parts of a recording are not supported. Cut them into "
        "files first (Kaldi's extract-segments does that) and list those in wav.scp.",
    )
    audio, speakers, texts, genders = (_table(folder / name) for name in ("wav.scp", "utt2spk", "text", "spk2gender"))
    utterances = []
    for name, entry in audio.items():
        where = f'{folder / "wav.scp"}: the entry for "{name}"'
        check_id(name, str(folder / "wav.scp"))
        require(entry, f"{where} has no path. Write the id, a space and the audio file.")
        require(
            not (entry.startswith("|") or entry.endswith("|") or entry == "-"),
            f"{where} is a command ({entry[:80]}), and commands are never run. Give the audio file's path instead; "
            "FLAC, SPHERE and MP3 are read as they are.",
        )
        require(
            not entry.rpartition(":")[2].isdigit() or ":" not in entry,
            f"{where} points into an archive ({entry[:80]}). Give the path of an audio file instead.",
        )
        speaker = speakers.get(name) or None
        require(speaker or not speakers, f'{folder / "utt2spk"} has no speaker for "{name}". Add a line for it.')
        gender = GENDERS.get(genders.get(speaker or "", "").lower())
        text = tidy(texts.get(name, "")) or None
        utterances.append(Utterance(name, _find(entry, folder), speaker, text, gender=gender))
    return utterances


def _table(path: Path) -> dict[str, str]:
    """The rest of each line by its first word; empty if there is no such file."""
    table: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n") if path.is_file() else [], start=1):
        if words := line.split(maxsplit=1):
            require(words[0] not in table, f'{path}, line {number}: "{words[0]}" is listed twice. Keep one line.')
            table[words[0]] = "".join(words[1:]).strip()
    return table


def _find(entry: str, folder: Path) -> Path:
    """Kaldi's relative paths start from the recipe's folder, which lies two above data/train or is the current one."""
    candidates = [locate(entry, base) for base in (folder, *folder.parents[:2], Path.cwd())]
    return next((path for path in candidates if path.exists()), candidates[0])
