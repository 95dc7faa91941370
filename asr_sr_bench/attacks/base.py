"""What every attack shares: access, budget, query counting and 16-bit storage."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.budget import L2, Budget, LInf
from asr_sr_bench.attacks.nes import NES, Samples
from asr_sr_bench.attacks.objective import Ledger, Objective, QueriesSpent
from asr_sr_bench.attacks.parameters import check_parameters
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import LAST_STEPS
from asr_sr_bench.models.base import Access
from asr_sr_bench.system import System
from asr_sr_bench.system.chain import Surrogate
from asr_sr_bench.tasks.base import Goal

_SNAPSHOT_GROWTH = 1.02


@dataclass(frozen=True)
class Crafted:
    """What an attack made of a batch.

    Attributes:
        audio: within the budget and exact in 16 bits. This is what gets judged and saved.
        unrounded: the same before rounding.
        earlier: where the search stood after four fifths of its steps, if its verdicts were too costly to follow.
        stepped: whether the cap on queries let the search yield at all.
    """

    audio: Batch
    unrounded: Batch
    ledger: Ledger
    earlier: Batch | None = None
    stepped: bool = True


@dataclass(frozen=True, kw_only=True)
class Attack(ABC):
    """An attack only searches. It knows no model, defense or task.

    Its parameters are its fields. A range such as `PositiveInt`, or a `Literal`, is checked when it is made.

    Attributes:
        eot_draws: draws averaged in each query, if the system is randomized.
        needs_target: whether it works only towards a target.
        adaptive_only: whether its audio says nothing about any system but the one that it was crafted on.
        approximates: whether approximate gradients leave it as strong, so that a grid gives it those.
        silences: whether its goal is a transcript without words, whatever the run aims at.
        psychoacoustic: whether it is judged by how it sounds, so that all its clips get PESQ, STOI and masking.
        least_looks: how often it must ask about an utterance to take one step and see the result.
        version: raise it when the same parameters start to give other audio.
    """

    eot_draws: PositiveInt = 1

    needs_target: ClassVar[bool] = False
    adaptive_only: ClassVar[bool] = False
    approximates: ClassVar[bool] = False
    silences: ClassVar[bool] = False
    psychoacoustic: ClassVar[bool] = False
    least_looks: ClassVar[int] = 1
    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_parameters(self)
        _ = self.budget  # building it checks its parameters

    @property
    def access(self) -> Access:
        """What it needs of a system. The objective gives it no more."""
        return Access.DECISIONS

    @property
    def needs_margin(self) -> bool:
        """Whether it works only where the goal has a margin loss."""
        return False

    @property
    def stops_early(self) -> bool:
        """Whether success ends or redirects the search, so that the step of the first says nothing of convergence."""
        return False

    @property
    def budget(self) -> Budget:
        return Budget()

    @property
    def converges(self) -> bool:
        """Whether it takes several steps in a ball, so that a late success calls for more of them."""
        return isinstance(self.budget, LInf | L2) and not self.stops_early and getattr(self, "steps", 1) > 1

    @property
    def _nes(self) -> NES | None:
        """How it estimates gradients from scores, if it does."""
        return None

    @property
    def _probes(self) -> int:
        """The waveforms that one look asks about."""
        return 1 + self._nes.samples if self._nes else 1

    def least_queries(self, draws: int) -> int:
        """What one step costs, with any query that must follow before the step counts, at `draws` a waveform."""
        return self.least_looks * self._probes * draws

    @property
    def looks(self) -> int:
        """How often it asks about an utterance that it never breaks, roughly. Only estimates of time use it."""
        return getattr(self, "steps", 1) * getattr(self, "starts", 1) * getattr(self, "rounds", 1) * self._probes

    @property
    def control(self) -> tuple[str, dict[str, Any]] | None:
        """The name and the options of an attack to run beside it, where random noise is no fair control."""
        return None

    @property
    def added_samples(self) -> int:
        """How much longer `canvas` makes a clip."""
        return 0

    def canvas(self, audio: Batch) -> Batch:
        """The audio that it changes, from which distances are measured. An attack that adds time makes room here."""
        return audio

    @abstractmethod
    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        """Yield the best waveforms so far, shaped like `audio.values`; the last ones yielded count.

        Yield after every step, because a cap on queries can end the search at any query.
        """

    def objective(self, system: System, goal: Goal, ledger: Ledger) -> Objective:
        return Objective(system, goal, self.access, self.eot_draws, self._nes, ledger)

    def __call__(
        self,
        system: System,
        goal: Goal,
        audio: Batch,
        max_queries: int | None = None,
        allies: Sequence[tuple[System, Goal]] = (),
        approximate: bool = False,
    ) -> Crafted:
        """Search, with the system in evaluation mode and its parameters out of the graph.

        Args:
            approximate: take losses and gradients from the model's approximation. Verdicts stay exact.
        """
        objective = self.objective(system, goal, Ledger(max_queries))
        objective = replace(objective, allies=allies, around=audio if approximate else None)
        found, steps = audio.values, 0
        snapshots = _Snapshots() if self.converges and not goal.cheap else None
        with objective.judging(audio.values.device), suppress(QueriesSpent):
            for steps, found in enumerate(self.search(objective, audio.reseeded("attack")), start=1):
                if snapshots is not None:
                    snapshots.offer(steps, found)

        def finite(waveforms: Tensor) -> Tensor:
            return torch.where(waveforms.isfinite(), waveforms.detach(), audio.values)

        stored = audio.with_values(self.budget.store(audio, finite(found)))
        unrounded = audio.with_values(self.budget.project(audio, finite(found)))
        earlier = audio.with_values(self.budget.store(audio, finite(snapshots[0][1]))) if snapshots else None
        return Crafted(stored, unrounded, objective.ledger, earlier, stepped=steps > 0 or max_queries is None)


class _Snapshots(deque[tuple[int, Tensor]]):
    """A dozen of a search's points at most. The first is the latest that lies before the last fifth of the steps."""

    def offer(self, step: int, waveforms: Tensor) -> None:
        if not self or step >= _SNAPSHOT_GROWTH * self[-1][0]:
            self.append((step, waveforms.detach().clone()))
        while len(self) > 1 and self[1][0] <= LAST_STEPS * step:
            self.popleft()


@dataclass(frozen=True, kw_only=True)
class GradientAttack(Attack):
    """An attack that calls `objective.gradient`.

    Attributes:
        gradient: "nes" estimates it from scores, which makes any such attack a black-box one.
        surrogate: BPDA's backward pass through defenses that have no gradient.
    """

    eot_draws: PositiveInt = 10
    surrogate: Surrogate = "declared"
    gradient: Literal["autograd", "nes"] = "autograd"
    nes_samples: Samples = 50
    nes_sigma: PositiveFloat = 1e-3

    @property
    def access(self) -> Access:
        return Access.SCORES if self.gradient == "nes" else Access.GRADIENTS

    @property
    def _nes(self) -> NES | None:
        return NES(self.nes_samples, self.nes_sigma) if self.gradient == "nes" else None

    def objective(self, system: System, goal: Goal, ledger: Ledger) -> Objective:
        return super().objective(replace(system, surrogate=self.surrogate), goal, ledger)


@dataclass(frozen=True, kw_only=True)
class NoAttack(Attack):
    """Leaves the audio as it is."""

    looks = least_looks = 0

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        yield audio.values
