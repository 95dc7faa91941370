"""Speech and phonemes from the espeak-ng library, which comes with the `espeakng-loader` package."""

import _ctypes
import ctypes
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import espeakng_loader
import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.io import resample
from asr_sr_bench.audio.pcm import FULL_SCALE, quantize
from asr_sr_bench.errors import require

# Constants of speak_lib.h and espeak_ng.h.
_SYNCHRONOUS, _BY_CHARACTER, _UTF8, _IPA = 1, 1, 1, 2
_RATE, _VOLUME, _PITCH = 1, 2, 3

_HEADROOM_VOLUME = 70  # of 100, at which some voices clip
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)
# A run of marks, unless it lies inside a word or number (3.5, 1,000, 10:30, example.org).
_PUNCTUATION = re.compile(r'(\s*(?:(?:(?<!\w)[.,:]|[.,:](?!\w)|[;!?¡¿—…"“”«»()])\s*)+)')
_TITLE = re.compile(r"\b(Mr|Mrs|Ms|Dr|Prof)\.(?=\s)")
_LOCK = threading.Lock()
_unload = getattr(_ctypes, "FreeLibrary" if os.name == "nt" else "dlclose")


def speak(text: str, voice: str = "en-us", pitch: int = 50, rate: int = 175) -> Tensor:
    """(samples,) at 16 kHz, exact in 16 bits. The same arguments give the same samples, whatever was spoken before.

    Args:
        voice: an espeak-ng voice, with a variant if wanted ("en-us+f3").
        pitch: 0 to 100.
        rate: words a minute, 80 to 450.
    """
    require(0 <= pitch <= 100, f"espeak's pitch must be between 0 and 100, got {pitch}.")
    require(80 <= rate <= 450, f"espeak's rate must be between 80 and 450 words a minute, got {rate}.")
    blocks: list[bytes] = []

    def collect(samples: int, count: int, _events: int) -> int:
        if count > 0:
            blocks.append(ctypes.string_at(samples, 2 * count))
        return 0

    callback, encoded = _CALLBACK(collect), _encode(text)
    with _engine(voice) as library:
        library.espeak_SetSynthCallback(callback)
        for parameter, value in ((_RATE, rate), (_PITCH, pitch), (_VOLUME, _HEADROOM_VOLUME)):
            library.espeak_SetParameter(parameter, value, 0)
        size = ctypes.c_size_t(len(encoded) + 1)
        status = library.espeak_ng_Synthesize(encoded, size, 0, _BY_CHARACTER, 0, _UTF8, None, None)
        native_rate = library.espeak_ng_GetSampleRate()
    samples = np.frombuffer(b"".join(blocks), np.int16)
    require(status == 0 and samples.any(), f"espeak found nothing to say in {text!r}. Give a sentence with words.")
    return quantize(resample(torch.from_numpy(samples.astype(np.float32) / FULL_SCALE), native_rate))


def phonemize(text: str, voice: str = "en-us") -> str:
    """IPA with stress marks, words parted by spaces and punctuation kept: "Hello, world!" -> "həlˈoʊ, wˈɜːld!"."""
    pieces = _PUNCTUATION.split(_TITLE.sub(r"\1", text))
    with _engine(voice) as library:
        pieces[::2] = [_phonemes(library, words) for words in pieces[::2]]
    return " ".join("".join(pieces).split())


def _phonemes(library: ctypes.CDLL, words: str) -> str:
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    encoded = _encode(words)
    rest, clauses = ctypes.c_char_p(encoded), []
    while rest.value:
        clauses.append((library.espeak_TextToPhonemes(ctypes.byref(rest), _UTF8, _IPA) or b"").decode())
    # espeak marks a change of language as "(fr)".
    return re.sub(r"\([a-z-]+\)", "", " ".join(clauses)).strip()


def _encode(text: str) -> bytes:
    """Without control characters, which espeak reads as the end of the text or as commands."""
    return re.sub(r"[\x00-\x1f]", " ", text).encode()


@contextmanager
def _engine(voice: str) -> Iterator[ctypes.CDLL]:
    """The library, loaded afresh: it keeps oscillator phases in static variables that no call of its own resets."""
    with _LOCK, ExitStack() as stack:
        library, data = ctypes.CDLL(espeakng_loader.get_library_path()), espeakng_loader.get_data_path()
        stack.callback(_unload, library._handle)
        library.espeak_ng_InitializePath(os.fsencode(data))
        require(
            library.espeak_ng_Initialize(None) == 0,
            f"espeak cannot load its data from {data}. Reinstall espeakng-loader, under a path shorter than "
            "150 characters.",
        )
        stack.callback(library.espeak_ng_Terminate)
        library.espeak_ng_InitializeOutput(_SYNCHRONOUS, 0, None)
        library.espeak_ng_SetRandSeed(ctypes.c_long(1))
        _select(library, voice)
        yield library


def _select(library: ctypes.CDLL, voice: str) -> None:
    language, plus, variant = voice.partition("+")
    name = {"en-gb": "en"}.get(language.lower(), language) + plus + variant  # the British voice's file is "en"
    # espeak falls back to the plain voice in silence when a variant is unknown.
    variants = {path.name for path in os.scandir(f"{espeakng_loader.get_data_path()}/voices/!v")}
    known = re.fullmatch(r"[\w-]{1,30}", language) and (not plus or variant in variants)
    require(
        known and library.espeak_ng_SetVoiceByName(name.encode()) == 0,
        f'espeak has no voice "{voice}". Give a language such as en-us or en-gb, with a variant if wanted: en-us+f3.',
    )
