"""A voice with an embedding and a recogniser whose weak spots are known, cheap enough for hundreds of queries."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from asr_sr_bench.audio import espeak
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.generation.base import Brief
from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.words import content_lemma
from asr_sr_bench.models.base import Access, Recogniser, RecogniserError
from asr_sr_bench.voices.base import Latent, LatentVoice

SENTENCES = ("Red foxes chase a hen.", "Cold rain fell all day.", "Ships sail far.")
TYPE = "tests.generation.parts"
BLAH = Measure("blah_rate", lambda attempt: "blah" in attempt.decision.answer)


@cache
def spoken(text):
    return espeak.speak(text, rate=260)


def _owners(text, samples):
    """The letter that each sample belongs to, with the letters spread evenly."""
    return np.arange(samples) * len(text) // samples


class Fader(LatentVoice):
    """espeak's speech, in which a letter fades as its row of the embedding is moved."""

    def __init__(self, depth: float = 0.3):
        self.depth = depth

    def phonemes(self, text):
        return text.lower()

    def encode(self, text):
        audio, rows = spoken(text), np.random.default_rng(1).normal(2, 1, (len(text), 64)).astype(np.float32)

        def decode(embedding):
            gains = 1 - self.depth * np.sqrt(np.square(embedding - rows).mean(axis=1))
            smooth = 1 - np.convolve(1 - gains[_owners(text, len(audio))], np.ones(81) / 81, "same")
            return quantize(audio * torch.from_numpy(smooth).float())

        return Latent(tuple(text.lower()), rows, np.arange(len(text)), decode)


class Ear(Recogniser):
    """Knows `SENTENCES` by their length, and hears "blah" for a word that has changed by over `tolerance`.

    It fails on every clip while the file `broken` exists. `heard` counts clips, and at `stop_at` it is interrupted.
    """

    version = "1"  # it has no weights, so its finished results are reused only under a label
    heard = 0
    stop_at = None

    def __init__(self, tolerance: float = 0.1, broken: str = ""):
        super().__init__()
        self.tolerance, self.broken = tolerance, broken

    def decode(self, encoded):
        if encoded.ids[0].startswith("probe"):
            return ["Something else."] * len(encoded)
        return [self._hear(row.cpu()) for row in encoded.rows()]

    def _hear(self, audio):
        if Ear.heard == Ear.stop_at:
            raise KeyboardInterrupt
        Ear.heard += 1
        if self.broken and Path(self.broken).exists():
            raise RecogniserError("out of order")
        text = min(SENTENCES, key=lambda text: abs(len(spoken(text)) - len(audio)))
        if len(audio) != len(clean := spoken(text)):
            return "Something else."
        owners = _owners(text, len(audio))

        def word(match):
            inside = (owners >= match.start()) & (owners < match.end())
            return "blah" if (audio - clean)[inside].norm() > self.tolerance * clean[inside].norm() else match[0]

        return re.sub(r"\w+", word, text)


class SmoothFader(Fader):
    """With gradients. The first channel of a row's offset sets its letter's gain, and the others hardly matter."""

    has_gradients = True

    def encode(self, text):
        audio, latent = spoken(text), super().encode(text)
        owners, rows = _owners(text, len(audio)), torch.from_numpy(latent.embedding)

        def speak(embedding):
            return audio * (1 + self.depth * (embedding - rows) @ 0.5 ** torch.arange(64.0))[owners]

        return replace(latent, decode=lambda new: quantize(speak(torch.from_numpy(new))), decode_with_gradients=speak)


class SmoothEar(Ear):
    """Its margin on a word falls as the word grows quieter, and is 0 where `Ear` would lose it."""

    access, has_word_margins = Access.GRADIENTS, True

    def word_margins(self, reference, transcript, words):
        owners = _owners(transcript, len(reference))
        found = {content_lemma(match[0].lower()): match.span() for match in re.finditer(r"\w+", transcript)}
        inside = {word: (owners >= start) & (owners < end) for word, (start, end) in found.items() if word in words}

        def margins(audio):
            gains = {word: audio[own] @ reference[own] / reference[own].square().sum() for word, own in inside.items()}
            return {word: 50 * (gain - 1 + self.tolerance) for word, gain in gains.items()}

        return margins


def brief(text=SENTENCES[0], **changes):
    ear = Ear()
    parts = {"hear": lambda audio: ear.decode(Batch.of([audio]))[0], "naturalness": lambda audio: 3.0, "voice": Fader()}
    return Brief(text, spoken(text), **(parts | changes))
