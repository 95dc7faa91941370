"""Audio that may be too long for memory, kept in a temporary file and read a window at a time."""

import math
import weakref
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE

LONGEST_CLIP = 600 * SAMPLE_RATE
"""The most samples in a row of a batch. Longer audio is a recording, which is only ever held as a `Tape`."""
LONGEST_RECORDING = 4 * 3600 * SAMPLE_RATE
WINDOW = 60 * SAMPLE_RATE
"""How much of a tape is worked on at once."""
_SAMPLE_BYTES = 4


class Tape:
    """Mono 16 kHz audio of any length. Its few methods are those of a (samples,) tensor, so code can take either.

    >>> tape = Tape([torch.tensor([0.5, 0.25]), torch.tensor([-1.0])])
    >>> len(tape), tape[1:].tolist(), [part.tolist() for part in tape.split(2)]
    (3, [0.25, -1.0], [[0.5, 0.25], [-1.0]])
    """

    def __init__(self, parts: Iterable[Tensor]) -> None:
        self._file = SpooledTemporaryFile(WINDOW * _SAMPLE_BYTES)  # noqa: SIM115 - it is closed with the tape
        weakref.finalize(self, self._file.close)
        self._low, self._high = math.inf, -math.inf
        for part in parts:
            samples = np.ascontiguousarray(part.numpy(force=True), np.float32)
            self._file.write(samples.data)
            self._low = float(samples.min(initial=self._low))
            self._high = float(samples.max(initial=self._high))
        self._length = self._file.tell() // _SAMPLE_BYTES

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, span: slice) -> Tensor:
        start, stop, _ = span.indices(self._length)
        samples = np.empty(max(0, stop - start), np.float32)
        self._file.seek(start * _SAMPLE_BYTES)
        self._file.readinto(samples.data)
        return torch.from_numpy(samples)

    def split(self, size: int) -> Iterator[Tensor]:
        """Consecutive parts of `size` samples. The last may be shorter."""
        return (self[start : start + size] for start in range(0, self._length, size))

    def min(self) -> float:
        return self._low

    def max(self) -> float:
        return self._high

    def norm(self) -> float:
        """The square root of its energy."""
        return math.hypot(*(float(part.double().norm()) for part in self.split(WINDOW)))
