"""Changing the duration, pitch and energy of speech along its length, by waveform-similarity overlap-add."""

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import quantize

_HOP = 160
_REACH = 100  # samples by which a grain may move to match the last one: half a period at 80 Hz


def restyle(waveform: Tensor, duration: np.ndarray, pitch: np.ndarray, energy: np.ndarray) -> Tensor:
    """(samples,) of another length, exact in 16 bits. Factors of 1 change nothing. Formants move with the pitch.

    Args:
        duration, pitch, energy: (rows,) of positive factors, spread evenly over the clip; energy scales amplitude.
    """
    source, span = waveform.numpy().astype(np.float64), np.arange(-_HOP, _HOP)
    times, knots = np.arange(len(source)), np.linspace(0, len(source), len(duration))
    window, shifts = 0.5 + 0.5 * np.cos(np.pi * span / _HOP), np.arange(-_REACH, _REACH + 1)

    def read(places: np.ndarray) -> np.ndarray:
        return np.interp(places, times, source, left=0.0, right=0.0)

    grains: list[np.ndarray] = []
    place, sequel = 0.0, np.zeros(2 * _HOP)
    while place < len(source) + _HOP:
        stretch, step, gain = (np.interp(place, knots, factors) for factors in (duration, pitch, energy))
        nearby = read(place + step * np.arange(-_HOP - _REACH, _HOP + _REACH))
        options = np.lib.stride_tricks.sliding_window_view(nearby, 2 * _HOP)
        best = int((np.square(options - sequel).sum(axis=1) + 1e-12 * np.abs(shifts)).argmin()) if grains else _REACH
        grains.append(gain * window * options[best])
        sequel = read(place + step * (shifts[best] + _HOP + span))
        place += _HOP / stretch
    halves = np.array(grains)
    output = (halves[:-1, _HOP:] + halves[1:, :_HOP]).ravel()
    overshoot = (place - _HOP / stretch - len(source)) * stretch
    return quantize(torch.from_numpy(output[: len(output) - max(0, round(overshoot))]).float())
