"""Low-pass (LPF) and band-pass (BPF) Butterworth filters, run once, causally, from zero state."""

import math

import numpy as np
import torch
from scipy import signal
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE, clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.defenses.linear import apply_linear
from asr_sr_bench.errors import require

_NYQUIST = SAMPLE_RATE // 2
_PASS_LOSS_DB = 3
_STOP_LOSS_DB = 40
_HIGHEST_ORDER = 64
_LONGEST_RESPONSE = 10 * SAMPLE_RATE
_NEGLIGIBLE = 1e-13


class _Butterworth(Defense):
    """The lowest order that loses at most 3 dB in the pass band and at least 40 dB in the stop band.

    It is applied as a convolution with its impulse response, by FFTs of a fixed size in float64, on any device.
    """

    def __init__(self, kind: str, passes: float | list[float], stops: float | list[float]) -> None:
        super().__init__()
        self.order, corners = signal.buttord(passes, stops, _PASS_LOSS_DB, _STOP_LOSS_DB, fs=SAMPLE_RATE)
        name = f"a {kind} filter with pass edge {passes} Hz and stop edge {stops} Hz"
        require(
            self.order <= _HIGHEST_ORDER,
            f"{name} needs order {self.order}, but the limit is {_HIGHEST_ORDER}. Move the edges further apart",
        )
        zeros, poles, gain = signal.butter(self.order, corners, kind, output="zpk", fs=SAMPLE_RATE)
        self._taps = 2 * len(poles) + math.ceil(math.log(_NEGLIGIBLE) / math.log(max(np.abs(poles).max(), 0.5)))
        require(self._taps <= _LONGEST_RESPONSE, f"{name} rings for over 10 s. Widen the band or raise its lower edge")
        response = signal.sosfilt(signal.zpk2sos(zeros, poles, gain), signal.unit_impulse(self._taps))
        self._size = 2 ** math.ceil(math.log2(4 * self._taps))
        self._spectrum = torch.fft.rfft(torch.from_numpy(response), self._size)

    def forward(self, batch: Batch) -> Batch:
        return batch.with_values(clip(apply_linear(batch, self._filter, lambda x: self._filter(x.flip(1)).flip(1))))

    def _filter(self, values: Tensor) -> Tensor:
        self._spectrum = self._spectrum.to(values.device)
        samples, hop = values.shape[1], self._size - self._taps
        blocks = functional.pad(values, (self._taps, -samples % hop)).double().unfold(1, self._size, hop)
        filtered = torch.fft.irfft(torch.fft.rfft(blocks).mul_(self._spectrum))
        return filtered[:, :, self._taps :].to(values.dtype).flatten(1)[:, :samples]


class LowPass(_Butterworth):
    """A Butterworth low-pass filter, with its edges in Hz."""

    def __init__(self, stop_high: float = 4500.0, pass_high: float = 4000.0) -> None:
        require(
            stop_high != _NYQUIST,
            f"the low-pass stop_high is {_NYQUIST} Hz, the Nyquist frequency, which leaves no stop band. Lower it",
        )
        require(
            0 < pass_high < stop_high < _NYQUIST,
            f"the low-pass edges are {pass_high} and {stop_high} Hz, but need 0 < pass_high < stop_high < {_NYQUIST}",
        )
        super().__init__("lowpass", pass_high, stop_high)
        self.stop_high, self.pass_high = stop_high, pass_high


class BandPass(_Butterworth):
    """A Butterworth band-pass filter, with its edges in Hz. With `stop_high` at 8000, `stop_low` sets the order."""

    def __init__(
        self, stop_low: float = 150.0, stop_high: float = 6000.0, pass_low: float = 300.0, pass_high: float = 4000.0
    ) -> None:
        require(
            0 < stop_low < pass_low < pass_high < stop_high <= _NYQUIST,
            f"the band-pass edges are {stop_low}, {pass_low}, {pass_high} and {stop_high} Hz, "
            f"but need 0 < stop_low < pass_low < pass_high < stop_high <= {_NYQUIST}",
        )
        super().__init__("bandpass", [pass_low, pass_high], [stop_low, stop_high])
        self.stop_low, self.stop_high, self.pass_low, self.pass_high = stop_low, stop_high, pass_low, pass_high
