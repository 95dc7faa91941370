"""Signed-gradient attacks: FGSM, PGD and CW∞."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.base import GradientAttack
from asr_sr_bench.attacks.budget import Ball
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.running import Running
from asr_sr_bench.batch import Batch
from asr_sr_bench.tasks.base import Loss, LossKind


@dataclass(frozen=True, kw_only=True)
class BoundedAttack(Ball, GradientAttack):
    """A gradient attack inside a ball."""

    loss: LossKind = "default"
    kappa: float = 0.0

    approximates = True

    @property
    def needs_margin(self) -> bool:
        return self.loss == "margin"


@dataclass(frozen=True, kw_only=True)
class FGSM(BoundedAttack):
    """One step to the edge of the ball (Goodfellow et al., 2015, arXiv:1412.6572)."""

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        gradient = objective.gradient(audio, Loss(self.loss, self.kappa)).gradient
        yield audio.values - self.budget.radius(audio) * self.budget.direction(gradient)


@dataclass(frozen=True, kw_only=True)
class PGD(BoundedAttack):
    """Projected gradient descent (Madry et al., 2018, arXiv:1706.06083). On the margin it is CW∞.

    Attributes:
        step_size: as a share of the radius; by default 0.2 for L∞ and 0.1 for L2.
        starts: runs from different random points.
        keep: each utterance's best iterate, or each run's last.
        momentum: how much of the earlier gradients, each of unit L1 norm, a step keeps (Dong et al., 2018).
    """

    steps: PositiveInt = 10
    step_size: Annotated[float | None, Field(gt=0)] = None
    random_start: bool = True
    starts: PositiveInt = 1
    keep: Literal["best", "last"] = "best"
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.0

    def least_queries(self, draws: int) -> int:
        gradient = super().least_queries(draws)
        return gradient if self.keep == "last" else gradient + (gradient if self.steps > 1 else draws)

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        budget, loss, run = self.budget, Loss(self.loss, self.kappa), Running(audio)
        stride = budget.radius(audio) * (self.step_size or (0.2 if self.snr_db is None else 0.1))
        for start in range(self.starts):
            point = budget.random_point(audio, "start", start) if self.random_start else audio.values
            velocity = torch.zeros_like(point) if self.momentum else None
            for _ in range(self.steps):
                probe = objective.gradient(audio.with_values(point), loss)
                if self.keep == "best":
                    yield run.offer(point, probe)
                slope = probe.gradient
                if velocity is not None:
                    slope = velocity.mul_(self.momentum).add_(functional.normalize(slope, p=1, dim=1, eps=1e-30))
                point = budget.project(audio, torch.addcmul(point, stride, budget.direction(slope), value=-1))
                if self.keep == "last" and start == 0:
                    yield point
            if self.keep == "best" or self.starts > 1:
                yield run.offer(point, objective.loss(audio.with_values(point), loss))
