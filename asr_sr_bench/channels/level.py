"""Changes of level: gain, clipping and tremolo."""

import math

import numpy as np
import torch

from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE
from asr_sr_bench.audio.tape import WINDOW, Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Channel, Draw
from asr_sr_bench.errors import require

_TREMOLO_HZ = 20


class Gain(Channel):
    """Multiply by `factor`. What passes full scale is then clipped."""

    def __init__(self, factor: float = 10.0) -> None:
        super().__init__()
        require(0 < factor <= 1e6, f"factor must be above 0 and at most a million, got {factor}")
        self.factor = factor

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return batch.with_values(batch.values * self.factor)


class Quiet(Gain):
    """Lower the level, so that rounding to 16 bits takes more of it."""

    def __init__(self, gain_db: float = -30.0) -> None:
        require(-120 <= gain_db <= 0, f"gain_db must be from -120 to 0, got {gain_db}")
        super().__init__(10 ** (gain_db / 20))
        self.gain_db = gain_db


class Clipping(Channel):
    """Clamp the loudest `share` of the samples, and restore the peak."""

    def __init__(self, share: float = 0.05) -> None:
        super().__init__()
        require(0 < share < 1, f"share must be between 0 and 1, as in 0.05 for 5%; got {share}")
        self.share = share

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        limits, peaks = [], []
        for row in batch.rows():
            sizes = np.abs(row.numpy(force=True))
            place = int((1 - self.share) * (len(sizes) - 1))
            peaks.append(sizes.max())
            limits.append(np.partition(sizes, place)[place] or peaks[-1] or 1.0)
        limit, peak = batch.values.new_tensor(np.array([limits, peaks]))[:, :, None]
        return batch.with_values(batch.values.clamp(-limit, limit) * (peak / limit))

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        """The limit is that of the whole recording, to the nearest step of 16 bits."""
        peak = max(tape.max(), -tape.min())
        step = max(peak, 1.0) / FULL_SCALE
        sizes = ((window.abs() / step).round().long() for window in tape.split(WINDOW))
        counts = sum(np.bincount(own, minlength=FULL_SCALE + 1) for own in sizes)
        place = int((1 - self.share) * (len(tape) - 1))
        limit = step * int(np.searchsorted(np.cumsum(counts), place, side="right")) or peak or 1.0
        return Tape(window.clamp(-limit, limit) * (peak / limit) for window in tape.split(WINDOW))


class Tremolo(Channel):
    """The level swings 20 times a second, down to 1 - `depth` of itself."""

    def __init__(self, depth: float = 0.66) -> None:
        super().__init__()
        require(0 < depth <= 1, f"depth must be above 0 and at most 1, got {depth}")
        self.depth = depth

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        samples = torch.arange(batch.values.shape[1], device=batch.values.device) % (SAMPLE_RATE // _TREMOLO_HZ)
        swing = torch.cos(2 * math.pi * _TREMOLO_HZ / SAMPLE_RATE * samples)
        return batch.with_values(batch.values * (1 - self.depth / 2 + self.depth / 2 * swing))
