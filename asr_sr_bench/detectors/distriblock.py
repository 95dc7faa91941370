"""DistriBlock (Pizarro et al., 2024, arXiv:2305.17000): an attack leaves a model unusually sure or unsure."""

import math
from typing import Literal

import torch
from torch import Tensor

from asr_sr_bench.detectors.base import Hearing, InputGuard
from asr_sr_bench.models.base import Model


class DistriBlock(InputGuard):
    """A detector whose score is the log density of one statistic of the model's probabilities.

    The density is a Gaussian's, fitted on clean clips.

    Args:
        statistic: of each step's distribution. A clip has the mean over its steps.
    """

    fits = True

    def __init__(
        self,
        statistic: Literal["entropy", "median"] = "entropy",
        false_alarms: float = 0.05,
        threshold: float | None = None,
    ) -> None:
        super().__init__(false_alarms, threshold)
        self.statistic = statistic

    def unfit(self, model: Model) -> str | None:
        return None if model.has_distributions else "it reads probabilities, and this model gives none"

    def measure(self, hearing: Hearing) -> Tensor:
        return torch.stack([self._each_step(own).mean() for own in hearing.model.distributions(hearing.output)])

    def _each_step(self, log_probabilities: Tensor) -> Tensor:
        if self.statistic == "median":
            return log_probabilities.exp().quantile(0.5, dim=1)
        finite = log_probabilities.clamp_min(torch.finfo(log_probabilities.dtype).min)
        return -(finite.exp() * finite).sum(dim=1)

    def score(self, measured: Tensor, mean: float, deviation: float) -> Tensor:
        return -((measured - mean) / deviation).square() / 2 - math.log(deviation * math.sqrt(2 * math.pi))
