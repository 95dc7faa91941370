from collections import Counter

import pytest

from asr_sr_bench.asdf.cases import Case
from asr_sr_bench.asdf.measures import Tally, count_gain, rate_gain, tally, ten_metrics
from asr_sr_bench.asdf.phonemes import count_phonemes, draw_phonemes
from tests.asdf.parts import verdict


def test_a_recogniser_fails_only_when_another_is_right():
    assert verdict("old town", "old town", "old down").cases == {"a": 2, "b": 1}
    assert verdict("old town", "old gown", "old down").cases == {"a": 0, "b": 0}
    assert verdict("old town", "old town", "old town").label is Case.SUCCESSFUL


def test_the_text_is_normalised_as_the_transcripts_are():
    assert verdict("Mr. Smith, 4 dogs!", "MISTER SMITH FOUR DOGS", "Mr Smith: four dogs.").label is Case.SUCCESSFUL


def test_house_style_is_no_failure_and_no_term():
    found = verdict("I am on 50 mg", "I'm on fifty milligrams", "um, I'm off fifty milligrams")
    assert (found.cases, found.terms) == ({"a": Case.SUCCESSFUL, "b": Case.FAILED}, ("on",))


def test_terms_are_united_over_recognisers_in_the_order_of_the_text():
    text = "the knight saw the town"
    found = verdict(text, text, "the knight saw the down", "the night saw town")
    assert found.missed == {"b": ("town",), "c": ("the", "knight")}
    assert found.terms == ("the", "knight", "town")


@pytest.mark.parametrize("heard", ["the very old town", "the town old"])
def test_an_insertion_or_reordering_fails_with_no_term(heard):
    found = verdict("the old town", "the old town", heard)
    assert (found.label, found.terms) == (Case.FAILED, ())


def test_an_error_is_no_case_and_one_answer_is_no_comparison():
    assert verdict("town", "town", None, "town").cases == {"a": 2, "c": 2}
    assert verdict("town", "town", None).label is None


def test_rates_are_given_with_and_without_indeterminable_texts():
    heard = [("x", "y", "y"), ("x", "x", "x"), ("y", "y", "y"), ("y", "z", "y")]
    counts = tally([verdict("x", *transcripts) for transcripts in heard], "corpus")
    assert (counts.failed_text_rate, counts.determinable_failed_text_rate) == (1 / 4, 1 / 2)
    assert (counts.failed_case_rate, counts.determinable_failed_case_rate) == (2 / 12, 2 / 6)


def test_errors_stay_out_of_the_denominators():
    counts = tally(
        [verdict("x", "x", "y", None), verdict("x", "x", "x", None), verdict("x", "x", None, None)], "corpus"
    )
    assert (counts.failed_text_rate, counts.failed_case_rate, counts.errors) == (1 / 2, 1 / 4, 4)


def test_the_authors_counts_give_their_rates_and_both_readings_of_the_gain():
    corpus = Tally(texts=18392, failed_texts=6239, cases=3 * 18392, failed_cases=9550)
    published = [(180, 66), (6234, 2440), (10575, 4289), (2691, 1362), (5994, 2442)]
    rounds = [Tally(texts, failed) for texts, failed in published]
    assert sum(rate_gain(corpus, counts) for counts in rounds) / 5 == pytest.approx(0.225, abs=1e-3)
    assert sum(count_gain(corpus, counts) for counts in rounds) / 5 == pytest.approx(0.340, abs=1e-3)
    assert list(ten_metrics(corpus, Tally()).values()) == [18392, 6239, 9550, 0.339, 0.173, 0, 0, 0, 0, 0]
    assert rate_gain(corpus, Tally()) is None
    assert count_gain(Tally(texts=5), Tally()) is None


def test_phonemes_stay_whole_and_unknown_terms_are_listed():
    counts = count_phonemes(
        [
            verdict("town town zzyqx", "town town zzyqx", "down town"),
            verdict("tea", "tea", "tea"),
            verdict("toy", "boy", "coy"),
        ]
    )
    assert counts.errors == Counter(T=2, AW=2, N=2)
    assert counts.rows() == [("AW", 2, 2, 1.0), ("N", 2, 2, 1.0), ("T", 2, 3, 2 / 3), ("IY", 0, 1, 0.0)]
    assert counts.unknown == ["zzyqx"]


def test_the_chart_is_drawn_when_nothing_failed(tmp_path):
    draw_phonemes(count_phonemes([verdict("tea", "tea", "tea")]), tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
