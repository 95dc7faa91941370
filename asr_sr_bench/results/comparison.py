"""A comparison: one paired test of two systems' errors on the same items."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import stdtrit

from asr_sr_bench.metrics.paired import ROUNDING, Changes
from asr_sr_bench.metrics.statistics import LEAST_UNITS
from asr_sr_bench.results.rates import Estimate

LEVEL = 0.035
"""Of the test, over a whole family of comparisons. It leaves a margin under the 5% of false alarms that we promise."""
CHANCE = "On a test of this size, that could be chance."
_LARGE_RISE, _SUSPECT = 0.1, 0.2
"""A rise of so much, with a p-value under this, is not shown to be real, but is no pass either."""
_GROWTH, _TRIED_AT_ONCE = 1.15, 16
_MOST_COINS = 2048
"""Beyond so many clips, several share one coin. The test stays valid, and its cost stops growing."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Two systems' errors on the same items. Every attribute is (items,).

    Attributes:
        sizes: what an item's errors are out of, such as its words.
        weights: what one error of an item adds to the error rate.
        clips: the number of each item's clip. In a family of comparisons, one number is one clip.
        second_clips: for a trial, the number of its enrollment if that is a tested clip too, and otherwise -1.

    >>> Pairs.of([0, 1], [2, 1], sizes=[10, 10], clips=[0, 1]).change
    0.1
    """

    before: np.ndarray
    after: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    clips: np.ndarray
    second_clips: np.ndarray

    @classmethod
    def of(
        cls,
        before: Sequence[float] | np.ndarray,
        after: Sequence[float] | np.ndarray,
        sizes: Sequence[float] | np.ndarray,
        clips: Sequence[int] | np.ndarray,
        classes: Sequence[bool] | np.ndarray | None = None,
        enrollments: Sequence[int] | np.ndarray | None = None,
    ) -> Self:
        """The pairs of two lists of errors. With `classes`, their rates are averaged. `enrollments` are clips too."""
        out_of, tested = np.asarray(sizes, dtype=float), np.asarray(clips)
        kinds = np.unique(np.zeros(len(tested)) if classes is None else classes, return_inverse=True)[1]
        totals = np.bincount(kinds, out_of)
        second = np.full(len(tested), -1)
        if enrollments is not None:
            second = np.where(np.isin(enrollments, tested), enrollments, -1)
        weights = 1 / (len(totals) * totals[kinds])
        return cls(np.asarray(before, dtype=float), np.asarray(after, dtype=float), out_of, weights, tested, second)

    @property
    def change(self) -> float:
        """The rise of the error rate."""
        return float(self.weights @ (self.after - self.before))

    @property
    def clip_count(self) -> int:
        """One more than the highest number of a clip."""
        return int(self.clips.max()) + 1

    @property
    def counted(self) -> np.ndarray:
        """Whether each item has a part in the rate, as a clip without key terms has none in theirs."""
        return (self.sizes > 0) | (self.before > 0) | (self.after > 0)

    def by_clip(self, errors: np.ndarray, count: int) -> np.ndarray:
        """(count,): what these errors of the items add to the rate, through each clip that has a part in them.

        Clips whose numbers differ by `count` share a place.
        """
        shares, has_second = self.weights * errors, self.second_clips >= 0
        return np.bincount(self.clips % count, shares, count) + np.bincount(
            self.second_clips[has_second] % count, shares[has_second], count
        )

    def turned(self) -> Self:
        """With the two systems swapped, so that a test for a rise finds a fall."""
        return replace(self, before=self.after, after=self.before)

    def spoiled(self, lost: np.ndarray | None = None) -> Self:
        """With the second system wholly wrong on the clips whose numbers are `lost`; by default on all."""
        hit = True if lost is None else np.isin(self.clips, lost)
        return replace(self, after=np.where(hit, np.maximum(self.after, self.sizes), self.after))


@dataclass(frozen=True, eq=False)
class Comparison:
    """How one error rate changed from one system to another, and whether that is beyond chance.

    >>> (found,) = compare([Pairs.of([0] * 40, [1] * 6 + [0] * 34, sizes=[1] * 40, clips=range(40))])
    >>> round(found.change, 2), found.worse
    (0.15, True)
    """

    pairs: Pairs
    _family: Changes = field(repr=False)
    _place: int = field(repr=False)
    _among: int = field(repr=False)
    _least_p: float = field(repr=False)

    @property
    def n(self) -> int:
        return int(self.pairs.counted.sum())

    @property
    def before(self) -> float:
        return float(self.pairs.weights @ self.pairs.before)

    @property
    def after(self) -> float:
        return float(self.pairs.weights @ self.pairs.after)

    @property
    def change(self) -> float:
        return self.pairs.change

    @property
    def p_value(self) -> float:
        """One-sided, and adjusted for the rest of its family. It is 1 for a change within the tolerance."""
        return max(self._family.p_values[self._place], self._least_p)

    @property
    def worse(self) -> bool:
        """Whether the test finds a rise. That fails a gate."""
        return self.p_value < LEVEL

    @property
    def is_suspect(self) -> bool:
        """Whether the rise is too large and too unlikely to let pass, although the test may not find it."""
        return self.change > self._family.tolerance + _LARGE_RISE and self.p_value < _SUSPECT

    @property
    def has_risen(self) -> bool:
        return self.change > ROUNDING

    @property
    def exceeds_tolerance(self) -> bool:
        """Whether the rise as it was measured does, by chance or not."""
        return self.change > self._family.tolerance + ROUNDING

    @property
    def is_tolerated(self) -> bool:
        return self.has_risen and not self.exceeds_tolerance

    @property
    def looks_worse(self) -> bool:
        """Whether its own interval lies above zero. That is what a reader sees, and is no test of a whole family."""
        return (self.rise.low or 0) > 0

    @property
    def doubt(self) -> str:
        """Why a rise that the test does not find could be chance, in a sentence."""
        if self.looks_worse and self._among > 1:
            return f"Among the {self._among} figures that were tested, one such difference could be chance."
        return CHANCE

    @property
    def remark(self) -> str:
        """Why the test and the interval seem to disagree, in a sentence. It is empty where they do not."""
        if self.rise.low is None or self.worse == self.looks_worse:
            return ""
        if self.worse:
            return "The test is one-sided and weighs all figures together, so it can find what one interval does not."
        return "The rise is within the tolerance." if self.is_tolerated else self.doubt

    @cached_property
    def rise(self) -> Estimate:
        """The change with its own 95% interval. One error is added to its variance, so that has some width."""
        pairs = self.pairs
        clips = len(np.unique(pairs.clips[pairs.counted]))
        if clips < LEAST_UNITS:
            return Estimate(self.change, None, None, self.n)
        is_share = max(pairs.before.max(), pairs.after.max(), pairs.sizes.max()) <= 1
        limit = 1.0 if is_share else math.inf
        residuals = pairs.by_clip(pairs.after - pairs.before - self.change * pairs.sizes, pairs.clip_count)
        variance = np.square(residuals).sum() * clips / (clips - 1) + pairs.weights.max() ** 2
        half = float(stdtrit(clips - 1, 0.975)) * math.sqrt(variance)
        return Estimate(self.change, max(self.change - half, -limit), min(self.change + half, limit), self.n)

    @cached_property
    def least_seen(self) -> float | None:
        """The least change that the test would have caught, had whole clips been lost here. None if there is none.

        Errors that fall on few clips are the hardest to tell from chance, so other kinds of worsening show sooner.
        """
        pairs = self.pairs
        order = np.random.default_rng(0).permutation(np.unique(pairs.clips[pairs.after < pairs.sizes]))
        if not len(order) or self._least_p >= LEVEL:
            return None
        counts = np.unique(np.geomspace(1, len(order), 2 + int(math.log(len(order), _GROWTH))).round().astype(int))
        for start in range(0, len(counts), _TRIED_AT_ONCE):
            tried = [pairs.spoiled(order[:count]) for count in counts[start : start + _TRIED_AT_ONCE]]
            changes = _changes(tried, len(self._family.by_clip), self._family.tolerance)
            p_values = self._family.p_values_in_place_of(self._place, changes.totals, changes.by_clip)
            for each, p_value in zip(tried, p_values, strict=True):
                # It has to show by itself too, or beside a figure that nearly fails, any rise would seem to be caught.
                if p_value < LEVEL and compare([each], self._family.tolerance)[0].worse:
                    return each.change
        return None


def compare(family: Sequence[Pairs], tolerance: float = 0.0) -> list[Comparison]:
    """Test whether errors rose. Among equally good systems, any of a family is `worse` under 5% of the time.

    >>> same = Pairs.of([1, 0, 2], [1, 0, 2], sizes=[5, 5, 5], clips=range(3))
    >>> [comparison.worse for comparison in compare([same, same])]
    [False, False]
    """
    if not family:
        return []
    changes = _changes(family, min(max(pairs.clip_count for pairs in family), _MOST_COINS), tolerance)
    # Counting ties as half is fair only while some clips could have differed and did not. On four recordings that all
    # differ it would fail an equal model one time in 16, so no p-value is under the odds that all clips fall one way.
    least_p = 0.5 ** len(np.unique(np.concatenate([pairs.clips for pairs in family])))
    return [Comparison(pairs, changes, place, len(family), least_p) for place, pairs in enumerate(family)]


def compare_both_ways(family: Sequence[Pairs]) -> list[Comparison]:
    """Either system of a pair could have led, so each pair is tested in a family that also holds it turned round."""
    tests = compare([*family, *(pairs.turned() for pairs in family)])[: len(family)]
    return [replace(test, _among=len(family), _least_p=2 * test._least_p) for test in tests]


def _changes(family: Sequence[Pairs], clips: int, tolerance: float) -> Changes:
    by_clip = np.stack([pairs.by_clip(pairs.after - pairs.before, clips) for pairs in family], axis=1)
    return Changes(np.array([pairs.change for pairs in family]), by_clip, tolerance)
