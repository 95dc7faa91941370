"""One pass of Whisper's decoder over a batch of texts of any lengths."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.products import linear
from asr_sr_bench.batch import send, send_padded


class Cache:
    """The keys and values of the tokens that each row has been fed.

    Attributes:
        stored: (layers, 2, rows, heads, places, width / heads). The last place is kept for padding.
        lengths: how many tokens of each row count. The next pass writes over the rest.
    """

    def __init__(self, network: Any, heard: Tensor, places: int) -> None:
        layers = network.model.decoder.layers
        attention = layers[0].self_attn
        self.stored = heard.new_zeros(len(layers), 2, len(heard), attention.num_heads, places, attention.head_dim)
        self.lengths = [0] * len(heard)

    def keep(self, rows: Sequence[int]) -> None:
        self.stored = self.stored.index_select(2, send(rows, self.stored.device))
        self.lengths = [self.lengths[row] for row in rows]

    def positions(self, count: int) -> Tensor:
        """(rows, count), the places of the next tokens."""
        last = self.stored.shape[4] - 1
        places = [[min(length + step, last) for step in range(count)] for length in self.lengths]
        return send(places, self.stored.device)

    def attend(self, layer: int, positions: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the new keys and values, and let each query see those up to its own position."""
        stored = self.stored[layer, :, :, :, : max(self.lengths) + positions.shape[1]]
        new = torch.stack([keys, values]).to(stored.dtype)
        positions = positions[:, None, :, None]
        stored.scatter_(3, positions.expand_as(new), new)
        visible = torch.arange(stored.shape[3], device=stored.device) <= positions
        return functional.scaled_dot_product_attention(queries, stored[0], stored[1], visible)


def next_logits(
    network: Any, heard: Tensor, texts: Sequence[Sequence[int]], counts: Sequence[int], cache: Cache | None = None
) -> Tensor:
    """(sum of counts, vocabulary), the logits of what follows each of the last `counts` tokens of each text.

    Args:
        heard: (rows, frames, width), the encoder's output.
        texts: each row's tokens, without those that `cache` holds.
    """
    places = [range(len(text) - count, len(text)) for text, count in zip(texts, counts, strict=True)]
    return logits_at(network, heard, send_padded(texts, heard.device), places, cache)


def logits_at(
    network: Any, heard: Tensor, tokens: Tensor, places: Sequence[range], cache: Cache | None = None
) -> Tensor:
    """As `next_logits`, for padded (rows, length) tokens and the wanted places of each row. They are float32."""
    decoder, length = network.model.decoder, tokens.shape[1]
    positions = torch.arange(length, device=heard.device) if cache is None else cache.positions(length)
    states = decoder.embed_tokens(tokens) + functional.embedding(positions, decoder.embed_positions.weight)
    for index, layer in enumerate(decoder.layers):
        queries, keys, values = self_attention_inputs(layer, states)
        if cache is None:
            mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        else:
            mixed = cache.attend(index, positions, queries, keys, values)
        states = states + layer.self_attn.out_proj(mixed.transpose(1, 2).flatten(2))
        states = states + _cross_attention(layer.encoder_attn, layer.encoder_attn_layer_norm(states), heard)
        states = feed_forward(layer, states)
    wanted = send([row * length + place for row, own in enumerate(places) for place in own], heard.device)
    return network.proj_out(decoder.layer_norm(states.flatten(0, 1).index_select(0, wanted))).float()


def by_text(values: Tensor, counts: Sequence[int]) -> Tensor:
    """From one value for each row of `next_logits` to (texts, largest count), filled up with zeros.

    >>> by_text(torch.tensor([5, 6, 7]), [1, 2]).tolist()
    [[5, 0], [6, 7]]
    """
    places = [range(stop - count + 1, stop + 1) for count, stop in zip(counts, accumulate(counts), strict=True)]
    return functional.pad(values, (1, 0))[send_padded(places, values.device)]


def self_attention_inputs(layer: Any, states: Tensor) -> list[Tensor]:
    """The queries, keys and values of an encoder or decoder layer, each (batch, heads, positions, width / heads)."""
    own, normed = layer.self_attn, layer.self_attn_layer_norm(states)
    projections = own.q_proj, own.k_proj, own.v_proj
    return [project(normed).unflatten(2, (own.num_heads, -1)).transpose(1, 2) for project in projections]


def feed_forward(layer: Any, states: Tensor) -> Tensor:
    """The last block of an encoder or decoder layer, with its residual."""
    return states + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(states))))


def _cross_attention(attention: Any, states: Tensor, heard: Tensor) -> Tensor:
    """Attention that never forms the keys and values of the 1500 frames.

    The key projection is applied to the few queries instead, and the value projection after the frames are mixed.
    It is the same product in another order, and less work for up to about 64 tokens.
    """
    heads, (rows, _, width) = attention.num_heads, heard.shape
    queries = (attention.q_proj(states) * attention.scaling).view(-1, heads, attention.head_dim).transpose(0, 1)
    queries = queries @ attention.k_proj.weight.view(heads, -1, width)
    mixed = _mix(queries.transpose(0, 1).reshape(rows, -1, width), heard)
    values = mixed.view(-1, heads, width).transpose(0, 1) @ attention.v_proj.weight.view(heads, -1, width).mT
    return attention.out_proj(values.transpose(0, 1).reshape(states.shape) + attention.v_proj.bias)


def _mix(queries: Tensor, heard: Tensor) -> Tensor:
    """A CPU takes one row at a time, whose frames then stay in its cache for the second product."""
    if not heard.is_cpu:
        return (queries @ heard.mT).softmax(dim=2) @ heard
    rows = zip(queries, heard, strict=True)
    return torch.stack([linear(linear(own, frames).softmax(dim=1), frames.T) for own, frames in rows])
