"""GATAS's two objectives, its archive and its final choice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.metrics import perceptual

Point = tuple[float, float]

_SAFE_IN_PROCESS = 15 * SAMPLE_RATE  # PESQ's C code overruns its table of 50 utterances only on longer clips


def pesq(reference: Tensor, audio: Tensor) -> float | None:
    """Wide-band PESQ of (samples,) against the reference, or None where it fails."""
    pair = reference.cpu().numpy(), audio.cpu().numpy()
    short = max(map(len, pair)) <= _SAFE_IN_PROCESS
    return perceptual.pesq(*pair) if short else perceptual.Listening(*pair).result()["pesq"]


def pesq_loss(score: float | None) -> float:
    """GATAS's objective for sound: 0 from a PESQ of 4.5 up, 0.2 at 3.5, and 1 where PESQ failed."""
    return 1.0 if score is None else min(1.0, max(0.0, (4.5 - score) / 5))


@dataclass(frozen=True)
class Thresholds:
    """The most SetOverlap and the least PESQ, which one and the same clip must meet."""

    max_overlap: float = 0.5
    min_pesq: float = 3.5

    def natural(self, score: float | None) -> bool:
        return score is not None and score >= self.min_pesq

    def met(self, overlap: float, score: float | None) -> bool:
        return overlap <= self.max_overlap and self.natural(score)

    @property
    def point(self) -> Point:
        return self.max_overlap, pesq_loss(self.min_pesq)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A point of a search, once the recogniser has been asked.

    Attributes:
        transcript: None if the recogniser failed. No word is lost then, so a failure never looks like a finding.
        overlap: SetOverlap.
        lost: the content words that the transcript lacks.
    """

    genome: np.ndarray
    transcript: str | None
    overlap: float
    lost: frozenset[str]
    pesq: float | None

    @property
    def point(self) -> Point:
        """Both objectives; lower is better."""
        return self.overlap, pesq_loss(self.pesq)


def non_dominated(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The archive of these candidates: the first at each point that no other point dominates, in their order."""
    first: dict[Point, Candidate] = {}
    for candidate in candidates:
        if candidate.transcript is not None:
            first.setdefault(candidate.point, candidate)
    return [
        candidate
        for point, candidate in first.items()
        if not any(other != point and other[0] <= point[0] and other[1] <= point[1] for other in first)
    ]


def choose(points: Sequence[Point], thresholds: Point) -> int:
    """The index of the smallest L3 norm in units of the thresholds, among those that meet them if any does."""
    values, limits = np.array(points), np.array(thresholds)
    meeting = (values <= limits).all(axis=1)
    considered = np.flatnonzero(meeting) if meeting.any() else np.arange(len(values))
    largest = values[considered].max(axis=0)
    units = np.where(limits > 0, limits, np.where(largest > 0, largest, 1.0))
    return int(considered[((values[considered] / units) ** 3).sum(axis=1).argmin()])
