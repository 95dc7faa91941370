"""Linear filters: low-pass, high-pass, shelves, a lower sample rate, and an echo."""

import math

import numpy as np
import torch
from scipy import signal
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Channel, Draw, with_rows
from asr_sr_bench.channels.convolution import convolved
from asr_sr_bench.defenses.downsample import Downsample
from asr_sr_bench.defenses.linear import apply_linear
from asr_sr_bench.errors import require

_TAPS = 511


class Filter(Channel):
    """Convolution with `taps`, less a `delay` in samples. The length stays."""

    def __init__(self, taps: np.ndarray, delay: int) -> None:
        super().__init__()
        self._taps, self._delay = taps.astype(np.float32), delay

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return with_rows(batch, [convolved(row, self._taps)[self._delay :][: len(row)] for row in batch.rows()])


def sinc_filter(cutoff_hz: float | tuple[float, float], kind: str) -> tuple[np.ndarray, int]:
    """The taps and the delay of a linear-phase filter."""
    require(
        all(50 <= hz < 7950 for hz in np.atleast_1d(cutoff_hz)), f"cutoff_hz must be from 50 to 7950, got {cutoff_hz}"
    )
    return signal.firwin(_TAPS, cutoff_hz, window=("kaiser", 10), pass_zero=kind, fs=SAMPLE_RATE), _TAPS // 2


class LowPass(Filter):
    def __init__(self, cutoff_hz: float = 2833.0) -> None:
        super().__init__(*sinc_filter(cutoff_hz, "lowpass"))
        self.cutoff_hz = cutoff_hz


class HighPass(Filter):
    def __init__(self, cutoff_hz: float = 1333.0) -> None:
        super().__init__(*sinc_filter(cutoff_hz, "highpass"))
        self.cutoff_hz = cutoff_hz


class Shelf(Channel):
    """A biquad of slope 0.5 that raises all below `hertz` if `side` is 1, and all above it if `side` is -1."""

    def __init__(self, gain_db: float, hertz: float, side: int) -> None:
        super().__init__()
        require(abs(gain_db) <= 60, f"gain_db must be from -60 to 60, got {gain_db}")
        self.gain_db, gain, angle = gain_db, 10 ** (gain_db / 40), 2 * math.pi * hertz / SAMPLE_RATE
        cosine, width = side * math.cos(angle), math.sin(angle) * math.sqrt(gain * (gain + 1 / gain + 2))
        more, less = gain + 1, gain - 1
        above = [more - less * cosine + width, 2 * side * (less - more * cosine), more - less * cosine - width]
        below = [more + less * cosine + width, -2 * side * (less + more * cosine), more + less * cosine - width]
        self._coefficients = gain * np.array(above), below

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return batch.with_values(apply_linear(batch, self._filter, lambda x: self._filter(x.flip(1)).flip(1)))

    def _filter(self, values: Tensor) -> Tensor:
        return torch.from_numpy(signal.lfilter(*self._coefficients, values.numpy(force=True))).to(values)


class Bass(Shelf):
    def __init__(self, gain_db: float = 30.0) -> None:
        super().__init__(gain_db, 100, 1)


class Treble(Shelf):
    def __init__(self, gain_db: float = 23.0) -> None:
        super().__init__(gain_db, 3000, -1)


class Resample(Channel):
    """Down to `ratio` of the sample rate, and back."""

    def __init__(self, ratio: float = 0.5) -> None:
        super().__init__()
        self.ratio, self._layer = ratio, Downsample(ratio)

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return with_rows(batch, [self._layer(row).values[0] for row in batch.chunks(1)])


class Echo(Channel):
    """One reflection, `delay_ms` late. The tail is kept."""

    def __init__(self, delay_ms: float = 250.0) -> None:
        super().__init__()
        require(0 < delay_ms <= 10_000, f"delay_ms must be above 0 and at most 10000, got {delay_ms}")
        self.delay_ms = delay_ms

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        delay = round(self.delay_ms * SAMPLE_RATE / 1000)
        direct, late = functional.pad(batch.values, (0, delay)), functional.pad(batch.values, (delay, 0))
        return batch.with_values(0.9 * (0.8 * direct + 0.3 * late), batch.lengths + delay)
