"""Tasks and goals: the only place where a system's output is given a meaning."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.records import Record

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


class Task(ABC):
    """Turns a system's output into decisions, and builds goals.

    Attributes:
        has_margin: whether its goals have a margin loss.
    """

    has_margin: ClassVar[bool] = True
    version: ClassVar[int] = 1

    @abstractmethod
    def label(self, utterance: Utterance) -> str:
        """The right decision."""

    @abstractmethod
    def predict(self, output: Batch) -> list[str]:
        """One decision a row."""

    @property
    def abstention(self) -> str:
        """The decision of a system that declines to decide."""
        return ""

    def correct(self, label: str, prediction: str) -> bool:
        return label == prediction

    @abstractmethod
    def goal(self, utterances: Sequence[Utterance], clean: Batch, predictions: Sequence[str], aim: "Aim") -> Goal:
        """The goal for these utterances, given the attacked system's output and decisions on their clean audio."""

    def misled(self, label: str, clean_prediction: str, prediction: str, aim: "Aim") -> bool:
        """Whether an untargeted attack has succeeded."""
        return not self.correct(label, prediction)

    @property
    def facts(self) -> Record:
        """Columns that are the same for every utterance, such as a threshold."""
        return {}

    def measures(self, label: str, clean_prediction: str, prediction: str) -> Record:
        """Further per-utterance columns, such as word errors."""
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
