"""Before the work starts: the key terms that look like a slip of the pen."""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from asr_sr_bench.metrics.key_terms import hear_terms

_WORD = re.compile(r"[^\W\d_]+")
_MOST_SEARCHED, _MOST_NAMED = 200, 5
_LIKENESS = 0.8


def misspelt_terms(terms: Sequence[str], references: Collection[str], language: str) -> list[str]:
    """A warning for each of the first few terms with a word that no reference has, although one is much like it.

    >>> misspelt_terms(["Alise", "colour", "Wonderland"], ["Alice saw a color."], "en")
    ['Warning: no tested reference has the key term "Alise". Did you mean "Alice"?']
    """
    return list(islice(_warnings(terms, references, language), _MOST_NAMED))


def _warnings(terms: Sequence[str], references: Collection[str], language: str) -> Iterator[str]:
    said = {word.casefold(): word for text in sorted(references) for word in _WORD.findall(text)}
    unsaid = ((term, word) for term in terms for word in _WORD.findall(term) if word.casefold() not in said)
    for term, word in islice(unsaid, _MOST_SEARCHED):
        for near in difflib.get_close_matches(word.casefold(), said, n=1, cutoff=_LIKENESS):
            # Scoring takes some spellings for one word.
            if not any(hear_terms([term], text, text, language).said for text in references if said[near] in text):
                yield f'Warning: no tested reference has the key term "{term}". Did you mean "{said[near]}"?'
