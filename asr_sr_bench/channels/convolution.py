"""Convolution of one clip, so that its batch-mates change no rounding."""

from typing import Any

import numpy as np
import torch
from scipy import fft, signal
from torch import Tensor


def convolved(audio: Tensor, taps: np.ndarray) -> Tensor:
    """(samples + taps - 1,), with a gradient."""
    if audio.is_cpu:
        return _OnHost.apply(audio, taps)
    length = len(audio) + len(taps) - 1
    size = fft.next_fast_len(length, real=True)
    response = torch.fft.rfft(torch.from_numpy(taps).to(audio), size)
    return torch.fft.irfft(torch.fft.rfft(audio, size) * response, size)[:length]


class _OnHost(torch.autograd.Function):
    """By SciPy, since PyTorch plans each FFT of a new length afresh, which costs more than the FFT."""

    @staticmethod
    def forward(ctx: Any, audio: Tensor, taps: np.ndarray) -> Tensor:
        ctx.taps, ctx.convolve = taps, signal.oaconvolve if 20 * len(taps) < len(audio) else signal.fftconvolve
        return torch.from_numpy(ctx.convolve(audio.numpy(force=True), taps))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(ctx.convolve(gradient.numpy(force=True), ctx.taps[::-1], "valid").copy()), None
