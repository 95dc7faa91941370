"""PGD with momentum and automatic step sizes (Croce and Hein, 2020, arXiv:2003.01690)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.pgd import BoundedAttack
from asr_sr_bench.attacks.running import Running
from asr_sr_bench.batch import Batch
from asr_sr_bench.tasks.base import Loss

_NEW_STEP_WEIGHT = 0.75
_LEAST_SHARE_IMPROVING = 0.75
_COSTLY_VERDICT_EVERY = 10


def _windows(steps: int) -> dict[int, int]:
    """The steps at which the step size is reviewed, each with the number of steps since the review before."""
    windows, last, percent, gap = {}, 0, 22, 22
    while percent < 100:
        if (step := -(-percent * steps // 100)) > last:
            windows[step], last = step - last, step
        gap = max(gap - 3, 6)
        percent += gap
    return windows


class Trajectory(Running):
    """Where APGD stands with each utterance.

    Attributes:
        stride: (batch, 1), the step size.
        lowest, lowest_point, lowest_direction: where the loss was least, which is where a halving restarts.
        latest: the loss at the step before.
        improving: steps that lowered the loss since the last review.
        reviewed, halved: `lowest` at that review, and its outcome.
    """

    def __init__(self, audio: Batch, start: Tensor, stride: Tensor) -> None:
        super().__init__(audio)
        self.point, self.previous, self.stride = start, start, stride
        self.lowest, self.lowest_point, self.lowest_direction = self.loss, start, torch.zeros_like(start)
        self.latest, self.reviewed = -self.loss, self.loss
        self.improving, self.halved = torch.zeros_like(self.share), torch.ones_like(self.done)

    def observe(self, loss: Tensor, direction: Tensor) -> None:
        lower = loss < self.lowest
        self.lowest = torch.where(lower, loss, self.lowest)
        self.lowest_point = torch.where(lower[:, None], self.point, self.lowest_point)
        self.lowest_direction = torch.where(lower[:, None], direction, self.lowest_direction)
        self.improving, self.latest = self.improving + (loss < self.latest), loss

    def review(self, window: int, direction: Tensor) -> Tensor:
        """Where progress was poor, halve the step and go back to the lowest point. Returns the direction to take."""
        oscillating = self.improving < _LEAST_SHARE_IMPROVING * window
        self.halved = oscillating | (~self.halved & (self.lowest >= self.reviewed))
        self.reviewed, self.improving = self.lowest, torch.zeros_like(self.improving)
        back = self.halved[:, None]
        self.stride = torch.where(back, self.stride / 2, self.stride)
        self.point = torch.where(back, self.lowest_point, self.point)
        self.previous = torch.where(back, self.lowest_point, self.previous)
        self.latest = torch.where(self.halved, self.lowest, self.latest)
        return torch.where(back, self.lowest_direction, direction)


@dataclass(frozen=True, kw_only=True)
class APGD(BoundedAttack):
    """Auto-PGD. Every query is of the 16-bit audio, and the result is each utterance's best point.

    Attributes:
        step_size: the first, as a share of the radius.
        early_stop: an utterance leaves once every draw meets the goal. Such audio lies close to the boundary and
            transfers badly, so this suits adaptive attacks only.
    """

    steps: PositiveInt = 100
    step_size: PositiveFloat = 2.0
    random_start: bool = True
    early_stop: bool = False

    least_looks = 2

    @property
    def stops_early(self) -> bool:
        return self.early_stop

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        run = self.start(audio)
        for _ in self.advance(objective, run):
            yield run.everyone()

    def start(self, audio: Batch) -> Trajectory:
        point = self.budget.random_point(audio, "start", 0) if self.random_start else audio.values
        return Trajectory(audio, point, self.step_size * self.budget.radius(audio))

    def advance(self, objective: Objective, run: Trajectory) -> Iterator[int]:
        """Yield each step's number, once `run.best` is up to date."""
        budget, loss, windows = self.budget, Loss(self.loss, self.kappa), _windows(self.steps)
        for step in run.steps(self.steps + 1, objective.ledger, objective.gradient_cost):
            asked, last = run.audio.with_values(budget.store(run.audio, run.point)), step == self.steps
            verdict = self.early_stop and (last or step % _COSTLY_VERDICT_EVERY == 0)
            probe = (objective.loss if last else objective.gradient)(asked, loss, verdict)
            run.offer(asked.values, probe)
            if self.early_stop:
                run.done |= run.share == 1
            yield step
            if last:
                return
            direction = budget.direction(probe.gradient)
            run.observe(probe.loss, direction)
            if step in windows:
                direction = run.review(windows[step], direction)
            target = budget.project(run.audio, torch.addcmul(run.point, run.stride, direction, value=-1))
            if step > 0:
                target = budget.project(run.audio, torch.lerp(2 * run.point - run.previous, target, _NEW_STEP_WEIGHT))
            run.previous, run.point = run.point, target
