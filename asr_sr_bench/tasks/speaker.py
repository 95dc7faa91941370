"""What the speaker tasks share: a decision is the name with the highest score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import REJECT, Decision
from asr_sr_bench.errors import NotFinite, require
from asr_sr_bench.measures import ACCURACY
from asr_sr_bench.models.base import Model, Recogniser, SpeakerModel
from asr_sr_bench.tasks.base import WAYS_TO_CHOOSE, Aim, Goal, Loss, Task

RIGHT_SPEAKER = replace(ACCURACY, phrase="names the right speaker for {} of the clips")


@dataclass(frozen=True, eq=False)
class SpeakerTask(Task):
    """Decides by scores. A threshold acts as one more score, that of rejecting, so every decision is an argmax.

    Attributes:
        speakers: one name a score.
        templates: the enrolled speakers; without them, scores are the classifier's logits.
        threshold: a top score must exceed it to be accepted.
        eer: the equal error rate on the utterances that calibrated it.
        probes: audio with which a black-box attacker estimates the threshold.
        enrolls: whether speakers enroll, or else the model's classifier names them.
        rejects: whether there is a threshold, and there are imposters.
        has_claims: whether each item names the one enrollment that it is tried against.
        tests_trained_speakers: whether the labels are the speakers whom the model was trained on.
    """

    model: SpeakerModel
    speakers: tuple[str, ...]
    templates: Tensor | None = None
    threshold: float | None = None
    eer: float | None = None
    probes: Batch | None = None

    model_type = SpeakerModel
    has_margin = takes_cuts = True
    enrolls: ClassVar[bool] = False
    rejects: ClassVar[bool] = False
    has_claims: ClassVar[bool] = False
    tests_trained_speakers: ClassVar[bool] = False

    @classmethod
    def of(cls, model: Any, language: str = ENGLISH) -> Self:
        return cls(model, model.speakers, language=language)

    @classmethod
    def unfit(cls, model: Model) -> str | None:
        if not isinstance(model, SpeakerModel):
            if isinstance(model, Recogniser):
                return "a speech recogniser does not tell speakers apart; use task=asr or task=hallucination"
            return "a detector does not tell speakers apart; use task=spoof, or name it among defenses"
        classifies = model.classifier is not None and bool(model.speakers)
        return None if cls.enrolls or classifies else "it has no classifier; use csi_e, sv or osi"

    @classmethod
    def check_aim(cls, model: Any, aim: Aim) -> None:
        require(
            not aim.targeted or aim.target in WAYS_TO_CHOOSE,
            f'For a speaker model, target must be random, simplest or hardest, not "{aim.target}".',
        )

    @property
    def facts(self) -> Record:
        facts = {"threshold": self.threshold, "eer": self.eer}
        return as_record({name: value for name, value in facts.items() if value is not None})

    @property
    def decisions(self) -> tuple[str, ...]:
        # Rejection comes first, so that it wins a tie with the threshold.
        return self.speakers if self.threshold is None else (REJECT, *self.speakers)

    @property
    def abstention(self) -> str:
        """A system with a threshold declines by rejecting."""
        return "" if self.threshold is None else REJECT

    def decisions_of(self, utterance: str) -> tuple[str, ...]:
        return self.decisions

    def scores(self, output: Batch) -> Tensor:
        """(batch, speakers), averaged over the chains of an averaged defense."""
        return self.each_score(output).mean(dim=1)

    def each_score(self, output: Batch) -> Tensor:
        """(batch, embeddings, speakers). A row has an embedding for each such chain, or member of an ensemble."""
        embeddings = output.values.flatten(0, 1)
        if self.templates is not None:
            scores = self.model.compare(embeddings, self.templates.to(embeddings.device))
        elif self.model.classifier is not None:
            scores = self.model.classifier(embeddings)
        else:
            raise TypeError(f"{type(self.model).__name__} has no classifier, so its speakers must be enrolled")
        return scores.unflatten(0, output.values.shape[:2])

    def logits(self, output: Batch, threshold: float | None = None) -> Tensor:
        """(batch, decisions), under the true threshold or another."""
        scores = self.scores(output).double()
        if self.threshold is None:
            return scores
        return functional.pad(scores, (1, 0), value=self.threshold if threshold is None else threshold)

    def label(self, utterance: Utterance) -> str:
        if utterance.speaker in self.speakers:
            return str(utterance.speaker)
        require(
            self.threshold is not None,
            f'{utterance.path} is spoken by "{utterance.speaker}", whom the system does not know. A closed-set task '
            "has no imposters: remove that speaker, or use task=osi.",
        )
        return REJECT

    def right_decision(self, utterance: Utterance) -> str:
        """The one of its decisions that fits its label."""
        return self.label(utterance)

    def predict(self, output: Batch) -> list[Decision]:
        logits = self.logits(output)
        for name, finite in zip(output.ids, logits.isfinite().all(dim=1).tolist(), strict=True):
            if not finite:
                raise NotFinite(f"the scores of {name} are not finite")
        rows = zip(output.ids, logits.argmax(dim=1).tolist(), strict=True)
        return [Decision(self.decisions_of(name)[index]) for name, index in rows]

    def goal(self, utterances: Sequence[Utterance], clean: Batch, predictions: Sequence[str], aim: Aim) -> Goal:
        labels = {u.id: self.decisions_of(u.id).index(self.right_decision(u)) for u in utterances}
        if not aim.targeted:
            return SpeakerGoal(self, labels, targeted=False)
        rows = dict(zip(clean.ids, self.logits(clean).tolist(), strict=True))
        targets = {name: self._target(name, label, rows[name], aim) for name, label in labels.items()}
        return SpeakerGoal(self, targets, targeted=True)

    def _target(self, name: str, label: int, logits: Sequence[float], aim: Aim) -> int:
        if aim.speaker:
            return self.decisions_of(name).index(aim.speaker)
        wrong = [index for index in range(len(logits)) if index != label]
        if aim.target == "random":
            return wrong[derive_seed(aim.seed, "target", name) % len(wrong)]
        require(aim.target in ("simplest", "hardest"), f'target must be random, simplest or hardest: "{aim.target}"')
        speakers = [index for index in wrong if self.decisions_of(name)[index] != REJECT] or wrong
        return (max if aim.target == "simplest" else min)(speakers, key=logits.__getitem__)


@dataclass(frozen=True)
class SpeakerGoal(Goal):
    """Leave one decision (untargeted), or reach it (targeted).

    Attributes:
        decisions: each utterance's label or target, as an index into the task's decisions.
        believed_threshold: a black-box attacker's estimate. Losses use it; verdicts never do.
        threshold_found: false if that is only the nearest score that the attacker reached on one side of the threshold.
    """

    task: SpeakerTask
    decisions: Mapping[str, int]
    targeted: bool
    believed_threshold: float | None = None
    threshold_found: bool = True

    @property
    def facts(self) -> Record:
        if self.believed_threshold is None or not self.threshold_found:
            return {}
        return {"estimated_threshold": self.believed_threshold}

    @property
    def rivals(self) -> int:
        return 1 if self.targeted else len(self.task.decisions_of(next(iter(self.decisions)))) - 1

    def _indices(self, output: Batch) -> Tensor:
        return torch.tensor([self.decisions[name] for name in output.ids]).to(output.values.device, non_blocking=True)

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        logits, index = self.task.logits(output, self.believed_threshold), self._indices(output)[:, None]
        own, others = logits.gather(1, index)[:, 0], logits.scatter(1, index, -torch.inf)
        if loss.rival is not None and not self.targeted:
            return own - logits.gather(1, loss.rival + (index <= loss.rival))[:, 0] + loss.kappa
        sign = -1.0 if self.targeted else 1.0
        if loss.kind == "margin" or (loss.kind == "default" and self.task.threshold is not None):
            margin = sign * (own - others.amax(dim=1))
            if self.task.threshold is not None and not self.targeted:
                # An enrolled speaker has to be rejected, or taken for another, by kappa in one of the two ways.
                threshold, rival = logits[:, 0], others[:, 1:].amax(dim=1)
                rejected, mistaken = torch.maximum(own, rival) - threshold, torch.maximum(threshold, own) - rival
                margin = torch.where(index[:, 0] > 0, torch.minimum(rejected, mistaken), margin)
            return margin + loss.kappa
        log_odds = own - others.logsumexp(dim=1)
        return sign * (functional.logsigmoid(log_odds) if loss.kind == "cross_entropy" else log_odds)

    def met(self, output: Batch) -> Tensor:
        logits = self.task.logits(output)
        return ((logits.argmax(dim=1) == self._indices(output)) == self.targeted) & logits.isfinite().all(dim=1)

    def target(self, utterance: str) -> str | None:
        return self.task.decisions_of(utterance)[self.decisions[utterance]] if self.targeted else None

    def aimed_as(self, other: Goal) -> Goal:
        if not self.targeted:
            return self
        places = {name: self.task.decisions_of(name).index(other.target(name)) for name in self.decisions}
        return replace(self, decisions=places)
