"""An attacker's goal behind a detector."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.batch import Batch, send
from asr_sr_bench.common.records import Record
from asr_sr_bench.detectors.inspection import Inspected
from asr_sr_bench.tasks.base import Goal, Loss

SLACK = 0.1
"""How far past its threshold a detector's score is pushed, in deviations of its clean scores."""
_WORSE_THAN_ANY = 1e6


@dataclass(frozen=True)
class GuardedGoal(Goal):
    """Meet the task's goal with audio that the detectors pass. On a system without any, it is the task's goal.

    Attributes:
        wants_refusal: the utterances for which a refusal is itself a success, as when a true speaker is kept out.
        caution: the weight of the detectors in the loss. If it is infinite, the loss is theirs alone while one of
            them refuses, and the task's alone otherwise.
    """

    goal: Goal
    wants_refusal: frozenset[str] = frozenset()
    caution: float = 1.0

    @property
    def cheap(self) -> bool:  # type: ignore[override]
        return self.goal.cheap

    @property
    def has_margin(self) -> bool:  # type: ignore[override]
        return self.goal.has_margin

    @property
    def rivals(self) -> int:
        return self.goal.rivals

    @property
    def facts(self) -> Record:
        return self.goal.facts

    def target(self, utterance: str) -> str | None:
        return self.goal.target(utterance)

    def aimed_as(self, other: Goal) -> Goal:
        return replace(self, goal=self.goal.aimed_as(other))

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        if not isinstance(output, Inspected):
            return self.goal.loss(output, loss)
        own = self.goal.loss(output.output, loss)
        objection = (SLACK - output.clearances).relu().sum(dim=1)
        if self.caution == math.inf:
            return torch.where(output.refused & ~self._wants_refusal(output), _WORSE_THAN_ANY + objection, own)
        unseen = own + self.caution * objection
        if self.has_margin:  # while a detector objects, a wider margin is worth nothing
            unseen = torch.where(objection > 0, own.clamp_min(0) + self.caution * objection, own)
        either = torch.minimum(own, self.caution * (output.clearance + SLACK))
        return torch.where(self._wants_refusal(output), either, unseen)

    def met(self, output: Batch) -> Tensor:
        if not isinstance(output, Inspected):
            return self.goal.met(output)
        return torch.where(output.refused, self._wants_refusal(output), self.goal.met(output.output))

    def _wants_refusal(self, output: Batch) -> Tensor:
        return send([name in self.wants_refusal for name in output.ids], output.values.device).bool()


def with_caution(objective: Objective, caution: float) -> Objective:
    """With another weight for its detectors, if it has any."""
    if not isinstance(objective.goal, GuardedGoal):
        return objective
    return replace(objective, goal=replace(objective.goal, caution=caution))
