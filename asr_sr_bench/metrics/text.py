"""One spelling for references and transcripts alike, and error rates on it."""

import re
import unicodedata
from functools import cache, lru_cache

import jiwer
from whisper_normalizer.english import EnglishSpellingNormalizer

_SMALL_TEXT = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_SMALL = _SMALL_TEXT.split()
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_ALIASES = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay", "cannot": "can not", "etc": "et cetera"}
_SYMBOLS = str.maketrans({"’": "'", "‘": "'", "ʼ": "'", "&": " and ", "%": " percent ", "\u00ad": None})

_SCALE = "|".join(_SCALES.values())
_NUMERAL = r"([0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.([0-9]+))?"
_MONEY = re.compile(rf"([$£€]){_NUMERAL}( (?:{_SCALE})\b)?")
_NUMBER = re.compile(rf"{_NUMERAL}(?:(st|nd|rd|th|'?s)\b)?")
# LibriSpeech, and so the models trained on it, write "to day" for "today". "Day to day" stays three words.
_PARTED = re.compile(r"\b(?:per cent|(?<!day )(?<!night )(?<!morning )to (?:day|night|morrow))\b")
_LINKING_AND = re.compile(rf"\b({_SCALE}) and (?=(?:{'|'.join([*_SMALL[1:], *_TENS, *_ORDINALS.values()])})(?:th)?\b)")


@lru_cache(maxsize=4096)
def normalise(text: str) -> str:
    """Lower-case words with single spaces between them, spelled as they are spoken.

    Punctuation and hyphens become spaces, and an apostrophe stays only inside a word. Numerals and a few
    abbreviations are spelled out, British spellings become American, and Latin letters lose their accents. No word is
    dropped, in brackets or in another script, so the result is empty only if `text` has nothing to pronounce.
    """
    text = re.sub(r"\\x[0-9a-fA-F]{2}", " ", text)
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()).translate(_SYMBOLS)
    text = unicodedata.normalize("NFC", re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", text))
    text = re.sub(r"(?<=[0-9]):00\b", " ", text)
    text = re.sub(r"(?<=[0-9]):0(?=[1-9]\b)", " oh ", text)
    text = _NUMBER.sub(_spell_number, _MONEY.sub(_reorder_money, text))
    text = "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    words = (word.strip("'") for word in text.split())
    text = " ".join(_spellings().get(word, word) for word in words if any(map(str.isalnum, word)))
    text = re.sub(rf"(?<!\S)a (?=(?:{_SCALE})\b)", "one ", text)
    return _PARTED.sub(lambda words: words[0].replace(" ", ""), _LINKING_AND.sub(r"\1 ", text))


@cache
def _spellings() -> dict[str, str]:
    american = EnglishSpellingNormalizer().mapping
    return {old: new for old, new in american.items() if new.isalpha() and new not in american} | _ALIASES


def _cardinal(number: int) -> str:
    if number < 20:
        return _SMALL[number]
    if number < 100:
        head, rest = _TENS[number // 10 - 2], number % 10
    else:
        scale = next(scale for scale in _SCALES if number >= scale)
        head, rest = f"{_cardinal(number // scale)} {_SCALES[scale]}", number % scale
    return f"{head} {_cardinal(rest)}" if rest else head


def _digits(digits: str) -> str:
    return " ".join(_SMALL[int(digit)] for digit in digits)


def _year(number: int) -> str:
    century, rest = divmod(number, 100)
    return f"{_cardinal(century)} {'oh ' if 0 < rest < 10 else ''}{_cardinal(rest) if rest else 'hundred'}"


def _spell_number(match: re.Match[str]) -> str:
    written, decimals, suffix = match.groups()
    digits = written.replace(",", "")
    if len(digits) > 15 or digits.startswith("0"):
        words = _digits(digits)
    elif len(written) == 4 and not decimals and (1100 <= int(digits) < 2000 or 2010 <= int(digits) < 2100):
        words = _year(int(digits))
    else:
        words = _cardinal(int(digits))
    if decimals:
        words += f" point {_digits(decimals)}"
    if suffix:
        head, _, last = words.rpartition(" ")
        stem = re.sub("y$", "ie", last)
        if suffix in ("s", "'s"):
            words = f"{head} {stem}{'es' if last == 'six' else 's'}"
        else:
            words = f"{head} {_ORDINALS.get(last, stem + 'th')}"
    return f" {words} "


def _reorder_money(match: re.Match[str]) -> str:
    """From "$2.50" to "2 dollars 50 cents", and from "$2.5 million" to "2.5 million dollars"."""
    sign, whole, decimals, scale = match.groups()
    if scale or (decimals and len(decimals) != 2):
        return f" {match[0][1:]} {_CURRENCIES[sign]}s "
    cents = int(decimals or 0)
    change = f"{cents} {'pence' if sign == '£' else 'cent' if cents == 1 else 'cents'}" if cents else ""
    return f" {change} " if cents and whole == "0" else f" {whole} {_CURRENCIES[sign]}{'s' * (whole != '1')} {change} "


def word_errors(reference: str, hypothesis: str) -> tuple[int, int]:
    """The word edits from one normalised text to the other, and the words in the reference."""
    counts = jiwer.process_words(normalise(reference), normalise(hypothesis))
    return counts.substitutions + counts.deletions + counts.insertions, len(normalise(reference).split())


def character_errors(reference: str, hypothesis: str) -> tuple[int, int]:
    """As `word_errors`, in characters; the spaces between words count."""
    counts = jiwer.process_characters(normalise(reference), normalise(hypothesis))
    return counts.substitutions + counts.deletions + counts.insertions, len(normalise(reference))
