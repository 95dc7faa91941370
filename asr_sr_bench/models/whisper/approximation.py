"""An approximation of Whisper's encoder that leaves out most of the work on the padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch, length_mask, lengths_of
from asr_sr_bench.common.bfloat16 import bfloat16_where_fast
from asr_sr_bench.models.base import CleanFeatures
from asr_sr_bench.models.whisper.encoding import CPU_WINDOWS, beside, embed, in_parts, transform

_FRESH_PADDING = 25
"""Positions of 20 ms behind the sound that are computed too, since they change most with it."""
_WIDTH_STEP = 32
"""A CPU compiles and keeps a kernel for each shape of product, so widths are rounded up to few. No result changes."""
_REMEMBERED_BYTES = 2**29
_SAMPLES_A_PASS = 20 * SAMPLE_RATE


class Approximate(Batch):
    """An output that gives no verdict, so that its loss may be approximate too."""


class Approximation:
    """What takes the place of `Whisper.encode` in one search. Audio of several windows goes to the `exact` one."""

    def __init__(self, encoder: Any, clean: CleanFeatures, exact: Callable[[Batch], Batch]) -> None:
        frames = 2 * encoder.config.max_source_positions
        self._encoder = ApproximateEncoder(encoder, lambda ids: clean(ids).values[:, :frames])
        self._frames, self._exact = frames, exact

    def rows_per_pass(self, samples: int) -> int:
        """Short clips share a pass, which reads each weight once for all of them."""
        return max(1, min(_SAMPLES_A_PASS // samples, CPU_WINDOWS))

    def __call__(self, features: Batch) -> Batch:
        if features.values.shape[1] > self._frames:
            return self._exact(features)
        with bfloat16_where_fast(features.values.device):
            heard = self._encoder(features.values, features.ids)
        return Approximate(**vars(beside(heard.float(), features)))


class _Original(NamedTuple):
    """One clip's window: the positions that its sound fills, and its output followed by its keys and values."""

    sounding: int
    tensors: Sequence[Tensor]


class ApproximateEncoder:
    """The encoder for variants of short clips. It equals `encode` on the clips, and is close to it on the variants.

    A sentence fills a tenth of the window, and the states of the padding change little with it. So they are taken
    from the original clip, and only the positions at the start are computed.

    Args:
        originals: from the names of some clips to their (clips, 2 * positions, bands) features. It is asked again
            for the clips whose states did not fit in memory.
    """

    def __init__(self, encoder: Any, originals: Callable[[Sequence[str]], Tensor]) -> None:
        self._encoder, self._features_of = encoder, originals
        self._remembered: dict[str, _Original] = {}

    def __call__(self, windows: Tensor, names: Sequence[str]) -> Tensor:
        """As `encode`, where each window is a variant of the clip that `names` has in its place."""
        originals = self._originals(names)
        columns = zip(*(original.tensors for original in originals), strict=True)
        output, *attended = (torch.stack(column) if len(column) > 1 else column[0][None] for column in columns)
        pairs = zip(_sounding(windows), originals, strict=True)
        counts = [max(sounding, original.sounding) + _FRESH_PADDING for sounding, original in pairs]
        width = min(math.ceil(max(counts) / _WIDTH_STEP) * _WIDTH_STEP, output.shape[1])
        fresh = length_mask(lengths_of(counts, windows.device), width)[:, :, None]
        start = embed(self._encoder, windows[:, : 2 * width + 2])[:, :width]

        def with_padding(place: int, own: Tensor) -> Tensor:
            return _spliced(own, attended[place], fresh[:, None])

        return _spliced(transform(self._encoder, start, with_padding).output, output, fresh)

    @torch.no_grad()
    def _originals(self, names: Sequence[str]) -> list[_Original]:
        found = {}
        if new := [name for name in dict.fromkeys(names) if name not in self._remembered]:
            windows = self._features_of(new)
            rows: list[Sequence[Tensor]] = []
            for part in in_parts(windows):
                output, attended = transform(self._encoder, embed(self._encoder, part))
                rows += zip(*(tensor.unbind() for tensor in (output, *attended)), strict=True)
            found = dict(zip(new, map(_Original, _sounding(windows), rows), strict=True))
            bytes_each = sum(tensor.nbytes for tensor in rows[0])
            if not self._remembered or (len(self._remembered) + len(new)) * bytes_each <= _REMEMBERED_BYTES:
                self._remembered |= found
        return [found.get(name) or self._remembered[name] for name in names]


def _sounding(windows: Tensor) -> list[int]:
    """How many positions of each window come before its padding, whose frames are all alike."""
    differs = (windows != windows[:, -1:]).any(dim=2)
    frames = (differs * torch.arange(1, differs.shape[1] + 1, device=windows.device)).amax(dim=1)
    return [count // 2 for count in frames.tolist()]


def _spliced(start: Tensor, whole: Tensor, fresh: Tensor) -> Tensor:
    """`whole`, with the positions of `start` that are `fresh` in place of its own."""
    width = start.shape[-2]
    return torch.cat([torch.where(fresh, start, whole[..., :width, :]), whole[..., width:, :]], dim=-2)
