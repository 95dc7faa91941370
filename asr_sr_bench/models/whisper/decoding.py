"""Whisper's decoder, and greedy decoding that checks many guessed tokens in one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.products import linear
from asr_sr_bench.models.whisper.times import Times

_LONGEST_GUESS = 48
_NEAR_TIE = 1e-3


def self_attention_inputs(layer: Any, states: Tensor) -> list[Tensor]:
    """The queries, keys and values of an encoder or decoder layer, each (batch, heads, positions, width / heads)."""
    own, normed = layer.self_attn, layer.self_attn_layer_norm(states)
    return [_split_heads(project(normed), own.num_heads) for project in (own.q_proj, own.k_proj, own.v_proj)]


def feed_forward(layer: Any, states: Tensor) -> Tensor:
    """The last block of an encoder or decoder layer, with its residual."""
    return states + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(states))))


def next_logits(
    network: Any, heard: Tensor, tokens: Sequence[int] | Tensor, count: int, cache: Tensor | None = None, start: int = 0
) -> Tensor:
    """(count, vocabulary), the logits of what follows each of the last `count` tokens.

    Args:
        heard: (1, frames, width), the encoder's output.
        tokens: those at the positions from `start` on.
        cache: (layers, 2, 1, heads, positions, width / heads), keys and values. Those before `start` are read, and
            those of `tokens` are written.
    """
    decoder, stop = network.model.decoder, start + len(tokens)
    fed = torch.as_tensor(tokens, device=heard.device)[None]
    states = decoder.embed_tokens(fed) + decoder.embed_positions.weight[start:stop]
    visible = torch.ones(len(tokens), stop, dtype=torch.bool, device=heard.device).tril(start)
    for index, layer in enumerate(decoder.layers):
        queries, keys, values = self_attention_inputs(layer, states)
        if cache is not None:
            cache[index, 0, :, :, start:stop], cache[index, 1, :, :, start:stop] = keys, values
            keys, values = cache[index, :, :, :, :stop]
        mixed = functional.scaled_dot_product_attention(queries, keys, values, visible)
        states = states + layer.self_attn.out_proj(mixed.transpose(1, 2).flatten(2))
        states = states + _cross_attention(layer.encoder_attn, layer.encoder_attn_layer_norm(states), heard[0])
        states = feed_forward(layer, states)
    return network.proj_out(decoder.layer_norm(states)[0, -count:])


def _split_heads(states: Tensor, heads: int) -> Tensor:
    return states.unflatten(2, (heads, -1)).transpose(1, 2)


def _cross_attention(attention: Any, states: Tensor, frames: Tensor) -> Tensor:
    """Attention that never forms the keys and values of the 1500 frames.

    The key projection is applied to the few queries instead, and the value projection after the frames are mixed.
    It is the same product in another order, and less work for up to about 64 tokens.
    """
    heads, width = attention.num_heads, frames.shape[1]
    queries = _split_heads(attention.q_proj(states) * attention.scaling, heads)
    queries = queries @ attention.k_proj.weight.view(heads, -1, width)
    mixed = linear(linear(queries.flatten(0, 2), frames).softmax(dim=1), frames.T)
    values = mixed.view(queries.shape) @ attention.v_proj.weight.view(heads, -1, width).mT
    return attention.out_proj(values.transpose(1, 2).flatten(2) + attention.v_proj.bias)


@dataclass(frozen=True)
class Greedy:
    """The rules for choosing tokens, and decoding that always takes the likeliest token that they allow.

    Attributes:
        prompt: the tokens that are fed first.
        end: the token that ends a text.
        banned, banned_first: tokens that are never chosen, and those that cannot come first.
        limit: the most tokens in all, prompt included. It ends runaway repetition.
        times: the rules for time tokens, if any are written.
    """

    prompt: tuple[int, ...]
    end: int
    banned: tuple[int, ...]
    banned_first: tuple[int, ...]
    limit: int
    times: Times | None = None

    @property
    def opening(self) -> list[int]:
        """What usually comes between the prompt and the first word."""
        return [self.times.zero] if self.times else []

    def allowed(self, logits: Tensor, written: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The logits without the banned tokens, and how far each row is from a tie between a time and a word.

        Args:
            logits: (rows, vocabulary), at consecutive places. The last row is for the token that follows `written`.
        """
        first = len(written) + 1 - len(logits)
        scores = logits.index_fill(1, torch.tensor(self.banned, dtype=torch.long, device=logits.device), -torch.inf)
        if first == 0:
            scores[0, list(self.banned_first)] = -torch.inf
        if self.times is None:
            return scores, scores.new_full((len(scores),), torch.inf)
        scores, lead = self.times.allowed(scores, [written[: first + row] for row in range(len(scores))])
        return scores, lead.abs()

    def log_probabilities(self, network: Any, heard: Tensor, tokens: Sequence[int]) -> Tensor:
        """(tokens,), of each token among those that are allowed in its place. They have gradients."""
        logits = next_logits(network, heard, [*self.prompt, *tokens[:-1]], len(tokens))
        scores, _ = self.allowed(logits, tokens[:-1])
        return scores.log_softmax(dim=1)[range(len(tokens)), list(tokens)]

    def __call__(self, network: Any, heard: Tensor, draft: Sequence[int] = ()) -> list[int]:
        """The tokens after the prompt, without the end, for one window's (1, frames, width).

        A guessed token is kept only if it is the decoder's own choice, so `draft` changes nothing but the time taken.
        """
        layers = network.model.decoder.layers
        attention = layers[0].self_attn
        cache = heard.new_empty(len(layers), 2, 1, attention.num_heads, self.limit, attention.head_dim)
        written: list[int] = []
        cached, room = 0, self.limit - len(self.prompt)
        while len(written) < room:
            guess = _guess(written, draft)[: room - len(written) - 1]
            fed = [*self.prompt, *written, *guess][cached:]
            logits = next_logits(network, heard, fed, len(guess) + 1, cache, cached)
            scores, time_leads = self.allowed(logits, written + guess)
            top, choices = scores.topk(2)
            leads = torch.minimum(top[:, 0] - top[:, 1], time_leads).tolist()
            steps = zip(choices[:, 0].tolist(), top[:, 0].tolist(), leads, [*guess, None], strict=True)
            for choice, best, lead, guessed in steps:
                if not math.isfinite(best):
                    raise FloatingPointError("Whisper's logits are not finite")
                if lead < _NEAR_TIE:  # rounding depends on how passes were cut, so settle it in a pass without history
                    afresh = next_logits(network, heard, [*self.prompt, *written], 1)
                    choice = int(self.allowed(afresh, written)[0].argmax())
                if choice == self.end:
                    return written
                cached = len(self.prompt) + len(written)
                written.append(choice)
                if choice != guessed:
                    break
        return written


def _guess(written: list[int], draft: Sequence[int]) -> list[int]:
    """What may follow `written`: the draft from where it ends the same way, or more of a loop that has begun."""
    if not written:
        return list(draft[:_LONGEST_GUESS])
    run, place = _longest_echo(written, draft)
    loop, start = _longest_echo(written, written[:-1])
    if loop > max(run, 3):
        return (written[start:] * loop)[:loop]
    return list(draft[place : place + min(4 * run, _LONGEST_GUESS)])


def _longest_echo(written: list[int], source: Sequence[int]) -> tuple[int, int]:
    """The length of the longest ending of `written` that occurs in `source`, and the place in `source` behind it."""
    best = (0, 0)
    for place in range(1, len(source) + 1):
        run, most = 0, min(place, len(written), _LONGEST_GUESS)
        while run < most and source[place - 1 - run] == written[-1 - run]:
            run += 1
        best = max(best, (run, place))
    return best
