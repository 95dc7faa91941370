"""95% intervals and paired tests. The unit is the utterance or the speaker, never the draw."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, fmean

import numpy as np
from scipy.sparse import coo_array
from scipy.special import bdtr

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_SPEAKER_RESAMPLES = 1000
_PERMUTATIONS = 20_000


def wilson(shares: Sequence[float]) -> tuple[float, float]:
    """Wilson's interval for the mean of values in [0, 1]. For shares of draws rather than 0 and 1, it errs wide."""
    count, mean = len(shares), fmean(shares)
    centre = (count * mean + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(count * mean * (1 - mean) + _Z**2 / 4) / (count + _Z**2)
    return (0.0 if mean == 0 else centre - half), (1.0 if mean == 1 else centre + half)


def bootstrap(columns: Sequence[Sequence[float]], statistic: Callable[..., np.ndarray]) -> tuple[float, float]:
    """The percentile interval of `statistic`, a function of the columns' means, over resampled utterances."""
    return percentiles(statistic(*_resampled_means(np.asarray(columns, dtype=float), np.random.default_rng(0))))


@lru_cache(maxsize=8)
def speaker_draws(count: int, repeats: int = _SPEAKER_RESAMPLES, stream: int = 0) -> np.ndarray:
    """(repeats, count): how often each speaker occurs when as many are drawn with replacement."""
    return np.random.default_rng(stream).multinomial(count, np.full(count, 1 / count), repeats).astype(np.float32)


def speaker_weights(claimed: np.ndarray, true: np.ndarray) -> Iterator[np.ndarray]:
    """How often each trial occurs in each draw of the speakers, who count from 0."""
    count = int(max(claimed.max(), true.max())) + 1
    other = np.where(claimed == true, count, claimed)
    for drawn in np.pad(speaker_draws(count), [(0, 0), (0, 1)], constant_values=1):
        yield drawn[true] * drawn[other]


def speaker_interval(
    errors: Sequence[float], sizes: Sequence[float], pairs: Sequence[tuple[str, str]]
) -> tuple[float, float]:
    """The interval of a rate over resampled speakers. `pairs` are each item's claimed and true speaker.

    A rate of 0 or 1 would have none, so it gets Wilson's, with each speaker as one observation.
    """
    claimed, true = np.unique(np.array(pairs).ravel(), return_inverse=True)[1].reshape(-1, 2).T
    columns = np.array([errors, sizes], dtype=float)
    rate, speakers = columns[0].sum() / columns[1].sum(), len(set(true))
    if rate in (0, 1) or (speakers == 1 and rate < 1):
        return wilson([rate] * speakers)
    drawn, own = speaker_draws(int(max(claimed.max(), true.max())) + 1), claimed == true
    count = drawn.shape[1]

    def resampled(column: np.ndarray) -> np.ndarray:
        between = coo_array((column * ~own, (claimed, true)), shape=(count, count))
        return drawn @ np.bincount(true, column * own, count) + ((drawn @ between) * drawn).sum(axis=1)

    wrong, total = map(resampled, columns)
    return percentiles(wrong[total > 0] / total[total > 0])


def crossed_interval(
    successes: Sequence[float], draws: Sequence[float], speakers: Sequence[str], sites: Sequence[str]
) -> tuple[float, float]:
    """The interval of a rate when speakers and sites are resampled apart. At 0 or 1, Wilson's over the fewer."""
    who, where = (np.unique(names, return_inverse=True)[1] for names in (speakers, sites))
    rate, counts = sum(successes) / sum(draws), (int(who.max()) + 1, int(where.max()) + 1)
    if rate in (0, 1):
        return wilson([rate] * min(counts))
    people, places = speaker_draws(counts[0]), speaker_draws(counts[1], stream=1)
    won, total = (((people @ coo_array((own, (who, where)))) * places).sum(axis=1) for own in (successes, draws))
    return percentiles(won[total > 0] / total[total > 0])


def _resampled_means(columns: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    count = columns.shape[1]
    sizes = [100] * (_RESAMPLES // 100)  # in groups, which bounds memory
    return np.hstack([columns[:, generator.integers(count, size=(size, count))].mean(axis=2) for size in sizes])


def percentiles(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


@dataclass(frozen=True)
class Paired:
    """The rate of first minus second, its interval, and the two-sided p-value of "no difference"."""

    n: int
    difference: float
    low: float
    high: float
    p_value: float


def paired_test(
    first: Sequence[float],
    second: Sequence[float],
    sizes: Sequence[float] | None = None,
    strata: Sequence[int] | None = None,
    clusters: Sequence[str] | None = None,
) -> Paired:
    """A sign-flip test on each utterance's difference. On verdicts of 0 and 1 that is McNemar's exact test.

    Example:
        >>> paired_test([3, 5], [1, 2], sizes=[10, 10]).difference
        0.25

    Args:
        sizes: what each value is out of, such as an utterance's words; by default 1.
        strata: each utterance's class. The rate is then the mean of the classes' rates.
        clusters: each utterance's speaker. Theirs are then flipped and resampled together.
    """
    differences = np.array([a - b for a, b in zip(first, second, strict=True)], dtype=float)
    columns = np.stack([differences, np.ones(len(first)) if sizes is None else np.asarray(sizes)])
    classes = np.zeros(len(first)) if strata is None else np.asarray(strata)
    if clusters is None:
        parts = [columns[:, classes == name] for name in np.unique(classes)]
        shares = np.concatenate([values / out_of.sum() for values, out_of in parts]) / len(parts)
        generator = np.random.default_rng(0)
        resampled = np.mean([np.divide(*_resampled_means(part, generator)) for part in parts], axis=0)
    else:
        who = np.unique(clusters, return_inverse=True)[1]
        sums = np.array([[np.bincount(who, row * (classes == name)) for row in columns] for name in np.unique(classes)])
        shares = (sums[:, 0] / sums[:, 1].sum(axis=1, keepdims=True)).mean(axis=0)
        drawn = sums @ speaker_draws(len(shares)).T
        drawn = drawn[:, :, (drawn[:, 1] > 0).all(axis=0)]
        resampled = (drawn[:, 0] / drawn[:, 1]).mean(axis=0)
    return Paired(len(first), math.fsum(shares), *percentiles(resampled), _sign_flips(shares * len(shares)))


def sign_test(one: int, other: int) -> float:
    """The two-sided binomial p-value of two counts, against even odds.

    >>> round(sign_test(5, 0), 4)
    0.0625
    """
    return min(1.0, 2 * float(bdtr(min(one, other), one + other, 0.5)))


def _sign_flips(differences: np.ndarray) -> float:
    moved = differences[np.abs(differences) > 1e-12]
    if not len(moved):
        return 1.0
    if np.allclose(np.abs(moved), abs(moved[0])):
        return sign_test(int((moved > 0).sum()), int((moved < 0).sum()))
    generator = np.random.default_rng(0)
    flips = (generator.choice([-1.0, 1.0], size=(1000, len(moved))) @ moved for _ in range(_PERMUTATIONS // 1000))
    as_far = sum(int((np.abs(sums) >= abs(moved.sum()) - 1e-9).sum()) for sums in flips)
    return (as_far + 1) / (_PERMUTATIONS + 1)


def holm(p_values: Sequence[float | None], family: int) -> list[float | None]:
    """Holm's step-down correction. Tests of the family that were not made count as p = 1.

    >>> holm([0.04, None, 0.01], 3)
    [0.08, None, 0.03]
    """
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for done, (p_value, place) in enumerate(sorted((p, place) for place, p in enumerate(p_values) if p is not None)):
        adjusted[place] = floor = max(floor, min(1.0, (family - done) * p_value))
    return adjusted
