import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_sr_bench.metrics.text import character_errors, normalise, word_errors


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("  The dark-blue\tSKY, isn’t it?\n", "the dark blue sky isn't it"),
        ("Mr. and Mrs. Grey's 'colour' café", "mister and missus grey's color cafe"),
        ("4 of 1,234 on the 21st, 12th or 30th", "four of one thousand two hundred thirty four on the twenty first "
         "twelfth or thirtieth"),
        ("1905, 1900, 2004, the 1960s", "nineteen oh five nineteen hundred two thousand four the nineteen sixties"),
        ("$1, $2.50 or £3.5 million", "one dollar two dollars fifty cents or three point five million pounds"),
        ("3.14% at 7:00 or 7:05, 007", "three point one four percent at seven or seven oh five zero zero seven"),
        ("a hundred and one men and two", "one hundred one men and two"),
        ("TO DAY or to-morrow, ten per cent, day to day", "today or tomorrow ten percent day to day"),
        ("oh, one two three", "oh one two three"),
        ("[Music] (um) <laughs>", "music um laughs"),
        (r"one\xe2two", "one two"),
        ("Привет, мой नमस्ते 你好!", "привет мой नमस्ते你好"),
        ("... ♪ ❤️", ""),
    ],
)  # fmt: skip
def test_text_is_spelled_as_it_is_spoken(written, spoken):
    assert normalise(written) == spoken


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("a0159$,.:' st%"))
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


def test_a_very_long_numeral_is_read_digit_by_digit():
    assert normalise("1" * 5000).split() == ["one"] * 5000


def test_spelling_is_no_error_on_either_side():
    assert word_errors("MISTER LEE HAS FOUR GREY CATS", "Mr. Lee has 4 gray cats.") == (0, 6)
    assert word_errors("Mr. Lee has 4 gray cats.", "MISTER LEE HAS FOUR GREY CATS") == (0, 6)


def test_edits_are_counted_also_against_empty_texts():
    assert word_errors("turn on the light", "turn the night off") == (3, 4)
    assert character_errors("Kitten!", "sitting") == (3, 6)
    assert word_errors("a b", "") == (2, 2)
    assert word_errors("", "a b") == (2, 0)


@pytest.mark.parametrize(
    "reference", ["WE LEFT <COMMA> THEN CAME BACK <PERIOD>", "[noise] we left {breath} then came back ++UM++"]
)
def test_a_references_tags_are_not_words(reference):
    assert word_errors(reference, "We left, then came back.") == (0, 5)


@pytest.mark.parametrize(
    "one, other, language",
    [
        ("-5", "five", "en"),
        ("1½", "eleven two", "en"),
        ("C#", "C", "en"),
        ("2+2", "2 2", "en"),
        (".5", "5", "en"),
        ("schön", "schon", "de"),
        ("1,5", "1 5", "de"),
        ("5", "five", "de"),
        ("dr", "doctor", "fr"),
        ("-5", "5", "fr"),
    ],
)
def test_normalising_never_merges_what_differs(one, other, language):
    assert normalise(one, language) != normalise(other, language)
