"""A small corpus of synthetic voices, so that a first run needs no data."""

import itertools
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor

from asr_sr_bench.audio.espeak import speak
from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.errors import require

_VERSION = 2  # raise it when the audio or the manifest changes
# espeak-ng variant, pitch, gender. Each is the one whose average spectrum is farthest from those before it.
_VOICES = (
    ("m1", 35, "M"), ("anika", 50, "F"), ("ed", 40, "M"), ("Andrea", 70, "F"),
    ("m8", 45, "M"), ("Alicia", 50, "F"), ("Lee", 70, "M"), ("grandma", 50, "F"),
    ("Gene", 60, "M"), ("f1", 50, "F"), ("paul", 50, "M"), ("linda", 50, "F"),
    ("boris", 55, "M"), ("belinda", 65, "F"), ("david", 50, "M"), ("f5", 45, "F"),
    ("Andy", 50, "M"), ("Annie", 60, "F"), ("m4", 70, "M"), ("aunty", 50, "F"),
    ("m5", 20, "M"), ("steph", 55, "F"), ("m7", 40, "M"), ("f3", 35, "F"),
)  # fmt: skip
_PARTS = (
    ("The baker", "My sister", "A young pilot", "Our teacher", "The old judge", "His uncle", "A shy child"),
    ("found", "painted", "carried", "dropped", "washed", "sold", "hid", "counted", "fixed", "moved", "weighed"),
    ("the blue jugs", "five chairs", "some boxes", "the big drums", "two lamps", "her shoes", "nine plates", "my keys"),
    ("at noon", "last week", "by the gate", "in the barn", "on Friday", "after lunch", "near the shop", "at home",
     "today"),
)  # fmt: skip
_MOST_UTTERANCES = 200
_RATE = 165  # words a minute
_NOISE_FLOOR = 3e-4  # about -70 dB of full scale: no microphone gives the exact zeros of espeak's pauses


def synthesise_corpus(folder: Path, speakers: int = 12, utterances: int = 20) -> Path:
    """A folder inside `folder` that `read_corpus` reads: `utterances` sentences of 2 to 3 s for each voice.

    It is made once. The manifest is written last, so an interrupted call is finished by the next one.
    """
    require(1 <= speakers <= len(_VOICES), f"There are 1 to {len(_VOICES)} synthetic voices, not {speakers}.")
    require(1 <= utterances <= _MOST_UTTERANCES, f"A voice has 1 to {_MOST_UTTERANCES} utterances, not {utterances}.")
    root = folder / f"synthetic-v{_VERSION}-{speakers}x{utterances}"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        rows = ["path,speaker,gender,text\n"]
        for voice, index in itertools.product(range(speakers), range(utterances)):
            speaker, gender = f"voice-{voice + 1:02}", _VOICES[voice][2]
            path = f"{speaker}/{index:03}.wav"
            if not (root / path).exists():
                write_wav(root / path, _record(voice, index))
            rows.append(f"{path},{speaker},{gender},{_sentence(voice, index)}\n")
        if not (root / "manifest.csv").exists():
            write_text(root / "manifest.csv", "".join(rows))
    return root


def talker(voice: int) -> Tensor:
    """About 10 s of one of the voices."""
    return torch.cat([_record(voice, index) for index in range(4)])


def _sentence(voice: int, index: int) -> str:
    """The parts' counts share no factor, so the first 5,544 sentences all differ and every voice says every word."""
    number = voice * _MOST_UTTERANCES + index
    return " ".join(choices[number % len(choices)] for choices in _PARTS) + "."


def _record(voice: int, index: int) -> Tensor:
    variant, pitch, _ = _VOICES[voice]
    text, name = _sentence(voice, index), f"en-us+{variant}"
    waveform = speak(text, name, pitch, _RATE)
    if not 2 * SAMPLE_RATE <= len(waveform) <= 3 * SAMPLE_RATE:
        waveform = speak(text, name, pitch, round(_RATE * len(waveform) / (2.5 * SAMPLE_RATE)))
    generator = torch.Generator().manual_seed(derive_seed("synthetic", name, text))
    # One level for all, so that loudness does not give the speaker away.
    return 0.05 * waveform / waveform.std() + _NOISE_FLOOR * torch.randn(len(waveform), generator=generator)
