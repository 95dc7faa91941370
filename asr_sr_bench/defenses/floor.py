"""A noise floor for a front end that has none of its own."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE, clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import require

_WINDOW, _HOP = 1024, 256


class NoiseFloor(Defense):
    """Fades out what lies under white noise of deviation `sigma`, and puts one fixed noise of that level in its place.

    Without the fading, a faint change would beat against that noise. Without the noise, a logarithm would magnify
    what the fading leaves.
    """

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__()
        require(0 < sigma <= 1, f"sigma must be above 0 and at most 1, got {sigma}")
        noise = np.random.RandomState(0).normal(0, sigma, SAMPLE_RATE)  # NumPy never changes this generator's stream
        self.noise = nn.Buffer(torch.from_numpy(noise).float(), persistent=False)
        self.window = nn.Buffer(torch.hann_window(_WINDOW), persistent=False)
        self.sigma, self.power = sigma, sigma**2 * float(self.window.square().sum())

    def forward(self, batch: Batch) -> Batch:
        samples, window = batch.values.shape[1], self.window.to(batch.values.dtype)
        padded = functional.pad(batch.masked().values, (0, _WINDOW))  # so that a clip ends alike in any batch
        spectrum = torch.stft(padded, _WINDOW, _HOP, window=window, pad_mode="constant", return_complex=True)
        power = spectrum.real.square() + spectrum.imag.square()
        faded = torch.istft(spectrum * (power / (power + self.power)), _WINDOW, _HOP, window=window, length=samples)
        noise = self.noise.repeat(samples // len(self.noise) + 1)[:samples]
        return batch.with_values(clip(faded + noise)).masked()
