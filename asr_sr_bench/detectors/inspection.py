"""A detector at work in a system: its threshold, what it found in a batch, and the gradient of one that has none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch, send
from asr_sr_bench.detectors.base import InputGuard, threshold_for

_FFT, _HOP = 512, 128
_BAND_EDGES = (0, 250, 1000, 2000, 3000, 4000, 5000, 6000, 7000, 8001)  # hertz
_LOUDNESS_EDGES = (0.0, 0.15, 0.5, 1.0)  # shares of a band's frames, the quietest first
_NUDGE = 0.1
_FAINTEST, _RIDGE = 1e-9, 0.01


@dataclass(frozen=True)
class Alarm:
    """What clean development audio has told of one detector in one system.

    Attributes:
        mean, deviation: of what it measures.
        unit: the deviation of its scores, in which attacks count the distance to the threshold.
    """

    threshold: float
    mean: float = 0.0
    deviation: float = 1.0
    unit: float = 1.0

    @classmethod
    def of(cls, guard: InputGuard, measured: Sequence[float]) -> Self:
        """From what the detector measured on each clip."""
        values = torch.tensor(measured, dtype=torch.float64)
        mean, deviation = values.mean().nan_to_num().item(), _deviation(values)
        scores = guard.score(values, mean, deviation)
        threshold = threshold_for(scores.tolist(), guard.false_alarms) if guard.threshold is None else guard.threshold
        return cls(threshold, mean, deviation, _deviation(scores))


def _deviation(values: Tensor) -> float:
    """1 where there is no spread to go by."""
    return (values.std().item() if len(values) > 1 else 0.0) or 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Inspected(Batch):
    """A model's output, with what the detectors in front of it found.

    Attributes:
        clearances: (batch, detectors), how far each score lies above its threshold, in deviations of clean scores.
        detector_scores: (batch,), those of the first detector.
    """

    clearances: Tensor
    detector_scores: Tensor

    @classmethod
    def behind(cls, output: Batch, scores: Sequence[Tensor], alarms: Sequence[Alarm]) -> Self:
        """`scores` and `alarms` have one entry a detector."""
        clearances = [(own - alarm.threshold) / alarm.unit for own, alarm in zip(scores, alarms, strict=True)]
        return cls(**_fields(output), clearances=torch.stack(clearances, dim=1), detector_scores=scores[0].detach())

    @property
    def output(self) -> Batch:
        """The model's output alone."""
        return Batch(**_fields(self))

    @property
    def clearance(self) -> Tensor:
        """(batch,), that of the detector which is nearest to refusing."""
        return self.clearances.amin(dim=1)

    @property
    def refused(self) -> Tensor:
        """(batch,), boolean."""
        return self.clearance <= 0

    @property
    def finite(self) -> Tensor:
        return super().finite & self.clearances.detach().sum(dim=1).isfinite()

    def select(self, rows: Sequence[int] | slice | Tensor) -> Self:
        index = rows if isinstance(rows, slice | Tensor) else send(rows, self.values.device)
        output = _fields(self.output.select(rows))
        return type(self)(**output, clearances=self.clearances[index], detector_scores=self.detector_scores[index])


def _fields(batch: Batch) -> dict[str, Any]:
    return {name: getattr(batch, name) for name in Batch.__dataclass_fields__}


def with_estimated_gradient(measure: Callable[[Batch], Tensor], audio: Batch) -> Tensor:
    """`measure(audio)`, for a detector that passes no gradient, with one that is estimated from its scores.

    Each clip is split into tiles, by band and by loudness, and the detector is asked how it likes each tile a little
    louder. That finds the whole gradient of a detector that goes by levels, and little of one that goes by detail.
    """
    with torch.no_grad():
        plain = audio.with_values(audio.values.detach())
        measured = measure(plain)
        if_wanted = zip(plain.chunks(1), measured, strict=True) if audio.values.requires_grad else ()
        slopes = [_slope(measure, clip, own) for clip, own in if_wanted]
    if not slopes:
        return measured
    linear = torch.stack([row @ slope for row, slope in zip(audio.rows(), slopes, strict=True)])
    return measured + (linear - linear.detach())


def _slope(measure: Callable[[Batch], Tensor], clip: Batch, measured: Tensor) -> Tensor:
    """(samples,), the gradient's part that lies along the clip's tiles."""
    tiles = _tiles(clip.values[0])
    copies = clip.select([0] * len(tiles))
    changes = (measure(copies.with_values(copies.values + _NUDGE * tiles)) - measured).nan_to_num(0.0, 0.0, 0.0)
    sizes = tiles.norm(dim=1).clamp_min(_FAINTEST)
    directions, slopes = tiles / sizes[:, None], (changes / _NUDGE / sizes).to(tiles)
    overlaps = directions @ directions.T + _RIDGE * torch.eye(len(tiles), device=tiles.device)
    return torch.linalg.solve_ex(overlaps, slopes).result @ directions


def _tiles(waveform: Tensor) -> Tensor:
    """(tiles, samples), which add up to the waveform."""
    window = torch.hann_window(_FFT, dtype=waveform.dtype, device=waveform.device)
    spectrum = torch.stft(waveform, _FFT, _HOP, window=window, pad_mode="constant", return_complex=True)
    hertz = torch.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE, device=waveform.device)
    masks = []
    for low, high in pairwise(_BAND_EDGES):
        band = ((hertz >= low) & (hertz < high))[:, None]
        ranks = (spectrum.abs().square() * band).sum(dim=0).argsort().argsort() / spectrum.shape[1]
        masks += [band & (ranks >= quiet) & (ranks < loud) for quiet, loud in pairwise(_LOUDNESS_EDGES)]
    return torch.istft(spectrum * torch.stack(masks), _FFT, _HOP, window=window, length=len(waveform))
