"""Error rates of groups of speakers, and the gaps between them.

Sums are (classes, 3, speakers): errors on clean audio, errors under the condition, and what both are out of. A rate is
the mean of its classes' rates.
"""

import numpy as np
from scipy.special import ndtr, stdtrit

from asr_sr_bench.metrics.statistics import percentiles, speaker_draws, wilson

Interval = tuple[float, float]

_RESAMPLES = 10_000


def rates(totals: np.ndarray) -> np.ndarray:
    """(2, ...), clean and under the condition, from (classes, 3, ...). NaN where a class is empty."""
    with np.errstate(invalid="ignore"):
        return (totals[:, :2] / totals[:, 2:]).mean(axis=0)


def rate_intervals(sums: np.ndarray) -> list[Interval]:
    """A rate of 0 would have none, so it gets Wilson's over the speakers. So does a rate of 1 in every draw."""
    count = sums.shape[2]
    drawn = [own[np.isfinite(own)] for own in rates(sums @ speaker_draws(count, _RESAMPLES).T)]
    return [wilson([float(own[0])] * count) if set(own) in ({0.0}, {1.0}) else percentiles(own) for own in drawn]


def gaps(first: np.ndarray, second: np.ndarray, resample: bool = True) -> list[tuple[float, Interval | None]]:
    """log2 of the first group's error rate over the second's: clean, under the condition, and the change.

    Both have the same speakers' places. Groups that share no speaker are resampled apart.

    >>> female, male = np.array([[[4467, 0], [4467, 0], [26912, 0]]]), np.array([[[0, 3446], [0, 3446], [0, 25664]]])
    >>> round(gaps(female, male, resample=False)[0][0], 3)
    0.306
    """
    values = _log_ratios(first.sum(axis=2), second.sum(axis=2)).tolist()
    if not resample:
        return [(value, None) for value in values]
    inside = [sums[:, 2].any(axis=0) for sums in (first, second)]
    strata = [inside[0] | inside[1]] if (inside[0] & inside[1]).any() else inside
    weights = np.zeros((_RESAMPLES, first.shape[2]), np.float32)
    for stream, members in enumerate(strata):
        weights[:, members] = speaker_draws(int(members.sum()), _RESAMPLES, stream)
    tail = expanded_tail(int(sum(members.sum() for members in strata)), len(strata))
    bounds = np.nanquantile(_log_ratios(first @ weights.T, second @ weights.T), [tail, 1 - tail], axis=1)
    return [(value, (float(low), float(high))) for value, low, high in zip(values, *bounds, strict=True)]


def expanded_tail(speakers: int, strata: int) -> float:
    """The share to cut from each end. With few speakers, 2.5% is too much (Hesterberg, 2015, arXiv:1411.5279)."""
    free = speakers - strata
    return float(ndtr(np.sqrt(speakers / free) * stdtrit(free, 0.025)))


def _log_ratios(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Half an error is added to both counts where either is 0."""
    sizes = [totals[:, 2].sum(axis=0) for totals in (first, second)]
    errors = [rates(totals) * size for totals, size in zip((first, second), sizes, strict=True)]
    added = 0.5 * ((errors[0] == 0) | (errors[1] == 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        clean, changed = np.log2((errors[0] + added) / sizes[0]) - np.log2((errors[1] + added) / sizes[1])
    return np.stack([clean, changed, changed - clean])
