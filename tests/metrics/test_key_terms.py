"""Key terms, numbers and the kinds of word error, against counts made by reading the texts, and against jiwer."""

import random
from collections import Counter

import jiwer
import pytest

from asr_sr_bench.metrics.alignment import confused_words
from asr_sr_bench.metrics.key_terms import hear_numbers, hear_terms
from asr_sr_bench.metrics.readings import alignment
from asr_sr_bench.metrics.text import word_edits, word_errors

WORDS = "take the tablet with water before you sleep and call us if it hurts".split()  # noqa: SIM905


def counts(hearing):
    return len(hearing.said), len(hearing.missed), len(hearing.false)


@pytest.mark.parametrize(
    ("terms", "said", "heard", "expected"),
    [
        ("Warfarin", "Stop the WARFARIN.", "stop the warfarin", (1, 0, 0)),
        ("warfarin", "stop the warfarin", "stop the war for in", (1, 1, 0)),
        ("warfarin", "stop the warfarin", "", (1, 1, 0)),
        ("warfarin", "warfarin is warfarin", "warfarin is worrying", (2, 1, 0)),
        ("warfarin", "it is worrying", "it is warfarin", (0, 0, 1)),
        ("warfarin", "stop warfarin", "stop warfarin warfarin warfarin", (1, 0, 2)),
        ("warfarin", "the warfarin", "warfarin then", (1, 0, 0)),
        (
            "warfarin|aspirin",
            "stop the warfarin and start the aspirin",
            "stop the aspirin and start the warfarin",
            (2, 2, 2),
        ),
        ("pain", "a painful painkiller", "a painful pain killer", (0, 0, 1)),
        ("blood pressure", "high blood-pressure", "hi blood, um, pressure", (1, 0, 0)),
        ("blood pressure", "high blood pressure", "high blood and pressure", (1, 1, 0)),
        ("insulin|insulin glargine", "insulin glargine", "insulin large", (2, 1, 0)),
        ("50 mg", "take fifty milligrams", "Take 50mg.", (1, 0, 0)),
        ("fifty milligrams|50 mg", "take 50 mg", "take fifty milligram", (1, 0, 0)),
        ("50 mg", "take 50 mg", "take 50 mcg", (1, 1, 0)),
        ("50 mg", "take fifty milligrams", "take one hundred and fifty milligrams", (1, 1, 0)),
        ("50 mg", "take 150 mg", "take fifty milligrams", (0, 0, 1)),
        ("5 mg", "take point five milligrams", "take 5 mg", (0, 0, 1)),
        ("type 2", "type 2, 500 mg", "type two five hundred milligrams", (1, 0, 0)),
        ("B12|COVID-19", "b twelve for covid nineteen", "B-12 for COVID 19", (2, 0, 0)),
        ("ER", "go to the ER, er, now", "go to the ER now", (1, 0, 0)),
        ("anaemia|do not", "don't fear anemia", "do not fear anaemia", (2, 0, 0)),
    ],
)
def test_terms_are_found_by_what_they_say_and_in_their_places(terms, said, heard, expected):
    assert counts(hear_terms(terms.split("|"), said, heard)) == expected


@pytest.mark.parametrize(
    ("said", "heard", "expected"),
    [
        ("1,500 mg for 3 days", "fifteen hundred milligrams for three days", (2, 0, 0)),
        ("one hundred and fifty", "150", (1, 0, 0)),
        ("take 50", "take 15", (1, 1, 1)),
        ("take twenty now", "take twenty five now", (1, 1, 1)),
        ("take one hundred fifty", "take fifty", (1, 1, 1)),
        ("take point five", "take 5", (1, 1, 1)),
        ("take one and a half", "take one", (1, 1, 1)),
        ("take one and a half", "take 1.5", (1, 0, 0)),
        ("it is -5", "it is 5", (1, 1, 1)),
        ("100 20 mg", "120 mg", (1, 1, 1)),
        ("call 555-1234", "call five five five one two three four", (1, 0, 0)),
        ("in nineteen oh five", "in 1905", (1, 0, 0)),
        ("it costs $2.50", "it costs two dollars fifty", (1, 0, 0)),
        ("take two", "take to", (1, 1, 0)),
        ("go for it", "go 4 it", (0, 0, 1)),
        ("take 2 tablets", "bake two tables", (1, 0, 0)),
    ],
)
def test_a_number_is_heard_whole_or_not_at_all(said, heard, expected):
    assert counts(hear_numbers(said, heard)) == expected


def test_other_languages_have_terms_and_numerals():
    assert counts(hear_terms(["Übelkeit"], "Übelkeit und Fieber", "übelkeit und Biber", "de")) == (1, 0, 0)
    assert counts(hear_terms(["头痛"], "我头痛也头痛", "我头痛也偷懒", "zh")) == (2, 1, 0)
    assert counts(hear_numbers("2,5 mg an 3 Tagen", "25 mg an 3 Tagen", "de")) == (2, 1, 1)


def spoiled(words, generator, share):
    heard = []
    for word in words:
        wrong = [[], [generator.choice(WORDS)], [word, generator.choice(WORDS)]]
        heard += generator.choice(wrong) if generator.random() < share else [word]
    return heard


@pytest.mark.parametrize(("length", "share"), [(1, 0.9), (12, 0.4), (80, 0.3), (900, 0.6)])
def test_the_kinds_of_error_and_the_confusions_are_jiwers(length, share):
    generator = random.Random(length)
    for _ in range(10):
        words = generator.choices(WORDS, k=length)
        said, heard = " ".join(words), " ".join(spoiled(words, generator, share))
        theirs = jiwer.process_words(said, heard)
        assert word_edits(said, heard) == (theirs.substitutions, theirs.deletions, theirs.insertions)
        pairs = confused_words(said, heard)
        kinds = Counter((bool(ours), bool(other)) for ours, other in pairs)
        assert (kinds[True, True], kinds[True, False], kinds[False, True]) == word_edits(said, heard)
        assert Counter(words) - Counter(p[0] for p in pairs) == Counter(heard.split()) - Counter(p[1] for p in pairs)


def test_a_long_transcript_is_searched_in_small_pieces_whatever_it_holds(monkeypatch):
    sizes, search = [], alignment._cheapest_edits
    monkeypatch.setattr(alignment, "_cheapest_edits", lambda a, b: sizes.append(len(a) * len(b)) or search(a, b))
    said = " ".join(f"give {dose} mg of warfarin" for dose in range(100, 300))
    heard = " ".join(f"live {dose} milligrams off warfarin" for dose in range(100, 300))
    assert word_errors(said, heard)[0] == 400
    assert counts(hear_numbers(said, heard)) == counts(hear_terms(["warfarin"], said, heard)) == (200, 0, 0)
    assert counts(hear_numbers(said, "he's gone " * 500)) == (200, 200, 0)
    assert max(sizes) < 200**2
