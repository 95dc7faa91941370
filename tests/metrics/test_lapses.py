"""Skipped passages, loops and invented text, planted in a transcript that has ordinary errors too."""

from itertools import product

import numpy as np
import pytest

from asr_sr_bench.decision import Decision, Passage
from asr_sr_bench.metrics.lapses import from_json, lapses, to_json, without_words

VOCABULARY = [
    "".join(parts) for parts in product(["bl", "dr", "fl", "gr", "pl", "sn"], "aeiou", ["mp", "sk", "lt", "x"])
]


def spoken(count, seed=0):
    """A few words are common, as in speech, so that some match by chance."""
    odds = 1 / np.arange(1, len(VOCABULARY) + 1)
    return np.random.default_rng(seed).choice(VOCABULARY, count, p=odds / odds.sum()).tolist()


def passages_of(words, error_rate, seed=0):
    """Ten words in every 4 s, with that share of them misheard, lost or doubled."""
    generator, passages = np.random.default_rng(seed), []
    for start in range(0, len(words), 10):
        heard = []
        for word in words[start : start + 10]:
            mistakes = [spoken(1, generator), [], [word, *spoken(1, generator)]]
            heard += mistakes[generator.integers(3)] if generator.random() < error_rate else [word]
        passages.append(Passage(start * 0.4, start * 0.4 + 4, " ".join(heard)))
    return passages


def decision_of(passages, has_times=True):
    return Decision(" ".join(passage.text for passage in passages), passages=tuple(passages) if has_times else ())


SAID = spoken(1000)
REFERENCE = " ".join(SAID)


@pytest.mark.parametrize("error_rate", [0, 0.1, 0.4])
def test_ordinary_errors_are_no_lapse(error_rate):
    assert lapses(REFERENCE, decision_of(passages_of(SAID, error_rate))) == []


@pytest.mark.parametrize(("error_rate", "seed"), [(0, 0), (0.1, 1), (0.2, 2), (0.3, 3)])
def test_a_skipped_minute_a_loop_and_an_invention_are_each_found_with_their_times(error_rate, seed):
    passages = passages_of(SAID, error_rate, seed)
    passages[90:90] = [Passage(360, 360, "Thank you.")]
    passages[70] = passages[70]._replace(text=passages[70].text + " and so on" * 30)
    del passages[25:40]
    skipped, loop, invented = lapses(REFERENCE, decision_of(passages))
    assert (skipped.kind, skipped.start, skipped.end) == ("skipped", 100, 160)
    assert (loop.kind, loop.start, loop.end) == ("loop", 280, 284)
    assert (skipped.words, loop.words) == pytest.approx((150, 90), abs=3)
    assert (invented.kind, invented.start, invented.text) == ("invented", 360, "thank you")


def test_without_times_a_lapse_has_its_place_in_the_reference():
    heard = [*SAID[:250], *SAID[400:800], "please like and subscribe to see more of these films", *SAID[800:]]
    skipped, invented = lapses(REFERENCE, Decision(" ".join(heard)))
    assert (skipped.kind, skipped.words, skipped.start) == ("skipped", 150, None)
    assert (invented.kind, invented.words, invented.start) == ("invented", 10, None)
    assert (skipped.share, invented.share) == pytest.approx((0.25, 0.8), abs=0.002)


@pytest.mark.parametrize(
    ("kept", "start", "end"), [(slice(10, None), 0, 40), (slice(8), 28, None), (slice(0), None, None)]
)
def test_a_transcript_may_start_late_stop_early_or_be_empty(kept, start, end):
    passages = passages_of(SAID, 0)[kept]
    (found,) = lapses(REFERENCE, decision_of(passages))
    assert (found.kind, found.words, found.start, found.end) == ("skipped", 1000 - 10 * len(passages), start, end)


def test_a_loop_in_place_of_speech_is_a_skipped_passage_too():
    heard = [*SAID[:500], *["no"] * 100, *SAID[560:]]
    found = {lapse.kind: lapse.words for lapse in lapses(REFERENCE, Decision(" ".join(heard)))}
    assert found == {"loop": 100, "skipped": 60}


def test_what_the_speaker_repeats_is_no_loop():
    text = " ".join([*SAID[:50], *["can you hear me"] * 6, *SAID[50:100]])
    assert lapses(text, Decision(text)) == []


def test_the_stored_form_reads_back_and_can_lose_its_words():
    found = lapses(REFERENCE, Decision(" ".join(SAID[:900])))
    assert from_json(to_json(found)) == found and SAID[900] in to_json(found)
    assert [(lapse.words, lapse.text) for lapse in from_json(without_words(to_json(found)))] == [(100, "")]
