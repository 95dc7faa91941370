"""95% intervals and paired tests. The unit is always the utterance, never the draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_PERMUTATIONS = 20_000


def wilson(shares: Sequence[float]) -> tuple[float, float]:
    """Wilson's interval for the mean of values in [0, 1]. For shares of draws rather than 0 and 1, it errs wide."""
    count, mean = len(shares), fmean(shares)
    centre = (count * mean + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(count * mean * (1 - mean) + _Z**2 / 4) / (count + _Z**2)
    return (0.0 if mean == 0 else centre - half), (1.0 if mean == 1 else centre + half)


def bootstrap(columns: Sequence[Sequence[float]], statistic: Callable[..., np.ndarray]) -> tuple[float, float]:
    """The percentile interval of `statistic`, a function of the columns' means, over resampled utterances."""
    return _percentiles(statistic(*_resampled_means(np.asarray(columns, dtype=float), np.random.default_rng(0))))


def _resampled_means(columns: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    count = columns.shape[1]
    sizes = [100] * (_RESAMPLES // 100)  # in groups, which bounds memory
    return np.hstack([columns[:, generator.integers(count, size=(size, count))].mean(axis=2) for size in sizes])


def _percentiles(values: np.ndarray) -> tuple[float, float]:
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
) -> Paired:
    """A sign-flip test on each utterance's difference. On verdicts of 0 and 1 that is McNemar's exact test.

    Example:
        >>> paired_test([3, 5], [1, 2], sizes=[10, 10]).difference
        0.25

    Args:
        sizes: what each value is out of, such as an utterance's words; by default 1.
        strata: each utterance's class. The rate is then the mean of the classes' rates.
    """
    differences = np.array([a - b for a, b in zip(first, second, strict=True)], dtype=float)
    columns = np.stack([differences, np.ones(len(first)) if sizes is None else np.asarray(sizes)])
    classes = np.zeros(len(first)) if strata is None else np.asarray(strata)
    parts = [columns[:, classes == name] for name in np.unique(classes)]
    shares = np.concatenate([values / out_of.sum() for values, out_of in parts]) / len(parts)
    generator = np.random.default_rng(0)
    resampled = np.mean([np.divide(*_resampled_means(part, generator)) for part in parts], axis=0)
    return Paired(len(shares), math.fsum(shares), *_percentiles(resampled), _sign_flips(shares * len(shares)))


def _sign_flips(differences: np.ndarray) -> float:
    from scipy.stats import binomtest

    moved = differences[np.abs(differences) > 1e-12]
    if not len(moved):
        return 1.0
    if np.allclose(np.abs(moved), abs(moved[0])):
        return float(binomtest(int((moved > 0).sum()), len(moved)).pvalue)
    generator = np.random.default_rng(0)
    flips = (generator.choice([-1.0, 1.0], size=(1000, len(moved))) @ moved for _ in range(_PERMUTATIONS // 1000))
    as_far = sum(int((np.abs(sums) >= abs(moved.sum()) - 1e-9).sum()) for sums in flips)
    return (as_far + 1) / (_PERMUTATIONS + 1)
