"""From one 30 s window to its tokens, in as many passes of Whisper's decoder as OpenAI's program would make."""

from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor
from torch.nn import functional

from asr_sr_bench.models.base import RecogniserError
from asr_sr_bench.models.whisper.decoding import Greedy, next_logits
from asr_sr_bench.models.whisper.encoding import encode
from asr_sr_bench.models.whisper.settings import search

_REMEMBERED_DRAFTS = 1024
_CONFIDENT = -1.0
"""The mean log-probability above which OpenAI's filter keeps a transcript, whatever the odds of no speech."""


@dataclass(frozen=True)
class WindowDecoder:
    """Decodes a window, and decodes again from the start of a segment that Whisper leaves open.

    Attributes:
        no_speech: the token for a window without speech.
        silence_threshold: the odds of it above which a doubtful transcript is dropped, or None for no such filter.
        searches: whether transformers' search chooses the tokens.
        earlier_text: the token that brings earlier text into a prompt. Without it, a window is decoded once.
        drafts: the last tokens for each utterance, window and first frame.
    """

    rules: Greedy
    no_speech: int | None
    silence_threshold: float | None
    searches: bool
    earlier_text: int | None
    drafts: dict[tuple[str, int, int], list[int]] = field(default_factory=dict)

    @property
    def description(self) -> str:
        times = "with" if self.rules.times else "without"
        ban = "a" if self.rules.banned_first else "no"
        silence = "no filter" if self.silence_threshold is None else f"a filter at {self.silence_threshold:g}"
        return f"decoded {times} timestamps, with {ban} first-token ban and {silence} for silence"

    def __call__(self, network: Any, name: str, window: int, heard: Tensor, features: Tensor) -> tuple[list[int], bool]:
        """The tokens, times included, and whether the limit on tokens cut them off.

        Args:
            heard: (1, positions, width), the encoder's output.
            features: (1, 2 * positions, bands), which it came from.
        """
        written: list[int] = []
        start, cut_off = 0, False
        while True:
            rules = self._rules_after(written, network.config.max_target_positions)
            tokens = self._choose(network, (name, window, start), heard, rules)
            if self._is_silence(network, heard, rules, tokens):
                return written, cut_off
            cut_off |= len(rules.prompt) + len(tokens) >= rules.limit
            if rules.times is None or self.earlier_text is None:
                return tokens, cut_off
            finished, steps = rules.times.finished(tokens)
            written += finished
            if steps is None:
                return written, cut_off
            start += 2 * steps
            if not features[:, start:].any():  # only padding is left
                return written, cut_off
            heard = encode(network.model.encoder, functional.pad(features[:, start:], (0, 0, 0, start)))

    def _rules_after(self, written: list[int], places: int) -> Greedy:
        """Half of the decoder's places are for earlier text, and half for new tokens."""
        if self.earlier_text is None:
            return self.rules
        prompt = self.rules.prompt
        room = min(places // 2, self.rules.limit - len(prompt))
        if written:
            prompt = (self.earlier_text, *written[1 - places // 2 :], *prompt)
        return replace(self.rules, prompt=prompt, limit=min(len(prompt) + room, places))

    def _is_silence(self, network: Any, heard: Tensor, rules: Greedy, tokens: list[int]) -> bool:
        """OpenAI's filter. Whisper gives the odds of no speech right after the token that starts a transcript."""
        if self.silence_threshold is None:
            return False
        started = rules.prompt[: rules.prompt.index(self.rules.prompt[0]) + 1]
        odds = next_logits(network, heard, started, 1)[0].softmax(dim=0)
        if odds[self.no_speech] <= self.silence_threshold:
            return False
        ended = [*tokens, rules.end][: rules.limit - len(rules.prompt)]
        return bool(rules.log_probabilities(network, heard, ended).sum() / (len(tokens) + 1) <= _CONFIDENT)

    def _choose(self, network: Any, place: tuple[str, int, int], heard: Tensor, rules: Greedy) -> list[int]:
        try:
            if self.searches:
                return search(network, heard, rules)
            tokens = self.drafts[place] = rules(network, heard, self.drafts.pop(place, ()))
        except FloatingPointError as error:
            raise RecogniserError(f"{error} on {place[0]}") from None
        if len(self.drafts) > _REMEMBERED_DRAFTS:
            del self.drafts[next(iter(self.drafts))]
        return tokens
