"""The search with which `auto` meets a detector: each step descends only the condition that is unmet."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from asr_sr_bench.attacks.budget import LInf, unit
from asr_sr_bench.attacks.guarded import with_caution
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.pgd import BoundedAttack
from asr_sr_bench.attacks.running import Running
from asr_sr_bench.batch import Batch
from asr_sr_bench.tasks.base import Loss

_MOMENTUM = 0.7
_RETREAT = 0.7
_LAST_STEP = 0.01  # as a share of the first


class _Creep(Running):
    def __init__(self, audio: Batch) -> None:
        super().__init__(audio)
        self.point, self.velocity = audio.values, torch.zeros_like(audio.values)


@dataclass(frozen=True, kw_only=True)
class Stealth(BoundedAttack):
    """Selective gradient descent (Bryniarski et al., 2021, arXiv:2106.15023), which needs no weight between two losses.

    It starts from the clean audio and takes no signs, because a random start and signed steps both add the hiss that
    detectors notice. Where a refusal comes with no gradient at all, it steps back towards the clean audio.

    Attributes:
        step_size: the first step's length, as a share of the longest perturbation in the budget. Long steps
            fill the budget, and the short ones at the end settle on the detector's threshold.
    """

    steps: int = 100
    step_size: float = 3.0

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        run = self.start(audio)
        for _ in self.advance(objective, run):
            yield run.everyone()

    def start(self, audio: Batch) -> _Creep:
        return _Creep(audio)

    def advance(self, objective: Objective, run: _Creep) -> Iterator[int]:
        """Yield each step's number, once `run.best` is up to date."""
        objective, budget = with_caution(objective, math.inf), self.budget
        for step in run.steps(self.steps + 1, objective.ledger, objective.gradient_cost):
            asked = run.audio.with_values(budget.store(run.audio, run.point))
            probe = objective.gradient(asked, Loss(self.loss))
            run.offer(asked.values, probe)
            yield step
            length = budget.radius(run.audio)
            if isinstance(budget, LInf):
                length = length * run.audio.lengths[:, None].sqrt()
            direction = unit(probe.gradient)
            run.velocity = run.velocity.lerp(direction, 1 - _MOMENTUM)
            share = self.step_size * _LAST_STEP ** (step / self.steps)
            onward = run.point - share * length * run.velocity
            back = run.audio.values.lerp(run.point, _RETREAT)
            run.point = budget.project(run.audio, torch.where(direction.any(dim=1, keepdim=True), onward, back))
