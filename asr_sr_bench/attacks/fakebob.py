"""FAKEBOB (Chen et al., 2021, arXiv:1911.01840): signed steps with momentum on gradients estimated from scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.nes import NES, Samples
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.running import Running, stalled
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.models.base import Access
from asr_sr_bench.tasks.base import Loss

_PLATEAU_LENGTH = 5


class Descent(Running):
    """FAKEBOB's update.

    Attributes:
        rate: (batch, 1), the step. It halves, down to `least_rate`, when the loss has risen over five steps.
        recent: the probes' mean loss at the last steps, oldest first; infinite where there is none since a halving.
        checked: the loss at the last check for progress.
    """

    def __init__(self, audio: Batch, rate: float | Tensor, least_rate: float) -> None:
        super().__init__(audio)
        self.point, self.momentum = audio.values, torch.zeros_like(audio.values)
        self.rate, self.least_rate = rate * audio.values.new_ones(len(audio), 1), least_rate
        self.recent = self.loss.new_full((len(audio), _PLATEAU_LENGTH), torch.inf)
        self.checked = self.loss

    def descend(self, gradient: Tensor, nearby_loss: Tensor, budget: LInf | L2) -> None:
        self.recent = torch.cat([self.recent[:, 1:], nearby_loss[:, None]], dim=1)
        plateau = self.recent[:, -1:] > self.recent[:, :1]
        self.recent = self.recent.masked_fill(plateau, torch.inf)
        self.rate = torch.where(plateau, (self.rate / 2).clamp_min(self.least_rate), self.rate)
        direction = budget.direction(self.momentum.lerp_(gradient, 0.1))
        self.point = budget.project(self.audio, torch.addcmul(self.point, self.rate, direction, value=-1))


@dataclass(frozen=True, kw_only=True)
class ScoreAttack(Attack):
    """A search of an L∞ ball that sees scores. It stops when the system's verdict and the margin both say success.

    The margin may rest on an estimate of the threshold, so it cannot be trusted alone.

    Attributes:
        kappa: the margin by which the goal has to be met, in the system's own scores.
        quantize: judge the 16-bit audio. Otherwise storage can undo a success.
    """

    eot_draws: PositiveInt = 10
    epsilon: float = 0.002
    kappa: float = 0.0
    quantize: bool = True

    access = Access.SCORES
    needs_margin = stops_early = True

    @property
    def budget(self) -> LInf:
        return LInf(self.epsilon)

    def _asked(self, clean: Batch, waveforms: Tensor) -> Tensor:
        return self.budget.store(clean, waveforms) if self.quantize else waveforms

    def _finished(self, objective: Objective, met: Tensor, loss: Tensor) -> Tensor:
        """Which rows need no more search. Where no margin is wanted, a sure verdict needs no belief to confirm it."""
        if self.kappa == 0 and not objective.system.randomized:
            return met
        return met & (loss <= 0)


@dataclass(frozen=True, kw_only=True)
class FakeBob(ScoreAttack):
    """A descent on gradients that are estimated from scores. An iteration costs `nes_samples` + 1 queries.

    Attributes:
        rate, least_rate: the first step a sample, and the least that plateaus can bring it to.
        check_every: it gives up when this many iterations improve the loss by under 0.01%.
    """

    iterations: PositiveInt = 1000
    rate: PositiveFloat = 1e-3
    least_rate: PositiveFloat = 1e-6
    check_every: PositiveInt = 100
    nes_samples: Samples = 50
    nes_sigma: PositiveFloat = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.least_rate <= self.rate, f"least_rate ({self.least_rate}) must not exceed rate ({self.rate})")

    @property
    def _nes(self) -> NES:
        return NES(self.nes_samples, self.nes_sigma)

    def least_queries(self, draws: int) -> int:
        iteration = super().least_queries(draws)
        return iteration + (iteration if self.iterations > 1 else draws)

    @property
    def looks(self) -> int:
        return self.iterations * self._probes

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        run, loss = Descent(audio, self.rate, self.least_rate), Loss("margin", self.kappa)
        for step in run.steps(self.iterations, objective.ledger, objective.gradient_cost):
            asked = self._asked(run.audio, run.point)
            probe = objective.gradient(run.audio.with_values(asked), loss, verdict=True)
            run.offer(asked, probe)
            yield run.everyone()
            run.done |= self._finished(objective, probe.met, probe.loss)
            if step % self.check_every == 0:
                run.done |= stalled(probe.nearby_loss, run.checked)
                run.checked = probe.nearby_loss
            run.descend(probe.gradient, probe.nearby_loss, self.budget)
        for _ in run.steps(1, objective.ledger, objective.draws):
            asked = self._asked(run.audio, run.point)
            run.offer(asked, objective.loss(run.audio.with_values(asked), loss, verdict=True))
            yield run.everyone()
