"""One search towards each other decision (Gowal et al., 2019, arXiv:1910.09338)."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.base import GradientAttack
from asr_sr_bench.attacks.budget import Ball
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.running import Running
from asr_sr_bench.batch import Batch
from asr_sr_bench.tasks.base import Loss

_USUAL_RIVALS = 40


@dataclass(frozen=True, kw_only=True)
class Rivals(Ball, GradientAttack):
    """A search towards each rival in turn. Other attacks follow the nearest, which need not be the easiest.

    Attributes:
        steps: for each rival. They shrink from the ball's radius to nothing.
    """

    steps: PositiveInt = 20

    needs_margin = True
    converges = False

    @property
    def looks(self) -> int:
        return super().looks * _USUAL_RIVALS

    def least_queries(self, draws: int) -> int:
        return self.steps * super().least_queries(draws) + draws

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        budget, run = self.budget, Running(audio)
        for rival in range(objective.goal.rivals):
            point = budget.random_point(audio, "start", rival)
            for step in range(self.steps):
                slope = objective.gradient(audio.with_values(point), Loss("margin", rival=rival)).gradient
                stride = budget.radius(audio) * (1 - step / self.steps)
                point = budget.project(audio, point - stride * budget.direction(slope))
            point = budget.store(audio, point)
            yield run.offer(point, objective.loss(audio.with_values(point), Loss("margin")))
