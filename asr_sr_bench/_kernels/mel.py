"""Waveform to mel power on the CPU, in float32 and for windows of 1,024 samples, with a hand-written adjoint.

A block of frames goes from the samples to the bands without leaving the cache. The adjoint makes each block's spectrum
again, so that only the waveforms are kept.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from asr_sr_bench._kernels import mel_loops
from asr_sr_bench._kernels.mel_loops import BLOCK, LANES, SIZE


def plain_mel_power(
    waveforms: Tensor, lengths: Tensor, window: Tensor, filters: Tensor, hop: int, emphasis: float
) -> Tensor:
    """The formula of `MelPower`, for any device. It leaves the padding's frames as they fall."""
    emphasised = waveforms[:, 1:] - emphasis * waveforms[:, :-1]
    last, margin = lengths[:, None] - 2, len(window) // 2
    places = torch.arange(-margin, emphasised.shape[1] + margin, device=last.device)
    mirrored = emphasised.gather(1, (last - (last - places.abs()).abs()).clamp_min(0))
    spectrum = torch.fft.rfft(mirrored.unfold(1, len(window), hop) * window)
    return (spectrum.real.square() + spectrum.imag.square()) @ filters.T


class MelPower(torch.autograd.Function):
    """(batch, samples) to (batch, frames, bands); zero past each utterance's last frame."""

    @staticmethod
    def forward(
        ctx: Any, waveforms: Tensor, lengths: Tensor, window: Tensor, filters: Tensor, hop: int, emphasis: float
    ) -> Tensor:
        assert len(window) == SIZE and hop % LANES == 0, "the compiled loops check no bounds"
        if lengths.min() - 1 <= SIZE // 2:
            raise ValueError(f"{int(lengths.min())} samples are too few for a window of {SIZE}")
        weights = filters.numpy()
        ctx.front = mel_loops.Front(window.numpy(), weights, _spans(weights), _spans(weights.T), hop, emphasis)
        ctx.save_for_backward(waveforms, lengths)
        power = waveforms.new_zeros(len(waveforms), (waveforms.shape[1] - 1) // hop + 1, len(filters))
        room = _room(waveforms.shape[1], hop)
        for row, samples in enumerate(_rows(waveforms, lengths)):
            mel_loops.forward(samples, ctx.front, room, power.numpy()[row])
        return power

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None, None, None]:
        waveforms, lengths = ctx.saved_tensors
        gradient, bands = upstream.new_empty(waveforms.shape), upstream.contiguous().numpy()
        room = _room(waveforms.shape[1], ctx.front.hop)
        for row, samples in enumerate(_rows(waveforms, lengths)):
            mel_loops.backward(samples, ctx.front, room, bands[row], gradient.numpy()[row])
        return gradient, None, None, None, None, None


def _rows(waveforms: Tensor, lengths: Tensor) -> list[np.ndarray]:
    return [row[:length] for row, length in zip(waveforms.detach().contiguous().numpy(), lengths.tolist(), strict=True)]


def _spans(weights: np.ndarray) -> np.ndarray:
    """(rows, 2): from each row's first weight to past its last."""
    used = weights > 0
    return np.stack([used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)], axis=1)


def _room(samples: int, hop: int) -> mel_loops.Room:
    """PyTorch's memory, unlike NumPy's, starts at a cache line."""
    signal = mel_loops.signal_size(samples, hop)
    return mel_loops.Room(*(torch.empty(size, dtype=torch.float32).numpy() for size in (BLOCK, BLOCK, *[signal] * 3)))
