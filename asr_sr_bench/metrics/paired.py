"""One paired test over a whole family of comparisons that share their clips.

If two systems are equally good, the sign of each clip's difference is a coin's toss. So the test flips the signs of
whole clips, in all comparisons at once, and asks how often chance looks as bad as what was seen. It assumes nothing
about how errors are spread, and comparisons that repeat each other cost no power.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

_EXACT_CLIPS = 12
"""The flips hold every pattern of signs for so many clips."""
_FLIPS = 2**_EXACT_CLIPS
_BLOCK = 512
ROUNDING = 1e-9
"""Two error rates that differ by less are equal."""
_LARGEST_EXPONENT = 600


@dataclass(frozen=True, eq=False)
class Changes:
    """The changes of several error rates, and what each clip adds to them.

    Attributes:
        totals: (comparisons,), the changes that were seen.
        by_clip: (clips, comparisons). A trial between two clips is in the rows of both, which makes the test cautious.
        tolerance: a change that is no larger is no evidence.

    >>> four_worse = np.array([[0.025]] * 4 + [[0.0]] * 36)
    >>> Changes(four_worse.sum(axis=0), four_worse).p_values  # half the odds of four heads
    [0.03125]
    """

    totals: np.ndarray
    by_clip: np.ndarray
    tolerance: float = 0.0

    @cached_property
    def p_values(self) -> list[float]:
        """For each comparison, the one-sided mid-p value of "this one and all milder ones rose by chance"."""
        seen, by_chance = self._evidence
        mildest_first = np.argsort(seen, kind="stable")
        pooled = _mid_p(seen[mildest_first].cumsum(), by_chance[:, mildest_first].cumsum(axis=1))
        p_values = np.empty(len(seen))
        p_values[mildest_first] = np.maximum.accumulate(pooled[::-1])[::-1]  # none is surer than a graver one
        return np.where(seen > 0, p_values, 1.0).tolist()

    def p_values_in_place_of(self, place: int, totals: np.ndarray, by_clip: np.ndarray) -> list[float]:
        """The p-value of the whole family, if each of these other changes stood in place of one comparison."""
        rest, rest_by_chance = (np.delete(each, place, axis=-1).sum(axis=-1) for each in self._evidence)
        seen, by_chance = self._evidence_of(totals, by_clip)
        return np.where(seen > 0, _mid_p(seen + rest, by_chance + rest_by_chance[:, None]), 1.0).tolist()

    @cached_property
    def _evidence(self) -> tuple[np.ndarray, np.ndarray]:
        return self._evidence_of(self.totals, self.by_clip)

    @cached_property
    def _changed_first(self) -> np.ndarray:
        return np.argsort(~self.by_clip.any(axis=1), kind="stable")

    def _evidence_of(self, totals: np.ndarray, by_clip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood ratio of each rise: as it was seen, and (flips, comparisons) under flipped signs.

        A sum of such ratios follows the worst comparison where one stands out, and all where many rise together.
        """
        variances = np.maximum(np.square(by_clip).sum(axis=0), ROUNDING**2)
        flipped = np.zeros((_FLIPS, len(totals)))
        for block, start in enumerate(range(0, len(by_clip), _BLOCK)):
            rows = by_clip[self._changed_first[start : start + _BLOCK]]
            if rows.any():
                flipped += _signs(block)[:, : len(rows)] @ rows

        def ratios(changes: np.ndarray) -> np.ndarray:
            exponents = np.minimum(np.square(changes) / (2 * variances), _LARGEST_EXPONENT)
            return np.exp(exponents) * (changes > self.tolerance + ROUNDING)

        return ratios(totals), ratios(flipped)


@lru_cache(maxsize=4)
def _signs(block: int) -> np.ndarray:
    """(flips, clips of one block), the same in every call."""
    bits = np.random.default_rng(block).integers(2, size=(_FLIPS, _BLOCK), dtype=np.int8)
    if block == 0:
        bits[:, :_EXACT_CLIPS] = (np.arange(_FLIPS)[:, None] >> np.arange(_EXACT_CLIPS)) & 1
    return 2.0 * bits - 1


def _mid_p(seen: np.ndarray, by_chance: np.ndarray) -> np.ndarray:
    """A tie counts half. Where few clips differ, a whole one would leave the test far below its level."""
    above = (by_chance > seen * (1 + ROUNDING)).sum(axis=0)
    at_least = (by_chance >= seen * (1 - ROUNDING)).sum(axis=0)
    return np.maximum(above + at_least, 1) / (2 * _FLIPS)
