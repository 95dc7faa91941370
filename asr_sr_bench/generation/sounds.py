"""The places in a spoken sentence where an edit can cost a content word."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from asr_sr_bench.metrics.words import content_lemma, spoken_words
from asr_sr_bench.voices.base import LatentVoice

_STRESS, _LENGTH, _GAP = "ˈˌ", "ːˑ", " "
_VOWELS = "aeiouæɐɑɒɔəɚɛɜɪʊʌᵻ"
_GAP_SHARE, _VOWEL_SHARE = 4.0, 0.3  # an edit of a gap costs little PESQ, and one of a vowel mostly too much


@dataclass(frozen=True)
class Sound:
    """A phoneme of a content word, with its stress and length marks. `tokens` are indices into the voice's."""

    word: str
    phoneme: str
    tokens: tuple[int, ...]


def content_sounds(text: str, voice: LatentVoice, tokens: Sequence[str]) -> list[Sound]:
    """The sounds of the content words. A voice may join words, so each is aligned with the sentence's phonemes."""
    words = spoken_words(text)
    alone = [(word, symbol) for word in words for symbol in f"{voice.phonemes(word)} "]
    lemmas: dict[int, str | None] = {}
    for _, start, end, first, last in SequenceMatcher(None, tokens, [s for _, s in alone], False).get_opcodes():
        for index in range(start, end):
            place = min(first + index - start, max(last - 1, 0))
            lemmas[index] = content_lemma(alone[place][0])
    sounds = []
    for index, token in enumerate(tokens):
        if token.isalpha() and token not in _STRESS + _LENGTH and (word := lemmas[index]):
            start = index - (index > 0 and tokens[index - 1] in _STRESS)
            end = index + 1 + (index + 1 < len(tokens) and tokens[index + 1] in _LENGTH)
            sounds.append(Sound(word, token, tuple(range(start, end))))
    return sounds


def gaps(sounds: Sequence[Sound], tokens: Sequence[str]) -> list[Sound]:
    """The spaces beside content words, once for each such word. An edit there blurs the edges of both neighbours."""
    beside = [(sound.word, index) for sound in sounds for index in (sound.tokens[0] - 1, sound.tokens[-1] + 1)]
    return [Sound(word, _GAP, (index,)) for word, index in beside if tuple(tokens[index : index + 1]) == (_GAP,)]


def share(sound: Sound) -> float:
    """How often a sound is worth editing, where a consonant counts 1."""
    if sound.phoneme == _GAP:
        return _GAP_SHARE
    return _VOWEL_SHARE if sound.phoneme in _VOWELS else 1.0
