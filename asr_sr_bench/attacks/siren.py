"""SirenAttack (Du et al., 2020, arXiv:1901.07846): a particle swarm that sees scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.fakebob import ScoreAttack
from asr_sr_bench.attacks.nes import variants
from asr_sr_bench.attacks.objective import Objective, Probe
from asr_sr_bench.attacks.running import Running, one_by_one, stalled
from asr_sr_bench.audio.pcm import clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.tasks.base import Loss

_ATTRACTION = 1.4961
_PATIENCE = 10


@dataclass(frozen=True, kw_only=True)
class Siren(ScoreAttack):
    """A particle swarm inside an L∞ ball. An iteration costs one query a particle.

    Attributes:
        epochs: fresh swarms, each with the best position so far among its particles. Ten that improve the margin by
            under 0.01% end the attack.
        iterations: the most in an epoch. Ten such end the epoch.
    """

    particles: PositiveInt = 25
    epochs: PositiveInt = 300
    iterations: PositiveInt = 30

    def least_queries(self, draws: int) -> int:
        return draws * self.particles

    @property
    def looks(self) -> int:
        return self.epochs * self.iterations * self.particles

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        return one_by_one(partial(self._search_alone, objective), audio)

    def _search_alone(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        run, (generator,) = Running(audio), audio.generators("swarm")
        checked = run.loss
        for epoch in range(self.epochs):
            for waveforms in self._epoch(objective, audio, run, generator):
                yield waveforms
                if self._finished(objective, run.met, run.loss):
                    return
            if epoch % _PATIENCE == 0:
                if stalled(run.loss, checked):
                    return
                checked = run.loss

    def _epoch(self, objective: Objective, audio: Batch, run: Running, generator: torch.Generator) -> Iterator[Tensor]:
        def uniform() -> Tensor:
            return audio.values.new_empty(self.particles, audio.values.shape[1]).uniform_(generator=generator)

        low, high = clip(audio.values - self.epsilon), clip(audio.values + self.epsilon)
        position, velocity = torch.lerp(low, high, uniform()), (2 * uniform() - 1) * (high - low)
        if run.loss.isfinite():
            position[0] = run.best[0]
        personal, personal_loss = position, torch.full_like(run.loss, torch.inf).expand(self.particles)
        checked = personal_loss[:1]
        for iteration in range(self.iterations):
            asked = self._asked(audio, position)
            probe = objective.loss(variants(audio, 0, asked), Loss("margin", self.kappa), verdict=True)
            contenders = (probe.met | ~probe.met.any()) & probe.loss.isfinite()
            leader = probe.loss.masked_fill(~contenders, torch.inf).argmin()[None]
            yield run.offer(asked[leader], Probe(probe.loss[leader], probe.share[leader]))
            if iteration % _PATIENCE == 0:
                if stalled(run.loss, checked):
                    return
                checked = run.loss

            improved = probe.loss < personal_loss
            personal = torch.where(improved[:, None], position, personal)
            personal_loss = torch.where(improved, probe.loss, personal_loss)
            velocity *= 0.1 + 0.8 * (self.iterations - iteration - 1) / self.iterations
            velocity.addcmul_(uniform(), personal - position, value=_ATTRACTION)
            velocity.addcmul_(uniform(), run.best - position, value=_ATTRACTION)
            position = (position + velocity).clamp_(low, high)
