"""Gradients estimated from scores alone: natural evolution strategies (Ilyas et al., 2018, arXiv:1804.08598)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from asr_sr_bench.audio.pcm import PEAK
from asr_sr_bench.batch import Batch, lengths_of

Samples = Annotated[int, Field(ge=2, multiple_of=2)]

MAX_PROBE_SAMPLES = 2**22
"""Probes are made in groups of about this many samples, so memory does not grow with their number."""


@dataclass(frozen=True)
class NES:
    """An estimate of the gradient from the losses at probes in random directions.

    Direction k is one Gaussian sequence shifted by k samples, times one sequence of random signs. Each is standard
    normal, and for a locally linear loss the estimate has the mean and the mean squared error of independent
    directions. Yet it takes two random numbers a sample, however many directions there are.

    Attributes:
        samples: probes an estimate; half are standard normal directions and half their negatives.
        sigma: the probes' distance from the point.
    """

    samples: int = 50
    sigma: float = 1e-3

    def estimate(self, loss_of: Callable[[Batch], Tensor], audio: Batch) -> tuple[Tensor, Tensor]:
        """The gradient (batch, samples) and the probes' mean loss (batch,). Directions come from the rows' streams."""
        gradient, mean_loss, pairs = torch.zeros_like(audio.values), [], self.samples // 2
        for row, (waveform, generator) in enumerate(zip(audio.rows(), audio.generators("nes"), strict=True)):
            width, losses = len(waveform), []
            shifts = waveform.new_empty(width + pairs - 1).normal_(generator=generator).unfold(0, width, 1)
            signs = torch.empty_like(waveform).uniform_(-1.0, 1.0, generator=generator)
            signs = torch.ones_like(waveform).copysign_(signs)
            both_ways = self.sigma * torch.stack([signs, -signs])[:, None]
            for group in shifts.split(max(1, MAX_PROBE_SAMPLES // (2 * width))):
                probes = waveform.new_empty(2, len(group), width)
                torch.addcmul(waveform, group, both_ways, out=probes).clamp_(-1.0, PEAK)
                plus, minus = loss_of(variants(audio, row, probes.flatten(0, 1))).view(2, -1)
                for shift, slope in zip(group, (plus - minus).to(group.dtype), strict=True):
                    gradient[row, :width].addcmul_(shift, slope)
                losses += [plus, minus]
            gradient[row, :width] *= signs
            mean_loss.append(torch.cat(losses).mean())
        return gradient.div_(self.samples * self.sigma), torch.stack(mean_loss)


def variants(audio: Batch, row: int, waveforms: Tensor) -> Batch:
    """`waveforms` (count, samples) as so many versions of one row. The ledger gives each a stream of its own."""
    count = len(waveforms)
    lengths = lengths_of([audio.sizes[row]] * count, waveforms.device)
    return Batch(waveforms, lengths, (audio.ids[row],) * count, (audio.seeds[row],) * count)
