"""The homophone transformation: example sentences for words that sound like a term."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from asr_sr_bench.asdf import wordnet
from asr_sr_bench.data.text import read_sentences
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.metrics.words import pronunciations

_WORD = re.compile(r"[A-Za-z]+(?:'[a-z]+)?")


class Homophones:
    """The homophone rule. Each homophone is used once in a run, and never after it has been a term itself.

    Args:
        examples: a file of sentences, one a line, in place of WordNet's.
    """

    def __init__(self, examples: Path | None = None) -> None:
        self._examples = _wordnet() if examples is None else _first_uses([s.text for s in read_sentences(examples)])
        self._by_sound: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for word in sorted(self._examples):
            for sound in pronunciations(word):
                self._by_sound[sound].append(word)
        self._spent: set[str] = set()

    def __call__(self, words: Sequence[str], terms: Sequence[str]) -> dict[str, list[str]]:
        self._spent.update(terms)
        texts = {}
        for homophone in (word for term in terms for sound in pronunciations(term) for word in self._by_sound[sound]):
            example = normalise(self._examples[homophone]).split()
            # Normalising respells "colour", which is the term itself and no homophone of it.
            if homophone not in self._spent and homophone in example:
                self._spent.add(homophone)
                texts[f"_{homophone}"] = example
        return texts


def _first_uses(sentences: Sequence[str]) -> dict[str, str]:
    """The first sentence that holds each word. Single letters and capitalised words inside a sentence are no words."""
    examples: dict[str, str] = {}
    for sentence in sentences:
        for place, word in enumerate(_WORD.findall(sentence)):
            if len(word) > 1 and (word.islower() or place == 0):
                examples.setdefault(word.lower(), sentence)
    return examples


@cache
def _wordnet() -> dict[str, str]:
    """By word, an example from its own entry, or else from any. Only what WordNet writes in lower case counts."""
    own: dict[str, str] = {}
    other: dict[str, str] = {}
    for lemmas, example in wordnet.examples():
        for word in _WORD.findall(example):
            if len(word) > 1 and word.islower():
                (own if word in lemmas else other).setdefault(word, example)
    return other | own
