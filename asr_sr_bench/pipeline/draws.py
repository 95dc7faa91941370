"""How many votes a certificate takes: stages of draws, which end once the clip is settled.

Each stage bounds the decision's share by Clopper and Pearson's method, with its own part of alpha. The parts add up to
alpha, so all the bounds hold at once, and the drawing may stop at any stage. This is the confidence sequence by a union
bound (Voráček, 2024, arXiv:2406.17830).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from scipy import special

MOST_DRAWS = 25_000
"""They prove up to 3.43 σ. With 100,000 it would be 3.79 σ, and the few clips between would double the cost."""

_LEAST_DRAWS = 100
_DOUBLINGS = 3  # with 8 times the fewest draws, a clip passes with about half the dissent that its budget allows
_GIVING_UP = 0.05  # the level at which a clip is given up. That can cost a certificate, but never makes a false one


class Stage(NamedTuple):
    """One look at the votes: after `draws` in all, with a chance of `alpha` that its bound is wrong."""

    draws: int
    alpha: float


@dataclass(frozen=True)
class Schedule:
    """The stages of one certificate. They are fixed before any vote is seen.

    Attributes:
        sigma: the noise's deviation.
        goal: the radius at which the drawing stops.
    """

    sigma: float
    stages: tuple[Stage, ...]
    goal: float = math.inf

    @classmethod
    def fixed(cls, draws: int, sigma: float, alpha: float) -> Self:
        """One stage, which proves as large a radius as its draws can.

        >>> round(Schedule.fixed(1000, sigma=1.0, alpha=0.001).largest_radius, 2)
        2.46
        """
        return cls(sigma, (Stage(draws, alpha),))

    @classmethod
    def until_settled(cls, goal: float, sigma: float, alpha: float) -> Self:
        """Stages that double, and decide only whether the radius reaches `goal`.

        Even if all n draws agree, they prove no share above alpha^(1/n), and `goal` takes one of Φ(goal / σ). Most
        robust clips pass at the first stage that could prove it, so that stage gets half of alpha.

        >>> [stage.draws for stage in Schedule.until_settled(2.5, sigma=1.0, alpha=0.001).stages]
        [162, 325, 650, 1300, 2600, 5200, 10400]
        """
        if radius(MOST_DRAWS, MOST_DRAWS, sigma, alpha / 2) < goal:  # out of reach, so the first stage settles it
            return cls(sigma, (Stage(_LEAST_DRAWS, alpha / 2), Stage(MOST_DRAWS, alpha / 2)), goal)
        fewest = math.log(alpha / 2) / special.log_ndtr(goal / sigma)
        enough = _LEAST_DRAWS * math.ceil(fewest / _LEAST_DRAWS)
        halvings = int(math.log2(enough / _LEAST_DRAWS))
        sizes = sorted({min(int(enough * 2**power), MOST_DRAWS) for power in range(-halvings, _DOUBLINGS + 1)})
        others = alpha / 2 / (len(sizes) - 1)
        return cls(sigma, tuple(Stage(size, alpha / 2 if size == enough else others) for size in sizes), goal)

    @property
    def usual_draws(self) -> int:
        """What a clip takes if no vote dissents. Weak clips take fewer and borderline ones more."""
        return max(self.stages, key=lambda stage: stage.alpha).draws

    @cached_property
    def largest_radius(self) -> float:
        """The most that any stage proves if all votes agree."""
        return max(self.radius(stage.draws, stage) for stage in self.stages)

    def radius(self, agreeing: float, stage: Stage) -> float:
        return radius(agreeing, stage.draws, self.sigma, stage.alpha)

    def settles(self, agreeing: int, stage: Stage) -> bool:
        """Whether the goal is proved, is out of reach, or would be missed even at the upper bound of the share."""
        if self.radius(agreeing, stage) >= self.goal or self.largest_radius < self.goal:
            return True
        last = self.stages[-1]
        highest_share = 1 - _least_share(stage.draws - agreeing, stage.draws, _GIVING_UP)
        return agreeing < stage.draws and self.radius(highest_share * last.draws, last) < self.goal


def radius(agreeing: float, draws: int, sigma: float, alpha: float) -> float:
    """The L2 radius that a fixed number of votes proves (Cohen et al., 2019). 0 if they prove no majority.

    >>> round(radius(990, 1000, 1.0, 0.001), 3)
    1.978
    """
    share = _least_share(agreeing, draws, alpha)
    return sigma * float(special.ndtri(share)) if share > 0.5 else 0.0


def _least_share(count: float, draws: int, alpha: float) -> float:
    """Clopper and Pearson's lower bound."""
    return float(special.betaincinv(count, draws - count + 1, alpha)) if count else 0.0
