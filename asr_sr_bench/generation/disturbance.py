"""How much an edit disturbs a listener: the figure behind a PESQ score, and a likeness of it that has gradients."""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from asr_sr_bench.audio.pcm import SAMPLE_RATE

_FRAME, _BANDS, _LOWEST_HZ = 512, 48, 50.0
_ZWICKER, _HEARING_FLOOR = 0.23, 1e-5  # loudness is this power of a band's power, over this share of the mean
_MASKED = 0.15  # of a band's loudness
_ADDED_FLOOR, _ADDED_FROM, _ADDED_UP_TO, _ADDED_WEIGHT = 1e-3, 3.0, 12.0, 0.3
_INTERVAL = 20  # frames


def damage(pesq: float | None) -> float:
    """The squared disturbance behind a wide-band score (ITU-T P.862.2). That of edits far apart roughly adds up."""
    if pesq is None:
        return math.inf
    raw = (3.8224 - math.log(4 / (pesq - 0.999) - 1)) / 1.3669
    return max(4.5 - raw, 0.0) ** 2


class Disturbance:
    """The outline of P.862 for clips aligned with the reference. It only steers, and is not on PESQ's scale."""

    def __init__(self, reference: Tensor) -> None:
        filters = melscale_fbanks(_FRAME // 2 + 1, _LOWEST_HZ, SAMPLE_RATE / 2, _BANDS, SAMPLE_RATE)
        self._filters = filters / filters.sum(dim=0)
        self._filters /= self._power(reference).mean()
        self._reference = self._power(reference)

    def loudness(self, audio: Tensor) -> Tensor:
        """The (frames, bands) loudness of (samples,)."""
        return _loudness(self._power(audio))

    def __call__(self, audio: Tensor) -> Tensor:
        """A clip's disturbance. What is added to a band counts for more than what is taken from it."""
        power = self._power(audio)
        before, after = _loudness(self._reference), _loudness(power)
        heard = ((after - before).abs() - _MASKED * torch.minimum(before, after)).relu()
        growth = (((power + _ADDED_FLOOR) / (self._reference + _ADDED_FLOOR)) ** 1.2).clamp(max=_ADDED_UP_TO)
        added = heard * growth * torch.sigmoid(2 * (growth - _ADDED_FROM))
        return _over_time(heard.norm(dim=1) / math.sqrt(_BANDS)) + _ADDED_WEIGHT * _over_time(added.mean(dim=1))

    def _power(self, audio: Tensor) -> Tensor:
        spectrum = torch.stft(audio, _FRAME, _FRAME // 2, window=torch.hann_window(_FRAME), return_complex=True).T
        return (spectrum.real.square() + spectrum.imag.square()) @ self._filters


def _loudness(power: Tensor) -> Tensor:
    return (power + _HEARING_FLOOR) ** _ZWICKER


def _over_time(frames: Tensor) -> Tensor:
    """The worst frames rule each third of a second, and those intervals add up as squares."""
    intervals = functional.pad(frames.double(), (0, _INTERVAL)).unfold(0, _INTERVAL, _INTERVAL // 2)
    return intervals.norm(6, dim=1).norm().float()
