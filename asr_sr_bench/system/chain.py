"""A model with its defenses as one chain of layers from the waveform to its output, with BPDA put in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import torch
from torch import nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import WAVEFORM, Defense, Gradient
from asr_sr_bench.defenses.bpda import Layer, approximate
from asr_sr_bench.detectors.base import InputGuard
from asr_sr_bench.errors import NotFinite
from asr_sr_bench.models.base import Access, Model

Surrogate = Literal["declared", "identity", "features"]
"""BPDA's backward pass: what each defense declares, or one kind for every defense that has no gradient."""


@dataclass(frozen=True)
class Quirks:
    """Where a user's model or defense differs from what it declares. The system works round each.

    Attributes:
        padding: its output depends on padding or batch-mates, so every clip is run alone.
        random: it is taken as randomized.
        no_gradient: a model is taken to give scores only, and a defense to need BPDA with the identity.
    """

    padding: bool = False
    random: bool = False
    no_gradient: bool = False


@dataclass(frozen=True)
class Step:
    layer: Layer
    randomized: bool = False


def run(steps: Sequence[Step], batch: Batch) -> Batch:
    for step in steps:
        batch = step.layer(batch)
    return batch


@dataclass(frozen=True)
class DefendedModel:
    """The steps that audio takes through a `System`. A detector is no step, since the audio passes it unchanged.

    Attributes:
        own: the defenses that the model was trained with. They are part of it, and always on.
        added: the defenses under test, applied by stage and then in order, ahead of the model's own.
            Several chains are each run alone, and their scores averaged.
        quirks: of the parts that have any.
        strict: whether an output that is not finite raises `NotFinite`. Looking stalls a GPU, so only verdicts do.
        channel: what the audio crosses first, in the view of an attacker who adapts to it.
        encoder: what runs in place of the model's `encode`. It may have a `rows_per_pass` of its own.
    """

    model: Model
    own: tuple[Defense, ...] = ()
    added: tuple[tuple[Defense, ...], ...] = ((),)
    surrogate: Surrogate = "declared"
    quirks: Mapping[nn.Module, Quirks] = field(default_factory=dict)
    strict: bool = False
    channel: Step | None = None
    encoder: Layer | None = None

    @property
    def defenses(self) -> tuple[Defense, ...]:
        return tuple(defense for chain in (*self.added, self.own) for defense in chain)

    @property
    def access(self) -> Access:
        return min(self.model.access, Access.SCORES) if self._quirks(self.model).no_gradient else self.model.access

    @property
    def randomized(self) -> bool:
        return any(step.randomized for step in self.steps)

    @property
    def surrogates(self) -> tuple[Surrogate, ...]:
        """The kinds of BPDA that differ on this system, the declared one first."""
        kinds = {self._gradient(d) for d in self.defenses if d.stage == WAVEFORM} - {Gradient.EXACT}
        if not kinds or not self.model.stages:
            return ("declared",)
        return ("features", "identity") if Gradient.FEATURES in kinds else ("identity", "features")

    @property
    def steps(self) -> list[Step]:
        """Not cached: they refer to the system, and that circle would keep an approximation's states in memory."""
        chains = [self._chain((*added, *self.own), branch) for branch, added in enumerate(self.added)]
        first = [self.channel] if self.channel else []
        if len(chains) == 1:
            return first + chains[0]
        randomized = any(step.randomized for chain in chains for step in chain)
        return [*first, Step(partial(_side_by_side, chains), randomized)]

    def _chain(self, defenses: Sequence[Defense], branch: int, skipped: int = 0) -> list[Step]:
        """The steps from the waveform to the output, without the waveform defenses among the first `skipped`."""

        def at(stage: str, first: int = 0) -> list[tuple[Defense, Step]]:
            placed = list(enumerate(defenses))[first:]
            return [(d, self._defense_step(d, branch, place)) for place, d in placed if d.stage == stage]

        waveform = at(WAVEFORM, skipped)
        randomized = self.model.randomized or self._quirks(self.model).random
        steps = [step for _, step in waveform]
        for index, (name, stage) in enumerate(self.model.stages.items()):
            steps.append(Step(stage, randomized and index == 0))
            if index == 0 and self._spans_features([defense for defense, _ in waveform]):
                smooth = [step for defense, step in waveform if self._gradient(defense) is Gradient.EXACT] + steps[-1:]
                layer = partial(approximate, partial(run, steps), partial(run, smooth))
                steps = [Step(layer, any(step.randomized for step in steps))]
            steps.extend(step for _, step in at(name))
        return [*steps, Step(self._encode, randomized and not self.model.stages)]

    def _encode(self, features: Batch) -> Batch:
        return self._checked(self.model, (self.encoder or self.model.encode)(features))

    def _spans_features(self, defenses: Sequence[Defense]) -> bool:
        kinds = set(map(self._gradient, defenses))
        if self.surrogate == "declared":
            return Gradient.FEATURES in kinds
        return self.surrogate == "features" and bool(kinds - {Gradient.EXACT})

    def _defense_step(self, defense: Defense, branch: int, place: int) -> Step:
        randomized = defense.randomized or self._quirks(defense).random
        exact = self._gradient(defense) is Gradient.EXACT
        if isinstance(defense, InputGuard):
            return Step(partial(run, []), randomized)

        def layer(batch: Batch) -> Batch:
            # The place is in the seed so that the two halves of `at+at` draw different noise.
            own = batch.reseeded("defense", branch, place) if randomized else batch
            output = defense(own) if exact else approximate(defense, Batch.masked, own)
            return self._checked(defense, replace(output, seeds=batch.seeds))

        return Step(layer, randomized)

    def _quirks(self, part: nn.Module) -> Quirks:
        return self.quirks.get(part, Quirks())

    def _gradient(self, defense: Defense) -> Gradient:
        if isinstance(defense, InputGuard):  # the audio passes it unchanged
            return Gradient.EXACT
        return Gradient.IDENTITY if self._quirks(defense).no_gradient else defense.gradient

    def _checked(self, part: nn.Module, output: Batch) -> Batch:
        if self.strict and not output.finite.all():
            name = output.ids[output.finite.tolist().index(False)]
            raise NotFinite(f"{type(part).__name__} gave NaN or an infinity on {name}")
        return output


def _side_by_side(chains: Sequence[Sequence[Step]], audio: Batch) -> Batch:
    """One embedding a chain, as (batch, chains, dimensions); the task averages their scores."""
    outputs = [run(chain, audio) for chain in chains]
    return outputs[0].with_values(torch.cat([o.values for o in outputs], dim=1), outputs[0].lengths * len(chains))
