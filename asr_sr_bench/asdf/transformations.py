"""From failed corpus texts to new ones."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from asr_sr_bench.asdf import grammar
from asr_sr_bench.asdf.augmenter import Augmenter
from asr_sr_bench.asdf.cases import Text, Verdict
from asr_sr_bench.asdf.homophones import Homophones
from asr_sr_bench.metrics.text import normalise

Rule = Callable[[Sequence[str], Sequence[str]], Mapping[str, Sequence[str]]]
"""From a text's normalised words and its terms to the words of new texts, each by the ending of its id."""


def deletion(words: Sequence[str], terms: Sequence[str]) -> dict[str, list[str]]:
    """One text a term, without the neighbours of any of its occurrences. The term itself always stays."""
    texts = {}
    for number, term in enumerate(terms, start=1):
        beside = {place + step for place, word in enumerate(words) if word == term for step in (-1, 1)}
        texts[f"_{number}"] = [word for place, word in enumerate(words) if word == term or place not in beside]
    return texts


def build_rule(name: str, language_model: str, examples: Path | None, seed: int) -> Rule:
    """The rule of a transformation, with only what that one needs loaded."""
    if name == "homophone":
        return Homophones(examples)
    if name == "augmenter":
        return Augmenter(language_model, seed)
    plain: dict[str, Rule] = {
        "deletion": deletion,
        "plurality": lambda words, terms: {"": grammar.other_number(words, terms)},
        "tense": lambda words, terms: {"": grammar.simple_past(words)},
    }
    return plain[name]


class Mutator:
    """Applies each rule, and drops results that are empty, unchanged, in the corpus or given by it before."""

    def __init__(self, rules: Mapping[str, Rule], corpus: Sequence[Text]) -> None:
        self._rules = rules
        self._seen = {name: {"", *(normalise(text.text) for text in corpus)} for name in rules}

    def __call__(self, failures: Sequence[Verdict]) -> list[Text]:
        """The new texts, source by source, so that a time budget cuts every transformation alike."""
        texts = []
        for failure in failures:
            source, terms = failure.text, failure.terms
            for name, rule in self._rules.items():
                prefix = f"m_{name}_" if len(self._rules) > 1 else "m_"
                for ending, words in rule(source.words, terms).items():
                    plain = normalise(" ".join(words))
                    if plain not in self._seen[name] and plain != normalise(source.text):
                        self._seen[name].add(plain)
                        spoken = _written_like(source.text, plain)
                        texts.append(Text(prefix + source.id + ending, spoken, name, source.text, terms))
        return texts


def _written_like(source: str, plain: str) -> str:
    """The words with the source's opening capital and closing mark.

    A voice ends a text differently without one, and round 2 would be credited with the failures that come of it.
    """
    closing = re.search(r"([.!?])\W*$", source)
    capital = next(filter(str.isalpha, source), "").isupper()
    return (plain[0].upper() + plain[1:] if capital else plain) + (closing[1] if closing else "")
