"""Kenansville (Abdullah et al., 2021, arXiv:1910.05262): remove the weakest components until the decision changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.running import one_by_one
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer


class _Spectrum:
    """The whole utterance's DFT."""

    def __init__(self, waveform: Tensor) -> None:
        self._length, self._bins = len(waveform), torch.fft.rfft(waveform)
        self._magnitudes = self._bins.abs()

    def without(self, strength: float) -> Tensor:
        """Without the bins under `strength` times the largest magnitude."""
        return torch.fft.irfft(self._bins * (self._magnitudes >= strength * self._magnitudes.max()), self._length)


class _SingularSpectrum:
    """The singular components of the (window, length - window + 1) Hankel matrix, which is never built."""

    def __init__(self, waveform: Tensor, window: int) -> None:
        self._window, self._padded = window, functional.pad(waveform, (window - 1, window - 1))
        self._vectors = torch.linalg.eigh(_lag_covariance(waveform.double(), window).to(waveform.dtype))[1].flip(1)
        self._projector, self._rank = waveform.new_zeros(window, window), 0
        places = torch.arange(1, len(waveform) + 1, device=waveform.device)
        self._counts = torch.minimum(places, places.flip(0)).clamp_max(window)

    def without(self, strength: float) -> Tensor | None:
        """Without the weakest `strength` of the components; None if that leaves as many as the last call did."""
        window, rank = self._window, max(1, int(self._window * (1 - strength)))
        if rank == self._rank:
            return None
        change = self._vectors[:, min(rank, self._rank) : max(rank, self._rank)]
        self._projector.addmm_(change, change.T, alpha=1 if rank > self._rank else -1)
        self._rank = rank
        # Summing an anti-diagonal of projector @ Hankel is filtering with the sums of the projector's diagonals.
        # Near either end only some of the projector's rows take part, hence the partial sums.
        skewed = functional.pad(self._projector, (window - 1, window - 1))
        taps = skewed.as_strided((window, 2 * window - 1), (3 * window - 1, 1)).cumsum(dim=0)
        around = self._padded.unfold(0, 2 * window - 1, 1)
        sums = _correlate(self._padded, taps[-1])
        sums[: window - 1] = torch.linalg.vecdot(taps[:-1], around[: window - 1])
        sums[len(sums) - window + 1 :] -= torch.linalg.vecdot(taps[:-1], around[len(sums) - window + 1 :])
        return sums / self._counts


def _correlate(signal: Tensor, taps: Tensor) -> Tensor:
    """`taps` against every stretch of `signal` of their length."""
    size = 1 << (len(signal) - 1).bit_length()
    product = torch.fft.rfft(signal, size) * torch.fft.rfft(taps, size).conj()
    return torch.fft.irfft(product, size)[: len(signal) - len(taps) + 1]


def _lag_covariance(waveform: Tensor, window: int) -> Tensor:
    """The lower triangle of Hankel @ Hankel.T. Each entry is its upper-left neighbour, one product out and one in."""
    columns = len(waveform) - window + 1
    leaving, entering = waveform[: window - 1], waveform[columns:]
    covariance = waveform.new_zeros(window, window)
    covariance[:, 0] = _correlate(waveform, waveform[:columns])
    for row in range(1, window):
        change = entering[row - 1] * entering[:row] - leaving[row - 1] * leaving[:row]
        covariance[row, 1 : row + 1] = covariance[row - 1, :row] + change
    return covariance


@dataclass(frozen=True, kw_only=True)
class Kenansville(Attack):
    """A bisection of how much to remove, which sees decisions only. It has no budget; a failure is the clean audio.

    Attributes:
        form: remove DFT bins, or components of a singular spectrum analysis.
        steps: bisections, one query each.
        max_window: SSA's window is a twentieth of the utterance, up to this many samples.
    """

    eot_draws: PositiveInt = 10
    form: Literal["fft", "ssa"] = "fft"
    steps: PositiveInt = 15
    max_window: PositiveInt = 3000

    stops_early = True

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        return one_by_one(partial(self._search_alone, objective), audio)

    def _search_alone(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        waveform, best, low, high = audio.values[0], audio.values, 0.0, 1.0
        window = max(1, min(len(waveform) // 20, self.max_window))
        components = _Spectrum(waveform) if self.form == "fft" else _SingularSpectrum(waveform, window)
        for _ in range(self.steps):
            strength = (low + high) / 2
            if (reduced := components.without(strength)) is None:
                return
            candidate = quantize(reduced)[None]
            try:
                if objective.met(audio.with_values(candidate)):
                    best, high = candidate, strength
                else:
                    low = strength
            except NoAnswer:  # too little is left to decide on, which is no success
                high = strength
                objective.ledger.unanswered[audio.ids[0]] += objective.draws
            yield best
