"""The psychoacoustic attack (Qin et al., 2019, arXiv:1903.10346), for recognisers and speaker models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.adam import Adam
from asr_sr_bench.attacks.base import GradientAttack
from asr_sr_bench.attacks.budget import LInf
from asr_sr_bench.attacks.objective import Objective, Probe
from asr_sr_bench.audio.pcm import FULL_SCALE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import as_record
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.metrics.masking import WINDOW, Masking
from asr_sr_bench.metrics.perceptual import Listening

_DECODE_EVERY, _RAISE_EVERY, _LOWER_EVERY = 10, 20, 50
_LEAST_WEIGHT = 0.0005
_MOMENTUM = 0.7
_Tries = Iterator[tuple[Tensor, Tensor, Tensor]]
"""For each step: the audio that was asked, whether it met the goal, and its masking loss."""


@dataclass(frozen=True, kw_only=True)
class Imperceptible(GradientAttack):
    """A search for a success in a shrinking L∞ ball, and a second that moves its noise under the masking threshold.

    The result is the success of least masking loss. Every query is of 16-bit audio, with a straight-through gradient.

    Attributes:
        epsilon: the ball's first radius, and the second stage's.
        rate, masking_rate: Adam's in each stage, in 16-bit steps. The second falls to a tenth for its last quarter.
        weight: of the masking loss at first. It rises while the attack succeeds, and falls while it fails.
        kappa: for a speaker model, the margin beyond which the goal's loss stops pulling.
        shrink: above 0, the second stage is ours, for few steps: each success is cut by about this share of its masking
            loss. It has no use for `masking_rate` and `weight`.
    """

    epsilon: float = 2000 / FULL_SCALE
    steps: PositiveInt = 1000
    masking_steps: NonNegativeInt = 4000
    rate: PositiveFloat = 100.0
    masking_rate: PositiveFloat = 1.0
    weight: PositiveFloat = 0.05
    kappa: float = 0.0
    shrink: Annotated[float, Field(ge=0, lt=1)] = 0.0

    converges = False
    psychoacoustic = True
    least_looks = 2

    @property
    def budget(self) -> LInf:
        return LInf(self.epsilon)

    @property
    def looks(self) -> int:
        return self.steps + self.masking_steps

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        maskings = list(filter(None, map(Masking.of, audio.rows())))
        if len(maskings) < len(audio):
            raise NoAnswer(f"a masking threshold needs {WINDOW} samples that are not silent")
        run, bound = Adam(audio, torch.zeros_like(audio.values)), self.budget.radius(audio)
        won = torch.zeros_like(run.done)
        for step in range(self.steps):
            asked, probe = self._ask(objective, audio, run.variable, _decodes(step, self.steps))
            run.keep(probe.met | ~won, asked, probe.loss)
            won |= probe.met
            yield run.best
            if step % _DECODE_EVERY == 0:
                reach = torch.minimum(bound, run.variable.abs().amax(dim=1, keepdim=True))
                bound = torch.where(probe.met[:, None], 0.8 * reach, bound)
            run.descend(probe.gradient.sign(), step, self.rate / FULL_SCALE)
            run.variable.clamp_(-bound, bound)
        self._record_first_stage(objective, audio, run.best, won, maskings)

        run.loss = _masking_losses(audio, run.best, maskings)[0].masked_fill(~won, torch.inf)
        second_stage = self._shrinking if self.shrink else self._weighing
        for asked, met, losses in second_stage(objective, audio, run.best - audio.values, maskings):
            run.keep(met & (losses < run.loss), asked, losses)
            yield run.best

    def _weighing(self, objective: Objective, audio: Batch, noise: Tensor, maskings: Sequence[Masking]) -> _Tries:
        """The paper's: Adam on a weighted sum of the two losses."""
        run, weight = Adam(audio, noise), noise.new_full((len(audio),), self.weight)
        for step in range(self.masking_steps):
            asked, probe = self._ask(objective, audio, run.variable, _decodes(step, self.masking_steps))
            losses, gradient = _masking_losses(audio, asked, maskings)
            yield asked, probe.met, losses
            if step % _RAISE_EVERY == 0:
                weight = torch.where(probe.met, 1.2 * weight, weight)
            if step % _LOWER_EVERY == 0:
                weight = torch.where(probe.met, weight, (0.8 * weight).clamp_min(_LEAST_WEIGHT))
            rate = self.masking_rate * (1.0 if step < 0.75 * self.masking_steps else 0.1) / FULL_SCALE
            run.descend(_pull(objective, probe) + weight[:, None] * gradient, step, rate)
            run.variable.clamp_(-self.epsilon, self.epsilon)

    def _shrinking(self, objective: Objective, audio: Batch, noise: Tensor, maskings: Sequence[Masking]) -> _Tries:
        """Both gradients give directions alone, so that no weight has to be found. Steps shorten as the noise fades."""
        heading = torch.zeros_like(noise)
        for step in range(self.masking_steps):
            asked, probe = self._ask(objective, audio, noise, verdict=True)
            losses, gradient = _masking_losses(audio, asked, maskings)
            yield asked, probe.met, losses
            to_unheard = (losses / gradient.norm(dim=1)).nan_to_num(0.0, 0.0).clamp_min(1 / FULL_SCALE)
            pace = 0.55 + 0.45 * math.cos(math.pi * step / self.masking_steps)
            heading = _unit(_pull(objective, probe)).lerp(heading, _MOMENTUM)
            direction = _unit(heading) / 2 + probe.met[:, None] * _unit(gradient)
            noise = (noise - self.shrink * pace * to_unheard[:, None] * direction).clamp(-self.epsilon, self.epsilon)

    def _ask(self, objective: Objective, audio: Batch, noise: Tensor, verdict: bool) -> tuple[Tensor, Probe]:
        asked = self.budget.store(audio, audio.values + noise)
        return asked, objective.gradient(audio.with_values(asked), objective.margin(self.kappa), verdict)

    def _record_first_stage(
        self, objective: Objective, audio: Batch, best: Tensor, won: Tensor, maskings: Sequence[Masking]
    ) -> None:
        levels = distances(audio.values, best, audio.lengths)["snr_db"].tolist()
        rows = zip(audio.ids, audio.rows(), audio.with_values(best).rows(), maskings, won.tolist(), levels, strict=True)
        for name, clean, found, masking, success, snr_db in rows:
            facts = {"success": float(success), "snr_db": snr_db if math.isfinite(snr_db) else None}
            facts["pesq"] = Listening(clean.cpu().numpy(), found.cpu().numpy()).result()["pesq"]
            every = {**facts, **masking.measures(found - clean)}
            objective.ledger.facts[name] = as_record({f"first_stage_{key}": value for key, value in every.items()})


def _decodes(step: int, steps: int) -> bool:
    return step % _DECODE_EVERY == 0 or step == steps - 1


def _pull(objective: Objective, probe: Probe) -> Tensor:
    return probe.gradient * (probe.loss > 0)[:, None] if objective.goal.has_margin else probe.gradient


def _unit(rows: Tensor) -> Tensor:
    return functional.normalize(rows, dim=1, eps=1e-30)


@torch.enable_grad()
def _masking_losses(audio: Batch, waveforms: Tensor, maskings: Sequence[Masking]) -> tuple[Tensor, Tensor]:
    """Each row's, and their gradients."""
    noise = (waveforms - audio.values).requires_grad_()
    losses = torch.stack([own.loss(row) for own, row in zip(maskings, audio.with_values(noise).rows(), strict=True)])
    return losses.detach(), torch.autograd.grad(losses.sum(), noise)[0]
