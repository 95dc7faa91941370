"""Down-sampling (DS) and recovery, by the Hann-windowed sinc that is torchaudio's default."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE, clip
from asr_sr_bench.batch import Batch, length_mask
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.defenses.linear import apply_linear
from asr_sr_bench.errors import require

_ZERO_CROSSINGS = 6
_ROLLOFF = 0.99
_BLOCK = 32


class Downsample(Defense):
    """Resample to floor(16000 * ratio) Hz and back."""

    def __init__(self, ratio: float = 0.45) -> None:
        super().__init__()
        require(0.01 <= ratio < 1, f"the down-sampling ratio is {ratio}, but must be at least 0.01 and below 1")
        self.ratio, self.rate = ratio, int(SAMPLE_RATE * ratio + 1e-6)
        self._down, self._up = _Resampler(SAMPLE_RATE, self.rate), _Resampler(self.rate, SAMPLE_RATE)

    def forward(self, batch: Batch) -> Batch:
        lengths = (batch.lengths * self.rate + SAMPLE_RATE - 1) // SAMPLE_RATE

        def round_trip(values: Tensor) -> Tensor:
            low = self._down(values)
            return self._up(low * length_mask(lengths, low.shape[1]))[:, : values.shape[1]]

        # The way up is a multiple of the transpose of the way down, so the round trip is its own adjoint.
        return batch.with_values(clip(apply_linear(batch, round_trip, round_trip)))


class _Resampler:
    """The resampling matrix is banded and periodic. One period of it is kept, as small dense blocks along the band.

    So the cost does not depend on whether the two rates have a large common divisor.
    """

    def __init__(self, source: int, target: int) -> None:
        common = math.gcd(source, target)
        repeats = max(1, _BLOCK // (target // common))
        self.inputs, self.outputs = source // common * repeats, target // common * repeats
        bandwidth = _ROLLOFF * min(source, target) / source
        self.reach = math.ceil(_ZERO_CROSSINGS / bandwidth)
        blocks = math.ceil(self.outputs / _BLOCK)
        size = math.ceil(self.outputs / blocks)
        times = torch.arange(blocks * size, dtype=torch.float64).view(blocks, 1, size) * source / target
        window = torch.arange(math.ceil(size * source / target) + 2 * self.reach + 1)
        taps = times[:, :, 0].long() + window
        self.span = int(taps.max()) + 1
        phase = ((taps[:, :, None] - self.reach - times) * bandwidth).clamp(-_ZERO_CROSSINGS, _ZERO_CROSSINGS)
        self.kernels = (bandwidth * phase.sinc() * (phase * math.pi / (2 * _ZERO_CROSSINGS)).cos().square()).float()
        self.taps = taps.flatten()

    def __call__(self, values: Tensor) -> Tensor:
        """From (batch, samples) to whole periods of output: at least samples * target / source."""
        kernels = self.kernels = self.kernels.to(values.device)
        taps = self.taps = self.taps.to(values.device)
        rows, samples = values.shape
        periods = math.ceil(samples / self.inputs)
        after = (periods - 1) * self.inputs + self.span - self.reach - samples
        spans = functional.pad(values, (self.reach, after)).unfold(1, self.span, self.inputs)
        windows = spans if len(kernels) == 1 else spans.gather(2, taps.expand(rows, periods, -1))
        blocks = windows.reshape(rows * periods, len(kernels), -1).transpose(0, 1) @ kernels.to(values.dtype)
        return blocks.transpose(0, 1).flatten(1)[:, : self.outputs].reshape(rows, -1)
