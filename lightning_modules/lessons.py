"""The losses of hardening: what the teacher gives, and how each kind of model is held to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch
from asr_sr_bench.models.base import Drift, Model, SpeakerModel
from asr_sr_bench.tasks.base import Goal, Loss

_SCORES_WEIGHT = 5.0


@dataclass(frozen=True)
class Lesson(Goal):
    """The teacher's output for each id of a batch. As an attack's goal, it is to stray from that, and is never met.

    Example:
        Lesson.of(model, teacher(audio)).drifts(student(spoiled))
    """

    wanted: Mapping[str, Tensor]
    drift_of: Mapping[str, Drift]

    @classmethod
    def of(cls, model: Model, taught: Batch) -> Self:
        wanted = dict(zip(taught.ids, taught.rows(), strict=True))
        return cls(wanted, {name: model.drift_from(own) for name, own in wanted.items()})

    def drifts(self, output: Batch) -> Tensor:
        """(batch,), how far each row is from what is wanted."""
        return torch.stack([self.drift_of[name](row) for name, row in zip(output.ids, output.rows(), strict=True)])

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        return -self.drifts(output)

    def met(self, output: Batch) -> Tensor:
        return torch.zeros_like(output.lengths, dtype=torch.bool)


def losses_of_voices(lesson: Lesson, output: Batch) -> Tensor:
    """(batch,), each embedding's drift, plus that of its cosines with all the teacher's embeddings.

    By its distance alone, a model in doubt would answer with the average voice, which passes for everybody.
    """
    voices = functional.normalize(torch.stack([lesson.wanted[name].flatten() for name in output.ids]), dim=1)
    embeddings = functional.normalize(output.values.flatten(1), dim=1)
    return lesson.drifts(output) + _SCORES_WEIGHT * ((embeddings - voices) @ voices.T).square().mean(dim=1)


@dataclass(frozen=True)
class Method:
    """How one kind of model is hardened, as in `Method.of(model).losses(lesson, output)`.

    Attributes:
        clean_share, clean_weight: of the rows that stay clean. A spoiled row weighs 1.
        losses: one for each row of the model's output.
    """

    clean_share: float
    clean_weight: float
    losses: Callable[[Lesson, Batch], Tensor]

    @classmethod
    def of(cls, model: Model) -> Self:
        if isinstance(model, SpeakerModel):
            return cls(clean_share=0.25, clean_weight=3.0, losses=losses_of_voices)
        return cls(clean_share=0.125, clean_weight=1.0, losses=Lesson.drifts)
