"""How far a test case is from the reference, in sound and in text, and what kind of failure it is."""

import math
from collections import Counter
from typing import Literal

import jiwer
import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from asr_sr_bench.audio.espeak import phonemize
from asr_sr_bench.generation.mel import mel_decibels
from asr_sr_bench.metrics.text import comparable, normalise
from asr_sr_bench.models.formats.hub import network_fingerprint, pretrained, pretrained_network

Padding = Literal["silence", "published"]

KINDS = ("sound_alike", "one_stretch", "drift", "collapse")
MEL_HOP = 256
_FFT_SIZE, _BANDS = 1024, 128
_SURVIVING_A_COLLAPSE = 0.25
_SOUND_ALIKE_WORDS = 2
_MARKS = str.maketrans("", "", " ˈˌː")


def mel_spectrograms(reference: Tensor, test: Tensor, padding: Padding = "silence") -> tuple[np.ndarray, np.ndarray]:
    """Two (128, frames) spectrograms in dB, floored 80 dB under their peaks. The shorter gets silence, or 0 dB."""
    clips = pad_sequence([reference, test], batch_first=True) if padding == "silence" else (reference, test)
    mels = [mel_decibels(clip, _FFT_SIZE, MEL_HOP, _BANDS).T for clip in clips]
    first, second = pad_sequence(mels, batch_first=True).mT.contiguous().numpy()
    return first, second


def spectrogram_distance(reference: Tensor, test: Tensor, padding: Padding = "silence") -> float:
    """The Frobenius norm of the difference over the number of the reference's cells. It falls as clips get longer."""
    first, second = mel_spectrograms(reference, test, padding)
    return float(np.linalg.norm(first - second)) / (_BANDS * (1 + len(reference) // MEL_HOP))


def raw_distance(first: str, second: str) -> float:
    """1 minus the cosine of the normalised texts' character counts; 1 if either is empty, and 0 for anagrams."""
    one, other = Counter(normalise(first)), Counter(normalise(second))
    norms = math.sqrt(sum(n * n for n in one.values()) * sum(n * n for n in other.values()))
    return 1 - sum(one[letter] * other[letter] for letter in one) / norms if norms else 1.0


class SentenceEmbedder(nn.Module):
    """A sentence-transformers model that pools by the mean of its tokens."""

    def __init__(self, source: str) -> None:
        from transformers import AutoModel, AutoTokenizer

        super().__init__()
        self.network = pretrained_network(AutoModel, source)
        self._tokenizer = pretrained(AutoTokenizer, source)

    def fingerprint(self) -> str:
        return network_fingerprint(self.network)

    @torch.no_grad()
    def distance(self, first: str, second: str) -> float:
        """1 minus the cosine of the normalised texts' embeddings."""
        if normalise(first) == normalise(second):
            return 0.0
        inputs = (self._tokenizer(normalise(text), return_tensors="pt", truncation=True) for text in (first, second))
        with torch.autocast(self.network.device.type, enabled=False):
            one, other = (self.network(**i.to(self.network.device)).last_hidden_state.mean(dim=1) for i in inputs)
        return 1 - float(torch.cosine_similarity(one, other))


def failure_kind(sentence: str, transcript: str) -> str | None:
    """The kind of a failure, by rule from the alignment of the words; None if the transcript is right.

    A failure is "sound_alike" if one run of at most two words is replaced by similar sounds. Otherwise it is
    "collapse" if at most a quarter of the words survive, "one_stretch" if the errors are adjacent, and "drift" if they
    are in several places. Fluency is not judged.
    """
    said, heard = (text.split() for text in comparable(sentence, transcript))
    if said == heard:
        return None
    alignment = jiwer.process_words(" ".join(said), " ".join(heard))
    chunks = alignment.alignments[0]
    wrong = [place for place, chunk in enumerate(chunks) if chunk.type != "equal"]
    first, last = chunks[wrong[0]], chunks[wrong[-1]]
    before, after = said[first.ref_start_idx : last.ref_end_idx], heard[first.hyp_start_idx : last.hyp_end_idx]
    together = wrong[-1] - wrong[0] + 1 == len(wrong)
    if together and before and after and len(before) <= _SOUND_ALIKE_WORDS and _sound_alike(before, after):
        return "sound_alike"
    if alignment.hits <= _SURVIVING_A_COLLAPSE * len(said):
        return "collapse"
    return "one_stretch" if together else "drift"


def _sound_alike(before: list[str], after: list[str]) -> bool:
    """Whether at most half of the phonetic symbols differ."""
    one, other = (phonemize(" ".join(words)).translate(_MARKS) for words in (before, after))
    return Levenshtein.distance(one, other) <= max(len(one), len(other)) / 2
