"""The augmenter transformation: a masked language model inserts words."""

import itertools
import random
from collections.abc import Sequence

import torch
from torch import Tensor

from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.models.formats.hub import pretrained, pretrained_network

GUESSES = 100
_MOST_INSERTIONS = 10
_CONTEXT_TOKENS = 200


def insertions(words: int) -> int:
    """30% of the words, rounded up."""
    return min(_MOST_INSERTIONS, max(1, (3 * words + 9) // 10))


class Augmenter:
    """Fills random gaps one after another, each with one of the model's likeliest whole words, by its probability.

    The draws depend on the seed and the text alone. The model stays on the CPU, so that a run on any device speaks the
    same texts.
    """

    def __init__(self, source: str, seed: int) -> None:
        from transformers import AutoModelForMaskedLM, AutoTokenizer

        self._tokenizer, self._seed = pretrained(AutoTokenizer, source), seed
        require(self._tokenizer.mask_token, f'"{source}" has no mask token. Give a masked language model, like BERT.')
        self._network = pretrained_network(AutoModelForMaskedLM, source)
        self._words: dict[int, str | None] = {}

    def __call__(self, words: Sequence[str], terms: Sequence[str]) -> dict[str, list[str]]:
        draws, grown = random.Random(derive_seed(self._seed, "augmenter", list(words))), list(words)
        for _ in range(insertions(len(words))):
            gap = draws.randrange(len(grown) + 1)
            logits = self._logits(grown, gap)
            best = list(itertools.islice(filter(self._word, logits.argsort(descending=True).tolist()), GUESSES))
            require(best, "asdf.language_model knows no English words. Give an English masked language model.")
            grown.insert(gap, str(self._word(draws.choices(best, logits[best].softmax(dim=0).tolist())[0])))
        return {"": grown}

    def _logits(self, words: Sequence[str], gap: int) -> Tensor:
        """(vocabulary,), for a word put in front of `words[gap]`."""
        tokens = self._tokenizer(" ".join([*words[:gap], self._tokenizer.mask_token, *words[gap:]]) + ".")["input_ids"]
        place = tokens.index(self._tokenizer.mask_token_id)
        start = max(0, place - _CONTEXT_TOKENS)
        with torch.no_grad():
            return self._network(torch.tensor([tokens[start : place + _CONTEXT_TOKENS]])).logits[0, place - start]

    def _word(self, token: int) -> str | None:
        """None for punctuation, a piece of a word, a lone letter, and whatever normalising would rewrite."""
        if token not in self._words:
            text = self._tokenizer.decode([token]).strip()
            word = text.lower()
            plain = word.isascii() and word.isalpha() and (len(word) > 1 or word in "ai") and normalise(word) == word
            whole = plain and self._tokenizer(f" {text}", add_special_tokens=False)["input_ids"] == [token]
            self._words[token] = word if whole else None
        return self._words[token]
