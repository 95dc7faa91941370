"""PESQ and STOI at the lengths and contents that their libraries cannot take."""

import numpy as np
import pesq as library
import pytest

from asr_sr_bench.audio.espeak import speak
from asr_sr_bench.metrics.perceptual import Listening, pesq, stoi


def noisy(clean):
    return clean + np.random.default_rng(0).normal(0, 0.001, len(clean)).astype(np.float32)


@pytest.fixture(scope="module")
def sentence():
    return speak("A plain sentence is long enough to be measured.").numpy()


def test_more_bursts_of_speech_than_pesq_can_hold_score_as_a_few_of_them_do(sentence, capfd):
    burst = np.concatenate([sentence[4000:8800], np.zeros(4000, np.float32)])
    few, many = np.tile(burst, 20), np.tile(burst, 70)
    expected = library.pesq(16000, few, noisy(few), "wb")
    assert Listening(many, noisy(many)).result()["pesq"] == pytest.approx(expected, abs=0.05)
    assert "fault" not in capfd.readouterr().err.lower()


def test_three_minutes_get_the_mean_of_their_parts(sentence):
    part = np.tile(np.concatenate([sentence, np.zeros(8000, np.float32)]), 4)
    repeats = 90 * 16000 // len(part) + 1
    clean, perturbed = (
        np.tile(part, 2 * repeats),
        np.concatenate([np.tile(part, repeats), np.tile(noisy(part), repeats)]),
    )
    low, high = (library.pesq(16000, part, other, "wb") for other in (noisy(part), part))
    assert low + 0.2 * (high - low) < Listening(clean, perturbed).result()["pesq"] < low + 0.7 * (high - low)


def test_a_long_clip_that_pesq_can_hold_is_measured_whole(sentence):
    clean = np.resize(sentence, 22 * 16000)
    assert pesq(clean, noisy(clean)) == library.pesq(16000, clean, noisy(clean), "wb")


@pytest.mark.parametrize("place", [5000, -1])
def test_audio_that_is_not_finite_has_no_measure(sentence, place):
    broken = sentence.copy()
    broken[place] = np.nan
    assert pesq(sentence, broken) is stoi(sentence, broken) is stoi(broken, sentence) is None


def test_an_offset_is_silence_and_stoi_needs_equal_lengths(sentence):
    offset = np.full(16000, 0.1, np.float32)
    assert pesq(offset, noisy(offset)) is stoi(offset, noisy(offset)) is stoi(sentence, sentence[:-100]) is None
