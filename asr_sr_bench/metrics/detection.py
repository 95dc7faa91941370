"""The errors of a verification system at every threshold. A score is accepted when it is above the threshold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri


@dataclass(frozen=True)
class Curve:
    """False accepts and false rejects at -∞ and at each distinct score, so that ties move together.

    >>> curve = Curve.of(np.array([0.9, 0.8, 0.5, 0.3, 0.7, 0.5, 0.4, 0.2, 0.1]), np.arange(9) < 4)
    >>> round(curve.eer, 4)
    0.3333
    """

    scores: np.ndarray
    far: np.ndarray
    frr: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, targets: np.ndarray) -> Self:
        distinct, places = np.unique(scores, return_inverse=True)
        counts = np.bincount(2 * places + targets, minlength=2 * len(distinct)).reshape(-1, 2)
        others, missed = (np.concatenate([[0], column.cumsum()]) for column in counts.T)
        return cls(distinct, 1 - others / others[-1], missed / missed[-1])

    def crossing(self) -> tuple[int, float]:
        """The first point with no more false accepts than rejects, and how far towards it the two are equal."""
        excess = self.far - self.frr
        after = int((excess > 0).sum())
        return after, excess[after - 1] / (excess[after - 1] - excess[after])

    @property
    def eer(self) -> float:
        """The equal error rate, where the straight lines between the points cross."""
        after, share = self.crossing()
        return float(self.frr[after - 1] + share * (self.frr[after] - self.frr[after - 1]))

    def threshold(self, far: float | None = None) -> float:
        """The least threshold that accepts at most this share of the non-targets, or by default that of the EER.

        Each point holds between two neighbouring scores. The default is the middle of that gap, for the nearest point.
        """
        if far is not None:
            return float(self.scores[np.argmax(self.far[1:] <= far + 1e-12)])
        after, share = self.crossing()
        nearest = min(max(after - int(share < 0.5), 1), len(self.scores) - 1)
        return float(self.scores[nearest - 1] + self.scores[nearest]) / 2

    def det(self, most: int = 200) -> list[list[float]]:
        """(FAR, FRR) without rates of 0 or 1: at most about `most` points, evenly spaced on the plot."""
        points = np.stack([self.far, self.frr], axis=1)
        points = points[((points > 0) & (points < 1)).all(axis=1)]
        if len(points) > most:
            along = ndtri(points[:, 1]) - ndtri(points[:, 0])
            points = points[np.unique(np.searchsorted(along, np.linspace(along[0], along[-1], most)))]
        return points.tolist()


def errors_at_eer(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How far each trial is an error where FAR equals FRR. The mean over either kind of trial is the EER.

    >>> errors_at_eer(np.array([0.9, 0.4, 0.6, 0.1]), np.array([True, True, False, False])).tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    curve = Curve.of(scores, targets)
    after, share = curve.crossing()
    accepted = (scores > curve.scores[after - 1]) + (1 - share) * (scores == curve.scores[after - 1])
    return np.where(targets, 1 - accepted, accepted)


def detection_cost(far: np.ndarray, frr: np.ndarray, prior: float) -> np.ndarray:
    """The DCF with both costs at 1, over that of the better fixed answer. `prior` is the share of targets."""
    return (prior * frr + (1 - prior) * far) / min(prior, 1 - prior)
