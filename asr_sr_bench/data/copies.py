"""Keeping audio that a system has had before out of its test, under whatever name, level or encoding it returns."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
from torch import Tensor

from asr_sr_bench.audio.tape import Tape
from asr_sr_bench.data.utterance import Utterance

# Checkpoints hold spectral hashes, so these three never change.
_PERIOD = 8192
_FIRST_BIN = 128  # 250 Hz; the last is at 1,250 Hz, within what every speech codec keeps
_BITS = 512
_MOST_DIFFERENT = _BITS // 4
_FOLDED_AT_ONCE = 128 * _PERIOD


def spectral_hash(waveform: Tensor | Tape) -> str:
    """512 bits, in hex, of (samples,): whether its spectrum rises from each of some frequencies to the next.

    The spectrum's fine structure is as good as random, so two recordings differ in half of the bits, even of the same
    voice and words. Gain, delay and added silence change none of them, and a codec few.
    """
    folded = np.zeros(_PERIOD, np.float32)
    for window in waveform.split(_FOLDED_AT_ONCE):
        folded += np.pad(window.cpu().numpy(), (0, -len(window) % _PERIOD)).reshape(-1, _PERIOD).sum(axis=0)
    magnitudes = np.abs(np.fft.rfft(folded))[_FIRST_BIN : _FIRST_BIN + _BITS + 1]
    return np.packbits(np.diff(magnitudes) > 0).tobytes().hex()


def _words(hashes: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(hashes), np.uint64).reshape(-1, _BITS // 64)


def are_copies(utterances: Sequence[Utterance], pairs: np.ndarray) -> np.ndarray:
    """(pairs,): whether each of `pairs`, (pairs, 2) indices into checked `utterances`, is one recording twice.

    For example, `are_copies([first, second], np.array([[0, 1]]))`.
    """
    hashes = _words("".join(utterance.spectral_hash for utterance in utterances))
    distances = np.zeros(len(pairs), np.uint16)
    for word in hashes.T:
        distances += np.bitwise_count(word[pairs[:, 0]] ^ word[pairs[:, 1]])
    return distances <= _MOST_DIFFERENT


def find_copies(utterances: Sequence[Utterance]) -> dict[str, str]:
    """The id of each checked utterance that is a copy of another, with that one's. The shortest id is the original.

    For example, it is `{"ann/1 (1)": "ann/1"}` where a file was downloaded twice.
    """
    ordered = sorted(utterances, key=lambda utterance: (len(utterance.id), utterance.id))
    hashes = _words("".join(utterance.spectral_hash for utterance in ordered))
    copies = {}
    for place, utterance in enumerate(ordered):
        alike = np.flatnonzero(np.bitwise_count(hashes[:place] ^ hashes[place]).sum(axis=1) <= _MOST_DIFFERENT)
        if len(alike):
            copies[utterance.id] = ordered[alike[0]].id
    return copies


class Screen:
    """Turns away the checked utterances that are among some recordings, and says what it did.

    For example, `Screen.of(enrollment, "enrolled a speaker").admits(utterance)`.

    Args:
        use: what the recordings did, as in "trained runs/std/model.ckpt".
        ids, hashes: of the recordings, by the digest of their audio. Older checkpoints hold no spectral hashes.
        speakers: theirs. An id counts as a likeness only on an utterance of one of them.
    """

    def __init__(
        self, use: str, ids: Mapping[str, str], hashes: Mapping[str, str], speakers: Collection[str] = ()
    ) -> None:
        self._use, self._ids, self._speakers = use, ids, set(speakers)
        self._names = set(ids.values())
        self._unhashed = {name for digest, name in ids.items() if digest not in hashes}
        self._hashed = [ids[digest] for digest in hashes]
        self._hashes = _words("".join(hashes.values()))
        self._same: set[str] = set()
        self._copies: dict[str, str] = {}
        self._presumed: set[str] = set()
        self._namesakes: set[str] = set()

    @classmethod
    def of(cls, utterances: Sequence[Utterance], use: str) -> Self:
        return cls(use, {u.digest: u.id for u in utterances}, {u.digest: u.spectral_hash for u in utterances})

    def admits(self, utterance: Utterance) -> bool:
        if utterance.digest in self._ids:
            self._same.add(utterance.id)
            return False
        if self._hashed and utterance.spectral_hash:
            distances = np.bitwise_count(self._hashes ^ _words(utterance.spectral_hash)).sum(axis=1)
            if distances.min() <= _MOST_DIFFERENT:
                self._copies[utterance.id] = self._hashed[distances.argmin()]
                return False
        if utterance.speaker in self._speakers and utterance.id in self._unhashed:
            self._presumed.add(utterance.id)
            return False
        if utterance.speaker in self._speakers and utterance.id in self._names:
            self._namesakes.add(utterance.id)
        return True

    def notes(self, saw_all: bool = True) -> list[str]:
        """What the user has to know about the utterances that it was asked about, counted only if it `saw_all`."""

        def some(ids: Collection[str]) -> str:
            return _some(ids) if saw_all else "all utterances"

        notes = []
        if self._same:
            notes.append(f"Left out {some(self._same)} whose audio {self._use}.")
        if self._copies:
            first, why = min(self._copies), f"whose audio {self._use} at another level or in another encoding"
            counted = f"Left out {_count(self._copies)} {why}: {first}, for one, is a copy of {self._copies[first]}."
            notes.append(counted if saw_all else f"Left out all utterances {why}.")
        if self._presumed:
            notes.append(
                f"Left out {some(self._presumed)} with the id and speaker of audio that {self._use}, but other "
                "samples. The checkpoint is too old to tell a converted copy from another recording. If they are "
                "other recordings, give them other names, or train again."
            )
        elif self._unhashed and not self._same:
            notes.append(
                f"The audio that {self._use} is known only by its ids and its exact samples. Make sure that the "
                "corpus holds no copy of it that was both renamed and converted, or train again."
            )
        if self._namesakes:
            notes.append(
                f"Kept {some(self._namesakes)} with the id and speaker of audio that {self._use}, but another sound. "
                "If they were made from that audio, the figures are too good: take them out of the corpus."
            )
        return notes


def _count(ids: Collection[str]) -> str:
    return f"{len(ids)} {'utterance' if len(ids) == 1 else 'utterances'}"


def _some(ids: Collection[str]) -> str:
    return f"{_count(ids)} ({min(ids)}{', ...' if len(ids) > 1 else ''})"


def admitted(utterances: Sequence[Utterance], screens: Sequence[Screen]) -> list[Utterance]:
    """The utterances that pass every screen. Each screen sees them all, so that its notes are whole."""
    refused = {utterance.id for screen in screens for utterance in utterances if not screen.admits(utterance)}
    return [utterance for utterance in utterances if utterance.id not in refused]
