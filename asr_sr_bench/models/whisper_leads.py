"""How sure Whisper is of each word of a transcript, in variants of the clip that it came from."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.models.whisper_decoding import decoder_states

_RIVALS = 20


class Leads:
    """A token's lead is its logit less its best rival's, given the tokens before it. A word has its tokens' least.

    Punctuation, another case and a final s are no rivals, since they lose no word.
    """

    def __init__(self, network: Any, tokenizer: Any, prompt: Sequence[int], words: Sequence[list[int]]) -> None:
        """`words` holds each word's tokens."""
        self._network, self._tokenizer, self._prompt, self._words = network, tokenizer, list(prompt), words

    def __call__(self, heard: Tensor) -> list[float]:
        """From the encoder's (1, positions, width). A word without letters has an infinite lead."""
        written = [token for word in self._words for token in word]
        fed = torch.tensor([[*self._prompt, *written[:-1]]], device=heard.device)
        states = decoder_states(self._network.model.decoder, fed, heard)[0, len(self._prompt) - 1 :]
        logits = self._network.proj_out(states).split([len(word) for word in self._words])
        return [min(map(self._lead, rows, word)) for rows, word in zip(logits, self._words, strict=True)]

    def _lead(self, logits: Tensor, token: int) -> float:
        own = self._letters(token)
        if own is None:
            return torch.inf
        top, tokens = logits.topk(_RIVALS)
        likeliest = list(zip(top.tolist(), map(self._letters, tokens.tolist()), strict=True))
        right = max([logits[token].item(), *(logit for logit, letters in likeliest if letters == own)])
        return right - next((logit for logit, letters in likeliest if letters not in (own, None)), likeliest[-1][0])

    def _letters(self, token: int) -> str | None:
        text = self._tokenizer.decode([token], clean_up_tokenization_spaces=False).strip().lower()
        return text.removesuffix("s") if any(map(str.isalnum, text)) else None
