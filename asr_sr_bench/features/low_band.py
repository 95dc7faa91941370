"""The front end of `HarmonicNet`: the low band alone, and its spectrum above a noise floor."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench._kernels.products import linear
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch

Window = Literal["hann", "sine"]

WINDOW_SECONDS = 0.064
USED_SHARE = 0.75
"""Of the band. Above it the filter falls off."""

_BLOCK = 64
_LEAST_POWER = 1e-12


def _sliding(values: Tensor, matrix: Tensor) -> Tensor:
    """(batch, steps, outputs): `matrix` times windows that overlap by half, with zeros before the first sample."""
    hop = len(matrix) // 2
    blocks = functional.pad(values, (hop, -values.shape[1] % hop)).unflatten(1, (-1, hop))
    return linear(torch.cat([blocks[:, :-1], blocks[:, 1:]], dim=2), matrix.T)


class LowBand(nn.Module):
    """Keeps every `factor`th sample behind a low-pass filter. It lengthens no perturbation, so a radius holds."""

    contracts = True

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor
        times = torch.arange(_BLOCK + 1, dtype=torch.float64) - _BLOCK / 2
        taps = torch.sinc(0.9 * times / factor) * torch.kaiser_window(_BLOCK + 1, False, 5.0, dtype=torch.float64)
        # The norm of decimation is the peak, over frequency, of the mean power of the aliases that fold together.
        power = torch.fft.fft(taps, factor * 8192).abs().square().view(factor, -1).mean(dim=0)
        taps /= 1.0001 * power.max().sqrt()
        columns = [functional.pad(taps, (start, _BLOCK - 1 - start)) for start in range(0, _BLOCK, factor)]
        self.matrix = nn.Buffer(torch.stack(columns, dim=1).float(), persistent=False)

    def forward(self, audio: Batch) -> Batch:
        kept = _sliding(audio.values, self.matrix).flatten(1)[:, : math.ceil(audio.values.shape[1] / self.factor)]
        return audio.with_values(kept, (audio.lengths + self.factor - 1) // self.factor).masked()


class FlooredSpectrum(nn.Module):
    """(batch, frames, bins): log(1 + softplus(power / floor - knee)), which is smooth, and flat under the knee.

    The floor is the power of white noise of the deviation `noise_floor`.
    """

    def __init__(self, factor: int, noise_floor: float, window: Window = "hann", knee: float = 2.0) -> None:
        super().__init__()
        size = round(WINDOW_SECONDS * SAMPLE_RATE / factor)
        self.hop, self.bins, self.knee = size // 2, round(USED_SHARE * size / 2), knee
        hann = torch.hann_window(size, dtype=torch.float64)
        taper = functional.normalize(hann.sqrt() if window == "sine" else hann, dim=0)
        waves = torch.fft.rfft(torch.diag(taper))[:, : self.bins] / math.sqrt(noise_floor**2 + _LEAST_POWER)
        self.matrix = nn.Buffer(torch.cat([waves.real, waves.imag], dim=1).float(), persistent=False)

    def forward(self, band: Batch) -> Batch:
        real, imaginary = _sliding(band.values, self.matrix).chunk(2, dim=2)
        power = real.square().addcmul_(imaginary, imaginary)
        levels = functional.softplus(power.sub_(self.knee)).add_(1).log()
        return band.with_values(levels, (band.lengths + self.hop - 1) // self.hop).masked()
