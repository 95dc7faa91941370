"""How late a codec's output is. That differs between builds and settings, so it is measured."""

from functools import cache

import numpy as np

from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE
from asr_sr_bench.defenses.encoders import Encoder

_LONGEST = 4096
_SMOOTHING = 129
_NEARBY = 96
_LEAST_ENVELOPE_MATCH = 0.6
_LEAST_WAVEFORM_MATCH = 0.4


@cache
def delay_of(encoder: Encoder) -> int:
    """In samples, measured once a process."""
    probe = _probe()
    return measure_delay(probe / FULL_SCALE, encoder.round_trip([probe])[0], encoder.name)


def measure_delay(sent: np.ndarray, received: np.ndarray, name: str) -> int:
    """The lag, from 0 to 4095 samples, at which the envelopes match best.

    The waveforms then refine it to the sample, unless the codec is a vocoder, which does not keep the waveform.
    """
    envelopes = _match(_envelope(sent), _envelope(received))
    coarse = int(envelopes.argmax())
    if not envelopes[coarse] >= _LEAST_ENVELOPE_MATCH:
        raise RuntimeError(f'what comes back from "{name}" does not resemble what went in: the codec is broken')
    first = max(0, coarse - _NEARBY)
    # Differencing plays down the low frequencies, whose phase a speech codec's high-pass filter shifts.
    waveforms = _match(np.diff(sent), np.diff(received))[first : coarse + _NEARBY]
    return first + int(waveforms.argmax()) if waveforms.max() >= _LEAST_WAVEFORM_MATCH else coarse


def _probe() -> np.ndarray:
    """About 1.5 s of int16: vowel-like bursts of uneven lengths and gliding pitches, then silence."""
    parts = []
    harmonics = np.arange(1, 15)[:, None]
    for samples, start_hz, end_hz, gap in (
        (1500, 110, 150, 700),
        (2600, 210, 160, 1300),
        (900, 130, 100, 500),
        (3300, 150, 230, 1000),
        (1200, 190, 240, 1700),
        (2100, 140, 105, _LONGEST),
    ):
        phase = 2 * np.pi * np.linspace(start_hz, end_hz, samples).cumsum() / SAMPLE_RATE
        voice = (np.sin(harmonics * phase) / harmonics).sum(axis=0)
        parts += [voice * np.sqrt(np.hanning(samples)), np.zeros(gap)]
    return (np.concatenate(parts) * 0.15 * FULL_SCALE).round().astype(np.int16)


def _envelope(samples: np.ndarray) -> np.ndarray:
    envelope = np.convolve(np.abs(samples), np.hanning(_SMOOTHING), mode="same")
    return envelope - envelope.mean()


def _match(early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """The normalised cross-correlation at each lag."""
    size = 1 << (max(len(early), len(late)) + _LONGEST).bit_length()
    products = np.fft.irfft(np.fft.rfft(late, size) * np.fft.rfft(early, size).conj())[:_LONGEST]
    return products / max(float(np.linalg.norm(early) * np.linalg.norm(late)), 1e-12)
