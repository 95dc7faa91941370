import numpy as np
import pytest
import soundfile
import soxr

from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.copies import Screen, admitted
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.utterance import Utterance

pytestmark = pytest.mark.corpus

CONVERSIONS = {
    "quiet.wav": lambda path, audio: soundfile.write(path, audio / 20, 16_000),
    "clipped.wav": lambda path, audio: soundfile.write(path, np.clip(1.5 * audio / abs(audio).max(), -1, 1), 16_000),
    "padded.wav": lambda path, audio: soundfile.write(path, np.pad(audio, (1105, 9000)), 16_000),
    "resampled.flac": lambda path, audio: soundfile.write(path, soxr.resample(audio, 16_000, 44_100), 44_100),
    "telephone.wav": lambda path, audio: soundfile.write(path, soxr.resample(audio, 16_000, 8000), 8000, "ULAW"),
    "gsm.wav": lambda path, audio: soundfile.write(path, soxr.resample(audio, 16_000, 8000), 8000, "GSM610"),
    "coded.mp3": lambda path, audio: soundfile.write(path, audio, 16_000),
    "vorbis.ogg": lambda path, audio: soundfile.write(path, audio, 16_000),
    "opus.ogg": lambda path, audio: soundfile.write(path, audio, 16_000, "OPUS"),
}


@pytest.fixture(scope="module")
def speech(librispeech):
    return Checker(1, skip_bad=False).check(read_corpus(librispeech)[::4])


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_converted_copy_is_traced_to_its_original(speech, tmp_path, name):
    for original in speech[::60]:
        CONVERSIONS[name](tmp_path / name, soundfile.read(original.path)[0])
        (copy,) = Checker(1, skip_bad=False).check([Utterance("new", tmp_path / name)])
        screen = Screen.of(speech, "trained it")
        assert not screen.admits(copy) and f"new, for one, is a copy of {original.id}." in screen.notes()[0]


def test_other_recordings_of_the_same_readers_are_admitted(speech):
    screen = Screen.of(speech[::2], "trained it")
    assert admitted(speech[1::2], [screen]) == speech[1::2] and not screen.notes()


def test_the_spectral_hash_that_checkpoints_hold_never_changes(speech):
    samples = soundfile.read(speech[0].path)[0]
    angles = np.outer(np.arange(128, 193), np.arange(len(samples))) * 2 * np.pi / 8192
    rising = np.diff(abs(np.exp(-1j * angles) @ samples)) > 0
    assert speech[0].spectral_hash[:16] == np.packbits(rising).tobytes().hex() and len(speech[0].spectral_hash) == 128
