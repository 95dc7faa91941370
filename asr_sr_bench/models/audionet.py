"""AudioNet, the one-dimensional convolutional speaker classifier of SEC4SR."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.features.log_mel import BANDS, LogMel
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.models.padding import batch_norm

EMBEDDING = 32


class _Block(nn.Sequential):
    """A convolution over time and a BatchNorm that never sees padding, on (batch, frames, channels)."""

    def weights(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """As (out, in, taps) and (out,)."""
        return weight, bias

    def _folded(self) -> tuple[Tensor, Tensor]:
        """Outside training BatchNorm is an affine map, which folds into the convolution."""
        convolution: Any = self[0]
        norm: Any = self[1]
        if self.training:
            return convolution.weight, convolution.bias
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight = convolution.weight * scale.view(-1, *[1] * (convolution.weight.dim() - 1))
        return weight, (convolution.bias - norm.running_mean) * scale + norm.bias

    def forward(self, frames: Batch) -> Batch:
        convolution: Any = self[0]
        weight, bias = self.weights(*self._folded())
        padding = (0, convolution.padding[-1])
        values = _as_frames(functional.conv2d(_as_image(frames.values), weight[:, :, None], bias, padding=padding))
        lost = frames.values.shape[1] - values.shape[1]
        frames = frames.with_values(values, frames.lengths - lost)
        return batch_norm(self[1], frames) if self.training else frames.masked()


class _ImageBlock(_Block):
    """A 5×5 convolution over the one-channel image of bands and frames."""

    def weights(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """As a banded convolution over time."""
        bands = torch.arange(BANDS, device=weight.device)
        offset = bands - bands[:, None] + 2
        return weight[0, 0][offset.clamp(0, 4)] * ((offset >= 0) & (offset <= 4))[:, :, None], bias.expand(BANDS)


class _ImageNorm(nn.BatchNorm2d):
    """Takes (frames, bands) as an image of one channel."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[None, None])[0, 0]


def _block(inputs: int, outputs: int, padding: int = 1) -> _Block:
    return _Block(nn.Conv1d(inputs, outputs, 3, padding=padding), nn.BatchNorm1d(outputs))


class AudioNet(SpeakerModel):
    """A convolutional classifier of `speakers` on a log-mel map. It embeds by the last layer's maximum over time."""

    def __init__(self, speakers: Sequence[str], noise_floor: float = 0.0) -> None:
        super().__init__(speakers)
        require(noise_floor >= 0, f"noise_floor must not be negative, got {noise_floor}")
        self.stages["original"] = LogMel(noise_floor)
        self.conv1 = _ImageBlock(nn.Conv2d(1, 1, 5, padding=2), _ImageNorm(1))
        self.conv2 = _block(BANDS, 64)
        self.conv3 = _block(64, 128)
        self.conv4 = _block(128, 128)
        self.conv5 = _block(128, 128)
        self.conv6 = _block(128, 128)
        self.conv7 = _block(128, 64)
        self.conv8 = _block(64, EMBEDDING, padding=0)
        self.classifier = nn.Linear(EMBEDDING, len(self.speakers))

    def rows_per_pass(self, samples: int) -> int:
        """Its layers are so small that a short pass is mostly overhead."""
        return max(1, 200 * SAMPLE_RATE // samples)

    def embed(self, features: Batch) -> Tensor:
        frames = self.conv1(features)
        for blocks in ([self.conv2], [self.conv3, self.conv4, self.conv5], [self.conv6, self.conv7]):
            for block in blocks:
                frames = block(frames)
                frames = frames.with_values(frames.values.relu())
            frames = _halved(frames)
        return self.conv8(_at_least_three(frames)).values.relu().max(dim=1).values


def _as_image(frames: Tensor) -> Tensor:
    """(batch, channels, 1, frames). As a channels-last image of height 1, the frames need no copying."""
    return frames.contiguous()[:, None].permute(0, 3, 1, 2)


def _as_frames(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def _halved(frames: Batch) -> Batch:
    """Max-pooled by 2. An odd last frame is dropped, unless it is the only one."""
    if frames.values.shape[1] == 1:
        return frames
    pooled = _as_frames(functional.max_pool2d(_as_image(frames.values), (1, 2)))
    return frames.with_values(pooled, (frames.lengths // 2).clamp_min(1)).masked()


def _at_least_three(frames: Batch) -> Batch:
    """The last convolution needs three frames: one is repeated three times, and two twice."""
    values, lengths = frames.values, frames.lengths
    tiled = torch.arange(max(values.shape[1], 4), device=lengths.device) % lengths[:, None]
    values = values.gather(1, tiled[:, :, None].expand(-1, -1, values.shape[2]))
    return frames.with_values(values, torch.where(lengths == 2, 4, lengths.clamp_min(3)))
