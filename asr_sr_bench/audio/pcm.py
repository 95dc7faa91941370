"""The one audio scale: mono, 16 kHz, float in [-1, 1), equal to int16 / 32768."""

import torch
from torch import Tensor

SAMPLE_RATE = 16_000
FULL_SCALE = 32_768
PEAK = 1.0 - 1.0 / FULL_SCALE


def clip(waveforms: Tensor) -> Tensor:
    """Into the range that 16 bits can hold."""
    return waveforms.clamp(-1.0, PEAK)


def to_int16(waveforms: Tensor) -> Tensor:
    """Round to the nearest step and clip, so that +1.0 does not wrap round."""
    return clip(waveforms.detach()).mul_(FULL_SCALE).round_().to(torch.int16)


def quantize(waveforms: Tensor) -> Tensor:
    """The floats that a 16-bit file of `waveforms` reads back as."""
    return (clip(waveforms) * FULL_SCALE).round() / FULL_SCALE
