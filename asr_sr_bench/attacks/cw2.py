"""The least perturbation in L2 (Carlini and Wagner, 2017, arXiv:1608.04644)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.adam import Adam
from asr_sr_bench.attacks.base import GradientAttack
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.running import stalled
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.tasks.base import Loss


class _Round(Adam):
    """`loss` is the least squared distance of any success so far; `share` is 1 after a success in this round."""

    def __init__(self, audio: Batch, weight: Tensor, best: Tensor, distance: Tensor) -> None:
        super().__init__(audio, torch.atanh(0.999999 * audio.values))
        self.weight, self.best, self.loss = weight.to(audio.values.dtype), best, distance
        self.done = distance == 0
        self.checked = torch.full_like(distance, torch.inf)


@dataclass(frozen=True, kw_only=True)
class CW2(GradientAttack):
    """Minimises ‖δ‖₂² + c·max(margin, 0) in tanh space, bisecting c for each utterance. A failure is the clean audio.

    Attributes:
        kappa: the margin by which the goal has to be met.
        rounds, steps: values of c tried, and the most steps for each.
        c: its first value.
        rate: Adam's. Its first step moves every sample by about this much.
        final_rate: if given, the rate falls to it along a cosine in each round.
        check_every: a round ends when this many steps improve the objective by under 0.01%.
        quantize: query the 16-bit audio, with a straight-through gradient. Otherwise storage can undo a success.
    """

    kappa: NonNegativeFloat = 0.0
    rounds: PositiveInt = 9
    steps: PositiveInt = 10_000
    c: PositiveFloat = 1e-3
    rate: PositiveFloat = 0.01
    final_rate: Annotated[float | None, Field(gt=0)] = None
    check_every: PositiveInt = 1000
    quantize: bool = True

    needs_margin = stops_early = True
    least_looks = 2

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        weight = audio.values.new_full((len(audio),), self.c, dtype=torch.float64)
        low, high = torch.zeros_like(weight), torch.full_like(weight, torch.inf)
        best, distance = audio.values, high
        for _ in range(self.rounds):
            run = _Round(audio, weight, best, distance)
            for step in run.steps(self.steps, objective.ledger, objective.gradient_cost):
                self._step(objective, run, step)
                yield run.everyone()
            best, distance, succeeded = run.everyone(), run.everyone("loss"), run.everyone("share") > 0
            low, high = torch.where(succeeded, low, weight), torch.where(succeeded, weight, high)
            weight = torch.where(high.isfinite(), (low + high) / 2, 10 * weight)

    def _step(self, objective: Objective, run: _Round, step: int) -> None:
        point = run.variable.tanh()
        asked = quantize(point) if self.quantize else point
        probe = objective.gradient(run.audio.with_values(asked), Loss("margin", self.kappa), verdict=True)
        distance = torch.linalg.vector_norm(asked - run.audio.values, dim=1).double().square()
        success = probe.met & (probe.loss <= 0)
        run.keep(success & (distance < run.loss), asked, distance)
        run.share = torch.maximum(run.share, success & ~run.done)
        run.done |= run.loss == 0
        if step % self.check_every == 0:
            value = distance + run.weight * probe.loss.clamp_min(0)
            run.done |= stalled(value, run.checked)
            run.checked = value
        gradient = (point - run.audio.values).mul_(2).addcmul_(probe.gradient, (run.weight * ~success)[:, None])
        run.descend(gradient.mul_(1 - point.square()), step, self._rate(step))

    def _rate(self, step: int) -> float:
        final = self.final_rate or self.rate
        return final + (self.rate - final) * (1 + math.cos(math.pi * step / self.steps)) / 2
