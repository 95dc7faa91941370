"""Waveform to mel power on the CPU, with a hand-written adjoint.

Everything between the FFTs is fused into one compiled pass, a block of frames at a time so that it stays in the cache.
The adjoint of power -> mel -> STFT is one inverse real FFT and an overlap-add.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

BLOCK = 128
_compiled = numba.njit(cache=True, nogil=True, fastmath=True)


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
        samples, taper, weights = waveforms.detach().contiguous().numpy(), window.numpy(), filters.numpy()
        power = waveforms.new_zeros(len(waveforms), (waveforms.shape[1] - 1) // hop + 1, len(filters))
        bands, spans, frames = power.numpy(), _spans(weights), window.new_empty(BLOCK, len(window))
        ctx.spectra, ctx.constants = [], (waveforms.shape, lengths.tolist(), taper, weights, spans, hop, emphasis)
        for row, length in enumerate(lengths.tolist()):
            if length - 1 <= len(taper) // 2:
                raise ValueError(f"{length} samples are too few for a window of {len(taper)}")
            signal, count = _emphasise(samples[row, :length], len(taper) // 2, emphasis), (length - 1) // hop + 1
            ctx.spectra.append([])
            for start in range(0, count, BLOCK):
                block = frames[: min(BLOCK, count - start)]
                _frame(signal[start * hop :], taper, hop, block.numpy())
                spectrum = torch.fft.rfft(block).numpy().view(taper.dtype)
                _to_bands(spectrum, weights, spans, bands[row, start:])
                if ctx.needs_input_grad[0]:
                    ctx.spectra[row].append(spectrum)
        return power

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None, None, None]:
        shape, lengths, taper, weights, spans, hop, emphasis = ctx.constants
        gradient, bands = upstream.new_zeros(shape), upstream.contiguous().numpy()
        scaled = upstream.new_empty(BLOCK, weights.shape[1], 2)
        for row, length in enumerate(lengths):
            signal = np.zeros(length - 1 + len(taper), taper.dtype)
            for index, spectrum in enumerate(ctx.spectra[row]):
                block, start = scaled[: len(spectrum)], index * BLOCK
                _from_bands(spectrum, weights, spans, bands[row, start:], block.numpy().reshape(spectrum.shape))
                frames = torch.fft.irfft(torch.view_as_complex(block), norm="forward")
                _overlap_add(frames.numpy(), taper, hop, signal[start * hop :])
            _emphasise_adjoint(signal, len(taper) // 2, emphasis, gradient.numpy()[row, :length])
        return gradient, None, None, None, None, None


def _spans(weights: np.ndarray) -> np.ndarray:
    """(bands, 2): the bins from each filter's first to past its last."""
    used = weights > 0
    return np.stack([used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)], axis=1)


@_compiled
def _emphasise(samples: np.ndarray, margin: int, emphasis: float) -> np.ndarray:
    count, factor = len(samples) - 1, samples.dtype.type(emphasis)
    signal = np.empty(count + 2 * margin, samples.dtype)
    inner, later = signal[margin:], samples[1:]
    for n in range(count):
        inner[n] = later[n] - factor * samples[n]
    for n in range(1, margin + 1):
        signal[margin - n] = inner[n]
        inner[count - 1 + n] = inner[count - 1 - n]
    return signal


@_compiled
def _emphasise_adjoint(signal: np.ndarray, margin: int, emphasis: float, samples: np.ndarray) -> None:
    count, factor = len(samples) - 1, samples.dtype.type(emphasis)
    inner, later = signal[margin:], samples[1:]
    for n in range(1, margin + 1):
        inner[n] += signal[margin - n]
        inner[count - 1 - n] += inner[count - 1 + n]
    for n in range(count):
        later[n] = inner[n]
    for n in range(count):
        samples[n] -= factor * inner[n]


@_compiled
def _frame(signal: np.ndarray, taper: np.ndarray, hop: int, frames: np.ndarray) -> None:
    for t in range(len(frames)):
        source, frame = signal[t * hop :], frames[t]
        for n in range(len(taper)):
            frame[n] = source[n] * taper[n]


@_compiled
def _overlap_add(frames: np.ndarray, taper: np.ndarray, hop: int, signal: np.ndarray) -> None:
    for t in range(len(frames)):
        target, frame = signal[t * hop :], frames[t]
        for n in range(len(taper)):
            target[n] += frame[n] * taper[n]


@_compiled
def _to_bands(spectrum: np.ndarray, weights: np.ndarray, spans: np.ndarray, bands: np.ndarray) -> None:
    """`spectrum` holds real and imaginary parts side by side."""
    power = np.empty(weights.shape[1], weights.dtype)
    for t in range(len(spectrum)):
        parts = spectrum[t]
        for k in range(len(power)):
            power[k] = parts[2 * k] * parts[2 * k] + parts[2 * k + 1] * parts[2 * k + 1]
        for band in range(len(weights)):
            total = weights.dtype.type(0)
            for k in range(np.uint64(spans[band, 0]), np.uint64(spans[band, 1])):
                total += weights[band, k] * power[k]
            bands[t, band] = total


@_compiled
def _from_bands(
    spectrum: np.ndarray, weights: np.ndarray, spans: np.ndarray, bands: np.ndarray, scaled: np.ndarray
) -> None:
    """The spectrum whose unnormalised inverse real FFT is the gradient of each frame."""
    gain = np.empty(weights.shape[1], weights.dtype)
    for t in range(len(spectrum)):
        gain[:] = 0
        for band in range(len(weights)):
            upstream = bands[t, band]
            for k in range(np.uint64(spans[band, 0]), np.uint64(spans[band, 1])):
                gain[k] += weights[band, k] * upstream
        # The inverse real FFT counts every bin twice but these two, and the square's derivative wants all twice.
        gain[0] *= 2
        gain[-1] *= 2
        parts, target = spectrum[t], scaled[t]
        for k in range(len(gain)):
            target[2 * k] = gain[k] * parts[2 * k]
            target[2 * k + 1] = gain[k] * parts[2 * k + 1]
