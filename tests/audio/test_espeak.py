from concurrent.futures import ThreadPoolExecutor

import pytest
import torchaudio.functional

from asr_sr_bench.audio.espeak import phonemize, speak
from asr_sr_bench.errors import UserError

TEXT = "We were all away in May."


@pytest.mark.parametrize("voice", ["en-us", "en-gb+f3", "en-us+whisper", "en-us+klatt"])
def test_speech_does_not_depend_on_earlier_calls(voice):
    first = speak(TEXT, voice)
    speak("Something else entirely!", "en-us+f5", pitch=90, rate=300)
    phonemize("And this.")
    with ThreadPoolExecutor(2) as pool:
        assert all(again.equal(first) for again in pool.map(lambda _: speak(TEXT, voice), range(2)))


def test_rate_and_pitch_take_effect():
    assert len(speak(TEXT, rate=100)) / len(speak(TEXT, rate=200)) == pytest.approx(2, rel=0.2)
    low, high = (torchaudio.functional.detect_pitch_frequency(speak(TEXT, pitch=p), 16_000).median() for p in (45, 95))
    assert high > 1.3 * low


def test_phonemes_keep_stress_and_punctuation():
    assert phonemize("Hello, world!") == "həlˈoʊ, wˈɜːld!"
    assert phonemize("Hello, world!", "en-gb") == "həlˈəʊ, wˈɜːld!"
    assert phonemize("") == ""


def test_marks_inside_numbers_and_after_titles_are_not_punctuation():
    assert phonemize("Mr. Lee has 3.5 or 1,000.") == phonemize("Mister Lee has 3.5 or 1000") + "."
    assert "pɔɪnt" in phonemize("3.5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"voice": "nowhere"}, "no voice"),
        ({"voice": "en-us+nobody"}, "no voice"),
        ({"pitch": 101}, "pitch"),
        ({"rate": 10}, "rate"),
        ({"text": " "}, "nothing to say"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        speak(**{"text": TEXT} | options)
