"""Stretches in which nobody speaks."""

from itertools import chain
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.tape import WINDOW, Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Draw, with_rows
from asr_sr_bench.channels.noise import NoisyChannel
from asr_sr_bench.errors import require

Sound = Literal["silence", "noise"]


class NoSpeech(NoisyChannel):
    """In place of the utterance: digital silence, or noise at `level_db` of full scale, from `source` or else white."""

    removes_speech = True
    differentiable = False

    def __init__(
        self, seconds: float = 5.0, sound: Sound = "silence", source: str | None = None, level_db: float = -30.0
    ) -> None:
        require(0.1 <= seconds <= 600 and level_db <= 0, "seconds must be from 0.1 to 600, and level_db at most 0")
        super().__init__(source if sound == "noise" else None)
        self.seconds, self.sound, self.source, self.level_db = seconds, sound, source, level_db
        if sound == "silence":
            self.randomized, self.note = False, ""

    def _stretches(self, batch: Batch, draw: Draw) -> list[Tensor]:
        size = round(self.seconds * SAMPLE_RATE)
        if self.sound == "silence":
            return [batch.values.new_zeros(size)] * len(batch)
        level = 10 ** (self.level_db / 20) * size**0.5
        noises = self.noises(batch, [size] * len(batch), draw)
        return [torch.from_numpy(noise * (level / np.linalg.norm(noise))).to(batch.values) for noise in noises]

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return with_rows(batch, self._stretches(batch, draw))

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        return Tape(self._stretches(row, draw))


class Pause(NoSpeech):
    """Silence or noise, as `NoSpeech` makes it, before or after the utterance."""

    removes_speech = False
    differentiable = True

    def __init__(
        self,
        seconds: float = 5.0,
        sound: Sound = "silence",
        source: str | None = None,
        level_db: float = -30.0,
        place: Literal["before", "after"] = "after",
    ) -> None:
        super().__init__(seconds, sound, source, level_db)
        self.place = place

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        pairs = zip(batch.rows(), self._stretches(batch, draw), strict=True)
        return with_rows(batch, [torch.cat(pair if self.place == "after" else pair[::-1]) for pair in pairs])

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        speech, pause = tape.split(WINDOW), self._stretches(row, draw)
        return Tape(chain(speech, pause) if self.place == "after" else chain(pause, speech))
