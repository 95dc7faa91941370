"""The costs by which the ASVspoof challenges rank countermeasures, verifiers and tandems."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asr_sr_bench.metrics.scored import NON_TARGETS, SPOOFS, TARGETS, Scored, Sweep


class Rates(NamedTuple):
    """A verifier's errors at one threshold: on targets, on non-targets and on spoofs."""

    frr: float
    far: float
    iapar: float


@dataclass(frozen=True)
class Costs:
    """How likely a target, a non-target and a spoof are, and what an error on each costs. ASVspoof 5's by default.

    >>> [round(weight, 4) for _, weight in Costs().of_countermeasure]
    [1.9, 1.0]
    """

    priors: tuple[float, float, float] = (0.9405, 0.0095, 0.05)
    costs: tuple[float, float, float] = (1.0, 10.0, 10.0)

    @property
    def _risks(self) -> list[float]:
        return [prior * cost for prior, cost in zip(self.priors, self.costs, strict=True)]

    @property
    def of_countermeasure(self) -> list[tuple[slice, float]]:
        """The weights of a countermeasure's two error rates in the DCF, in which the better fixed answer costs 1."""
        miss, spoof = sum(self.priors[:2]) * self.costs[0], self._risks[2]
        return [(TARGETS, miss / min(miss, spoof)), (SPOOFS, spoof / min(miss, spoof))]

    @property
    def of_verifier(self) -> list[tuple[slice, float]]:
        """The weights of a verifier's three error rates in the a-DCF (Shim et al., 2024, arXiv:2403.01355)."""
        miss, *accepts = self._risks
        fixed = min(miss, sum(accepts))
        return [(own, risk / fixed) for own, risk in zip((TARGETS, NON_TARGETS, SPOOFS), self._risks, strict=True)]

    @property
    def bayes_threshold(self) -> float:
        """Where a countermeasure decides best, if its scores are log-likelihood ratios."""
        (_, miss), (_, spoof) = self.of_countermeasure
        return math.log(spoof / miss)

    def tandem_weights(self, verifier: Rates) -> tuple[float, float, float]:
        """C₀, C₁ and C₂ of the t-DCF (Kinnunen et al., 2020, arXiv:2007.05979)."""
        miss, non_target, spoof = self._risks
        floor = miss * verifier.frr + non_target * verifier.far
        return floor, miss - floor, spoof * verifier.iapar


def cost(sweep: Sweep, weights: list[tuple[slice, float]]) -> np.ndarray:
    """The cost at each threshold, from the weights of the targets' error rate and then of the other classes'."""
    (_, miss), *others = weights
    return miss * sweep.missed + sum(weight * sweep.accepted(own) for own, weight in others)


def nearest_point(targets: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """ASVspoof's EER with its score: the mean of the two rates where they are nearest, with ties split.

    >>> nearest_point(np.array([0.9, 0.3]), np.array([0.5, 0.1]))
    (0.5, 0.3)
    """
    scores = np.concatenate([targets, others])
    order = scores.argsort(kind="stable")
    is_target = order < len(targets)
    missed, accepted = is_target.cumsum() / len(targets), (len(others) - (~is_target).cumsum()) / len(others)
    place = np.abs(missed - accepted).argmin()
    return float(missed[place] + accepted[place]) / 2, float(scores[order[place]])


def rates_at_eer(verifier: Scored) -> Rates:
    """A verifier's rates at its EER, as ASVspoof takes them for the t-DCF: the nearest point's score is accepted."""
    targets, non_targets, spoofs = (verifier.scores[verifier.among(own)] for own in (TARGETS, NON_TARGETS, SPOOFS))
    _, least = nearest_point(targets, non_targets)
    return Rates(float((targets < least).mean()), float((non_targets >= least).mean()), float((spoofs >= least).mean()))
