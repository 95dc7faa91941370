"""The decoding options that people deploy Whisper with, and the probabilities that its tokens have under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from transformers.generation.logits_process import WhisperTimeStampLogitsProcessor

from asr_sr_bench.models.whisper_decoding import Greedy, decoder_states

_CONFIDENT = -1.0
"""The mean log-probability above which OpenAI's filter keeps a transcript, whatever the odds of no speech."""
_LATEST_START = 50  # in steps of 20 ms


@dataclass(frozen=True)
class Decoding:
    """Attributes:
    no_timestamps: that token. The one before it says that there is no speech, and those after it are times.
    """

    rules: Greedy
    no_timestamps: int
    no_speech_threshold: float | None

    @property
    def timestamps(self) -> bool:
        return self.no_timestamps not in self.rules.prompt

    @property
    def opening(self) -> list[int]:
        """What comes between the prompt and the first word."""
        return [self.no_timestamps + 1] if self.timestamps else []

    @property
    def description(self) -> str:
        ban = "a" if self.rules.banned_first else "no"
        silence = "no filter" if self.no_speech_threshold is None else f"a filter at {self.no_speech_threshold:g}"
        times = "with" if self.timestamps else "without"
        return f"decoded {times} timestamps, with {ban} first-token ban and {silence} for silence"

    def processors(self) -> list[Any]:
        """transformers' own rules for where times may stand."""
        marks: Any = SimpleNamespace(
            no_timestamps_token_id=self.no_timestamps,
            eos_token_id=self.rules.end,
            max_initial_timestamp_index=_LATEST_START,
        )
        return [WhisperTimeStampLogitsProcessor(marks, len(self.rules.prompt))] if self.timestamps else []

    def odds(self, network: Any, heard: Tensor, tokens: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The log-probability of each token after the bans, and the probability of no speech. Both have gradients."""
        start = len(self.rules.prompt)
        fed = torch.tensor([[*self.rules.prompt, *tokens]], device=heard.device)
        logits = network.proj_out(decoder_states(network.model.decoder, fed[:, :-1], heard)[0])
        banned = torch.zeros_like(logits[start - 1 :], dtype=torch.bool)
        banned[:, list(self.rules.banned)] = True
        banned[0, list(self.rules.banned_first)] = True
        allowed = logits[start - 1 :].masked_fill(banned, -torch.inf)
        for rule in self.processors():
            allowed = torch.cat([rule(fed[:, : start + step], row[None]) for step, row in enumerate(allowed)])
        chosen = allowed.log_softmax(dim=1).gather(1, fed[0, start:, None])[:, 0]
        return chosen, logits[0].softmax(dim=0)[self.no_timestamps - 1]

    def drops(self, network: Any, heard: Tensor, tokens: Sequence[int]) -> bool:
        """Whether the filter takes the window for silence."""
        if self.no_speech_threshold is None:
            return False
        ended = [*tokens, self.rules.end][: self.rules.limit - len(self.rules.prompt)]
        chosen, no_speech = self.odds(network, heard, ended)
        return bool(no_speech > self.no_speech_threshold and chosen.mean() < _CONFIDENT)
