"""Gradients estimated from scores alone: natural evolution strategies (Ilyas et al., 2018, arXiv:1804.08598)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require

MAX_PROBE_SAMPLES = 2**22
"""Probes are made in groups of about this many samples, so memory does not grow with their number."""


@dataclass(frozen=True)
class NES:
    """Attributes:
    samples: probes an estimate; half are standard normal directions and half their negatives.
    sigma: the probes' distance from the point.
    """

    samples: int = 50
    sigma: float = 1e-3

    def __post_init__(self) -> None:
        require(self.samples >= 2 and self.samples % 2 == 0, f"NES needs an even number of samples, got {self.samples}")
        require(self.sigma > 0, f"NES needs a positive sigma, got {self.sigma}")

    def estimate(self, loss_of: Callable[[Batch], Tensor], audio: Batch) -> tuple[Tensor, Tensor]:
        """The gradient (batch, samples) and the probes' mean loss (batch,). Directions come from the rows' streams."""
        gradient, mean_loss, pairs = torch.zeros_like(audio.values), [], self.samples // 2
        for row, clip_alone in enumerate(audio.chunks(1)):
            width = clip_alone.values.shape[1]
            group, losses = max(1, MAX_PROBE_SAMPLES // (2 * width)), []
            for start in range(0, pairs, group):
                copies = clip_alone.copies(range(start, min(start + group, pairs)))
                directions = copies.normal("nes")
                plus = loss_of(copies.with_values(clip(torch.add(copies.values, directions, alpha=self.sigma))))
                minus = loss_of(copies.with_values(clip(torch.sub(copies.values, directions, alpha=self.sigma))))
                gradient[row, :width] += (plus - minus).to(directions.dtype) @ directions
                losses += [plus, minus]
            mean_loss.append(torch.cat(losses).mean())
        return gradient / (self.samples * self.sigma), torch.stack(mean_loss)
