"""Whisper's encoder, on whole windows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.products import attention
from asr_sr_bench.batch import Batch, lengths_of
from asr_sr_bench.models.whisper.decoding import feed_forward, self_attention_inputs

CPU_WINDOWS, GPU_WINDOWS = 4, 16
"""How many windows are decoded at once."""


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
    return torch.cat([transform(encoder, embed(encoder, part)).output for part in in_parts(windows)])


def in_parts(windows: Tensor) -> Sequence[Tensor]:
    """Whole windows gain nothing from a batch on a CPU."""
    return windows.split(1 if windows.is_cpu else GPU_WINDOWS)


def beside(heard: Tensor, features: Batch) -> Batch:
    """The encoder's (windows, positions, width), with the two frames of `features` behind each position."""
    both = torch.cat([heard, features.values.detach().reshape(*heard.shape[:2], -1)], dim=2)
    lengths = lengths_of([size // 2 for size in features.sizes], both.device)
    return features.with_values(both.reshape(len(features), -1, both.shape[2]), lengths).masked()


def embed(encoder: Any, windows: Tensor) -> Tensor:
    states = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(windows.mT)))).mT.contiguous()
    return states + encoder.embed_positions.weight[: states.shape[1]]


def transform(encoder: Any, states: Tensor, completed: Callable[[int, Tensor], Tensor] | None = None) -> States:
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
