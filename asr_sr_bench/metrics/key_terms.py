"""Which of a reference's key terms and numbers a transcript has in their places, and which it has falsely."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.metrics.alignment import aligned
from asr_sr_bench.metrics.readings.alignment import Spoken
from asr_sr_bench.metrics.readings.characters import joined
from asr_sr_bench.metrics.readings.occurrences import Occurrence, TermFinder, numbers_in
from asr_sr_bench.metrics.readings.phrases import Phrase
from asr_sr_bench.metrics.text import phrases_of, readings_of

_LONGEST_STAND_IN = 4
"""What a term was heard as has at most so many words more than the term. Any more would be a passage."""


class Mismatch(NamedTuple):
    """A term or a number that one text has and the other lacks.

    Attributes:
        places, other_places: of its words, and of those in their stead, as `aligned` counts them.
        instead: those other words.
    """

    name: str
    places: range
    other_places: range
    instead: str


class Hearing(NamedTuple):
    """What became of one reference's terms or numbers.

    Attributes:
        said: the name of each occurrence in the reference.
        missed: those of them that the transcript lacks.
        false: the transcript's occurrences that the reference lacks.
    """

    said: tuple[str, ...] = ()
    missed: tuple[Mismatch, ...] = ()
    false: tuple[Mismatch, ...] = ()


@lru_cache(maxsize=2**16)
def hear_numbers(reference: str, transcript: str, language: str = ENGLISH) -> Hearing:
    """What became of a reference's numbers. A number is heard if all of it is, and no more.

    >>> found = hear_numbers("50 mg for 3 days", "one hundred fifty milligrams for three days")
    >>> found.said, [(each.name, each.instead) for each in found.missed]
    (('fifty', 'three'), [('fifty', 'one hundred fifty')])
    >>> [each.name for each in hear_numbers("[noise]", "Um, take 50.").false]
    ['fifty']
    """
    return _hearing(numbers_in, reference, transcript, language)


def hear_terms(terms: Sequence[str], reference: str, transcript: str, language: str = ENGLISH) -> Hearing:
    """What became of a reference's terms. A term is heard if all its words are, in place and with none between.

    >>> found = hear_terms(["warfarin", "aspirin"], "Stop the warfarin.", "stop the aspirin")
    >>> [each.name for each in found.missed], [each.name for each in found.false]
    (['warfarin'], ['aspirin'])
    """
    return _hear_terms(_finder(tuple(terms), language), reference, transcript, language)


_finder = lru_cache(maxsize=8)(TermFinder)


@lru_cache(maxsize=2**16)
def _hear_terms(finder: TermFinder, reference: str, transcript: str, language: str) -> Hearing:
    return _hearing(finder, reference, transcript, language)


def _hearing(
    find: Callable[[Sequence[Phrase]], list[Occurrence]], reference: str, transcript: str, language: str
) -> Hearing:
    phrases = phrases_of(reference, transcript, language)
    in_reference, in_transcript = map(find, phrases)
    if not (in_reference or in_transcript):
        return Hearing()
    words, partners = readings_of(reference, transcript, language), aligned(reference, transcript, language).partners()
    said = _Text.of(phrases[0], words[0], [ours for ours, _ in partners])
    heard = _Text.of(phrases[1], words[1], [theirs for _, theirs in partners])
    missed = (_mismatch(occurrence, said, heard) for occurrence in in_reference)
    false = (_mismatch(occurrence, heard, said) for occurrence in in_transcript)
    return Hearing(tuple(each.name for each in in_reference), tuple(filter(None, missed)), tuple(filter(None, false)))


@dataclass(frozen=True)
class _Text:
    """One of two aligned texts.

    Attributes:
        right: the places of the words that the other text has too. Its own are in the same order.
        numbers: for each word of a number, the places of all that number's words.
    """

    words: Sequence[Spoken]
    right: list[int]
    numbers: dict[int, range]

    @classmethod
    def of(cls, phrases: Sequence[Phrase], words: Sequence[Spoken], right: list[int]) -> "_Text":
        spans = (_places(number, words) for number in numbers_in(phrases))
        return cls(words, right, {place: span for span in spans for place in span})

    def is_right(self, place: int) -> bool:
        rank = bisect_left(self.right, place)
        return self.right[rank : rank + 1] == [place]

    def runs_on(self, place: int, neighbour: int) -> bool:
        """Whether a word's number goes on with a wrong word, which makes it another number."""
        return neighbour in self.numbers.get(place, ()) and not self.is_right(neighbour)


def _places(occurrence: Occurrence, words: Sequence[Spoken]) -> range:
    ends = occurrence.phrases.start, occurrence.phrases.stop
    return range(*(bisect_left(words, end, key=lambda word: word.phrase) for end in ends))


def _mismatch(occurrence: Occurrence, own: _Text, other: _Text) -> Mismatch | None:
    """What the other text has in place of an occurrence, or None if it has the same."""
    places = _places(occurrence, own.words)
    if not places:  # its corpus marks it as optional
        return None
    first, end = bisect_left(own.right, places.start), bisect_left(own.right, places.stop)
    theirs = other.right[first:end]
    if len(theirs) == len(places) and theirs[-1] - theirs[0] + 1 == len(places):
        # Where its own text has a wrong word beside it too, that is an error of the neighbour alone.
        before = other.runs_on(theirs[0], theirs[0] - 1) and not own.runs_on(places[0], places[0] - 1)
        after = other.runs_on(theirs[-1], theirs[-1] + 1) and not own.runs_on(places[-1], places[-1] + 1)
        if not (before or after):
            return None
    start = other.right[first - 1] + 1 if first else 0
    stop = other.right[end] if end < len(other.right) else len(other.words)
    instead = range(start, min(stop, start + len(places) + _LONGEST_STAND_IN))
    return Mismatch(occurrence.name, places, instead, joined([other.words[place].text for place in instead]))
