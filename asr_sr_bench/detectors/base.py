"""What a detector declares, and how its threshold is set."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.defenses.bpda import Layer
from asr_sr_bench.errors import require
from asr_sr_bench.models.base import Access, Model

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Hearing:
    """What a detector may look at.

    Attributes:
        audio: as it reaches the detector.
        output: what the model made of it, if the detector `reads_model`.
        listen: from other audio, in the detector's place, to the model's output.
    """

    audio: Batch
    output: Batch
    model: Model
    listen: Layer


class InputGuard(Defense):
    """A defense that leaves the audio as it is, and refuses a clip whose score is not above a threshold.

    Example:
        class Clipping(InputGuard):
            def measure(self, hearing):
                return -hearing.audio.values.abs().amax(dim=1)

    Args:
        false_alarms: the share of clean development clips that the threshold is set to refuse.
        threshold: used as it is, in place of that.

    Attributes:
        access: whether gradients pass through `measure`. If not, adaptive attacks estimate them from its scores.
        reads_model: whether `measure` looks at more than the audio.
        fits: whether `score` needs the development clips, even under a given threshold.
    """

    access: Access = Access.GRADIENTS
    reads_model: ClassVar[bool] = True
    fits: ClassVar[bool] = False

    def __init__(self, false_alarms: float = 0.05, threshold: float | None = None) -> None:
        super().__init__()
        self.set_alarm(false_alarms, threshold)

    def set_alarm(self, false_alarms: float, threshold: float | None) -> None:
        require(
            isinstance(false_alarms, int | float) and 0 < false_alarms < 1,
            f"false_alarms is {false_alarms!r}, but must be a share between 0 and 1, such as 0.05 for 5%.",
        )
        require(threshold is None or math.isfinite(threshold), f"threshold is {threshold}, but must be finite.")
        self.false_alarms, self.threshold = false_alarms, None if threshold is None else float(threshold)

    def forward(self, batch: Batch) -> Batch:
        return batch

    def unfit(self, model: Model) -> str | None:
        """Why it cannot stand in front of this model, if it cannot."""
        return None

    @abstractmethod
    def measure(self, hearing: Hearing) -> Tensor:
        """(batch,), one number a clip. It is the score, higher for genuine audio, unless `score` is overridden."""

    def score(self, measured: Tensor, mean: float, deviation: float) -> Tensor:
        """(batch,), from what `measure` gave, and from its mean and deviation on clean development clips."""
        return measured


class DetectorModel(Model, InputGuard):
    """A detector that hears only the audio. It is a model for `task=spoof`, or a defense in front of any other.

    Example:
        class Quietness(DetectorModel):
            def genuineness(self, features):
                return -features.values.square().sum(dim=1) / features.lengths

    Attributes:
        heard_samples: how much of a clip's start it hears, if it is known to ignore the rest.
    """

    reads_model = False
    heard_samples: int | None = None
    version: int | str = 1  # type: ignore[misc, assignment]

    def __init__(self, false_alarms: float = 0.05, threshold: float | None = None) -> None:
        super().__init__()
        self.set_alarm(false_alarms, threshold)

    @abstractmethod
    def genuineness(self, features: Batch) -> Tensor:
        """(batch,), higher for genuine audio, from the last stage's output."""

    def encode(self, features: Batch) -> Batch:
        ones = features.lengths.new_ones(len(features))
        return Batch(self.genuineness(features)[:, None], ones, features.ids, features.seeds)

    def measure(self, hearing: Hearing) -> Tensor:
        return self.genuineness(self.features(hearing.audio))


def clips_to_set(false_alarms: float) -> int:
    """The fewest clean clips on which a threshold can be set for this share of false alarms.

    >>> clips_to_set(0.05)
    19
    """
    return math.ceil(1 / false_alarms - 1 - _ROUNDING)


def threshold_for(genuine: Sequence[float], false_alarms: float) -> float:
    """The threshold that new genuine clips fail to exceed with a chance of at most `false_alarms`.

    It lies just under an order statistic of the scores, so that clips which tie with that one pass.

    >>> round(threshold_for(range(1, 40), false_alarms=0.05), 6)
    2.0
    """
    require(
        len(genuine) >= clips_to_set(false_alarms),
        f"false_alarms={false_alarms:g} takes at least {clips_to_set(false_alarms)} clean development clips to set the "
        f"detector's threshold on, and there are {len(genuine)}. Add recordings, or give the detector a threshold.",
    )
    rank = max(1, math.floor((len(genuine) + 1) * false_alarms + _ROUNDING))
    return math.nextafter(sorted(genuine)[min(rank, len(genuine)) - 1], -math.inf)
