"""One spelling for references and transcripts alike, and error rates on it."""

import re
import unicodedata
from functools import cache, lru_cache

import jiwer
from whisper_normalizer.english import EnglishSpellingNormalizer

from asr_sr_bench.languages import ENGLISH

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
_MARKS = str.maketrans({"’": "'", "‘": "'", "ʼ": "'", "\u00ad": None, "−": "-", "⁄": "/"})
_SIGNS = {"&": "and", "%": "percent", "+": "plus", "=": "equals", "°": "degrees", "@": "at", "×": "times"}
_SIGNS |= {"÷": "divided by", "±": "plus or minus"}
_SPOKEN_SIGNS = str.maketrans({sign: f" {words} " for sign, words in _SIGNS.items()})
_NEGATIVE = re.compile(r"(?<![^\s(\[=:\"“])-(?=[$£€]?\.?[0-9])")
_FRACTION = re.compile(r"(?:([0-9]) +)?(?<![0-9/.,])([1-9])/(10|[2-9])(?![0-9/])")
_KEPT_ELSEWHERE = re.compile(r"([0-9]+(?:[.,:/][0-9]+)+|[&%+=°@×÷±#−])")
# Han, kana, Thai, Lao, Tibetan, Myanmar and Khmer are written without spaces.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNIT = re.compile(rf"[{_UNSPACED}]|[^ {_UNSPACED}]+")
_IDLE_SPACE = re.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
_TAG = re.compile(r"<[^<>]{1,40}>|\[[^\[\]]{1,40}\]|\{[^{}]{1,40}\}|\+\+\w+\+\+")

_SCALE = "|".join(_SCALES.values())
_NUMERAL = r"([0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.([0-9]+))?"
_MONEY = re.compile(rf"([$£€]){_NUMERAL}( (?:{_SCALE})\b)?")
_NUMBER = re.compile(rf"{_NUMERAL}(?:(st|nd|rd|th|'?s)\b)?")
# LibriSpeech, and so the models trained on it, write "to day" for "today". "Day to day" stays three words.
_PARTED = re.compile(r"\b(?:per cent|(?<!day )(?<!night )(?<!morning )to (?:day|night|morrow))\b")
_LINKING_AND = re.compile(rf"\b({_SCALE}) and (?=(?:{'|'.join([*_SMALL[1:], *_TENS, *_ORDINALS.values()])})(?:th)?\b)")


@lru_cache(maxsize=4096)
def normalise(text: str, language: str = ENGLISH) -> str:
    """Lower-case words with single spaces between them, and none in a script that has none.

    Punctuation and hyphens become spaces, and an apostrophe stays only inside a word. No word is dropped, in brackets
    or in another script, so the result is empty only if `text` has nothing to pronounce. In English alone, numerals,
    signs and a few abbreviations are spelled out, British spellings become American, and letters lose their accents.

    >>> normalise("Mr. Grey: -5°, 1½"), normalise("Schön: -5°, 1,5", "de")
    ('mister gray minus five degrees one and a half', 'schön − 5 ° 1,5')
    """
    text = re.sub(r"\\x[0-9a-fA-F]{2}", " ", text)
    text = re.sub(r"(?<=[0-9])(?=[¼-¾⅐-⅞])", " ", text)  # or 1½ would decompose into 11/2
    text = re.sub(r"(?<=[0-9])(?=[²³¹⁰⁴-⁹])", " ", text)
    spelled = _in_english(text) if language == ENGLISH else _in_any_language(text, language)
    return _IDLE_SPACE.sub("", spelled)


def _in_any_language(text: str, language: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_MARKS)
    if language in ("tr", "az"):
        text = text.replace("I", "ı").replace("İ", "i")
    parts = _KEPT_ELSEWHERE.split(_NEGATIVE.sub("−", text.lower()))
    return " ".join(word for place, part in enumerate(parts) for word in ([part] if place % 2 else _words(part)))


def _in_english(text: str) -> str:
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()).translate(_MARKS)
    text = unicodedata.normalize("NFC", re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", text))
    text = _NEGATIVE.sub(" minus ", text).translate(_SPOKEN_SIGNS)
    text = re.sub(r"(?<=\b[a-g])#", " sharp ", re.sub(r"#(?=[0-9])", " number ", text))
    text = re.sub(r"(?<![^\s(])\.([0-9]+)", lambda decimals: f" point {_digits(decimals[1])} ", text)
    text = re.sub(r"(?<=[0-9]):00\b", " ", text)
    text = re.sub(r"(?<=[0-9]):0(?=[1-9]\b)", " oh ", text)
    text = _NUMBER.sub(_spell_number, _MONEY.sub(_reorder_money, _FRACTION.sub(_spell_fraction, text)))
    text = " ".join(_spellings().get(word, word) for word in _words(text))
    text = re.sub(rf"(?<!\S)a (?=(?:{_SCALE})\b)", "one ", text)
    text = re.sub(r"\bone (?=(?:half|quarter)\b)", "a ", text)
    return _PARTED.sub(lambda words: words[0].replace(" ", ""), _LINKING_AND.sub(r"\1 ", text))


def _words(text: str) -> list[str]:
    """A sign of a currency is a word."""

    def kept(character: str) -> str:
        category = unicodedata.category(character)
        return f" {character} " if category == "Sc" else character if category[0] in "LMN" or character == "'" else " "

    words = (word.strip("'") for word in "".join(map(kept, text)).split())
    return [word for word in words if any(c.isalnum() or unicodedata.category(c) == "Sc" for c in word)]


def _spell_fraction(match: re.Match[str]) -> str:
    whole, above, below = match[1], int(match[2]), int(match[3])
    if above >= below:
        return match[0]
    part = {2: "half", 4: "quarter"}.get(below) or _ORDINALS.get(_SMALL[below], f"{_SMALL[below]}th")
    return f"{f'{whole} and' if whole else ''} {_SMALL[above]} {part}{'s' * (above > 1)} "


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


def comparable(reference: str, hypothesis: str, language: str = ENGLISH) -> tuple[str, str]:
    """Both normalised. A reference's tags, such as [noise] or <COMMA>, are no words, nor are they in a transcript."""
    tags = {tag.casefold() for tag in _TAG.findall(reference)}
    said, heard = (
        _TAG.sub(lambda t: " " if t[0].casefold() in tags else t[0], text) for text in (reference, hypothesis)
    )
    return normalise(said, language), normalise(heard, language)


def units(normalised: str) -> list[str]:
    """Its words. In a script without spaces, each character is one."""
    return _UNIT.findall(normalised)


def word_errors(reference: str, hypothesis: str, language: str = ENGLISH) -> tuple[int, int]:
    """The word edits from one normalised text to the other, and the words in the reference."""
    said, heard = map(units, comparable(reference, hypothesis, language))
    counts = jiwer.process_words(" ".join(said), " ".join(heard))
    return counts.substitutions + counts.deletions + counts.insertions, len(said)


def inserted_words(reference: str, hypothesis: str, language: str = ENGLISH) -> int:
    """Those that stand for no word of the reference. An empty one makes all so."""
    said, heard = map(units, comparable(reference, hypothesis, language))
    return jiwer.process_words(" ".join(said), " ".join(heard)).insertions if said else len(heard)


def character_errors(reference: str, hypothesis: str, language: str = ENGLISH) -> tuple[int, int]:
    """As `word_errors`, in characters; the spaces between words count."""
    said, heard = comparable(reference, hypothesis, language)
    counts = jiwer.process_characters(said, heard)
    return counts.substitutions + counts.deletions + counts.insertions, len(said)
