"""Whisper's time tokens, which open and close each segment of a transcript."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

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
        banned = torch.zeros_like(logits, dtype=torch.bool)
        banned[:, self.zero - 1] = True
        for row, written in enumerate(histories):
            for span in self._out_of_order(written):
                banned[row, span] = True
        ordered = logits.detach().masked_fill(banned, -torch.inf)
        lead = ordered[:, self.zero :].logsumexp(dim=1) - ordered[:, : self.zero].amax(dim=1)
        banned[:, : self.zero] |= lead[:, None] > 0
        return logits.masked_fill(banned, -torch.inf), lead

    def _out_of_order(self, written: Sequence[int]) -> list[slice]:
        if not written:
            return [slice(self.zero), slice(self.zero + _LATEST_START + 1, None)]
        if written[-1] < self.zero:  # inside a segment, which must close later than it opened
            opened = max(written)
            return [slice(self.zero, opened + 1)]
        if len(written) == 1 or written[-2] >= self.zero:  # a segment has just opened
            return [slice(self.zero, None)]
        return [slice(self.end), slice(self.zero, written[-1])]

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
