"""The probabilities of Whisper's tokens under its decoding rules, and OpenAI's filter for silence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.models.whisper_decoding import Greedy, decoder_states

_CONFIDENT = -1.0
"""The mean log-probability above which OpenAI's filter keeps a transcript, whatever the odds of no speech."""


def log_probabilities(network: Any, heard: Tensor, rules: Greedy, tokens: Sequence[int]) -> Tensor:
    """(tokens,), of each token among those that `rules` allow in its place. They have gradients."""
    fed = torch.tensor([[*rules.prompt, *tokens]], device=heard.device)
    start = len(rules.prompt)
    states = decoder_states(network.model.decoder, fed[:, :-1], heard)[0, start - 1 :]
    allowed, _ = rules.allowed(network.proj_out(states), tokens[:-1])
    return allowed.log_softmax(dim=1).gather(1, fed[0, start:, None])[:, 0]


@dataclass(frozen=True)
class SilenceFilter:
    """Drops a transcript if no speech is likelier than `threshold` and Whisper is not confident of its words.

    Attributes:
        start: the token that starts a transcript. Whisper gives the odds of no speech right after it.
        no_speech: the token for that.
    """

    threshold: float
    start: int
    no_speech: int

    def drops(self, network: Any, heard: Tensor, rules: Greedy, tokens: Sequence[int]) -> bool:
        fed = torch.tensor([rules.prompt[: rules.prompt.index(self.start) + 1]], device=heard.device)
        logits = network.proj_out(decoder_states(network.model.decoder, fed, heard)[0, -1:])[0]
        if logits.softmax(dim=0)[self.no_speech] <= self.threshold:
            return False
        ended = [*tokens, rules.end][: rules.limit - len(rules.prompt)]
        mean = log_probabilities(network, heard, rules, ended).sum() / (len(tokens) + 1)
        return bool(mean <= _CONFIDENT)
