"""Plain traits of a clip, by which a corpus's spoofs may differ from its bona fide speech by accident."""

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE

_FRAME = SAMPLE_RATE // 50
_SILENT_DB = 30
_IN_THE_BAND = 0.999


def speech_span(waveform: Tensor) -> tuple[int, int]:
    """The samples that are left without the 20 ms frames at each end that lie 30 dB under the loudest.

    >>> speech_span(torch.cat([torch.zeros(640), torch.ones(960), torch.zeros(100)]))
    (640, 1600)
    """
    energies = functional.pad(waveform, (0, -len(waveform) % _FRAME)).view(-1, _FRAME).square().sum(dim=1)
    loud = (energies >= energies.max() * 10 ** (-_SILENT_DB / 10)).nonzero()[:, 0]
    return int(loud[0]) * _FRAME, min(int(loud[-1] + 1) * _FRAME, len(waveform))


def rms(waveform: Tensor) -> float:
    return waveform.square().mean().sqrt().item()


def traits_of(waveform: Tensor) -> dict[str, float]:
    """By their names in words. The bandwidth is the frequency under which 99.9% of the energy lies."""
    start, end = speech_span(waveform)
    frames = functional.pad(waveform, (0, -len(waveform) % _FRAME)).view(-1, _FRAME) * torch.hann_window(_FRAME)
    energy = torch.fft.rfft(frames).abs().square().sum(dim=0).cumsum(dim=0)
    return {
        "duration": len(waveform) / SAMPLE_RATE,
        "leading silence": start / SAMPLE_RATE,
        "trailing silence": (len(waveform) - end) / SAMPLE_RATE,
        "rms level": float(f"{rms(waveform):.3g}"),  # so that rounding to 16 bits is no difference
        "peak level": waveform.abs().max().item(),
        "bandwidth": int((energy < _IN_THE_BAND * energy[-1]).sum()) * SAMPLE_RATE / _FRAME,
    }
