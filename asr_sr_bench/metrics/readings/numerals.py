"""The ways to say an English numeral. The first of each list is the usual one."""

import re

from asr_sr_bench.metrics.readings.phrases import Bond, Phrase, Reading, Word, phrase_of, reading, tied

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TEENS = ("ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_SMALL = DIGITS + _TEENS
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_IRREGULAR = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_ORDINALS = {word: re.sub("y$", "ie", word) + "th" for word in (*_SMALL, *TENS, *_SCALES.values())} | _IRREGULAR
SCALES = frozenset(_SCALES.values())
NUMBER_WORDS = frozenset({*_ORDINALS, *_ORDINALS.values()})
_CURRENCIES = {"$": Bond.DOLLAR, "£": Bond.POUND, "€": Bond.EURO}
_MOST_DIGITS = 15
_ZERO = Word("zero", Bond.WHOLE, ("oh", "o", "nought"))
_OH = Word("oh", Bond.WHOLE, ("zero", "o"))

_AMOUNT = r"(?P<whole>[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+|(?<![\w.])(?=\.[0-9]))(?:\.(?P<decimals>[0-9]+))?"
NUMERAL = re.compile(
    r"(?P<hour>[0-9]{1,2})(?::|\.(?=[0-5][0-9] ?[ap]\.?m\b))(?P<minute>[0-5][0-9])(?![0-9])"
    r"|(?<![0-9/.,])(?P<above>[1-9])/(?P<below>10|[2-9])(?![0-9/])"
    rf"|(?P<currency>[$£€])?{_AMOUNT}(?(currency)(?: (?P<scale>{'|'.join(_SCALES.values())})\b)?"
    r"|(?P<suffix>(?:st|nd|rd|th|'?s)\b)?)"
)
_MONTH = (
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
_AFTER_MONTH = re.compile(rf"\b({_MONTH})\.? $")
_DIGIT_STRING = re.compile(r"[0-9](?:-?[0-9]){6,}")
_CONTEXT = 16


def numeral_phrase(match: re.Match[str]) -> Phrase:
    """The phrase for a match of `NUMERAL`."""
    before = match.string[max(0, match.start() - _CONTEXT) : match.start()]
    if match["hour"]:
        readings = _time(match["hour"], match["minute"])
    elif match["above"]:
        readings = _fraction(int(match["above"]), int(match["below"]), mixed=bool(re.search("[0-9] +$", before)))
    elif match["currency"]:
        readings = _money(match["currency"], match["whole"], match["decimals"], match["scale"])
    elif match["suffix"]:
        readings = [_inflected(words, match["suffix"]) for words in _integer(match["whole"])]
    else:
        readings = _amount(match["whole"], match["decimals"])
        if re.fullmatch("[0-3]?[0-9]", match[0]) and _AFTER_MONTH.search(before):
            readings.append(_inflected(_cardinal(int(match[0])), "th"))
        if _continues_digits(match, before):
            readings.append(tied(_digits(match[0]), Bond.WHOLE | Bond.APART))
    return phrase_of(" ".join(word.text for word in readings[0]), readings, "numeral")


def _continues_digits(match: re.Match[str], before: str) -> bool:
    """Whether it is a later group of a long string such as 555-1234, whose hyphens part no amounts."""
    earlier = re.search("[0-9][0-9-]*-$", before)
    if not earlier or not match[0].isdigit():
        return False
    return bool(_DIGIT_STRING.match(earlier[0] + match.string[match.start() : match.start() + _CONTEXT]))


def _whole(*parts: Reading) -> Reading:
    """The words of one number."""
    first, *rest = (word for part in parts for word in part)
    return (first._replace(bond=Bond.ANY), *(word._replace(bond=Bond.WHOLE) for word in rest))


def _cardinal(number: int) -> Reading:
    if number < 20:
        return reading(_SMALL[number])
    if number < 100:
        head, rest = reading(TENS[number // 10 - 2]), number % 10
    else:
        scale = next(scale for scale in _SCALES if number >= scale)
        head, rest = _cardinal(number // scale) + reading(_SCALES[scale]), number % scale
    return _whole(head, _cardinal(rest) if rest else ())


def _digits(digits: str) -> Reading:
    return _whole(tuple(_ZERO if digit == "0" else Word(DIGITS[int(digit)]) for digit in digits))


def _last_pair(number: int) -> Reading:
    """The end of a year or a time: "oh five", "thirty"."""
    return _cardinal(number) if number >= 10 else (_OH._replace(bond=Bond.ANY), Word(DIGITS[number], Bond.WHOLE))


def _integer(written: str) -> list[Reading]:
    digits = written.replace(",", "")
    if digits == "0":
        return [_cardinal(0), reading("nought")]
    if len(digits) > _MOST_DIGITS:
        return [_digits(digits)]
    number = int(digits)
    if digits.startswith("0"):
        return [_digits(digits), _cardinal(number)] if len(digits) == 2 else [_digits(digits)]
    readings = [_cardinal(number)]
    hundreds, rest = divmod(number, 100)
    if 10 < hundreds < 100 and hundreds % 10:
        readings.append(_whole(_cardinal(hundreds), reading("hundred"), _cardinal(rest) if rest else ()))
    if "," in written:
        return readings
    if 0 < hundreds < 100 and rest:
        readings.append(_whole(_cardinal(hundreds), _last_pair(rest)))
    if 1100 <= number < 2000 or 2010 <= number < 2100:
        readings.reverse()  # a year
    return [*readings, _digits(digits)]


def _amount(whole: str, decimals: str | None) -> list[Reading]:
    if not decimals:
        return _integer(whole)
    if whole.strip("0,"):
        heads = [_cardinal_or_digits(whole), *_integer(whole)]
    elif whole:
        heads = [(_ZERO,), ()]
    else:
        heads = [(), (_ZERO,)]
    tails = [_digits(decimals)]
    if len(decimals) == 2 and decimals[0] != "0":
        tails.append(_cardinal(int(decimals)))
    readings = [_whole(head, reading("point"), tail) for head in heads for tail in tails]
    if decimals == "5" and whole.strip("0,"):
        readings.append(heads[0] + reading("and a half"))
    return readings


def _cardinal_or_digits(whole: str) -> Reading:
    """The reading of a numeral that is no year."""
    digits = whole.replace(",", "")
    return _digits(digits) if len(digits) > _MOST_DIGITS or digits.startswith("0") else _cardinal(int(digits))


def _inflected(words: Reading, suffix: str) -> Reading:
    """The ordinal, or the plural."""
    last = words[-1].text
    if suffix in ("s", "'s"):
        text = re.sub("y$", "ie", last) + ("es" if last == "six" else "s")
    else:
        text = _ORDINALS.get(last, last + "th")
    return (*words[:-1], Word(text, words[-1].bond))


def _time(hour: str, minute: str) -> list[Reading]:
    endings = [(), reading("o'clock")]
    if int(minute):
        endings = [tied(_last_pair(int(minute)), Bond.APART)]
    elif int(hour) > 12 or hour.startswith("0"):
        endings.append(tied(reading("hundred"), Bond.APART))
    return [hours + ending for hours in _integer(hour) for ending in endings]


def _fraction(above: int, below: int, mixed: bool) -> list[Reading]:
    """The readings of a fraction. A `mixed` one follows a whole number."""
    top, bottom = _cardinal(above), _cardinal(below)
    literal = [top + reading(between) + tied(bottom, Bond.SLASH) for between in ("", "over", "out of", "slash")]
    if above >= below:
        return literal
    names = {2: ["half"], 4: ["quarter", "fourth"]}.get(below, [_ORDINALS[_SMALL[below]]])
    counts = [DIGITS[above]]
    if above == 1:
        counts = ["a", "one"] if below in (2, 4) else ["one", "a", "an"]
    parts = [(Word(name + "s" if above > 1 else name, Bond.SLASH),) for name in names]
    readings = [reading(count) + part for count in counts for part in parts]
    if mixed:
        return [reading("and") + words for words in readings] + readings
    if below == 2:
        readings.append(reading("half"))
    return readings + literal


def _money(sign: str, whole: str, decimals: str | None, scale: str | None) -> list[Reading]:
    """Readings such as "two dollars fifty cents" for $2.50, and "two point five million dollars" for $2.5 million."""
    bond = _CURRENCIES[sign]
    names = [(Word(f"{bond.name}{plural}".lower(), bond),) for plural in ("s", "")]
    plain = [amount + reading(scale or "") + name for amount in _amount(whole, decimals) for name in names]
    if scale or (decimals and len(decimals) != 2):
        return plain
    main = [amount + name for amount in _integer(whole or "0") for name in names]
    if whole == "1":
        main = [reading("one") + names[1], reading("a") + names[1]]
    if not decimals or decimals == "00":
        return main + plain
    cents = _cardinal(int(decimals))
    coins = ["cent", "cents"] if decimals == "01" else ["cents", "cent"]
    if sign == "£":
        coins = ["pence", "p", "penny"]
    if not whole.strip("0,"):
        return [cents + tied(reading(coin), bond) for coin in coins] + plain
    change = [reading(link) + tied(cents, bond) + reading(coin) for link in ("", "and") for coin in (*coins, "")]
    bare = _cardinal_or_digits(whole) + tied(_last_pair(int(decimals)), bond)
    return [words + ending for words in main for ending in change] + [bare] + plain
