"""What attacks share that fit one waveform on some utterances, and then use it on others without a query."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypedDict

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.base import GradientAttack
from asr_sr_bench.attacks.budget import LInf
from asr_sr_bench.attacks.objective import Ledger, Objective
from asr_sr_bench.audio.io import read_recording
from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE, clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.errors import NoAnswer, require
from asr_sr_bench.models.base import Access

Seconds = Annotated[float, Field(ge=0.01, le=30)]
Utterances = Annotated[int, Field(ge=2, le=5000)]

_VALIDATIONS = 10
_NO_GRADIENTS = "the gradients were zero or not finite, so no waveform could be fitted"


class FitState(TypedDict):
    """All that a fit needs to go on after `step`, as tensors and plain data.

    Attributes:
        queries: by utterance. Each query's random draws derive from its number.
        any_gradient: whether some step so far had a gradient.
    """

    step: int
    waveform: Tensor
    best: Tensor
    merit: tuple[float, float]
    optimizer: dict[str, Any]
    schedule: dict[str, Any]
    generator: dict[str, Any]
    queries: dict[str, int]
    any_gradient: bool


@dataclass(frozen=True, kw_only=True)
class Fitted(GradientAttack):
    """Adam on batches of the fitting utterances. The waveform that is best on a fifth of their speakers is kept.

    Attributes:
        rate: Adam's at first, as a share of `epsilon`. It falls to 0 along a cosine.
        source: a WAV file to replay, in place of fitting.
    """

    eot_draws: PositiveInt = 1
    epsilon: float
    seconds: Seconds
    steps: NonNegativeInt
    rate: PositiveFloat
    batch_size: PositiveInt = 8
    fit_utterances: Utterances = 120
    source: str | None = None

    converges = False
    looks = least_looks = 0

    @abstractmethod
    def added(self, canvas: Batch, waveform: Tensor) -> Tensor:
        """What the waveform adds to each row, with a gradient."""

    @property
    def samples(self) -> int:
        return len(self._read()) if self.source else round(self.seconds * SAMPLE_RATE)

    @property
    def needs_fitting(self) -> bool:
        return self.source is None and self.steps > 0

    @property
    def access(self) -> Access:
        return super().access if self.needs_fitting else Access.DECISIONS

    @property
    def budget(self) -> LInf:
        return LInf(self.epsilon)

    @property
    def fitting_looks(self) -> int:
        """Over all the fitting utterances."""
        return self.steps * self.batch_size + self.fit_utterances * (_VALIDATIONS + 5) // 10

    def fingerprint(self) -> str | None:
        """Of the waveform that it replays. Refuses one that breaks the budget."""
        if self.source is None:
            return None
        waveform = self._read()
        peak = waveform.abs().max().item()
        require(0 < peak <= self.epsilon, f"{self.source} has a peak of {peak:.4g}, but epsilon is {self.epsilon:g}.")
        return audio_digest(waveform)

    def replaying(self, path: Path) -> Self:
        return replace(self, source=str(path))

    def _read(self) -> Tensor:
        return read_recording(Path(str(self.source)).expanduser(), max_seconds=30).waveform

    def _start(self, seed: int) -> Tensor:
        return self.epsilon * (2 * torch.rand(self.samples, generator=torch.Generator().manual_seed(seed)) - 1)

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        name = type(self).__name__
        require(not self.needs_fitting, f"{name} has to be fitted first, as bench.py does. Give it a source.")
        if self.source:
            yield audio.values + self.added(audio, self._read().to(audio.values))
        else:  # a control: each utterance meets a random waveform
            noises = [self._start(seed).to(audio.values) for seed in audio.seeds]
            yield audio.values + torch.cat([self.added(audio.select([row]), noise) for row, noise in enumerate(noises)])

    def fit(
        self,
        objective: Objective,
        audio: Batch,
        speakers: Sequence[str],
        earlier: FitState | None = None,
        keep: Callable[[FitState], None] = lambda state: None,
    ) -> tuple[Tensor, Record]:
        """The waveform, exact in 16 bits, and its success on the utterances that made and that chose it.

        Args:
            earlier: a state that `keep` was given. The fit goes on from it, to the result of an unbroken one.
            keep: is given the state after each step.
        """
        seed, canvas = derive_seed(*audio.seeds), self.canvas(audio)
        learning, choosing = (canvas.select(rows).trimmed() for rows in _divided(speakers, seed))
        waveform = self._start(seed).to(audio.values).requires_grad_()
        optimizer, generator = torch.optim.Adam([waveform], self.rate * self.epsilon), np.random.default_rng(seed)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        best, merit = self._stored(waveform), (-1.0, 0.0)
        ledger, done, any_gradient = objective.ledger, 0, False
        if earlier:
            waveform.data.copy_(earlier["waveform"])
            optimizer.load_state_dict(earlier["optimizer"])
            schedule.load_state_dict(earlier["schedule"])
            generator.bit_generator.state = earlier["generator"]
            ledger.queries.update(earlier["queries"])
            best, merit = earlier["best"].to(audio.values), earlier["merit"]
            done, any_gradient = earlier["step"], earlier["any_gradient"]
        with objective.judging(audio.values.device):
            for step in range(done + 1, self.steps + 1):
                rows = generator.permutation(len(learning))[: self.batch_size].tolist()
                waveform.grad = self._gradient(objective, learning.select(rows).trimmed().reseeded(step), waveform)
                optimizer.step()
                schedule.step()
                waveform.data.clamp_(-self.epsilon, self.epsilon)
                if step * _VALIDATIONS // self.steps > (step - 1) * _VALIDATIONS // self.steps:
                    candidate = self._stored(waveform)
                    found = self._merit(objective, choosing, candidate)
                    best, merit = (candidate, found) if found >= merit else (best, merit)
                any_gradient |= _had_gradient(ledger)
                state = FitState(
                    step=step,
                    waveform=waveform.detach(),
                    best=best,
                    merit=merit,
                    optimizer=optimizer.state_dict(),
                    schedule=schedule.state_dict(),
                    generator=dict(generator.bit_generator.state),
                    queries=dict(ledger.queries),
                    any_gradient=any_gradient,
                )
                keep(deepcopy(state))
            fitted, _ = self._merit(objective, learning, best)
        if ledger.not_finite() or not any_gradient:
            raise NoAnswer(_NO_GRADIENTS)
        queries = ledger.queries.total()
        return best, {"fitted_success": fitted, "validation_success": merit[0], "fitting_queries": queries}

    def _stored(self, waveform: Tensor) -> Tensor:
        reach = int(self.epsilon * FULL_SCALE)
        return (waveform.detach() * FULL_SCALE).round().clamp(-reach, reach) / FULL_SCALE

    def _gradient(self, objective: Objective, canvas: Batch, waveform: Tensor) -> Tensor:
        with torch.enable_grad():
            noise = self.added(canvas, waveform)
        attacked = canvas.with_values(clip(canvas.values + noise.detach()))
        return torch.autograd.grad(noise, waveform, self._pull(objective, attacked))[0]

    def _pull(self, objective: Objective, attacked: Batch) -> Tensor:
        """Each row's part in a step: its gradient, or nothing if it is already broken."""
        probe = objective.gradient(attacked, objective.margin(), verdict=True)
        return probe.gradient * ~probe.met[:, None]

    def _merit(self, objective: Objective, canvas: Batch, waveform: Tensor) -> tuple[float, float]:
        attacked = canvas.with_values(clip(canvas.values + self.added(canvas, waveform)))
        probe = objective.loss(attacked, objective.margin(), verdict=True)
        return probe.share.mean().item(), -probe.loss.mean().item()


def _had_gradient(ledger: Ledger) -> bool:
    """Whether the queries since the last call gave any gradient. An output that is not finite ends the fit."""
    if ledger.not_finite():
        raise NoAnswer(_NO_GRADIENTS)
    alive = not all(dead.all() for *_, dead in ledger.steps)
    ledger.losses.clear()
    ledger.steps.clear()
    return alive


def _divided(speakers: Sequence[str], seed: int) -> tuple[list[int], list[int]]:
    """The rows to learn from, and those of a fifth of the speakers; of the utterances, if there are few speakers."""
    units = speakers if len(set(speakers)) >= 5 else [str(row) for row in range(len(speakers))]
    order = sorted(set(units), key=lambda unit: derive_seed(seed, unit))
    held = set(order[: max(1, len(order) // 5)])
    choosing = [row for row, unit in enumerate(units) if unit in held]
    return [row for row, unit in enumerate(units) if unit not in held], choosing
