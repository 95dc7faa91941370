"""How far an attack may move the audio."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import FULL_SCALE, clip, quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require


class Budget:
    """No limit but audio's own range. Subclasses narrow it."""

    def project(self, clean: Batch, waveforms: Tensor) -> Tensor:
        """The nearest allowed audio, with the padding at zero."""
        return clip(waveforms) * clean.mask

    def store(self, clean: Batch, waveforms: Tensor) -> Tensor:
        """Allowed audio that is also exact in 16 bits. `clean` must be exact in 16 bits itself."""
        return quantize(self.project(clean, waveforms))


@dataclass(frozen=True)
class LInf(Budget):
    """No sample moves by more than `epsilon`; full scale is 1."""

    epsilon: float

    def __post_init__(self) -> None:
        require(
            1 / FULL_SCALE <= self.epsilon <= 2,
            f"epsilon must be between one 16-bit step ({1 / FULL_SCALE:.3g}) and 2, on a scale where audio lies in "
            f"[-1, 1); got {self.epsilon}",
        )

    def radius(self, clean: Batch) -> Tensor:
        """(batch, 1)."""
        return clean.values.new_full((len(clean), 1), self.epsilon)

    def direction(self, gradient: Tensor) -> Tensor:
        """The step of unit size that raises the loss most."""
        return gradient.sign()

    def random_point(self, clean: Batch, *labels: str | int) -> Tensor:
        return clip(clean.values + self.epsilon * clean.uniform(*labels))

    def project(self, clean: Batch, waveforms: Tensor) -> Tensor:
        low, high = _box(clean, self.epsilon)
        return waveforms.maximum(low).minimum(high)

    def store(self, clean: Batch, waveforms: Tensor) -> Tensor:
        whole_steps = LInf(math.floor(self.epsilon * FULL_SCALE) / FULL_SCALE)
        return quantize(whole_steps.project(clean, waveforms))


@dataclass(frozen=True)
class L2(Budget):
    """The perturbation's energy stays `snr_db` below each utterance's own."""

    snr_db: float

    def __post_init__(self) -> None:
        require(math.isfinite(self.snr_db), f"snr_db must be a finite number of decibels, got {self.snr_db}")

    def radius(self, clean: Batch) -> Tensor:
        return _norm(clean.values) * 10 ** (-self.snr_db / 20)

    def direction(self, gradient: Tensor) -> Tensor:
        return unit(gradient)

    def random_point(self, clean: Batch, *labels: str | int) -> Tensor:
        return self.project(clean, clean.values + clean.uniform(*labels))

    def project(self, clean: Batch, waveforms: Tensor) -> Tensor:
        delta = (waveforms - clean.values) * clean.mask
        shrink = (self.radius(clean) / _norm(delta).clamp_min(torch.finfo(delta.dtype).tiny)).clamp_max(1.0)
        return clip(clean.values + delta * shrink)

    def store(self, clean: Batch, waveforms: Tensor) -> Tensor:
        exact = clean.with_values(clean.values.double())
        steps = (self.project(exact, waveforms.double()) - exact.values) * FULL_SCALE
        # Rounding can add energy; where it breaks the budget, round towards the clean audio.
        fits = _norm(steps.round()) <= self.radius(exact) * FULL_SCALE
        return clip(exact.values + torch.where(fits, steps.round(), steps.trunc()) / FULL_SCALE).to(waveforms.dtype)


@dataclass(frozen=True, kw_only=True)
class Ball:
    """The parameters of an attack that can search either kind of ball.

    Attributes:
        epsilon: the L∞ radius; full scale is 1.
        snr_db: if given, the ball is an L2 one instead, of the radius that gives each utterance this SNR.
    """

    epsilon: float = 0.002
    snr_db: float | None = None

    @property
    def budget(self) -> LInf | L2:
        return LInf(self.epsilon) if self.snr_db is None else L2(self.snr_db)


@lru_cache(maxsize=2)  # a search projects onto one box at every step, and stores from one more
def _box(clean: Batch, epsilon: float) -> tuple[Tensor, Tensor]:
    """Each sample's least and greatest allowed value."""
    reach = epsilon * clean.mask
    return clip(clean.values - reach), clip(clean.values + reach)


def unit(rows: Tensor) -> Tensor:
    """Each row at an L2 norm of 1, or all zero. It is scaled by its peak first, since faint squares underflow."""
    tiny = torch.finfo(rows.dtype).tiny
    rows = rows / rows.abs().amax(dim=1, keepdim=True).clamp_min(tiny)
    return rows / _norm(rows).clamp_min(tiny)


def _norm(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True)
