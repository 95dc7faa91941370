"""Tasks and goals: the only place where a system's output is given a meaning."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.common.records import Record, Row, as_record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.measures import Attempt, Measure
from asr_sr_bench.models.base import Model
from asr_sr_bench.tasks.description import TaskDescription

WAYS_TO_CHOOSE = ("random", "simplest", "hardest")
"""The values of `target` that say how to choose a speaker, and are no answer themselves."""
LossKind = Literal["default", "log_odds", "cross_entropy", "margin"]


@dataclass(frozen=True)
class Loss:
    """Which loss an attack descends.

    Attributes:
        kind: "log_odds" is cross-entropy on a scale that cannot underflow: for one draw its gradient points the same
            way. "default" is that for closed sets, the margin where there is a threshold, a recogniser's own loss.
        kappa: added to the margin, so that a margin below 0 means success with this confidence.
        first_token_weight: for recognisers, how much the first token of the text counts.
        rival: an untargeted margin is then over this one of the goal's `rivals`, and not over the nearest.
    """

    kind: LossKind = "default"
    kappa: float = 0.0
    first_token_weight: float = 1.0
    rival: int | None = None


class Goal(ABC):
    """What the attacker wants for some utterances. Rows are matched by id, so any selection or repetition works.

    Attributes:
        cheap: whether `met` costs next to nothing beside `loss`.
        has_margin: whether it has a margin loss.
    """

    cheap: ClassVar[bool] = True
    has_margin: ClassVar[bool] = True

    @abstractmethod
    def loss(self, output: Batch, loss: Loss) -> Tensor:
        """(batch,); lower is nearer the goal, targeted or not."""

    @abstractmethod
    def met(self, output: Batch) -> Tensor:
        """(batch,), boolean."""

    @property
    def rivals(self) -> int:
        """How many decisions would meet it."""
        return 1

    def target(self, utterance: str) -> str | None:
        """The decision that is wanted, if the goal is targeted."""
        return None

    def aimed_as(self, other: "Goal") -> "Goal":
        """With the targets of another model's goal for the same utterances."""
        return self

    @property
    def facts(self) -> Record:
        """Columns that say what the attacker was told."""
        return {}


@dataclass(frozen=True)
class Aim:
    """The attacker's intent, the same for a whole run.

    Attributes:
        target: for speakers "random", "simplest" or "hardest"; for recognisers the text to be heard.
        wer_threshold: the word error rate at which an untargeted attack on a recogniser succeeds.
        speaker: the one target of all utterances, in place of `target`.
        silence: a recogniser is to write no word.
    """

    targeted: bool = False
    target: str = "random"
    wer_threshold: float = 0.5
    seed: int = 0
    speaker: str | None = None
    silence: bool = False


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """What is asked of a model. A task needs only `declared`, `label` and `predict`; with `loss`, any attack applies.

    Example:
        class Questions(Task):
            declared = TaskDescription("questions", "Telling questions from statements.", (ACCURACY,), ACCURACY)
            model_type = Recogniser

            def label(self, utterance):
                return str(utterance.text.endswith("?"))

            def predict(self, output):
                return [Decision(str(text.endswith("?"))) for text in self.model.decode(output)]

    Attributes:
        declared: its name, its words and its measures.
        model_type: the kind of model that can do it.
        has_margin: whether its goals have a margin loss.
        needs_speech: false if a clip of silence has a right answer too.
        takes_cuts: whether the start of a clip has the same label as the whole.
        takes_spoofs: whether it is tested on bona fide clips and on each kind of spoof, in equal numbers.
        version: change it when the same outputs start to give other records.
    """

    model: Any
    language: str = field(default=ENGLISH, kw_only=True)

    declared: ClassVar[TaskDescription]
    model_type: ClassVar[type] = Model
    has_margin: ClassVar[bool] = False
    needs_speech: ClassVar[bool] = True
    takes_cuts: ClassVar[bool] = False
    takes_spoofs: ClassVar[bool] = False
    version: ClassVar[int] = 1

    @classmethod
    def of(cls, model: Any, language: str = ENGLISH) -> Self:
        """The task of one model."""
        return cls(model, language=language)

    @classmethod
    def unfit(cls, model: Model) -> str | None:
        """Why the model cannot do it, if it cannot."""
        return None if isinstance(model, cls.model_type) else f"it is no {cls.model_type.__name__}"

    @classmethod
    def has_loss(cls) -> bool:
        """Whether attacks have more to go by than its decisions."""
        return cls.loss is not Task.loss or cls.goal is not Task.goal

    @classmethod
    def goal_reads_output(cls) -> bool:
        """Whether `goal` needs the system's output on the clean audio, and not only its answers."""
        return True

    @classmethod
    def check_aim(cls, model: Any, aim: Aim) -> None:
        """Before any work, refuse a target that is no answer of this task."""
        require(
            not aim.targeted or aim.target not in WAYS_TO_CHOOSE,
            f"A targeted attack on task={cls.declared.name} needs the answer that it is to reach. Give target=.",
        )

    @classmethod
    def terms(cls, aim: Aim) -> dict[str, Any]:
        """The options of the aim that matter to this task alone."""
        return {}

    @abstractmethod
    def label(self, utterance: Utterance) -> str:
        """The right answer."""

    @abstractmethod
    def predict(self, output: Batch) -> list[Decision]:
        """One decision for each row of the system's output."""

    def loss(self, output: Batch, answers: Sequence[str]) -> Tensor:
        """(batch,), the lower the nearer each row is to giving its answer."""
        raise UserError(f"task={self.declared.name} has no loss, so only attacks on decisions apply to it.")

    @property
    def clips_to_calibrate(self) -> int:
        """The fewest bona fide clips that `calibrated` needs. It is 0 for a task that is ready as it is."""
        return 0

    def calibrated(self, outputs: Batch) -> Self:
        """The task of one system, from that system's outputs on clips that are not tested."""
        return self

    @property
    def abstention(self) -> str:
        """The answer of a system that declines to decide."""
        return ""

    def correct(self, label: str, prediction: str) -> bool:
        return label == prediction

    def goal(self, utterances: Sequence[Utterance], clean: Batch, predictions: Sequence[str], aim: Aim) -> Goal:
        """The goal for these utterances, given the attacked system's output and answers on their clean audio."""
        answers = {utterance.id: aim.target if aim.targeted else self.label(utterance) for utterance in utterances}
        return _AnswerGoal(self, answers, aim.targeted)

    def misled(self, label: str, clean_prediction: str, prediction: str, aim: Aim) -> bool:
        """Whether an untargeted attack has succeeded."""
        return not self.correct(label, prediction)

    @property
    def facts(self) -> Record:
        """Columns that are the same for every utterance, such as a threshold."""
        return {}

    def details(self, clean: Attempt, adversarial: Attempt) -> Record:
        """An item's columns that belong to no measure, such as its scores."""
        return {}

    def attempt(self, label: str, decision: Decision, clean: Decision) -> Attempt:
        return Attempt(label, decision, clean, self.correct(label, decision.answer), self.language)

    def measured(self, label: str, clean: Decision, decision: Decision, more: Sequence[Measure] = ()) -> Record:
        """An item's columns for one draw: those of the task's measures and of `more`, and its details."""
        attempts = self.attempt(label, clean, clean), self.attempt(label, decision, clean)
        columns: Row = {}
        for measure in (*self.declared.estimated, *more):
            columns |= measure.of_item(*attempts)
        ranks_by = self.declared.ranks_by
        if ranks_by.errors(columns, "adversarial") is None:
            raise UserError(f'"{ranks_by.name}" ranks task={self.declared.name}, so it has to count every item.')
        return as_record(columns) | self.details(*attempts)


def scores_of(clean: Attempt, adversarial: Attempt) -> Record:
    """The columns of an item's scores, as far as its decisions have any."""
    scores = {"clean_score": clean.decision.score, "score": adversarial.decision.score}
    return as_record({name: score for name, score in scores.items() if score is not None})


@dataclass(frozen=True)
class _AnswerGoal(Goal):
    """Reach each utterance's answer (targeted), or leave it (untargeted), by the task's own loss."""

    task: Task
    answers: Mapping[str, str]
    targeted: bool

    cheap: ClassVar[bool] = False
    has_margin: ClassVar[bool] = False

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        own = self.task.loss(output, [self.answers[name] for name in output.ids])
        return own if self.targeted else -own

    def met(self, output: Batch) -> Tensor:
        rows = zip(output.ids, self.task.predict(output), strict=True)
        reached = [self.task.correct(self.answers[name], decision.answer) for name, decision in rows]
        return torch.tensor(reached, device=output.values.device) == self.targeted

    def target(self, utterance: str) -> str | None:
        return self.answers[utterance] if self.targeted else None
