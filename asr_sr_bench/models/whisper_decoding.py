"""Whisper's decoder, and greedy decoding that checks many guessed tokens in one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.products import linear
from asr_sr_bench.models.whisper_times import Times

_LONGEST_GUESS = 48
_NEAR_TIE = 1e-3


def split_heads(states: Tensor, heads: int) -> Tensor:
    """From (batch, positions, width) to (batch, heads, positions, width / heads)."""
    return states.unflatten(2, (heads, -1)).transpose(1, 2)


def feed_forward(layer: Any, states: Tensor) -> Tensor:
    """The last block of an encoder or decoder layer, with its residual."""
    return states + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(states))))


def decoder_states(decoder: Any, tokens: Tensor, heard: Tensor, cache: Tensor | None = None, start: int = 0) -> Tensor:
    """(batch, tokens, width), the decoder's output before the projection onto the vocabulary.

    Args:
        tokens: (batch, tokens), at the positions from `start` on.
        heard: (batch, frames, width), the encoder's output.
        cache: (layers, 2, batch, heads, positions, width / heads), keys and values. Those before `start` are read,
            and those of `tokens` are written.
    """
    stop = start + tokens.shape[1]
    states = decoder.embed_tokens(tokens) + decoder.embed_positions.weight[start:stop]
    visible = torch.ones(stop - start, stop, dtype=torch.bool, device=tokens.device).tril(start)
    for index, layer in enumerate(decoder.layers):
        own, normed = layer.self_attn, layer.self_attn_layer_norm(states)
        queries, keys, values = (split_heads(p(normed), own.num_heads) for p in (own.q_proj, own.k_proj, own.v_proj))
        if cache is not None:
            cache[index, 0, :, :, start:stop], cache[index, 1, :, :, start:stop] = keys, values
            keys, values = cache[index, :, :, :, :stop]
        mixed = functional.scaled_dot_product_attention(queries, keys, values, visible)
        states = states + own.out_proj(mixed.transpose(1, 2).flatten(2))
        states = states + _cross_attention(layer.encoder_attn, layer.encoder_attn_layer_norm(states), heard)
        states = feed_forward(layer, states)
    return decoder.layer_norm(states)


def _cross_attention(attention: Any, states: Tensor, heard: Tensor) -> Tensor:
    """Attention that never forms the keys and values of the 1500 frames.

    The key projection is applied to the few queries instead, and the value projection after the frames are mixed.
    It is the same product in another order, and less work for up to about 64 tokens.
    """
    heads, width = attention.num_heads, heard.shape[2]
    queries = split_heads(attention.q_proj(states) * attention.scaling, heads)
    queries = queries @ attention.k_proj.weight.view(heads, -1, width)
    rows = zip(queries.flatten(1, 2), heard, strict=True)
    mixed = torch.stack([linear(linear(asked, frames).softmax(dim=1), frames.T) for asked, frames in rows])
    values = mixed.unflatten(1, (heads, -1)) @ attention.v_proj.weight.view(heads, -1, width).mT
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

    def __call__(self, network: Any, heard: Tensor, draft: Sequence[int] = ()) -> list[int]:
        """The tokens after the prompt, without the end, for one window's (1, frames, width).

        A guessed token is kept only if it is the decoder's own choice, so `draft` changes nothing but the time taken.
        """
        decoder, tokens, cached = network.model.decoder, list(self.prompt), 0
        attention = decoder.layers[0].self_attn
        cache = heard.new_empty(len(decoder.layers), 2, 1, attention.num_heads, self.limit, attention.head_dim)

        def logits(guess: list[int], start: int, cache: Tensor | None) -> tuple[Tensor, Tensor]:
            fed = torch.tensor([tokens[start:] + guess], device=heard.device)
            states = decoder_states(decoder, fed, heard, cache, start)[0, -len(guess) - 1 :]
            return self.allowed(network.proj_out(states), tokens[len(self.prompt) :] + guess)

        while len(tokens) < self.limit:
            guess = _guess(tokens[len(self.prompt) :], draft)[: self.limit - len(tokens) - 1]
            scores, time_leads = logits(guess, cached, cache)
            top, choices = scores.topk(2)
            leads = torch.minimum(top[:, 0] - top[:, 1], time_leads).tolist()
            steps = zip(choices[:, 0].tolist(), top[:, 0].tolist(), leads, [*guess, None], strict=True)
            for choice, best, lead, guessed in steps:
                if not math.isfinite(best):
                    raise FloatingPointError("Whisper's logits are not finite")
                if lead < _NEAR_TIE:  # rounding depends on how passes were cut, so settle it in a pass without history
                    choice = int(logits([], 0, None)[0].argmax())
                if choice == self.end:
                    return tokens[len(self.prompt) :]
                cached = len(tokens)
                tokens.append(choice)
                if choice != guessed:
                    break
        return tokens[len(self.prompt) :]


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
