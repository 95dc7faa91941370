import copy

import pytest
import soundfile
import torch
from pocketsphinx import Decoder

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.models.sphinx import Sphinx
from tests.toys import noise


def test_a_copied_model_takes_the_shortest_clip():
    model = copy.deepcopy(Sphinx())
    assert model.transcribe(noise(model.min_samples, level=1e-3)) == [""]


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_audio_that_is_not_finite_gives_no_answer(value):
    audio = noise(4000)
    audio.values[0, 100] = value
    with pytest.raises(NoAnswer, match="not finite"):
        Sphinx().transcribe(audio)


@pytest.mark.corpus
def test_a_clip_is_heard_as_a_new_decoder_hears_it_whatever_came_before(librispeech):
    samples = soundfile.read(next(librispeech.rglob("84-121123-0000.flac")), dtype="int16")[0]
    decoder = Decoder(loglevel="FATAL")
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    clip = torch.from_numpy(samples) / 32768
    first, _, again = Sphinx().transcribe(Batch.of([clip, noise(8000, level=0.3).values[0], clip]))
    assert first == again == decoder.hyp().hypstr
    assert "you" in first
