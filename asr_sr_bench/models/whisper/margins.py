"""How firmly Whisper holds to each content word of a transcript."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from asr_sr_bench.metrics.words import content_words, lost_words

_CONTENDERS = 32  # the likeliest tokens at each place, among which its rivals are sought


class WordMargins:
    """From the logits of a transcript's tokens to the log-odds of some of its words against any mishearing of them.

    Args:
        spell: a token's text, with the space before it if it starts a word. A special token has none.
        words: the lemmas to measure.

    Attributes:
        spellings: for each of them that the transcript has, the places of its tokens, each time that it occurs.
    """

    def __init__(self, tokens: Sequence[int], spell: Callable[[int], str], words: Collection[str]) -> None:
        self._tokens, self._spell = tokens, spell
        runs: list[list[int]] = []
        for place, piece in enumerate(map(spell, tokens)):
            if piece.isalnum() and runs and runs[-1][-1] == place - 1:
                runs[-1].append(place)
            elif piece.strip().isalnum():
                runs.append([place])
        self.spellings: dict[str, list[list[int]]] = defaultdict(list)
        for places in runs:
            for lemma in sorted(content_words(self._text(places)).intersection(words)):
                self.spellings[lemma].append(places)

    def __call__(self, logits: Tensor) -> dict[str, Tensor]:
        """`logits` is (tokens, vocabulary). A word is lost only if it is lost each time, so its firmest counts."""
        return {
            lemma: torch.stack([self._margin(logits, places) for places in occurrences]).max()
            for lemma, occurrences in self.spellings.items()
        }

    def _margin(self, logits: Tensor, places: Sequence[int]) -> Tensor:
        word, odds = self._text(places), []
        for count, place in enumerate(places):
            begun = self._text(places[:count])
            *contenders, outsider = logits[place].topk(_CONTENDERS).indices.tolist()
            rivals = [token for token in contenders if _mishears(word, begun + self._spell(token))]
            odds.append(logits[place, [*rivals, outsider]] - logits[place, self._tokens[place]])
        return -torch.cat(odds).logsumexp(dim=0)

    def _text(self, places: Sequence[int]) -> str:
        return "".join(self._spell(self._tokens[place]) for place in places)


@lru_cache(maxsize=2**16)
def _mishears(word: str, rival: str) -> bool:
    """Not if `rival` may yet become the word, or is another form or spelling of it."""
    word, rival = word.strip().lower(), rival.strip().lower()
    return rival.replace(" ", "").isalnum() and not word.startswith(rival) and bool(lost_words(word, rival))
