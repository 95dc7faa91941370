"""95% intervals, and the sign test. The unit is the utterance or the speaker, never the draw."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from scipy.sparse import coo_array
from scipy.special import bdtr, stdtrit

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_AT_ONCE = 100  # resamples, which bounds memory
_SPEAKER_RESAMPLES = 1000
LEAST_UNITS = 5
"""Fewer utterances or speakers than this say too little of how much they differ to be resampled."""

Interval = tuple[float, float]


def wilson(share: float, count: float) -> Interval:
    """Wilson's interval for a share of independent items. For shares of draws rather than 0 and 1, it errs wide."""
    centre = (count * share + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return (0.0 if share == 0 else centre - half), (1.0 if share == 1 else centre + half)


def spanning(*intervals: Interval) -> Interval:
    """The least interval that holds all of these."""
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def at_least_chance(resampled: Interval, rate: float, count: float) -> Interval:
    """Widen an interval to that of `count` independent items. Resampling sees no chance where all units are alike.

    >>> [round(end, 3) for end in at_least_chance((0.0, 0.0), rate=0.0, count=100)]
    [0.0, 0.037]
    """
    return spanning(resampled, wilson(rate, count) if rate <= 1 else _poisson(rate, count))


def ratio_interval(counts: Sequence[float], sizes: Sequence[float]) -> Interval | None:
    """The interval of one sum over another, such as WER, over resampled utterances. None if they are too few.

    Errors come in bursts, which a small sample often misses. So it is widened to a score interval, for as many
    independent words as would vary as much. Where all utterances have one rate, each is taken as one observation.
    """
    columns, utterances = np.array([counts, sizes], dtype=float), int(np.count_nonzero(sizes))
    if utterances < LEAST_UNITS:
        return None
    total = float(columns[1].sum())
    rate = math.fsum(counts) / total
    residuals = columns[0] - rate * columns[1]
    if np.allclose(residuals, 0):
        return at_least_chance((rate, rate), rate, utterances)
    generator = np.random.default_rng(0)
    picks = (generator.integers(len(sizes), size=(_AT_ONCE, len(sizes))) for _ in range(_RESAMPLES // _AT_ONCE))
    counted, out_of = np.hstack([columns[:, picked].mean(axis=2) for picked in picks])
    resampled = percentiles(counted[out_of > 0] / out_of[out_of > 0])
    variance = float(np.square(residuals).sum()) * utterances / (utterances - 1) / total**2
    low, high = _poisson(rate, rate / variance * (_Z / float(stdtrit(utterances - 1, 0.975))) ** 2)
    if (columns[0] <= columns[1]).all():
        high = min(high, 1.0)
    return at_least_chance(spanning(resampled, (low, high)), rate, total)


def _poisson(rate: float, count: float) -> Interval:
    """The score interval of a rate of independent events in `count` items. Unlike a share, it can exceed 1."""
    centre, half = rate + _Z**2 / (2 * count), _Z * math.sqrt(rate / count + _Z**2 / (4 * count**2))
    return centre - half, centre + half


@lru_cache(maxsize=8)
def speaker_draws(count: int, repeats: int = _SPEAKER_RESAMPLES, stream: int = 0) -> np.ndarray:
    """(repeats, count): how often each speaker occurs when as many are drawn with replacement."""
    return np.random.default_rng(stream).multinomial(count, np.full(count, 1 / count), repeats).astype(np.float32)


def speaker_interval(
    shares: Sequence[float] | np.ndarray, claimed: Sequence[str] | np.ndarray, true: Sequence[str] | np.ndarray
) -> Interval:
    """The interval of the mean of trials' shares, over resampled speakers. Each trial has a claimed and a true one."""
    claimed, true = np.unique(np.concatenate([claimed, true]), return_inverse=True)[1].reshape(2, -1)
    drawn, own = speaker_draws(int(max(claimed.max(), true.max())) + 1), claimed == true
    count = drawn.shape[1]

    def resampled(column: np.ndarray) -> np.ndarray:
        between = coo_array((column * ~own, (claimed, true)), shape=(count, count))
        return drawn @ np.bincount(true, column * own, count) + ((drawn @ between) * drawn).sum(axis=1)

    counted, total = resampled(np.asarray(shares, dtype=float)), resampled(np.ones(len(true)))
    rates = counted[total > 0] / total[total > 0]
    return over_speakers(float(np.mean(shares)), rates, len(true), len(np.unique(true)))


def over_speakers(rate: float, resampled: np.ndarray, items: float, speakers: int) -> Interval:
    """The interval of a rate, from its values over resampled speakers.

    Resampling tells nothing of a rate of 0 or 1, or of few speakers. Each speaker is then taken as one observation.
    """
    too_little = rate in (0, 1) or speakers < LEAST_UNITS
    return at_least_chance(percentiles(resampled), rate, speakers if too_little else items)


def crossed_interval(
    successes: Sequence[float], draws: Sequence[float], speakers: Sequence[str], sites: Sequence[str]
) -> Interval:
    """The interval of a rate when speakers and sites are resampled apart. At 0 or 1, Wilson's over the fewer."""
    who, where = (np.unique(names, return_inverse=True)[1] for names in (speakers, sites))
    rate, counts = sum(successes) / sum(draws), (int(who.max()) + 1, int(where.max()) + 1)
    if rate in (0, 1):
        return wilson(rate, min(counts))
    people, places = speaker_draws(counts[0]), speaker_draws(counts[1], stream=1)
    won, total = (((people @ coo_array((own, (who, where)))) * places).sum(axis=1) for own in (successes, draws))
    return at_least_chance(percentiles(won[total > 0] / total[total > 0]), rate, sum(draws))


def percentiles(values: np.ndarray) -> Interval:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def sign_test(one: int, other: int) -> float:
    """The two-sided binomial p-value of two counts, against even odds.

    >>> round(sign_test(5, 0), 4)
    0.0625
    """
    return min(1.0, 2 * float(bdtr(min(one, other), one + other, 0.5)))
