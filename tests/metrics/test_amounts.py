"""One spoken number may be written in several ways, and different amounts are never equal."""

import random
from decimal import Decimal
from itertools import combinations, pairwise, product

import pytest
from num2words import num2words

from asr_sr_bench.metrics.text import character_errors, says, word_errors


def numbers(count):
    """Of every size, and often round."""
    draw = random.Random(0)
    return [draw.randrange(1, 10 ** draw.randint(1, 7)) * 10 ** draw.choice([0, 0, 1, 2, 3]) for _ in range(count)]


def assert_alike(*texts):
    assert [pair for pair in product(texts, repeat=2) if not says(*pair)] == []


def assert_all_differ(texts):
    assert [pair for pair in combinations(texts, 2) if says(*pair) or says(*pair[::-1])] == []


@pytest.mark.parametrize(
    "ways",
    [
        ("1,500 mg", "1500 mg", "fifteen hundred milligrams"),
        ("1,500mg", "1500 mg", "one thousand five hundred mg"),
        ("fifty milligrams", "50 mg"),
        ("five five five one two three four", "555-1234", "5551234", "5-5-5-1-2-3-4"),
        ("five five five twelve thirty four", "555-1234", "555 1234"),
        ("oh two oh double seven zero", "020770"),
        ("a hundred and one", "101", "one hundred one"),
        ("room one oh one", "Room 101"),
        ("seven o'clock", "7:00"),
        ("two thirty p m", "2:30 PM", "2.30 p.m.", "2:30pm"),
        ("two dollars and fifty cents", "$2.50"),
        ("two fifty", "$2.50"),
        ("a five dollar bill", "a $5 bill"),
        ("one and a half million pounds", "£1.5 million"),
        ("two and a half", "2½", "2 1/2", "2.5"),
        ("point five", "0.5", ".5"),
        ("less than five micrograms per kilogram", "<5 mcg/kg", "< 5 µg/kg"),
        ("negative five degrees celsius", "-5°C", "−5 °C"),
        ("five to ten millimetres", "5-10 mm", "5–10mm", "5 to 10 mm"),
        ("one twenty over eighty", "120/80"),
        ("may fifth", "May 5", "May 5th"),
        ("twenty thousand", "20 thousand", "20,000"),
    ],
)
def test_one_spoken_form_may_be_written_in_several_ways(ways):
    assert_alike(*ways)


def test_numerals_say_what_num2words_says():
    for number in numbers(150):
        assert_alike(num2words(number), str(number), f"{number:,}")
        assert_alike(num2words(number, to="ordinal"), num2words(number, to="ordinal_num"))
        assert_alike(num2words(-number), f"-{number}")
        assert_alike(" ".join(num2words(digit) for digit in str(number)), str(number))


def test_years_decimals_money_and_times_say_what_num2words_says():
    draw = random.Random(0)
    for _ in range(100):
        year, hour, minute = draw.randrange(1000, 2100), draw.randint(1, 12), draw.randrange(10, 60)
        amount = Decimal(f"{draw.randrange(3000)}.{draw.randrange(10)}{draw.randint(1, 9)}")
        assert_alike(num2words(year, to="year"), str(year))
        assert_alike(num2words(amount), str(amount))
        assert_alike(f"{num2words(hour)} {num2words(minute)}", f"{hour}:{minute}")
        assert_alike(num2words(amount + 1, to="currency", currency="USD"), f"${amount + 1}")


@pytest.mark.parametrize(
    "amounts",
    [
        ("<5 mg", ">5 mg", "5 mg", "≤5 mg", ">=5 mg", "~5 mg", "-5 mg", "±5 mg", ".5 mg", "5 mcg", "5 g", "5 ml", "5%"),
        ("100 20 mg tablets", "120 mg tablets", "100 and 20 mg tablets"),
        ("one 20 mg tablet", "120 mg tablet"),
        ("one hundred 20 mg tablets", "120 mg tablets"),
        ("100 twenty mg tablets", "120 mg tablets"),
        ("100, um, 20", "120"),
        ("100 [noise] 20", "120"),
        ("2.50", "250", "2:50", "$2.50", "$250", "2/50", "25.0", "£2.50"),
        ("£5", "5 lb", "$5", "5"),
        ("$0.50", "€0.50", "50"),
        ("$5 $10", "$5.10", "$510"),
        ("3/4", "3-4", "34", "3.4", "3^4", "3*4", "3 4th"),
        ("20 1st", "21st", "21"),
        ("1000-200", "1200"),
        ("1.2.3", "1.23", "12.3"),
        ("10²", "102", "10 2", "10⁻²"),
        ("take <5 or >9", "take 9"),
    ],
)
def test_different_amounts_are_never_equal(amounts):
    assert_all_differ(amounts)


def test_a_number_is_no_other_number_written_or_spoken():
    drawn = sorted({*numbers(100), *range(0, 130, 5), 1005, 1050, 1500, 2005, 2050})
    for one, other in [*pairwise(drawn), *((number, 10 * number) for number in drawn[1:])]:
        assert_all_differ([str(one), str(other)])
        assert_all_differ([num2words(one), f"{other:,}"])


def test_no_two_ways_to_cut_a_string_of_digits_are_equal():
    draw = random.Random(0)
    for digits in ["5555", "1111", *("".join(draw.choices("112359", k=4)) for _ in range(15))]:
        cuts = product(["", " "], repeat=3)
        assert_all_differ(["".join(map(str.__add__, digits, [*gaps, ""])) for gaps in cuts])


def test_two_numerals_are_never_their_sum():
    for number in numbers(100):
        for size in (10, 100, 1000):
            if number > size and number % size:
                assert_all_differ([f"{number - number % size} {number % size}", str(number)])


@pytest.mark.parametrize("reference", ["one hundred twenty five", "125"])
@pytest.mark.parametrize("transcript", ["one hundred twenty six", "126"])
def test_a_wrong_digit_costs_one_word_in_any_style(reference, transcript):
    assert word_errors(reference, transcript)[0] == 1


def test_amounts_that_sound_alike_also_differ_in_characters():
    assert character_errors("100 20", "120")[0] == 1
