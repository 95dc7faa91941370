"""What a system answered for one item."""

from dataclasses import dataclass

REJECT = "-1"
"""The answer "none of the enrolled speakers", and the label of an imposter."""


@dataclass(frozen=True, slots=True)
class Decision:
    """A system's answer for one item, with what is known of how it came about.

    >>> Decision("ann", score=0.83).answer
    'ann'

    Attributes:
        answer: a label or a text.
        score: the score behind the answer, if it has one.
        refused: whether the system declined to decide, as one does whose votes are too close.
        cut_off: whether a limit on its length ended the text.
    """

    answer: str
    score: float | None = None
    refused: bool = False
    cut_off: bool = False
