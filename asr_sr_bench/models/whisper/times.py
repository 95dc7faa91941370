"""Whisper's time tokens, which open and close each segment of a transcript."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from asr_sr_bench.batch import send

_LATEST_START = 50  # in steps of 20 ms


@dataclass(frozen=True)
class Times:
    """The rules by which OpenAI's program lets Whisper write times.

    Attributes:
        zero: the token for 0 s. Each later token is 20 ms more, and the one before it turns times off.
        end: the token that ends a text. Words come before it in the vocabulary.
    """

    zero: int
    end: int

    def allowed(self, logits: Tensor, histories: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The logits without the tokens that may not follow, and by how much all times together lead any other token.

        Args:
            logits: (rows, vocabulary).
            histories: for each row, the tokens that have been written since the prompt.
        """
        tokens = torch.arange(logits.shape[1], device=logits.device)
        bounds = send([self._bounds(written, len(tokens)) for written in histories], logits.device)
        first, earliest, too_late = bounds.split(1, dim=1)
        banned = tokens < first
        times = tokens[self.zero - 1 :]  # the token that turns times off is always too early
        banned[:, self.zero - 1 :] = (times < earliest) | (times >= too_late)
        ordered = logits.detach().masked_fill(banned, -torch.inf)
        lead = ordered[:, self.zero :].logsumexp(dim=1) - ordered[:, : self.zero].amax(dim=1)
        banned[:, : self.zero] |= lead[:, None] > 0
        return logits.masked_fill(banned, -torch.inf), lead

    def _bounds(self, written: Sequence[int], vocabulary: int) -> tuple[int, int, int]:
        """What may follow: the first of the tokens that are no times, the earliest time, and the first too late."""
        if not written:
            return self.zero, self.zero, self.zero + _LATEST_START + 1
        if written[-1] < self.zero:  # inside a segment, which must close later than it opened
            return 0, max(self.zero, max(written) + 1), vocabulary
        if len(written) == 1 or written[-2] >= self.zero:  # a segment has just opened
            return 0, vocabulary, vocabulary
        return self.end, written[-1], vocabulary

    def segments(self, tokens: Sequence[int]) -> Iterator[tuple[int, int | None, list[int]]]:
        """The steps of 20 ms at which each segment opens and, if it does, closes; and the tokens of its words.

        >>> list(Times(zero=100, end=90).segments([100, 7, 150, 160, 8, 9]))
        [(0, 50, [7]), (60, None, [8, 9])]
        """
        opening, words = 0, []
        for token in tokens:
            if token < self.end:
                words.append(token)
            elif token >= self.zero:
                if words:
                    yield opening, token - self.zero, words
                opening, words = token - self.zero, []
        if words:
            yield opening, None, words

    def opened_before(self, tokens: Sequence[int], step: int) -> list[int]:
        """The tokens of the segments that open before this step of 20 ms.

        >>> Times(zero=100, end=90).opened_before([100, 7, 150, 150, 8, 170], 50)
        [100, 7, 150]
        """
        for place, (token, following) in enumerate(pairwise(tokens)):
            if token >= self.zero + max(step, 0) and following < self.end:
                return list(tokens[:place])
        return list(tokens)

    def finished(self, tokens: Sequence[int]) -> tuple[list[int], int | None]:
        """The tokens of the finished segments and, if another was left open, the steps of 20 ms that they cover.

        >>> Times(zero=100, end=90).finished([100, 7, 150, 150, 8])
        ([100, 7, 150], 50)
        >>> Times(zero=100, end=90).finished([100, 7, 150, 150, 8, 170])
        ([100, 7, 150, 150, 8, 170], None)
        """
        is_time = [token >= self.zero for token in tokens]
        reopenings = [place for place in range(1, len(tokens)) if is_time[place - 1] and is_time[place]]
        if not reopenings or is_time[-2:] == [False, True]:
            return list(tokens), None
        closed = list(tokens[: reopenings[-1]])
        return closed, closed[-1] - self.zero
