"""A text as a list of phrases, each with the ways to say it."""

from collections.abc import Iterable
from enum import IntFlag
from typing import Literal, NamedTuple


class Bond(IntFlag):
    """How a word of a number is tied to the word before it.

    "120" and "100 20" may both be said "one hundred twenty". The bond of "twenty" tells them apart.
    """

    WHOLE = 1
    APART = 2
    SLASH = 4
    DOLLAR = 8
    POUND = 16
    EURO = 32
    ANY = WHOLE | APART | SLASH | DOLLAR | POUND | EURO


MARKS: dict[int, str] = {Bond.APART: ",", Bond.SLASH: "/", Bond.DOLLAR: "$", Bond.POUND: "£", Bond.EURO: "€"}
"""How a bond is shown, where it is all that two words differ by."""


class Word(NamedTuple):
    """One spoken word.

    Attributes:
        also: other words that it stands for, as a written 0 does for "oh".
    """

    text: str
    bond: int = Bond.ANY
    also: tuple[str, ...] = ()

    def matches(self, other: "Word") -> bool:
        alike = self.text == other.text or self.text in other.also or other.text in self.also
        return alike and bool(int(self.bond) & int(other.bond))


Reading = tuple[Word, ...]
Kind = Literal["word", "number_word", "numeral"]


class Phrase(NamedTuple):
    """A word, a numeral or a sign, and the ways to say it.

    Attributes:
        written: its one normalised spelling.
        readings: the shortest comes first. It is empty if the phrase may go unsaid.
    """

    written: str
    readings: tuple[Reading, ...]
    kind: Kind = "word"

    @property
    def optional(self) -> bool:
        return not self.readings[0]


def reading(words: str) -> Reading:
    """The reading that consists of these words."""
    return tuple(map(Word, words.split()))


def phrase_of(written: str, readings: Iterable[Reading], kind: Kind = "word") -> Phrase:
    """A phrase with these readings, each once and the shortest first."""
    return Phrase(written, tuple(sorted(dict.fromkeys(readings), key=len)), kind)


def said_as(written: str, *ways: str) -> Phrase:
    """A phrase that is said in any of these ways, or else as it is written."""
    return phrase_of(written, map(reading, ways or [written]))


def tied(words: Reading, bond: Bond) -> Reading:
    """The reading with this bond on its first word, unless that has one."""
    if not words or words[0].bond != Bond.ANY:
        return words
    return (words[0]._replace(bond=bond), *words[1:])
