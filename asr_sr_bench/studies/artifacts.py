"""Audio that several cells share: made once, and found again by its key."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from asr_sr_bench.audio.io import AudioError, read_audio, write_wav
from asr_sr_bench.audio.tape import Tape
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.results.store import Entry, Store, Tables


def item_key(utterance: Utterance) -> str:
    """An utterance's key in the store. It changes with the audio and with the labels."""
    kind = [utterance.spoof] if utterance.spoof else []
    return digest(utterance.id, utterance.digest, utterance.speaker, utterance.text, *kind)


def audio_path(folder: str, utterance: Utterance) -> str:
    """The path of an utterance's changed audio in the run folder. `folder` is a name, a hyphen and a key."""
    name, _, key = folder.rpartition("-")
    return f"audio/{_file_name(name)}-{key}/{_file_name(utterance.id)}-{item_key(utterance)[:8]}.wav"


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).encode()[-120:].decode(errors="ignore")


def save_heard(store: Store, folder: str, utterance: Utterance, waveform: Tensor | Tape) -> str:
    """Save what a channel made of an utterance, and return the path. One file serves every system."""
    path = audio_path(folder, utterance)
    write_wav(store.out / path, waveform)
    return path


@dataclass(frozen=True)
class Artifact:
    """A WAV file in the run folder, and the entry of the store that vouches for its samples.

    Attributes:
        item: the entry's name, from the digest of the samples. If it ignores that, the entry holds it as `digest`.
    """

    store: Store
    path: str
    table: str
    item: Callable[[str], str]

    def find(self) -> tuple[Tensor, Entry] | None:
        """The waveform and its entry, or None unless the file is still what was stored."""
        try:
            waveform = read_audio(self.store.out / self.path)
        except AudioError:
            return None
        samples = audio_digest(waveform)
        entry = self.store.known(self.table).get(self.item(samples))
        return (waveform, entry) if entry is not None and entry.get("digest", samples) == samples else None

    def write(self, waveform: Tensor, entry: Entry) -> Tables:
        """Write the file, and return what must be stored for it to be found."""
        write_wav(self.store.out / self.path, waveform.cpu())
        return {self.table: {self.item(audio_digest(waveform)): entry}}
