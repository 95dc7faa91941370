"""Error rates of transcripts, by what was said and not by how it is written."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import jiwer
from rapidfuzz.distance import Levenshtein

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.metrics.readings.alignment import Spoken, nearest_readings, shortest_reading
from asr_sr_bench.metrics.readings.characters import joined, units
from asr_sr_bench.metrics.readings.markup import phrases_in, reference_phrases, transcript_phrases
from asr_sr_bench.metrics.readings.phrases import Phrase

SCORING = 2
"""Raise it when the same texts start to get other scores, or more. Stored transcripts are then scored again."""


@lru_cache(maxsize=4096)
def normalise(text: str, language: str = ENGLISH) -> str:
    """One spelling of a text: lower-case words with single spaces between them, and none in a script that has none.

    No word is dropped or expanded, so the result is empty only if `text` has nothing to pronounce. In English, numerals
    and signs are spelled out in their usual way. To compare two texts, use `says` or `word_errors`.

    >>> normalise("Mr. Grey: -5°, 1½"), normalise("Schön: -5°, 1,5", "de")
    ('mister gray minus five degrees one and a half', 'schön − 5 ° 1,5')
    """
    return _written(phrases_in(text, language))


@lru_cache(maxsize=4096)
def reference_text(reference: str, language: str = ENGLISH) -> str:
    """A reference, normalised and without its corpus's markup.

    >>> reference_text("[noise] It 's (%HESITATION) {fine / find}")
    "it's fine"
    """
    return _written(reference_phrases(reference, language))


def transcript_text(transcript: str, language: str = ENGLISH) -> str:
    """A transcript, normalised and without its marks for sounds that are no speech.

    >>> transcript_text("[BLANK_AUDIO] Thanks!")
    'thanks'
    """
    return _written(transcript_phrases(transcript, "", language))


@lru_cache(maxsize=4096)
def comparable(reference: str, hypothesis: str, language: str = ENGLISH) -> tuple[str, str]:
    """The two texts in those of their readings that are nearest to each other.

    >>> comparable("fifty milligrams I am told", "50 mg, um, I'm sold")
    ('fifty milligrams i am told', 'fifty milligrams i am sold')
    """
    if not reference_text(reference, language):  # where nobody speaks, even a filler is invented
        return "", _written(phrases_of(reference, hypothesis, language)[1])
    said, heard = readings_of(reference, hypothesis, language)
    return _text(said), _text(heard)


@lru_cache(maxsize=8)
def phrases_of(reference: str, hypothesis: str, language: str) -> tuple[Sequence[Phrase], Sequence[Phrase]]:
    """The phrases of both texts."""
    return reference_phrases(reference, language), transcript_phrases(hypothesis, reference, language)


@lru_cache(maxsize=8)
def readings_of(reference: str, hypothesis: str, language: str) -> tuple[Sequence[Spoken], Sequence[Spoken]]:
    """The words of `comparable`, each with its place among `phrases_of`."""
    return nearest_readings(*phrases_of(reference, hypothesis, language))


def says(reference: str, hypothesis: str, language: str = ENGLISH) -> bool:
    """Whether a transcript has no word error.

    >>> says("1,500 mg", "1500 mg"), says("100 20 mg", "120 mg")
    (True, False)
    """
    said, heard = comparable(reference, hypothesis, language)
    return said == heard


def word_errors(reference: str, hypothesis: str, language: str = ENGLISH) -> tuple[int, int]:
    """The fewest word edits from the reference to the transcript, and the words in the reference's shortest reading.

    >>> word_errors("I am sure he will not", "I'm sure he went")
    (2, 6)
    """
    return sum(word_edits(reference, hypothesis, language)), reference_words(reference, language)


class Edits(NamedTuple):
    """The word errors of a transcript, by kind."""

    substitutions: int
    deletions: int
    insertions: int


@lru_cache(maxsize=4096)
def word_edits(reference: str, hypothesis: str, language: str = ENGLISH) -> Edits:
    """The words that are misheard, lost and added, as jiwer aligns the nearest readings.

    >>> word_edits("take 50 mg a day", "bake fifty milligrams day by day")
    Edits(substitutions=2, deletions=0, insertions=1)
    """
    said, heard = (" ".join(units(text)) for text in comparable(reference, hypothesis, language))
    counts = jiwer.process_words(said, heard)
    return Edits(counts.substitutions, counts.deletions, counts.insertions)


@lru_cache(maxsize=4096)
def reference_words(reference: str, language: str = ENGLISH) -> int:
    """How many words the rates of word errors are out of."""
    return len(units(_counted(reference, language)))


def inserted_words(reference: str, hypothesis: str, language: str = ENGLISH) -> int:
    """The transcript's words that stand for no word of the reference.

    >>> inserted_words("go on", "go on then"), inserted_words("", "[BLANK_AUDIO]")
    (1, 0)
    """
    return word_edits(reference, hypothesis, language).insertions


@lru_cache(maxsize=4096)
def character_errors(reference: str, hypothesis: str, language: str = ENGLISH) -> tuple[int, int]:
    """The fewest character edits, and the reference's characters. The spaces between words count.

    >>> character_errors("Kitten!", "sitting")
    (3, 6)
    """
    return Levenshtein.distance(*comparable(reference, hypothesis, language)), len(_counted(reference, language))


def kept_words(reference: str, hypothesis: str) -> set[str]:
    """The normalised words of an English reference that the transcript has somewhere, however it writes them.

    >>> sorted(kept_words("Take 50 mg", "Bake fifty milligrams"))
    ['fifty', 'mg']
    """
    heard = set(units(comparable(reference, hypothesis)[1]))
    kept = set()
    for phrase in reference_phrases(reference, ENGLISH):
        if any(heard.issuperset(word.text for word in words) for words in phrase.readings):
            kept.update(phrase.written.split())
    return kept


def _written(phrases: Sequence[Phrase]) -> str:
    return joined([phrase.written for phrase in phrases])


def _text(words: Sequence[Spoken]) -> str:
    return joined([word.text for word in words])


def _counted(reference: str, language: str) -> str:
    """What error rates divide by. A reference of fillers alone counts as its first, so that it has a rate."""
    shortest = _text(shortest_reading(reference_phrases(reference, language)))
    return shortest or reference_text(reference, language).split(" ")[0]
