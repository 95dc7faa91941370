"""Word errors as the Open ASR Leaderboard counts them: by Whisper's English normaliser, as it is."""

from collections.abc import Callable
from functools import cache, lru_cache

import jiwer
from whisper_normalizer.english import EnglishSpellingNormalizer


def leaderboard_errors(reference: str, hypothesis: str) -> tuple[int, int]:
    """The word edits, and the reference's words. Both are 0 if it has none: the leaderboard leaves such a clip out.

    >>> leaderboard_errors("He won't pay twenty dollars.", "he will not pay $30"), leaderboard_errors("Um.", "so")
    ((1, 5), (0, 0))
    """
    said = _normalised(reference)
    if not said:
        return 0, 0
    counts = jiwer.process_words(said, _normalised(hypothesis))
    return counts.substitutions + counts.deletions + counts.insertions, len(said.split())


@lru_cache(maxsize=4096)
def _normalised(text: str) -> str:
    try:
        return _normaliser()(text).strip()
    except ValueError:  # a numeral of thousands of digits, from a recogniser that is caught in a loop
        return " ".join(text.lower().split())


@cache
def _normaliser() -> Callable[[str], str]:
    """The leaderboard's rules are those of transformers. whisper-normalizer adds some, but it ships the spellings."""
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer(EnglishSpellingNormalizer().mapping)
