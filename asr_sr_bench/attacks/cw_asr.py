"""Carlini and Wagner's targeted attack on recognisers (2018, arXiv:1801.01944), in Olivier and Raj's form."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.adam import Adam
from asr_sr_bench.attacks.base import GradientAttack
from asr_sr_bench.attacks.budget import LInf
from asr_sr_bench.attacks.objective import Objective, Verdict
from asr_sr_bench.batch import Batch
from asr_sr_bench.tasks.base import Loss

_WEIGHT_DECAY = 0.01


class _Search(Adam):
    """Where the search stands with each utterance.

    Attributes:
        scale: what is left of the radius.
        latest: the loss at the step before.
        gate: the loss under which the next step is worth decoding.
    """

    def __init__(self, audio: Batch, gate: float) -> None:
        super().__init__(audio, torch.zeros_like(audio.values))
        self.scale, self.successes = torch.ones_like(self.share), torch.zeros_like(self.share)
        self.latest, self.gate = self.loss.clone(), torch.full_like(self.loss, gate)


@dataclass(frozen=True, kw_only=True)
class CWASR(GradientAttack):
    """Minimises loss + ‖δ‖₂ / c by AdamW on the gradient's sign, and shrinks an L∞ ball after every success.

    The result is the last success, or else the point of least loss.

    Attributes:
        epsilon: the ball's first radius.
        shrink, reductions: a success multiplies the radius by `shrink`; the one after the last reduction is final.
        decode_below, decode_every: a costly verdict is asked for when the previous step's loss was under the first (or
            under that of an earlier success), and regardless once in so many steps.
        quantize: query the 16-bit audio, with a straight-through gradient.
    """

    epsilon: float = 0.1
    steps: PositiveInt = 2000
    c: PositiveFloat = 4.0
    rate: PositiveFloat = 0.01
    shrink: Annotated[float, Field(gt=0, lt=1)] = 0.7
    reductions: NonNegativeInt = 8
    first_token_weight: PositiveFloat = 2.0
    decode_below: float = 1.0
    decode_every: PositiveInt = 20
    quantize: bool = True

    needs_target = stops_early = True
    least_looks = 2

    @property
    def budget(self) -> LInf:
        return LInf(self.epsilon)

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        run, loss = _Search(audio, self.decode_below), Loss(first_token_weight=self.first_token_weight)
        allow = self.budget.store if self.quantize else self.budget.project
        for step in run.steps(self.steps, objective.ledger, objective.gradient_cost):
            bounded = run.variable.clamp(-self.epsilon, self.epsilon)
            delta = run.scale[:, None] * bounded
            asked = allow(run.audio, run.audio.values + delta)
            probe = objective.gradient(run.audio.with_values(asked), loss, self._worth_decoding(objective, run, step))
            run.keep(probe.met | ((run.successes == 0) & (probe.loss < run.loss)), asked, probe.loss)
            yield run.everyone()

            reach = bounded.abs().amax(dim=1) / self.epsilon
            run.scale = torch.where(probe.met, self.shrink * torch.minimum(run.scale, reach), run.scale)
            run.successes = run.successes + probe.met
            run.done |= (run.successes > self.reductions) | (run.scale == 0)
            run.latest, run.gate = probe.loss, torch.where(probe.met, torch.maximum(run.gate, probe.loss), run.gate)
            norm = torch.linalg.vector_norm(delta, dim=1, keepdim=True).clamp_min(torch.finfo(delta.dtype).tiny)
            sign = (probe.gradient + delta / norm / self.c).sign_().mul_(bounded == run.variable)
            run.variable.mul_(1 - self.rate * _WEIGHT_DECAY)
            run.descend(sign, step, self.rate)

    def _worth_decoding(self, objective: Objective, run: _Search, step: int) -> Verdict:
        if objective.goal.cheap or step % self.decode_every == 0 or step == self.steps - 1:
            return True
        return frozenset(compress(run.audio.ids, (run.latest <= run.gate).tolist()))
