"""A stage that brings every clip to one level, and what that does to the length of a perturbation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asr_sr_bench.batch import Batch

SILENCE = 1e-6
"""A clip with a smaller norm is amplified only as much as one with this norm. One 16-bit step has 30 times as much."""


@dataclass(frozen=True)
class Scaling:
    """How the distance from one clip changes when it, and each of its neighbours, is scaled to the norm `after`.

    Only a neighbour's direction is kept. One within d of a clip of the norm `before` points at most asin(d / before)
    away from it, and two points at an angle θ on the sphere are 2·after·sin(θ / 2) apart.

    >>> scaling = Scaling(before=2.0, after=10.0)
    >>> round(scaling.output_distance(1.0), 3), round(scaling.input_distance(5.176), 3)
    (5.176, 1.0)
    """

    before: float
    after: float

    def output_distance(self, distance: float) -> float:
        """The farthest that a perturbation of this length moves the output. Infinite if it can silence the clip."""
        if distance >= self.before - SILENCE:
            return math.inf
        return 2 * self.after * math.sin(math.asin(distance / self.before) / 2)

    def input_distance(self, distance: float) -> float:
        """The length up to which no perturbation moves the output by more than `distance`."""
        angle = 2 * math.asin(min(distance / (2 * self.after), math.sqrt(0.5)))  # a right angle at most
        return max(0.0, min(self.before * math.sin(angle), self.before - SILENCE))


class Level(nn.Module):
    """Scales each clip to the root mean square `rms`, after taking out its constant offset.

    For example, `Level(0.05)` gives the same output for a clip and for that clip 12 dB quieter.
    """

    def __init__(self, rms: float) -> None:
        super().__init__()
        self.rms = rms

    def forward(self, batch: Batch) -> Batch:
        centred = _centred(batch)
        norms = torch.linalg.vector_norm(centred, dim=1, keepdim=True).clamp_min(SILENCE)
        return batch.with_values(centred * (self.rms * batch.lengths[:, None].sqrt() / norms))

    def scaling(self, clip: Batch) -> Scaling:
        """Its effect on distances from one clip. Taking out the offset is a projection, which lengthens none."""
        return Scaling(_centred(clip).norm().item(), self.rms * math.sqrt(clip.sizes[0]))


def _centred(batch: Batch) -> Tensor:
    means = batch.values.sum(dim=1, keepdim=True) / batch.lengths[:, None]
    return batch.with_values(batch.values - means).masked().values
