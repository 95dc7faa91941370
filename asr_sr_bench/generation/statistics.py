"""The statistics with which GATAS was compared to its baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

import numpy as np


def spread(values: Sequence[float], digits: int) -> str:
    """The mean and the population's standard deviation; empty with no values."""
    return f"{fmean(values):.{digits}f} ± {pstdev(values):.{digits}f}" if values else ""


@dataclass(frozen=True)
class Advantage:
    """How much better one method is than another, over `n` pairs.

    Attributes:
        p_value: of the one-sided Wilcoxon signed-rank test; 1 if nothing differs.
        effect: Cohen's d of the pairs, negative if the first is worse. None if the differences do not vary.
    """

    n: int
    p_value: float
    effect: float | None


def advantage(first: Sequence[float], second: Sequence[float], higher_is_better: bool) -> Advantage:
    """Whether `first` is better than `second`, paired by position. The test is exact for small samples."""
    from scipy.stats import wilcoxon

    gains = np.array([a - b for a, b in zip(first, second, strict=True)]) * (1 if higher_is_better else -1)
    if not gains.any():
        return Advantage(len(gains), 1.0, None)
    deviation = float(gains.std(ddof=1)) if len(gains) > 1 else 0.0
    p_value = float(wilcoxon(gains, alternative="greater").pvalue)
    return Advantage(len(gains), p_value, float(gains.mean()) / deviation if deviation > 1e-12 else None)
