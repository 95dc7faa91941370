"""Whisper's encoder, in full and in an approximation that leaves out most of the work on the padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.products import attention
from asr_sr_bench.batch import length_mask, lengths_of
from asr_sr_bench.models.whisper.decoding import feed_forward, self_attention_inputs

_FRESH_PADDING = 25
"""Positions of 20 ms behind the sound that are computed too, since they change most with it."""
_WIDTH_STEP = 32
"""A CPU compiles and keeps a kernel for each shape of product, so widths are rounded up to few. No result changes."""
_REMEMBERED_BYTES = 2**29


class States(NamedTuple):
    """What the encoder made of some windows.

    Attributes:
        output: (windows, positions, width).
        attended: each layer's keys and then its values, all as (windows, heads, positions, width / heads).
    """

    output: Tensor
    attended: Sequence[Tensor]


def encode(encoder: Any, windows: Tensor) -> Tensor:
    """From (windows, 2 * positions, bands) to (windows, positions, width)."""
    return _transform(encoder, _embed(encoder, windows)).output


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
        start = _embed(self._encoder, windows[:, : 2 * width + 2])[:, :width]

        def with_padding(place: int, own: Tensor) -> Tensor:
            return _spliced(own, attended[place], fresh[:, None])

        return _spliced(_transform(self._encoder, start, with_padding).output, output, fresh)

    @torch.no_grad()
    def _originals(self, names: Sequence[str]) -> list[_Original]:
        found = {}
        if new := [name for name in dict.fromkeys(names) if name not in self._remembered]:
            windows = self._features_of(new)
            output, attended = _transform(self._encoder, _embed(self._encoder, windows))
            tensors = [output, *attended]
            rows = zip(*(tensor.unbind() for tensor in tensors), strict=True)
            found = dict(zip(new, map(_Original, _sounding(windows), rows), strict=True))
            bytes_each = sum(tensor.nbytes for tensor in tensors) // len(new)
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


def _embed(encoder: Any, windows: Tensor) -> Tensor:
    states = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(windows.mT)))).mT.contiguous()
    return states + encoder.embed_positions.weight[: states.shape[1]]


def _transform(encoder: Any, states: Tensor, completed: Callable[[int, Tensor], Tensor] | None = None) -> States:
    """`completed` adds the positions behind `states` to the keys or values with a given place in `attended`."""
    attended: list[Tensor] = []
    for layer in encoder.layers:
        queries, keys, values = self_attention_inputs(layer, states)
        if completed:
            keys, values = completed(len(attended), keys), completed(len(attended) + 1, values)
        attended += [keys, values]
        mixed = attention(queries, keys, values).transpose(1, 2).flatten(2)
        states = feed_forward(layer, states + layer.self_attn.out_proj(mixed))
    return States(encoder.layer_norm(states), attended)
