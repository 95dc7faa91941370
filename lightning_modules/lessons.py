"""The losses of hardening: what the teacher gives, and how each kind of model is held to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch, send
from asr_sr_bench.models.base import Drift, Model, SpeakerModel
from asr_sr_bench.tasks.base import Goal, Loss

_TEACHER_WEIGHT, _TEACHER_SCALE = 0.2, 15.0
_PARTNER_WEIGHT, _PARTNER_SCALE = 0.75, 30.0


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
        """Rows that share an id are crops of one voice. Their mean depends less on the words than either does."""
        rows = taught.rows()
        wanted = {name: torch.stack([rows[row] for row in own]).mean(dim=0) for name, own in _places(taught).items()}
        return cls(wanted, {name: model.drift_from(own) for name, own in wanted.items()})

    def drifts(self, output: Batch) -> Tensor:
        """(batch,), how far each row is from what is wanted."""
        return torch.stack([self.drift_of[name](row) for name, row in zip(output.ids, output.rows(), strict=True)])

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        return -self.drifts(output)

    def met(self, output: Batch) -> Tensor:
        return torch.zeros_like(output.lengths, dtype=torch.bool)


def _places(batch: Batch) -> dict[str, list[int]]:
    """The rows of each id."""
    return {name: [row for row, own in enumerate(batch.ids) if own == name] for name in batch.ids}


def _cosines(embeddings: Tensor, voices: Tensor) -> Tensor:
    return functional.normalize(embeddings.flatten(1), dim=1) @ functional.normalize(voices.flatten(1), dim=1).T


def losses_of_voices(lesson: Lesson, output: Batch) -> Tensor:
    """(batch,), each embedding's drift, plus how badly it picks out its own among the teacher's voices.

    By its drift alone, a model in doubt would answer with the average voice, which passes for everybody.
    """
    cosines = _cosines(output.values, torch.stack(list(lesson.wanted.values())))
    own = send([list(lesson.wanted).index(name) for name in output.ids], cosines.device)
    confusions = functional.cross_entropy(_TEACHER_SCALE * cosines, own, reduction="none")
    return lesson.drifts(output) + _TEACHER_WEIGHT * confusions


def loss_of_partners(output: Batch) -> Tensor:
    """How badly the two crops of each voice pick each other out (InfoNCE; van den Oord et al., 2018, arXiv:1807.03748).

    The teacher has no part in it, so a long training on this loss learns the few voices of a corpus by heart.
    """
    places = _places(output).values()
    first, last = (output.select([own[end] for own in places]).values for end in (0, -1))
    scores = _PARTNER_SCALE * _cosines(first, last)
    return -_PARTNER_WEIGHT * (scores.log_softmax(dim=0) + scores.log_softmax(dim=1)).diagonal().mean() / 2


@dataclass(frozen=True)
class Method:
    """How one kind of model is hardened, as in `Method.of(model).crops`.

    Attributes:
        crops: how many each recording of a batch gives.
        clean_share, clean_weight: of the rows that are neither spoiled nor attacked. Any other row weighs 1.
        losses: one for each row of the model's output.
        closing_loss: joins them for the end of the training, when the rate is low.
    """

    crops: int
    clean_share: float
    clean_weight: float
    losses: Callable[[Lesson, Batch], Tensor]
    closing_loss: Callable[[Batch], Tensor] | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        if isinstance(model, SpeakerModel):
            return cls(2, clean_share=0.25, clean_weight=3.0, losses=losses_of_voices, closing_loss=loss_of_partners)
        return cls(1, clean_share=0.125, clean_weight=1.0, losses=Lesson.drifts)
