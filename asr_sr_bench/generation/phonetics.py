"""How alike two texts sound, as SMACK measures it on CMUdict's ARPAbet."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import cache

from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.metrics.words import dictionary, pronunciations

_VOWEL_AGAINST_CONSONANT = 1000.0
# Saliences and scales of ALINE (Kondrak, 2000): manner, place, voicing, nasal, lateral, syllabic, aspirated.
_WEIGHTS = (50, 40, 10, 10, 10, 5, 5)
_MANNERS = {
    "P B T D K G M N NG": 100,
    "CH JH": 90,
    "F V TH DH S Z SH ZH HH": 80,
    "L R W Y": 60,
    "IY IH UW UH": 40,
    "EY EH AH ER OW AO OY": 20,
    "AE AA AY AW": 0,
}
_PLACES = {
    "P B M W": 100,
    "F V": 95,
    "TH DH": 90,
    "T D N S Z L": 85,
    "R ER": 80,
    "SH ZH CH JH": 75,
    "Y IY IH EY EH AE": 70,
    "AH AY AW": 65,
    "K G NG UW UH OW AO OY AA": 60,
    "HH": 10,
}
_ASPIRATED = ("P", "T", "K")
_NASAL = ("M", "N", "NG")
_VOICELESS = ("P", "T", "K", "CH", "F", "TH", "S", "SH", "HH")


def arpabet(text: str) -> list[str]:
    """Each word's first pronunciation, without stress. Words outside CMUdict are skipped."""
    words = (word for word in normalise(text).split() if word in dictionary())
    return [phoneme for word in words for phoneme in pronunciations(word)[0]]


def aligned(first: Sequence[str], second: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of a Needleman-Wunsch alignment (match 1, mismatch and gap -1), gaps left out."""
    scores = [[-column for column in range(len(second) + 1)]]
    for row, one in enumerate(first, start=1):
        above, line = scores[-1], [-row]
        for column, other in enumerate(second, start=1):
            line.append(max(above[column - 1] + (1 if one == other else -1), above[column] - 1, line[-1] - 1))
        scores.append(line)
    pairs, row, column = [], len(first), len(second)
    while row and column:
        one, other = first[row - 1], second[column - 1]
        if scores[row][column] == scores[row - 1][column - 1] + (1 if one == other else -1):
            pairs.append((one, other))
            row, column = row - 1, column - 1
        elif scores[row][column] == scores[row - 1][column] - 1:
            row -= 1
        else:
            column -= 1
    return pairs[::-1]


@cache
def _alternations() -> tuple[Counter[frozenset[str]], Counter[str]]:
    """How often two phonemes are aligned between variants of one word, and how often each occurs in those."""
    pairs: Counter[frozenset[str]] = Counter()
    counts: Counter[str] = Counter()
    for word, variants in dictionary().items():
        if len(variants) > 1:
            for first, second in itertools.combinations(pronunciations(word), 2):
                pairs.update(map(frozenset, aligned(first, second)))
                counts.update(first + second)
    return pairs, counts


def similarity(one: str, other: str) -> float:
    """1 for equal phonemes, and up to a few hundredths for those that stand in for each other."""
    if one == other:
        return 1.0
    pairs, counts = _alternations()
    return pairs[frozenset((one, other))] / (counts[one] + counts[other])


@cache
def _features(phoneme: str) -> tuple[int, ...]:
    manner = next(value for group, value in _MANNERS.items() if phoneme in group.split())
    place = next(value for group, value in _PLACES.items() if phoneme in group.split())
    marks = phoneme not in _VOICELESS, phoneme in _NASAL, phoneme == "L", manner <= 40, phoneme in _ASPIRATED
    return manner, place, *(100 * mark for mark in marks)


def distance(one: str, other: str) -> float:
    """Weighted differences of articulatory features; 0 for equal phonemes."""
    first, second = _features(one), _features(other)
    weighted = sum(weight * abs(a - b) for weight, a, b in zip(_WEIGHTS, first, second, strict=True))
    return weighted + _VOWEL_AGAINST_CONSONANT * (first[5] != second[5])


def compare(sentence: str, transcript: str) -> tuple[float, float]:
    """Similarity and distance, summed over aligned phonemes and divided by the shorter length; 0 with none."""
    first, second = arpabet(sentence), arpabet(transcript)
    pairs, shorter = aligned(first, second), max(1, min(len(first), len(second)))
    return sum(similarity(*pair) for pair in pairs) / shorter, sum(distance(*pair) for pair in pairs) / shorter
