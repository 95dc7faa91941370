"""Waveform to mel power on the CPU, in float32 and for windows of 1,024 samples, with a hand-written adjoint.

A block of frames goes from the samples to the bands without leaving the cache. The adjoint makes each block's spectrum
again, so that only the waveforms are kept.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from asr_sr_bench._kernels import mel_loops
from asr_sr_bench._kernels.mel_loops import BLOCK, LANES, SIZE
from asr_sr_bench._kernels.threads import share_rows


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
        ctx.front = mel_loops.Front(window.numpy(), *_pairs(filters.numpy()), hop, emphasis)
        ctx.save_for_backward(waveforms, lengths)
        power = waveforms.new_zeros(len(waveforms), (waveforms.shape[1] - 1) // hop + 1, len(filters))
        _each_row(mel_loops.forward, waveforms, lengths, ctx.front, power)
        return power

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None, None, None]:
        waveforms, lengths = ctx.saved_tensors
        gradient = upstream.new_empty(waveforms.shape)
        _each_row(mel_loops.backward, waveforms, lengths, ctx.front, upstream.contiguous(), gradient)
        return gradient, None, None, None, None, None


def _each_row(
    loop: Callable[..., None], waveforms: Tensor, lengths: Tensor, front: mel_loops.Front, *others: Tensor
) -> None:
    samples, sizes = waveforms.detach().contiguous().numpy(), lengths.tolist()
    arrays = [other.numpy() for other in others]

    def work(share: slice) -> None:
        room = _room(samples.shape[1], front.hop)
        for row in range(share.start, share.stop):
            loop(samples[row, : sizes[row]], front, room, *(array[row] for array in arrays))

    share_rows(work, len(sizes))


def _pairs(filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each bin, the lower of the two filters over it, and their weights."""
    lower = (filters > 0).argmax(axis=0).clip(max=len(filters) - 2)
    weights = np.take_along_axis(filters.T, lower[:, None] + np.arange(2), axis=1)
    assert np.count_nonzero(weights) == np.count_nonzero(filters), "only neighbouring filters may overlap"
    return lower, weights


def _room(samples: int, hop: int) -> mel_loops.Room:
    """PyTorch's memory, unlike NumPy's, starts at a cache line."""
    signal = mel_loops.signal_size(samples, hop)
    return mel_loops.Room(*(torch.empty(size, dtype=torch.float32).numpy() for size in (BLOCK, *[signal] * 3)))
