import random

import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_sr_bench.metrics.text import character_errors, inserted_words, normalise, says, word_errors
from asr_sr_bench.metrics.words import lost_words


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
        ("<5 mg", ">5 mg", "de"),
        ("≤5", "5", "fr"),
        ("10²", "10 2", "de"),
    ],
)
def test_normalising_never_merges_what_differs(one, other, language):
    assert normalise(one, language) != normalise(other, language)
    assert not says(one, other, language)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("i am sure he will not", "I'm sure he won't"),
        ("so um we left", "So we left."),
        ("uh well er hmm mm yes", "Well, umm, yes."),
        ("he has left and he is late", "He's left and he's late."),
        ("she had said she would", "She'd said she'd."),
        ("where did you go", "Where'd you go?"),
        ("we cannot and shall not", "We can't and shan't."),
        ("let us say we are going to", "Let's say we're gonna"),
        ("john is not here", "John's not here."),
        ("the neighbour's dog", "The neighbor's dog"),
        ("professor lee of saint john street", "Prof. Lee of St. John St."),
        ("five, mm, six", "five six"),
    ],
)
def test_house_style_costs_nothing_either_way(one, other):
    assert word_errors(one, other)[0] == word_errors(other, one)[0] == 0
    assert character_errors(one, other)[0] == character_errors(other, one)[0] == 0


@pytest.mark.parametrize(
    ("reference", "transcript", "errors"),
    [
        ("to err is human", "to is human", 1),
        ("go to the ER now", "go to the now", 1),
        ("a 5 mm gap", "a 5 gap", 1),
        ("five mm", "five", 1),
        ("he is done", "he has done", 1),
        ("she would run", "she had run", 1),
        ("I can't", "I can", 1),
        ("the dog's bone", "the dog is bone", 2),
        ("the dog's bone", "the dogs bone", 1),
        ("we're here", "were here", 2),
        ("we'll see", "well see", 2),
        ("the cause of it", "the because of it", 1),
        ("uh-huh", "uh-uh", 1),
        ("pay (in cash) now", "pay now", 2),
        ("pay now", "pay [all of it] now", 3),
        ("pay now", "pay <unk> now", 1),
        ("um", "so", 1),
    ],
)
def test_a_true_error_is_never_free(reference, transcript, errors):
    assert word_errors(reference, transcript)[0] == errors


def test_a_transcript_may_contract_any_is_that_the_reference_has():
    assert word_errors("the dog is barking", "The dog's barking.") == (0, 4)


@pytest.mark.parametrize(
    ("reference", "transcript", "expected"),
    [
        ("it 's what we do n't know", "It's what we don't know.", (0, 7)),
        ("we ca n't <sil> say the(2) {NOISE} word", "We can't say the word.", (0, 6)),
        ("so (%HESITATION) we left", "So we left.", (0, 3)),
        ("so (%HESITATION) we left", "so uh we %HESITATION left", (0, 3)),
        ("we (le-) left", "we left", (0, 2)),
        ("it is {a / b} now", "it is a now", (0, 4)),
        ("it is {a / b} now", "it is b now", (0, 4)),
        ("it is {a / b} now", "it is c now", (1, 4)),
        ("it is {a / b} now", "it is a b now", (1, 4)),
        ("{ what are / what're / whatcha } you { well / @ } doing", "whatcha you doing", (0, 3)),
    ],
)
def test_a_corpus_s_conventions_are_followed(reference, transcript, expected):
    assert word_errors(reference, transcript) == expected


@pytest.mark.parametrize(
    ("one", "other", "language"),
    [
        ("ශ්\u200dරී", "ශ්රී", "si"),
        ("ශ්\u200dරී", "ශ්රී", "en"),
        ("क्\u200cष", "क्ष", "hi"),
        ("می\u200cخواهم", "میخواهم", "fa"),
        ("كت\u0640اب\u200f", "كتاب", "ar"),
        ("\ufeffZu\u00adcker\u2060brot", "Zuckerbrot", "de"),
    ],
)
def test_an_invisible_character_splits_no_word(one, other, language):
    assert word_errors(one, other, language) == word_errors(other, one, language) == (0, 1)


def test_a_non_joiner_may_also_be_typed_as_a_space():
    assert says("می\u200cخواهم", "می خواهم", "fa")


@pytest.mark.parametrize("language", ["en", "de"])
@pytest.mark.parametrize("mark", ["[BLANK_AUDIO]", " [ Silence ]", "<|nospeech|>", "(soft music)", "*noise*", "♪"])
def test_a_mark_for_no_speech_is_no_invented_word(mark, language):
    assert inserted_words("", mark, language) == inserted_words("go on", f"go {mark} on", language) == 0


@pytest.mark.parametrize(("transcript", "words"), [("Hmm.", 1), ("silence", 1), ("(no)", 1), ("[thank you]", 2)])
def test_any_other_word_is_invented_where_nobody_speaks(transcript, words):
    assert inserted_words("", transcript) == inserted_words("[noise]", transcript) == words


def test_a_generated_test_loses_no_word_to_house_style():
    assert lost_words("Um, take 50 mg, we're gonna wait.", "Bake fifty milligrams, we are going to wait.") == {"take"}


PIECES = [
    "it's",
    "dog's",
    "she'd",
    "won't",
    "um",
    "1905",
    "$2.50",
    "120",
    "mg",
    "a",
    "hundred",
    "and",
    "five",
    "<",
    "7:05",
]
TEXTS = st.lists(st.sampled_from([*PIECES, "red", "{a / b c}", "[noise]"]), max_size=8).map(" ".join)


@settings(derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_the_reference_alone_decides_its_length_and_silence_misses_all_of_it(reference, transcript):
    reference = f"say {reference}"
    for count in (word_errors, character_errors):
        errors, length = count(reference, "")
        assert errors == length == count(reference, transcript)[1]


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("a0159$,.:/-' st%<(){}"))
def test_any_text_can_be_scored_against_any_other(text):
    assert word_errors(text, text[::-1])[0] >= 0
    assert "{" in text or "(" in text or says(text, text)


def test_a_long_call_has_only_the_errors_that_its_plain_spelling_has():
    draw = random.Random(0)
    plain = [f"{first}{second}" for first in ("ba", "ko", "ri", "tu") for second in ("len", "mor", "sip", "dax")]
    styles = [("i am", "I'm"), ("fifty milligrams", "50 mg"), ("nineteen oh five", "1905"), ("", "um")]
    said, heard, styled = [], [], []
    for _ in range(400):
        words = draw.choices(plain, k=8)
        misheard = [word if draw.random() < 0.9 else "wrong" for word in words]
        spoken, written = draw.choice(styles)
        said += [*words, spoken]
        heard += [*misheard, spoken]
        styled += [*misheard, written]
    expected = jiwer.process_words(" ".join(said), " ".join(heard))
    errors = expected.substitutions + expected.deletions + expected.insertions
    assert word_errors(" ".join(said), " ".join(styled)) == (errors, len(expected.references[0]))
