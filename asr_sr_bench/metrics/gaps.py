"""Error rates of groups of speakers, and the gaps between them.

Sums are (classes, 3, speakers): errors on clean audio, errors under the condition, and what both are out of. A rate is
the mean of its classes' rates.
"""

import numpy as np
from scipy.special import betaincinv, ndtr, stdtrit

from asr_sr_bench.metrics.statistics import Interval, over_speakers, spanning, speaker_draws

_RESAMPLES = 10_000


def rates(totals: np.ndarray) -> np.ndarray:
    """The (2, ...) error rates, clean and under the condition, of (classes, 3, ...). Not finite if a class is empty."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return (totals[:, :2] / totals[:, 2:]).mean(axis=0)


def rate_intervals(sums: np.ndarray) -> list[Interval]:
    """The intervals of a group's rates on clean audio and under the condition, over resampled speakers."""
    speakers, size = sums.shape[2], float(sums[:, 2].sum())
    drawn = [own[np.isfinite(own)] for own in rates(sums @ speaker_draws(speakers, _RESAMPLES).T)]
    pairs = zip(rates(sums.sum(axis=2)).tolist(), drawn, strict=True)
    return [over_speakers(rate, own, size, speakers) for rate, own in pairs]


def gaps(first: np.ndarray, second: np.ndarray, resample: bool = True) -> list[tuple[float | None, Interval | None]]:
    """log2 of the first group's error rate over the second's: clean, under the condition, and the change.

    Both have the same speakers' places. Groups that share no speaker are resampled apart. Where neither has an error
    there is no gap, and where one has none, the change has no interval.

    >>> female, male = np.array([[[4467, 0], [4467, 0], [26912, 0]]]), np.array([[[0, 3446], [0, 3446], [0, 25664]]])
    >>> round(gaps(female, male, resample=False)[0][0], 3)
    0.306
    """
    totals = first.sum(axis=2), second.sum(axis=2)
    errors, sizes = _errors_and_sizes(*totals)
    values = _log_ratios(*totals).tolist()
    clean_errors, later_errors = errors.sum(axis=0) > 0
    defined = clean_errors, later_errors, clean_errors and later_errors
    intervals: list[Interval | None] = [None] * len(values)
    if resample:
        *sides, change = _resampled(first, second)
        intervals = [spanning(own, _by_chance(errors[:, side], sizes)) for side, own in enumerate(sides)]
        intervals.append(change if errors.all() else None)
    found = zip(values, intervals, defined, strict=True)
    return [(value, interval) if known else (None, None) for value, interval, known in found]


def _by_chance(errors: np.ndarray, sizes: np.ndarray) -> Interval:
    """The gap's interval if errors fell independently, from Jeffreys' interval for the first group's share of them."""
    shares = betaincinv(errors[0] + 0.5, errors[1] + 0.5, [0.025, 0.975])
    low, high = np.log2(shares / (1 - shares) * sizes[1] / sizes[0])
    return float(low), float(high)


def _resampled(first: np.ndarray, second: np.ndarray) -> list[Interval]:
    inside = [sums[:, 2].any(axis=0) for sums in (first, second)]
    strata = [inside[0] | inside[1]] if (inside[0] & inside[1]).any() else inside
    weights = np.zeros((_RESAMPLES, first.shape[2]), np.float32)
    for stream, members in enumerate(strata):
        weights[:, members] = speaker_draws(int(members.sum()), _RESAMPLES, stream)
    # With few speakers, 2.5% is too much to cut from each end (Hesterberg, 2015, arXiv:1411.5279).
    speakers = int(sum(members.sum() for members in strata))
    free = speakers - len(strata)
    tail = float(ndtr(np.sqrt(speakers / free) * stdtrit(free, 0.025)))
    bounds = np.nanquantile(_log_ratios(first @ weights.T, second @ weights.T), [tail, 1 - tail], axis=1)
    return [(float(low), float(high)) for low, high in bounds.T]


def _errors_and_sizes(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(groups, sides, ...) and (groups, ...), from two groups' totals."""
    sizes = np.stack([totals[:, 2].sum(axis=0) for totals in (first, second)])
    return np.stack([rates(first), rates(second)]) * sizes[:, None], sizes


def _log_ratios(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The gaps on both sides, and their change. Half an error is added to both counts where either is 0."""
    errors, sizes = _errors_and_sizes(first, second)
    added = 0.5 * ((errors[0] == 0) | (errors[1] == 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        clean, changed = np.log2((errors[0] + added) / sizes[0]) - np.log2((errors[1] + added) / sizes[1])
    return np.stack([clean, changed, changed - clean])
