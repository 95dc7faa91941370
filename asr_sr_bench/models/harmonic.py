"""A speaker classifier that listens to the harmonics of voiced speech, which stand out of loud noise."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench._kernels.products import linear
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.features.level import Level
from asr_sr_bench.features.low_band import FlooredSpectrum, LowBand, Window
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.models.embedding import require_positive
from asr_sr_bench.models.padding import batch_norm

_BANDWIDTHS = (1000, 2000, 4000)
_TYPICAL_LEVEL = 0.9


class _Layer(nn.Module):
    """Affine, BatchNorm and ReLU on each frame, in `groups` side by side. The norm never sees padding."""

    def __init__(self, inputs: int, outputs: int, groups: int = 1) -> None:
        super().__init__()
        self.groups = groups
        self.affine, self.norm = nn.Linear(inputs, groups * outputs, bias=False), nn.BatchNorm1d(groups * outputs)

    def forward(self, frames: Batch) -> Batch:
        weight, norm = self.affine.weight, self.norm
        if self.training:
            values = batch_norm(norm, frames.with_values(self._product(frames.values, weight))).values
        else:  # the norm is then affine too
            assert norm.running_mean is not None and norm.running_var is not None
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            values = self._product(frames.values, weight * scale[:, None], norm.bias - scale * norm.running_mean)
        return frames.with_values(values.relu()).masked()

    def _product(self, values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if self.groups == 1:
            return linear(values, weight, bias)
        biases = [None] * self.groups if bias is None else bias.chunk(self.groups)
        groups = zip(values.chunk(self.groups, dim=2), weight.chunk(self.groups), biases, strict=True)
        return torch.cat([linear(*group) for group in groups], dim=2)


class HarmonicNet(SpeakerModel):
    """Two layers on a fine spectrum, then their mean and deviation over time.

    Its stages are "band", "level" if it has a level, and "original".

    Args:
        bandwidth: in Hz. The spectrum covers the lower three quarters of it.
        noise_floor: detail under white noise of this deviation is hardly seen.
        window: "sine" lets a sixth less noise into a bin than "hann", and leaks more between bins.
        knee: in multiples of the floor's power. A bin counts from about there on.
        members: networks on the one spectrum, each trained alone. The mean of their scores wavers less in noise.
        level: the root mean square to which each clip's low band is scaled, so that loudness changes no decision.
            The floor lies behind that scaling. None leaves clips as loud as they come.
    """

    trains_members = True  # see `encode`

    def __init__(
        self,
        speakers: Sequence[str],
        bandwidth: int = 2000,
        width: int = 128,
        noise_floor: float = 0.0,
        window: Window = "hann",
        knee: float = 2.0,
        members: int = 1,
        level: float | None = None,
    ) -> None:
        super().__init__(speakers)
        require(bandwidth in _BANDWIDTHS, f"bandwidth must be one of {_BANDWIDTHS}, got {bandwidth}")
        require(noise_floor >= 0, f"noise_floor must not be negative, got {noise_floor}")
        require(0 <= knee <= 20, f"knee must be from 0 to 20, got {knee}")
        require(level is None or 0 < level <= 1, f"level must be above 0 and at most 1, or null, got {level}")
        require_positive(width=width, members=members)
        factor = SAMPLE_RATE // (2 * bandwidth)
        spectrum = FlooredSpectrum(factor, noise_floor, window, knee)
        self.stages["band"] = LowBand(factor)
        if level is not None:
            self.stages["level"] = Level(level * math.sqrt(factor))  # the band has its energy in fewer samples
        self.stages["original"] = spectrum
        self.members, self.width = members, width
        self.first, self.second = _Layer(3 * spectrum.bins, members * width), _Layer(width, width, groups=members)
        self.norm = nn.BatchNorm1d(2 * members * width)
        self.classifier = nn.Linear(2 * members * width, len(self.speakers))

    def encode(self, features: Batch) -> Batch:
        """In training, one embedding a member, in which the others' dimensions are zero. `embed` is their mean."""
        output = super().encode(features)
        if not self.training or self.members == 1:
            return output
        own = torch.eye(self.members, device=output.values.device).repeat_interleave(self.width, dim=1).repeat(1, 2)
        return output.with_values(output.values * own * self.members, output.lengths * self.members)

    def embed(self, features: Batch) -> Tensor:
        centred = features.with_values(features.values - _TYPICAL_LEVEL).masked().values
        padded, count = functional.pad(centred, (0, 0, 1, 1)), centred.shape[1]
        frames = self.first(features.with_values(torch.cat([padded[:, k : k + count] for k in range(3)], dim=2)))
        even = functional.pad(frames.values, (0, 0, 0, count % 2))
        frames = self.second(frames.with_values((even[:, ::2] + even[:, 1::2]) / 2, (frames.lengths + 1) // 2))
        mean, square = (own.sum(dim=1) / frames.lengths[:, None] for own in (frames.values, frames.values.square()))
        pooled = torch.cat([mean, ((square - mean.square()).clamp_min(0) + 1e-5).sqrt()], dim=1)
        normalised = self.norm(pooled.expand(2, -1) if len(pooled) == 1 else pooled)  # it takes no lone row
        return normalised[: len(pooled)] / self.members
