"""AudioNet, the one-dimensional convolutional speaker classifier of SEC4SR."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch, length_mask
from asr_sr_bench.errors import require
from asr_sr_bench.features.log_mel import BANDS, LogMel
from asr_sr_bench.models.base import SpeakerModel

EMBEDDING = 32


class _Block(nn.Sequential):
    """A convolution over time and a BatchNorm that never sees padding, on (batch, frames, channels)."""

    def weights(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """As (out, in, taps) and (out,)."""
        return weight, bias

    def normalise(self, frames: Tensor) -> Tensor:
        return self[1](frames)

    def _folded(self) -> tuple[Tensor, Tensor]:
        """Outside training BatchNorm is an affine map, which folds into the convolution."""
        convolution: Any = self[0]
        norm: Any = self[1]
        if self.training:
            return convolution.weight, convolution.bias
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight = convolution.weight * scale.view(-1, *[1] * (convolution.weight.dim() - 1))
        return weight, (convolution.bias - norm.running_mean) * scale + norm.bias

    def forward(self, frames: Tensor, valid: Tensor | None = None) -> Tensor:
        """`valid` marks the output frames that count, or is None when all do. The others come out as zero."""
        convolution: Any = self[0]
        weight, bias = self.weights(*self._folded())
        image = functional.conv2d(_as_image(frames), weight[:, :, None], bias, padding=(0, convolution.padding[-1]))
        frames = _as_frames(image)
        if not self.training:
            return _masked(frames, valid)
        if valid is None:
            return self.normalise(frames.flatten(0, 1)).view(frames.shape)
        return torch.zeros_like(frames).index_put((valid,), self.normalise(frames[valid]))


class _ImageBlock(_Block):
    """A 5×5 convolution over the one-channel image of bands and frames."""

    def weights(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """As a banded convolution over time."""
        bands = torch.arange(BANDS, device=weight.device)
        offset = bands - bands[:, None] + 2
        return weight[0, 0][offset.clamp(0, 4)] * ((offset >= 0) & (offset <= 4))[:, :, None], bias.expand(BANDS)

    def normalise(self, frames: Tensor) -> Tensor:
        return self[1](frames.reshape(1, 1, -1, BANDS)).view(frames.shape)


def _block(inputs: int, outputs: int, padding: int = 1) -> _Block:
    return _Block(nn.Conv1d(inputs, outputs, 3, padding=padding), nn.BatchNorm1d(outputs))


class AudioNet(SpeakerModel):
    """Its one feature stage is the log-mel map; its embedding is the last layer's maximum over time."""

    def __init__(self, speakers: Sequence[str], noise_floor: float = 0.0) -> None:
        super().__init__(speakers)
        require(noise_floor >= 0, f"noise_floor must not be negative, got {noise_floor}")
        self.stages["original"] = LogMel(noise_floor)
        self.conv1 = _ImageBlock(nn.Conv2d(1, 1, 5, padding=2), nn.BatchNorm2d(1))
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
        frames, lengths = features.values, features.lengths
        frames = self.conv1(frames, _valid(lengths, frames.shape[1]))
        for blocks in ([self.conv2], [self.conv3, self.conv4, self.conv5], [self.conv6, self.conv7]):
            valid = _valid(lengths, frames.shape[1])
            for block in blocks:
                frames = block(frames, valid).relu()
            frames, lengths = _halve(frames, lengths)
        # The last convolution needs three frames: one is repeated three times, two twice.
        tiled = torch.arange(max(frames.shape[1], 4), device=lengths.device) % lengths[:, None]
        frames = frames.gather(1, tiled[:, :, None].expand(-1, -1, frames.shape[2]))
        lengths = torch.where(lengths == 2, 4, lengths.clamp_min(3))
        return self.conv8(frames, _valid(lengths - 2, frames.shape[1] - 2)).relu().max(dim=1).values


def _as_image(frames: Tensor) -> Tensor:
    """(batch, channels, 1, frames). As a channels-last image of height 1, the frames need no copying."""
    return frames.contiguous()[:, None].permute(0, 3, 1, 2)


def _as_frames(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def _valid(lengths: Tensor, width: int) -> Tensor | None:
    return None if lengths.is_cpu and int(lengths.min()) == width else length_mask(lengths, width)


def _masked(frames: Tensor, valid: Tensor | None) -> Tensor:
    return frames if valid is None else frames * valid[:, :, None]


def _halve(frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Max-pool by 2. An odd last frame is dropped, unless it is the only one."""
    if frames.shape[1] > 1:
        frames = _as_frames(functional.max_pool2d(_as_image(frames), (1, 2)))
    lengths = (lengths // 2).clamp_min(1)
    valid = _valid(lengths, frames.shape[1])
    return _masked(frames, valid), lengths
