"""Greedy decoding of a batch, which checks many guessed tokens in one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.batch import send
from asr_sr_bench.models.base import RecogniserError
from asr_sr_bench.models.whisper.decoding import Cache, by_text, next_logits
from asr_sr_bench.models.whisper.times import Times

_LONGEST_GUESS = 48
_NEAR_TIE = 1e-3


@dataclass
class Text:
    """The tokens of one row, while they are being written.

    Attributes:
        name: the utterance, for errors.
        room: the most tokens after the prompt.
        draft: tokens that it may come to resemble. They change nothing but the time taken.
        written: the tokens after the prompt, without the end.
        ended: whether the end token was chosen.
    """

    name: str
    prompt: tuple[int, ...]
    room: int
    draft: Sequence[int] = ()
    written: list[int] = field(default_factory=list)
    ended: bool = False

    @property
    def full(self) -> bool:
        return len(self.written) >= self.room

    def guess(self) -> list[int]:
        return _guess(self.written, self.draft)[: self.room - len(self.written) - 1]

    def not_finite(self) -> RecogniserError:
        return RecogniserError(f"Whisper's logits are not finite on {self.name}")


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

    def allowed(self, logits: Tensor, histories: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The logits without the banned tokens, and how far each row is from a tie between a time and a word.

        Args:
            logits: (rows, vocabulary).
            histories: for each row, the tokens that have been written since the prompt.
        """
        scores = logits.index_fill(1, send(self.banned, logits.device), -torch.inf)
        if firsts := [row for row, written in enumerate(histories) if not written]:
            places = [row * scores.shape[1] + token for row in firsts for token in self.banned_first]
            scores.view(-1).index_fill_(0, send(places, logits.device), -torch.inf)
        if self.times is None:
            return scores, scores.new_full((len(scores),), torch.inf)
        scores, lead = self.times.allowed(scores, histories)
        return scores, lead.abs()

    def log_probabilities(
        self, network: Any, heard: Tensor, prompts: Sequence[Sequence[int]], texts: Sequence[Sequence[int]]
    ) -> Tensor:
        """(rows,), of each text after its prompt, among the tokens that are allowed. They have gradients."""
        fed = [[*prompt, *text[:-1]] for prompt, text in zip(prompts, texts, strict=True)]
        counts = [len(text) for text in texts]
        histories = [text[:place] for text in texts for place in range(len(text))]
        scores, _ = self.allowed(next_logits(network, heard, fed, counts), histories)
        wanted = send([token for text in texts for token in text], heard.device)
        return by_text(scores.log_softmax(dim=1).gather(1, wanted[:, None])[:, 0], counts).sum(dim=1)

    def write(self, network: Any, heard: Tensor, texts: Sequence[Text]) -> None:
        """Write each text to its end, from the encoder's (rows, frames, width). Finished rows leave the batch."""
        cache = Cache(network, heard)
        while unfinished := [row for row, text in enumerate(texts) if not text.ended and not text.full]:
            if len(unfinished) < len(texts):
                texts = [texts[row] for row in unfinished]
                heard = heard.index_select(0, send(unfinished, heard.device))
                cache.keep(unfinished)
            self._advance(network, heard, texts, cache)

    def _advance(self, network: Any, heard: Tensor, texts: Sequence[Text], cache: Cache) -> None:
        """One pass and one wait for the device. Each text gains its guesses as far as they are right, and one token."""
        guesses = [text.guess() for text in texts]
        fed, histories = [], []
        for text, guess, cached in zip(texts, guesses, cache.lengths, strict=True):
            fed.append([*text.prompt, *text.written, *guess][cached:])
            histories += [text.written + guess[:count] for count in range(len(guess) + 1)]
        logits = next_logits(network, heard, fed, [len(guess) + 1 for guess in guesses], cache)
        scores, time_leads = self.allowed(logits, histories)
        top, choices = scores.topk(2)
        leads = torch.minimum(top[:, 0] - top[:, 1], time_leads)
        steps = iter(torch.stack([choices[:, 0].float(), top[:, 0], leads], dim=1).tolist())

        for row, (text, guess) in enumerate(zip(texts, guesses, strict=True)):
            own = list(islice(steps, len(guess) + 1))
            for (choice, best, lead), guessed in zip(own, [*guess, None], strict=True):
                if not math.isfinite(best):
                    raise text.not_finite()
                token = self._settle(network, heard[row], text) if lead < _NEAR_TIE else int(choice)
                text.ended = token == self.end
                if not text.ended:
                    text.written.append(token)
                if token != guessed:
                    break
            cache.lengths[row] = len(text.prompt) + len(text.written) - 1

    def _settle(self, network: Any, heard: Tensor, text: Text) -> int:
        """The next token, from a pass without cache, guesses or batch-mates, each of which changes the rounding."""
        logits = next_logits(network, heard[None], [[*text.prompt, *text.written]], [1])
        return int(self.allowed(logits, [text.written])[0].argmax())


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
