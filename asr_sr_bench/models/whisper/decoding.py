"""One pass of Whisper's decoder over a batch of texts of any lengths."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.products import mixture
from asr_sr_bench.batch import send, send_padded

_MORE_PLACES = 64

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""Self-attention, from a layer's number and its queries, keys and values."""


class Cache:
    """The keys and values of the tokens that each row has been fed.

    Attributes:
        stored: (layers, 2, rows, heads, places, width / heads). It grows as needed.
        lengths: how many tokens of each row count. The next pass writes over the rest.
    """

    def __init__(self, network: Any, heard: Tensor) -> None:
        layers = network.model.decoder.layers
        attention = layers[0].self_attn
        self.stored = heard.new_zeros(len(layers), 2, len(heard), attention.num_heads, _MORE_PLACES, attention.head_dim)
        self.lengths = [0] * len(heard)

    def keep(self, rows: Sequence[int]) -> None:
        self.stored = self.stored.index_select(2, send(rows, self.stored.device))
        self.lengths = [self.lengths[row] for row in rows]

    def extend(self, count: int) -> tuple[Tensor, Attend]:
        """The (rows, count) positions of the next tokens, and self-attention that stores their keys and values."""
        places = max(self.lengths) + count
        if (lacking := places - self.stored.shape[4]) > 0:
            self.stored = functional.pad(self.stored, (0, 0, 0, lacking + _MORE_PLACES))
        stored = self.stored[:, :, :, :, :places]
        _, _, _, heads, _, width = stored.shape
        positions = send([range(length, length + count) for length in self.lengths], stored.device)
        index = positions[:, None, :, None].expand(-1, heads, -1, width)
        hidden = torch.arange(places, device=stored.device) > positions[:, None, :, None]
        mask = stored.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            keys = stored[layer, 0].scatter_(2, index, keys.to(stored.dtype))
            values = stored[layer, 1].scatter_(2, index, values.to(stored.dtype))
            return functional.scaled_dot_product_attention(queries, keys, values, mask)

        return positions, attend


def next_logits(
    network: Any, heard: Tensor, texts: Sequence[Sequence[int]], counts: Sequence[int], cache: Cache | None = None
) -> Tensor:
    """(sum of counts, vocabulary), the logits of what follows each of the last `counts` tokens of each text.

    Args:
        heard: (rows, frames, width), the encoder's output.
        texts: each row's tokens, without those that `cache` holds.
    """
    places = [range(len(text) - count, len(text)) for text, count in zip(texts, counts, strict=True)]
    return network.proj_out(final_states(network, heard, send_padded(texts, heard.device), places, cache)).float()


def final_states(
    network: Any, heard: Tensor, tokens: Tensor, places: Sequence[range], cache: Cache | None = None
) -> Tensor:
    """(places, width), the decoder's output for padded (rows, length) tokens, at the wanted places of each row."""
    decoder, length = network.model.decoder, tokens.shape[1]
    positions, attend = cache.extend(length) if cache else (torch.arange(length, device=heard.device), _causal)
    table = decoder.embed_positions.weight
    states = decoder.embed_tokens(tokens) + table[positions.clamp(max=len(table) - 1)]  # padding may run past its end
    for index, layer in enumerate(decoder.layers):
        mixed = attend(index, *self_attention_inputs(layer, states))
        states = states + layer.self_attn.out_proj(mixed.transpose(1, 2).flatten(2))
        states = states + _cross_attention(layer.encoder_attn, layer.encoder_attn_layer_norm(states), heard)
        states = feed_forward(layer, states)
    wanted = send([row * length + place for row, own in enumerate(places) for place in own], heard.device)
    return decoder.layer_norm(states.flatten(0, 1).index_select(0, wanted))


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


def _causal(_: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)


def _cross_attention(attention: Any, states: Tensor, heard: Tensor) -> Tensor:
    """Attention that never forms the keys and values of the 1500 frames.

    The key projection is applied to the few queries instead, and the value projection after the frames are mixed.
    It is the same product in another order, and less work for up to about 64 tokens.
    """
    heads, (rows, _, width) = attention.num_heads, heard.shape
    queries = (attention.q_proj(states) * attention.scaling).view(-1, heads, attention.head_dim).transpose(0, 1)
    queries = queries @ attention.k_proj.weight.view(heads, -1, width)
    mixed = mixture(queries.transpose(0, 1).reshape(rows, -1, width), heard)
    values = mixed.view(-1, heads, width).transpose(0, 1) @ attention.v_proj.weight.view(heads, -1, width).mT
    return attention.out_proj(values.transpose(0, 1).reshape(states.shape) + attention.v_proj.bias)
