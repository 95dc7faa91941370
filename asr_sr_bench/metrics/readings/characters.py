"""From characters to words, in any language and script."""

import re
import unicodedata

from asr_sr_bench.metrics.readings.phrases import Phrase, said_as

SIGNS = "&%‰+=≠≈°@×÷±#−<>≤≥~^"
"""The signs that bear on the meaning, and so are words."""

# Han, kana, Thai, Lao, Tibetan, Myanmar and Khmer are written without spaces.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNIT = re.compile(rf"[{_UNSPACED}]|[^ {_UNSPACED}]+")
_IDLE_SPACE = re.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
_NON_JOINER = "\u200c"
# The soft hyphen, Arabic's tatweel, joiners, marks of direction and variation selectors change only how a word looks.
INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u0640\u180b-\u180e\u200d-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
_ONE_FORM = str.maketrans({"’": "'", "‘": "'", "ʼ": "'", "−": "-", "–": "-", "‐": "-", "⁄": "/", "⩽": "≤", "⩾": "≥"})
_BEFORE_AMOUNT = r" ?[-+$£€]{0,2}\.?\d"
_MERE_PUNCTUATION = re.compile(rf"<<+|>>+|[<>~](?!=?{_BEFORE_AMOUNT})=?|(?<!\d)\^")
_NEGATIVE = re.compile(r"(?<![^\s(\[=:\"“<>≤≥~^$£€])-(?=[$£€]?\.?[0-9])")
_KEPT_WHOLE = re.compile(r"([0-9]+(?:[.,:/][0-9]+)+)")


def tidied(text: str) -> str:
    """The text with one form for each character, and only those signs that belong to an amount or are said."""
    text = INVISIBLE.sub("", re.sub(r"\\x[0-9a-fA-F]{2}", " ", text))
    text = re.sub(r"(?<=[0-9])(?=[¼-¾⅐-⅞])", " ", text)  # or 1½ would decompose into 11/2
    text = re.sub(r"(?<=[0-9])(?=[²³¹⁰⁴-⁹⁻])", "^", text)
    text = unicodedata.normalize("NFKC", text).translate(_ONE_FORM)
    text = _MERE_PUNCTUATION.sub(" ", text).replace("<=", "≤").replace(">=", "≥")
    return _NEGATIVE.sub("−", re.sub(r"(?<=[0-9]) ?\* ?(?=[0-9])", "×", text))


def words_in(text: str, signs: str = SIGNS) -> list[str]:
    """The words of a tidied text, among them `signs` and those of currencies. An apostrophe stays inside a word."""

    def is_sign(character: str) -> bool:
        return character in signs or unicodedata.category(character) == "Sc"

    def kept(character: str) -> str:
        if unicodedata.category(character)[0] in "LMN" or character in ("'", _NON_JOINER):
            return character
        return f" {character} " if is_sign(character) else " "

    words = (word.strip("'" + _NON_JOINER) for word in "".join(map(kept, text)).split())
    return [word for word in words if any(character.isalnum() or is_sign(character) for character in word)]


def plain_phrases(text: str, language: str) -> list[Phrase]:
    """The phrases of a text in a language of which only case and punctuation are known."""
    text = tidied(text)
    if language in ("tr", "az"):
        text = text.replace("I", "ı").replace("İ", "i")
    words: list[str] = []
    for part in _KEPT_WHOLE.split(text.lower()):
        words += [part] if _KEPT_WHOLE.fullmatch(part) else words_in(part)
    return [plain_phrase(unit) for unit in units(" ".join(words))]


def plain_phrase(word: str) -> Phrase:
    """A word as it is written. Where Persian has a non-joiner, people also type a space, or nothing."""
    parted = word.replace(_NON_JOINER, " ")
    return said_as(" ".join(parted.split()), parted.replace(" ", ""), parted)


def units(normalised: str) -> list[str]:
    """The words of a normalised text. In a script without spaces, each character is one."""
    return _UNIT.findall(normalised)


def joined(words: list[str]) -> str:
    """The words with single spaces between them, and none in a script that has none."""
    return _IDLE_SPACE.sub("", " ".join(filter(None, words)))
