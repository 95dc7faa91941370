"""What a system answered for one item."""

from dataclasses import dataclass, field
from typing import NamedTuple

REJECT = "-1"
"""The answer "none of the enrolled speakers", and the label of an imposter."""


class Passage(NamedTuple):
    """A part of a transcript, with the seconds between which it was heard, such as `Passage(1.5, 4.0, "Hello.")`."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, slots=True)
class Decision:
    """A system's answer for one item, with what is known of how it came about.

    >>> Decision("ann", score=0.83).answer
    'ann'

    Attributes:
        answer: a label or a text.
        score: the score behind the answer, if it has one.
        refused: whether the system declined to decide, because a detector objected or its votes were too close.
        cut_off: whether a limit on its length ended the text.
        detector_score: that of the first detector in front of the model, if there is one.
        thwarted: a detector refused an attacker's audio. That is no success, and the answer is the clean audio's.
        passages: the text in parts, each with its time, if the model gives times.
        seconds: how long the model worked on it, if that was timed.
    """

    answer: str
    score: float | None = None
    refused: bool = False
    cut_off: bool = False
    detector_score: float | None = None
    thwarted: bool = False
    passages: tuple[Passage, ...] = field(default=(), compare=False, repr=False)
    seconds: float | None = field(default=None, compare=False, repr=False)
