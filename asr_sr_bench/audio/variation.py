"""Changes of speed and tone. Drawn at random, they let a few recordings stand for many in a training."""

import math

import numpy as np
import soxr
from scipy import fft

from asr_sr_bench.audio.pcm import SAMPLE_RATE

_RIPPLES = 6
_FIRST_RIPPLE_DB = 4.0  # its deviation; the later ones are smaller


def random_speed(most: float, generator: np.random.Generator) -> float:
    """From 1 / `most` to `most`, and as often slower as faster."""
    return float(most ** generator.uniform(-1, 1))


def samples_to_play(length: int, speed: float) -> int:
    """How many samples last for at least `length` at this speed."""
    return math.ceil(length * speed) + 1


def at_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    """Played faster or slower, so that the pitch changes too.

    >>> len(at_speed(np.zeros(1000, np.float32), 1.25))
    800
    """
    return soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)


def coloured(samples: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Through a smooth random equaliser, as through another microphone. The level and the timing stay."""
    size = fft.next_fast_len(len(samples), real=True)
    spectrum = fft.rfft(samples, size)
    pitches = np.sqrt(np.linspace(0, 1, len(spectrum), dtype=np.float32))  # so that the low band has more ripples
    orders = np.arange(1, _RIPPLES + 1, dtype=np.float32)
    depths_db = generator.standard_normal(_RIPPLES, np.float32) * _FIRST_RIPPLE_DB / np.sqrt(orders)
    gains_db = depths_db @ np.cos(math.pi * orders[:, None] * pitches)
    filtered = fft.irfft(spectrum * 10 ** (gains_db / 20), size)[: len(samples)]
    return filtered * (np.linalg.norm(samples) / np.maximum(np.linalg.norm(filtered), 1e-12))
