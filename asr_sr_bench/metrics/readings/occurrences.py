"""Where a text has a number or a key term, however either is written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from asr_sr_bench.metrics.readings.markup import phrases_in
from asr_sr_bench.metrics.readings.numerals import DIGITS, SCALES, TENS
from asr_sr_bench.metrics.readings.phrases import Phrase, Reading

_BEFORE_A_NUMBER = {"point", "minus", "negative", "double", "triple"}
_BETWEEN_NUMBERS = {"oh", "o"}
_FRACTIONS = {"half", "quarter", "quarters", "thirds"}


class Occurrence(NamedTuple):
    """A term or a number, and the places of its phrases in a text."""

    name: str
    phrases: range


def numbers_in(phrases: Sequence[Phrase]) -> list[Occurrence]:
    """A text's numbers. Those that follow each other are one, since a text need not show where one ends.

    >>> [found.name for found in numbers_in(phrases_in("Take 1½, or point five, at 120/80", "en"))]
    ['one and a half', 'point five', 'one hundred twenty eighty']
    """
    places = [place for place, phrase in enumerate(phrases) if not phrase.optional]
    spoken = [phrases[place] for place in places]
    found = []
    for is_number, run in groupby(enumerate(_parts_of_numbers(spoken)), key=lambda each: each[1]):
        own = [place for place, _ in run]
        if is_number:
            name = " ".join(spoken[place].written for place in own)
            found.append(Occurrence(name, range(places[own[0]], places[own[-1]] + 1)))
    return found


def _is_number(phrase: Phrase) -> bool:
    """Outside English, only numerals are known."""
    return phrase.kind != "word" or phrase.written in _FRACTIONS or phrase.written[:1].isdigit()


def _parts_of_numbers(phrases: Sequence[Phrase]) -> list[bool]:
    """For each phrase, whether it is a number or belongs to the one beside it."""
    parts = [*map(_is_number, phrases), False]
    for place in reversed(range(len(phrases) - 1)):
        word, following = phrases[place].written, [each.written for each in phrases[place + 1 : place + 3]]
        follows_a_number = place > 0 and parts[place - 1]
        if word == "and" and follows_a_number and following[0] == "a" and following[-1] in _FRACTIONS:
            parts[place] = parts[place + 1] = True
        elif parts[place + 1] and (word in _BEFORE_A_NUMBER or (follows_a_number and word in _BETWEEN_NUMBERS)):
            parts[place] = True
    return parts[:-1]


class TermFinder:
    """Finds whole words and phrases in any of their readings, though never inside a longer number.

    >>> finder = TermFinder(["50 mg"], "en")
    >>> finder(phrases_in("fifty milligrams, not one hundred and fifty milligrams", "en"))
    [Occurrence(name='50 mg', phrases=range(0, 2))]
    """

    def __init__(self, terms: Sequence[str], language: str) -> None:
        self._terms = {term: phrases_in(term, language) for term in terms}
        self._by_first_word: dict[str, dict[str, None]] = defaultdict(dict)
        for term, phrases in self._terms.items():
            for word in _first_words(phrases[0]) if phrases else ():
                self._by_first_word[word][term] = None
        self._order = {term: place for place, term in enumerate(self._terms)}

    def __call__(self, text: Sequence[Phrase]) -> list[Occurrence]:
        """The text's terms, which may overlap. Of two that cover the very same words, the earlier listed counts."""
        found: dict[range, str] = {}
        for start, phrase in enumerate(text):
            candidates = {term for word in _first_words(phrase) for term in self._by_first_word.get(word, ())}
            if not candidates or phrase.optional or _is_inside_a_number(text, start):
                continue
            for term in sorted(candidates, key=self._order.__getitem__):
                ends = (end for end in _ends(self._terms[term], text, start) if end > start)
                if end := next((end for end in ends if not _is_inside_a_number(text, end)), None):
                    found.setdefault(range(start, end), term)
        return [Occurrence(term, places) for places, term in found.items()]


def _first_words(phrase: Phrase) -> set[str]:
    return {text for words in phrase.readings if words for text in (words[0].text, *words[0].also)}


def _ends(
    term: Sequence[Phrase], text: Sequence[Phrase], place: int, wanted: Reading = (), given: Reading = ()
) -> Iterator[int]:
    """Where the text, from `place` on, stops saying the term. `wanted` and `given` are words still to be matched."""
    if not all(ours.matches(theirs) for ours, theirs in zip(wanted, given, strict=False)):
        return
    wanted, given = wanted[len(given) :], given[len(wanted) :]
    if wanted:
        for words in text[place].readings if place < len(text) else ():
            yield from _ends(term, text, place + 1, wanted, words)
    elif term:
        for words in term[0].readings:
            yield from _ends(term[1:], text, place, words, given)
    elif not given:
        yield place


def _is_inside_a_number(text: Sequence[Phrase], place: int) -> bool:
    """Whether the phrases before this place and from it on are parts of one amount, as "twenty" and "five" are."""
    before = next((each for each in reversed(text[max(0, place - 3) : place]) if not each.optional), None)
    after = next((each for each in text[place : place + 3] if not each.optional), None)
    if before is None or after is None:
        return False
    if before.written in ("point", "minus"):
        return _is_number(after)
    if not _is_number(before):
        return False
    if after.written in SCALES or after.written == "point":
        return True
    are_words = before.kind == after.kind == "number_word"
    return are_words and (before.written in SCALES or (before.written in TENS and after.written in DIGITS))
