"""Impulse responses of rooms: what part of a recording is one, and how reverberant it is."""

from pathlib import Path

import numpy as np

from asr_sr_bench.audio.io import AudioError, read_microphone
from asr_sr_bench.audio.pcm import SAMPLE_RATE

_LONGEST = 2 * SAMPLE_RATE
LEAD = SAMPLE_RATE // 1000
"""The samples of a prepared response that come before its direct sound."""
_EARLY = LEAD + SAMPLE_RATE // 20
_BLOCK = SAMPLE_RATE // 100
_FEWEST_BLOCKS = 10  # a shorter response, such as a loudspeaker's, is too short to show a decay or a floor
_LATEST_PEAK = SAMPLE_RATE // 4
_LEAST_DECAY_DB = 15
_MOST_RISE_DB = 6
_HARMLESS_DB = -30  # below the loudest part, a late echo or a click does not count as a rise
_NEAR_FLOOR_DB = 3


def read_response(path: Path) -> np.ndarray:
    """One microphone's response, without the noise that follows it, as `prepared` gives it.

    Raises `AudioError` for a file that is none. For example, `rt60_of(read_response(Path("hall.wav")))`.
    """
    samples = read_microphone(path).numpy()
    if not samples.any():
        raise AudioError(path, "is silent, so it is no room's impulse response")
    response = np.trim_zeros(samples[_onset(samples) :], "b")
    blocks = len(response) // _BLOCK
    if blocks < _FEWEST_BLOCKS:
        return prepared(response)
    power = np.square(response[: blocks * _BLOCK], dtype=float).reshape(blocks, _BLOCK).mean(axis=1)
    if not _decays(power):
        raise AudioError(path, "does not decay from its start, so it is a noise and no room's impulse response")
    floor = _start_of_floor(power)
    return prepared(response if floor is None else response[: floor * _BLOCK])


def prepared(response: np.ndarray) -> np.ndarray:
    """A response from 1 ms before its first sample at a tenth of its peak, for 2 s at most, at unit norm.

    >>> prepared(np.array([3.0, 4.0, 0.0]))
    array([0.6, 0.8], dtype=float32)
    """
    start = _onset(response)
    response = np.trim_zeros(response[start : start + _LONGEST], "b")
    return (response / np.linalg.norm(response)).astype(np.float32)


def _onset(response: np.ndarray) -> int:
    size = np.abs(response)
    return max(0, int(np.argmax(size >= 0.1 * size.max())) - LEAD)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 1e-30))


def _decays(power: np.ndarray) -> bool:
    """Whether the blocks' power peaks early, ends far lower, and never swells again."""
    tenths = _decibels(np.array([part.mean() for part in np.array_split(power, 10)]))
    peaks_early = power.argmax() * _BLOCK <= _LATEST_PEAK
    ends_lower = tenths[-1] <= _decibels(power.max()) - _LEAST_DECAY_DB
    falling = np.maximum(tenths[tenths.argmax() :] - tenths.max(), _HARMLESS_DB)
    swells = (falling - np.minimum.accumulate(falling)).max() > _MOST_RISE_DB
    return bool(peaks_early and ends_lower and not swells)


def _start_of_floor(power: np.ndarray) -> int | None:
    """The block at which the decay sinks into steady noise, or None if it decays to its end."""
    peak = int(power.argmax())
    levels = _decibels(power)
    floor = np.median(levels[-len(levels) // 4 :])
    # Over 50 ms, so that a gap between two early reflections does not pass for the floor.
    ahead = _decibels(np.convolve(power, np.ones(5) / 5)[4:])
    start = peak + 1 + int(np.argmax(ahead[peak + 1 :] <= floor + _NEAR_FLOOR_DB))
    if len(levels) - start < _FEWEST_BLOCKS:
        return None
    earlier, later = np.array_split(levels[start:], 2)
    decay_rate = (levels[peak] - floor) / (start - peak)
    tail_rate = (np.median(earlier) - np.median(later)) / len(earlier)
    return start if tail_rate < decay_rate / 4 else None


def rt60_of(response: np.ndarray) -> float:
    """In seconds: a line through the Schroeder decay from -5 to -25 dB."""
    remaining = np.square(response[::-1], dtype=float).cumsum()[::-1]
    decay = 10 * np.log10(remaining / remaining[0])
    times = np.flatnonzero((decay <= -5) & (decay >= -25))
    return float(-60 / min(np.polyfit(times, decay[times], 1)[0], -1e-9) / SAMPLE_RATE) if len(times) > 1 else 0.0


def c50_of(response: np.ndarray) -> float:
    """In dB: the energy of the first 50 ms over the rest."""
    energy = np.square(response, dtype=float)
    return float(10 * np.log10(energy[:_EARLY].sum() / max(energy[_EARLY:].sum(), 1e-12)))
