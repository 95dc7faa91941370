"""How far added noise rises above what the speech masks (Qin et al., 2019, arXiv:1903.10346)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.records import Record

WINDOW, _HOP = 2048, 512
_PEAK_DB = 96.0
_HERTZ = np.arange(WINDOW // 2 + 1) * SAMPLE_RATE / WINDOW
_BARK = 13 * np.arctan(0.00076 * _HERTZ) + 3.5 * np.arctan((_HERTZ / 7500) ** 2)
_KILOHERTZ = np.maximum(_HERTZ, 20) / 1000
_QUIET_DB = 3.64 * _KILOHERTZ**-0.8 - 6.5 * np.exp(-0.6 * (_KILOHERTZ - 3.3) ** 2) + 0.001 * _KILOHERTZ**4 - 12
_QUIET_DB[_HERTZ < 20] = -np.inf


def _power(waveform: Tensor) -> Tensor:
    """(frames, bins). The parts are squared, since a magnitude has no gradient at 0."""
    window = torch.hann_window(WINDOW, dtype=waveform.dtype, device=waveform.device)
    spectra = torch.fft.rfft(waveform.unfold(0, WINDOW, _HOP) * window) / WINDOW
    return (8 / 3 * (spectra.real.square() + spectra.imag.square())).clamp_min(1e-20)


@dataclass(frozen=True)
class Masking:
    """The threshold of one clean utterance.

    >>> tone = torch.sin(2 * torch.pi * 1000 * torch.arange(4096, dtype=torch.float64) / 16000)
    >>> round(10 * Masking.of(tone).threshold[0, 128].log10().item(), 1)
    89.4

    Attributes:
        threshold: (frames, bins), in power.
        scale: what puts the utterance's peak at 96 dB.
    """

    threshold: Tensor
    scale: float

    @classmethod
    def of(cls, clean: Tensor) -> Self | None:
        """The threshold of (samples,), or None for silence or for less than one frame."""
        if len(clean) < WINDOW or not clean.any():
            return None
        power = _power(clean.detach().cpu().double()).numpy()
        scale = float(10 ** (_PEAK_DB / 10) / power.max())
        return cls(torch.from_numpy(np.stack([_frame_threshold(frame) for frame in scale * power])).to(clean), scale)

    def loss(self, noise: Tensor) -> Tensor:
        """The mean power by which the noise exceeds the threshold. It has a gradient."""
        return (self.scale * _power(noise) - self.threshold).relu().mean()

    def measures(self, noise: Tensor) -> Record:
        power = self.scale * _power(noise)
        above = power > self.threshold
        excess = 10 * (power[above] / self.threshold[above].clamp_min(1e-20)).log10()
        return {
            "masking_loss": self.loss(noise).item(),
            "audible_share": above.double().mean().item(),
            "audible_excess_db": excess.mean().item() if len(excess) else None,
        }


def masking_measures(clean: Tensor, noise: Tensor) -> Record:
    """A record's columns for how audible the noise is under the clean audio, or None where that is undefined."""
    masking = Masking.of(clean)
    if masking is None:
        return {"masking_loss": None, "audible_share": None, "audible_excess_db": None}
    return masking.measures(noise)


def _frame_threshold(power: np.ndarray) -> np.ndarray:
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
    levels = 10 * np.log10(power[peaks - 1] + power[peaks] + power[peaks + 1])
    heard = levels > _QUIET_DB[peaks]
    maskers: list[tuple[float, float]] = []
    for bark, level in zip(_BARK[peaks[heard]].tolist(), levels[heard].tolist(), strict=True):
        if not maskers or bark - maskers[-1][0] >= 0.5:
            maskers.append((bark, level))
        elif level > maskers[-1][1]:
            maskers[-1] = bark, level
    barks, levels = np.array(maskers).reshape(-1, 2).T[:, :, None]
    distance = _BARK - barks
    slope = np.where(distance <= 0, 27, -27 + 0.37 * np.maximum(levels - 40, 0))
    spread = levels - 6.025 - 0.275 * barks + slope * distance
    return 10 ** (_QUIET_DB / 10) + (10 ** (spread / 10)).sum(axis=0)
