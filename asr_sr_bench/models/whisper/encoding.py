"""Whisper's encoder, in full and in an approximation that leaves out most of the work on the padding."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.products import attention
from asr_sr_bench.models.whisper.decoding import feed_forward, self_attention_inputs

KeysAndValues = list[tuple[Tensor, Tensor]]
"""Each layer's, as (windows, heads, positions, width / heads)."""


def encode(encoder: Any, windows: Tensor) -> Tensor:
    """From (windows, 2 * positions, bands) to (windows, positions, width)."""
    return _transform(encoder, _embed(encoder, windows))[0]


class ApproximateEncoder:
    """The encoder for variants of one short clip. It is close to `encode`, not equal to it.

    A sentence fills a tenth of the window, and the states of the padding change little with it. So they are taken
    from the original clip, and only the positions at the start are computed.
    """

    def __init__(self, encoder: Any, window: Tensor) -> None:
        self._encoder = encoder
        self._output, self._layers = _transform(encoder, _embed(encoder, window))

    def __call__(self, window: Tensor, fresh: int) -> Tensor:
        """(1, positions, width), of which the first `fresh` positions are this window's own."""
        padding = [(keys[:, :, fresh:], values[:, :, fresh:]) for keys, values in self._layers]
        start = _transform(self._encoder, _embed(self._encoder, window[:, : 2 * fresh + 2])[:, :fresh], padding)[0]
        return torch.cat([start, self._output[:, fresh:]], dim=1)


def _embed(encoder: Any, windows: Tensor) -> Tensor:
    states = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(windows.mT)))).mT.contiguous()
    return states + encoder.embed_positions.weight[: states.shape[1]]


def _transform(encoder: Any, states: Tensor, later: KeysAndValues | None = None) -> tuple[Tensor, KeysAndValues]:
    """The output and what each layer attended to, which includes the positions behind `states` if they are given."""
    attended = []
    for index, layer in enumerate(encoder.layers):
        queries, keys, values = self_attention_inputs(layer, states)
        if later:
            keys, values = torch.cat([keys, later[index][0]], dim=2), torch.cat([values, later[index][1]], dim=2)
        attended.append((keys, values))
        mixed = attention(queries, keys, values).transpose(1, 2).flatten(2)
        states = feed_forward(layer, states + layer.self_attn.out_proj(mixed))
    return encoder.layer_norm(states), attended
