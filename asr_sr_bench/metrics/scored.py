"""The scores of a list of trials, and figures of them with intervals that resample its speakers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from asr_sr_bench.common.records import Row
from asr_sr_bench.metrics.statistics import LEAST_UNITS, over_speakers, percentiles, speaker_draws, speaker_interval

TARGETS, NON_TARGETS, SPOOFS, IMPOSTERS = slice(0, 1), slice(1, 2), slice(2, None), slice(1, None)
"""Classes of trials. For a countermeasure, bona fide clips are the targets. Each kind of spoof is a class."""

_MOST_CUTS = 400
_DRAWS_AT_ONCE = 50
_STAND_IN_SPEAKERS = 500


@dataclass(frozen=True, eq=False)
class Sweep:
    """How many trials of each class lie at or below each of some rising thresholds, the first of which is -∞.

    >>> Sweep.of(np.array([[0, 1, 3], [2, 1, 1]])).rejected(TARGETS).tolist()
    [0.0, 0.0, 0.25, 1.0]

    Attributes:
        below: (..., classes, thresholds).
    """

    below: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> Self:
        """The sweep of these counts, which are each class's trials between neighbouring thresholds."""
        return cls(np.insert(counts.cumsum(axis=-1), 0, 0, axis=-1))

    def rejected(self, classes: slice) -> np.ndarray:
        """(..., thresholds): the share of these classes' trials. NaN where they have none."""
        below = self.below[..., classes, :].sum(axis=-2, dtype=float)
        with np.errstate(invalid="ignore"):
            return below / below[..., -1:]

    @cached_property
    def missed(self) -> np.ndarray:
        """The share of the targets that are rejected."""
        return self.rejected(TARGETS)

    def accepted(self, classes: slice) -> np.ndarray:
        return 1 - self.rejected(classes)

    def eer(self, others: slice) -> np.ndarray:
        """The EER of the targets against these classes, where the straight lines between the points cross."""
        missed = self.missed
        excess = self.accepted(others) - missed
        after = (excess > 0).sum(axis=-1, keepdims=True)
        over, under = (np.take_along_axis(excess, place, -1) for place in (after - 1, after))
        low, high = (np.take_along_axis(missed, place, -1) for place in (after - 1, after))
        return (low + over / (over - under) * (high - low))[..., 0]


@dataclass(frozen=True, eq=False)
class Scored:
    """Trials with their scores. All attributes but `kinds` are (trials,).

    >>> trials = Scored.of(np.array([0.9, 0.4, 0.6, 0.1]), np.array([1, 1, 0, 0]), np.array(["", "", "tts", "tts"]))
    >>> trials.eer("eer", SPOOFS)["eer"]
    0.5

    Attributes:
        scores: higher for a target. It is -∞ where a detector refused the trial, and NaN where there is none.
        classes: 0 for a target, 1 for a non-target, and from 2 the kinds of spoof.
        claimed, true: the numbers of the speakers.
    """

    scores: np.ndarray
    classes: np.ndarray
    kinds: Sequence[str]
    claimed: np.ndarray
    true: np.ndarray

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        targets: np.ndarray,
        attacks: np.ndarray,
        speakers: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Self:
        """Trials from their columns. An attack is "" if bona fide. Without `speakers`, the trials are independent."""
        kinds = sorted(set(attacks.tolist()) - {""})
        numbers = {kind: number for number, kind in enumerate(["", *kinds], start=NON_TARGETS.start)}
        classes = np.where(targets, TARGETS.start, [numbers[kind] for kind in attacks.tolist()])
        if speakers is None:
            dealt = np.random.default_rng(0).permutation(len(scores)) % _STAND_IN_SPEAKERS
            speakers = dealt, dealt
        return cls(scores, classes, kinds, *speakers)

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, wanted: np.ndarray) -> Self:
        return type(self)(
            self.scores[wanted], self.classes[wanted], self.kinds, self.claimed[wanted], self.true[wanted]
        )

    def among(self, classes: slice) -> np.ndarray:
        """(trials,): whether each is of these classes."""
        return (self.classes >= classes.start) & (self.classes < (classes.stop or self._class_count))

    def has(self, *classes: slice) -> bool:
        return all(self.among(each).any() for each in classes)

    def each_kind(self) -> Iterator[tuple[str, slice]]:
        """The kinds of spoof of which it has any trial, each with its class."""
        for number, kind in enumerate(self.kinds, start=SPOOFS.start):
            if self.has(own := slice(number, number + 1)):
                yield kind, own

    def rate(self, name: str, classes: slice, wrong: np.ndarray) -> Row:
        """The columns of the share of these classes' trials that are `wrong`."""
        own = self.among(classes)
        low, high = speaker_interval(wrong[own], self.claimed[own], self.true[own])
        return {name: float(wrong[own].mean()), f"{name}_low": low, f"{name}_high": high, f"{name}_n": int(own.sum())}

    def eer(self, name: str, others: slice) -> Row:
        """The columns of the equal error rate of the targets against these classes."""
        own, value = self.among(TARGETS) | self.among(others), float(self._sweep.eer(others))
        drawn = self._resampled_sweeps.eer(others)
        low, high = over_speakers(value, drawn[np.isfinite(drawn)], int(own.sum()), len(np.unique(self.true[own])))
        return {name: value, f"{name}_low": low, f"{name}_high": high, f"{name}_n": int(own.sum())}

    def least(self, name: str, cost: Callable[[Sweep], np.ndarray]) -> Row:
        """The columns of a cost at its best threshold."""
        return self._with_interval(name, cost(self._sweep).min(), cost(self._resampled_sweeps).min(axis=-1))

    def weighed(self, name: str, values: np.ndarray, weights: Sequence[tuple[slice, float]]) -> Row:
        """The columns of a weighted sum, over some classes, of the mean of their trials' values."""
        totals, counts = (self._resampled(self.classes, own, self._class_count) for own in (values, np.ones(len(self))))
        value = sum(weight * values[self.among(own)].mean() for own, weight in weights)
        with np.errstate(invalid="ignore"):
            drawn = [weight * totals[:, own].sum(axis=1) / counts[:, own].sum(axis=1) for own, weight in weights]
        return self._with_interval(name, value, np.sum(drawn, axis=0))

    def _with_interval(self, name: str, value: float, drawn: np.ndarray) -> Row:
        if len(np.unique(self.true)) < LEAST_UNITS:
            return {name: float(value)}
        low, high = percentiles(drawn[np.isfinite(drawn)])
        return {name: float(value), f"{name}_low": min(low, float(value)), f"{name}_high": max(high, float(value))}

    @property
    def _class_count(self) -> int:
        return SPOOFS.start + len(self.kinds)

    @cached_property
    def _sweep(self) -> Sweep:
        """The sweep at each distinct score, so that ties move together."""
        distinct, places = np.unique(self.scores, return_inverse=True)
        counts = np.bincount(self.classes * len(distinct) + places, minlength=self._class_count * len(distinct))
        return Sweep.of(counts.reshape(self._class_count, -1))

    @cached_property
    def _resampled_sweeps(self) -> Sweep:
        """A sweep for each draw of the speakers, at and just below the targets' scores, where all best thresholds lie.

        Of very many targets it takes some, which lie closest where errors are rare.
        """
        cuts = np.unique(self.scores[self.among(TARGETS)])
        if len(cuts) > _MOST_CUTS:
            shares = expit(np.linspace(-1, 1, _MOST_CUTS) * np.log(2 * len(cuts)))
            cuts = cuts[np.unique((shares * len(cuts)).astype(int))]
        places = np.searchsorted(cuts, self.scores, "left") + np.searchsorted(cuts, self.scores, "right")
        size = 2 * len(cuts) + 1
        counts = self._resampled(self.classes * size + places, np.ones(len(self)), self._class_count * size)
        return Sweep.of(np.ascontiguousarray(counts).reshape(len(counts), self._class_count, size))

    def _resampled(self, places: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        """(draws, size): the sums of the trials' values by their places, with each trial as often as it is drawn."""
        count, first, second, pair_of_trial = self._pairs
        by_pair = csr_array((values.astype(np.float32), (places, pair_of_trial)), shape=(size, len(first)))
        draws = np.pad(speaker_draws(count), [(0, 0), (0, 1)], constant_values=1).T
        parts = np.split(draws, range(_DRAWS_AT_ONCE, draws.shape[1], _DRAWS_AT_ONCE), axis=1)
        return np.concatenate([(by_pair @ (part[first] * part[second])).T for part in parts])

    @cached_property
    def _pairs(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """The number of speakers, the two sides of each distinct pair of them, and each trial's pair."""
        claimed, true = np.unique(np.concatenate([self.claimed, self.true]), return_inverse=True)[1].reshape(2, -1)
        count = int(max(claimed.max(), true.max())) + 1
        pairs, pair_of_trial = np.unique(claimed * count + true, return_inverse=True)
        first, second = np.divmod(pairs, count)
        first[first == second] = count  # a speaker who is on both sides counts once, so this side takes the padding
        return count, first, second, pair_of_trial
