"""The phrases of an English text: its spellings, contractions, fillers, signs and units.

The tables of contractions, titles, fillers and British spellings are those of Whisper's normaliser. That normaliser is
not run whole, since it drops signs and runs numbers together.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from whisper_normalizer.english import EnglishTextNormalizer

from asr_sr_bench.metrics.readings.characters import SIGNS, plain_phrase, tidied, units, words_in
from asr_sr_bench.metrics.readings.numerals import DIGITS, NUMBER_WORDS, NUMERAL, SCALES, numeral_phrase
from asr_sr_bench.metrics.readings.phrases import Bond, Phrase, phrase_of, reading, said_as, tied

_WHISPER = EnglishTextNormalizer()
_ALIASES = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay", "cannot": "can not", "etc": "et cetera"}
_MORE_FILLERS = "er|erm|hm|hmm+|uhh+|uhm|umm+"
_NO_ABBREVIATIONS = ("cause", "hon", "ma'am", "rep")
"""Words in their own right, which Whisper's normaliser replaces."""
_OTHER_WAYS = {
    "shan't": "shall not",
    "st": "saint|street",
    "dr": "doctor|drive",
    "vs": "versus",
    "alright": "all right",
}
_SIGNS = {
    "&": "and",
    "%": "percent",
    "‰": "per mille",
    "+": "plus",
    "−": "minus|negative",
    "=": "equals|is equal to",
    "≠": "does not equal|is not equal to",
    "≈": "approximately|about",
    "~": "approximately|about",
    "°": "degrees|degree",
    "@": "at",
    "×": "times|by",
    "÷": "divided by",
    "±": "plus or minus|plus minus",
    "^": "to the power of|to the",
    "<": "less than|under|below",
    ">": "greater than|more than|over|above",
    "≤": "less than or equal to|at most",
    "≥": "greater than or equal to|at least",
    "¢": "cents|cent",
}
_UNITS = {
    "mg": "milligram",
    "mcg": "microgram",
    "μg": "microgram",
    "kg": "kilogram|kilo",
    "ml": "milliliter",
    "dl": "deciliter",
    "mmol": "millimole",
    "cm": "centimeter",
    "km": "kilometer",
    "ft": "foot|feet",
    "lb": "pound",
    "lbs": "pound",
    "oz": "ounce",
    "hz": "hertz",
    "khz": "kilohertz",
    "mhz": "megahertz",
    "ghz": "gigahertz",
    "kw": "kilowatt",
    "kwh": "kilowatt hour",
    "db": "decibel",
    "mph": "miles per hour|miles an hour",
    "kph": "kilometers per hour|kilometers an hour",
}
_UNITS_AFTER_A_NUMBER = {
    "g": "gram",
    "l": "liter",
    "m": "meter",
    "mm": "millimeter",
    "h": "hour",
    "hr": "hour",
    "hrs": "hour",
    "min": "minute",
    "sec": "second",
    "ms": "millisecond",
    "mb": "megabyte",
    "gb": "gigabyte",
    "tb": "terabyte",
    "am": "a m",
    "pm": "p m",
}
_AFTER_DEGREES = {"c": "celsius|centigrade", "f": "fahrenheit"}
_BETWEEN_NUMERALS = {"-": ("", "to"), ".": ("", "point", "dot")}
_SLASH = said_as("", "", "per", "over", "out of", "slash")
_ER = re.compile(r"(?<![^\W\d])(?<!\w['’])er(?![^\W\d]|['’]\w)", re.IGNORECASE)
_NO_POSSESSIVES = re.compile("he|she|it|that|there|here|what|who|where|when|why|how")
_NEVER_POSSESSED = re.compile(
    "a|an|the|not|no|been|got|gonna|going|here|there|in|on|at|my|your|his|her|our|their|so|too|just|already|always|never"
)
# LibriSpeech, and so the models trained on it, write "to day" for "today". "Day to day" stays three words.
_PARTED = re.compile(r"\b(?:per cent|(?<!day )(?<!night )(?<!morning )to (?:day|night|morrow))\b")
# TED-LIUM writes "it 's" and "do n't".
_LOOSE_ENDING = re.compile(r"(?<=[a-z]) +(?=(?:'(?:s|d|m|t|re|ve|ll)|n't)\b(?!'))")


def english_phrases(text: str, is_reference: bool) -> list[Phrase]:
    """The phrases of a reference or a transcript."""
    names_the_er = (spelling == "ER" for spelling in ([] if text.isupper() else _ER.findall(text)))
    tokens = list(_tokens(_folded(text)))
    phrases: list[Phrase] = []
    for place, token in enumerate(tokens):
        if isinstance(token, Phrase):
            phrases.append(token)
        elif token == "er" and next(names_the_er, False):
            phrases.append(said_as(token))
        elif token != ",":
            before = tokens[place - 1] if place else ""
            after = tokens[place + 1] if place + 1 < len(tokens) else ""
            phrases.append(_in_context(token, before, after if isinstance(after, str) else "", is_reference))
    return phrases


def with_numbers_apart(phrases: list[Phrase]) -> list[Phrase]:
    """The phrases, marked so that a numeral and a number beside it cannot pass for one number.

    That holds for "100 20" and "two 50", but "2 million" is one.
    """
    marked, last, bond = [], "word", Bond.APART
    for phrase in phrases:
        kinds = {last, phrase.kind}
        if "numeral" in kinds and "word" not in kinds and phrase.written not in SCALES:
            phrase = phrase._replace(readings=tuple(tied(words, bond) for words in phrase.readings))
        if not phrase.optional:
            last = phrase.kind
        bond = Bond.SLASH if phrase is _SLASH else Bond.APART
        marked.append(phrase)
    return marked


def is_filler(word: str) -> bool:
    """Whether a normalised word is a sound of hesitation."""
    return bool(re.fullmatch(f"{_WHISPER.ignore_patterns}|{_MORE_FILLERS}", word))


def _folded(text: str) -> str:
    """The text in lower case, without accents on Latin letters."""
    text = unicodedata.normalize("NFKD", tidied(text).casefold())
    text = unicodedata.normalize("NFC", re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", text))
    text = re.sub(r"(?<=\b[a-g])#", " sharp ", re.sub(r"#(?=[0-9])", " number ", text))
    return _LOOSE_ENDING.sub("", text).replace("#", " ")


def _tokens(text: str) -> Iterator[str | Phrase]:
    """Each numeral as its phrase, and the words, signs, slashes and commas around them."""
    end = 0
    for match in NUMERAL.finditer(text):
        between = text[end : match.start()]
        if end and between in _BETWEEN_NUMERALS:
            yield said_as("", *_BETWEEN_NUMERALS[between])
        yield from _words(between)
        yield numeral_phrase(match)
        end = match.end()
    yield from _words(text[end:])


def _words(text: str) -> list[str]:
    words = " ".join(words_in(text, SIGNS + "/,"))
    return units(_PARTED.sub(lambda parts: parts[0].replace(" ", ""), words))


def _in_context(word: str, before: str | Phrase, after: str, is_reference: bool) -> Phrase:
    """The phrase for a word, by its neighbours."""
    if word == "a" and after in SCALES:
        return said_as("one", "one", "a")._replace(kind="number_word")
    if word in ("a", "one") and after in ("half", "quarter"):
        return said_as("a", "a", "one")
    if word == "and" and before in SCALES and after in NUMBER_WORDS - SCALES:
        return said_as("", "", "and")
    if word in ("double", "triple") and after in (*DIGITS, "oh", "o"):
        return said_as(word, word, after if word == "double" else f"{after} {after}")
    if word in _AFTER_DEGREES and before in ("°", "degrees"):
        return said_as(word, word, *_AFTER_DEGREES[word].split("|"))
    if word in _UNITS_AFTER_A_NUMBER and (isinstance(before, Phrase) or before in NUMBER_WORDS or before == "/"):
        return _unit(word, _UNITS_AFTER_A_NUMBER[word])
    if word.endswith("'s") and word != "let's":
        return _with_s(word, after, is_reference)
    return _alone(word)


def _with_s(word: str, after: str, is_reference: bool) -> Phrase:
    """A reference says which was meant, so its "dog's bone" is no "dog is bone". A transcript may contract any "is"."""
    stem = _american(word.removesuffix("'s"))
    contracted = (f"{stem} is", f"{stem} has")
    if _NO_POSSESSIVES.fullmatch(stem):
        return said_as(word, *contracted)
    if is_reference and not _NEVER_POSSESSED.fullmatch(after):
        return said_as(word, f"{stem}'s")
    return said_as(word, f"{stem}'s", *contracted)


@lru_cache(maxsize=2**16)
def _alone(word: str) -> Phrase:
    """The phrase for a word whose neighbours make no difference."""
    written = _ALIASES.get(word) or _american(word)
    if word == "/":
        return _SLASH
    if word in _SIGNS:
        ways = _SIGNS[word].split("|")
        return said_as(ways[0], *ways)
    if word in _OTHER_WAYS:
        return said_as(written, *_OTHER_WAYS[word].split("|"))
    if word in _UNITS:
        return _unit(word, _UNITS[word])
    if word in NUMBER_WORDS:
        return said_as(word)._replace(kind="number_word")
    if is_filler(word):
        return said_as(written, "", written)
    if word.endswith("'d"):
        stem = word.removesuffix("'d")
        verbs = ["would", "had", "did"] if stem in ("how", "what", "when", "where", "why") else ["would", "had"]
        return said_as(written, *(f"{stem} {verb}" for verb in verbs))
    if not word.isascii():
        return plain_phrase(word)
    return said_as(written, _expanded(written))


def _unit(abbreviation: str, names: str) -> Phrase:
    singulars = names.split("|")
    ways = [abbreviation, *singulars, *(name + "s" for name in singulars)]
    return phrase_of(abbreviation, (tied(reading(way), Bond.WHOLE) for way in ways))  # so that 5 lb is no £5


def _expanded(word: str) -> str:
    """A contraction or a title in full."""
    if word not in _NO_ABBREVIATIONS:
        for pattern, replacement in _WHISPER.replacers.items():
            word = re.sub(pattern, replacement, word)
    return word


def _american(word: str) -> str:
    spelling: str = _WHISPER.standardize_spellings.mapping.get(word, word)
    return spelling if spelling.isalpha() else word  # the table has an entry with a stray HTML tag
