import pytest
import torch
from transformers import WhisperFeatureExtractor

from asr_sr_bench.batch import Batch
from asr_sr_bench.features.whisper_mel import WhisperMel
from tests.toys import noise


def expected(waveform, bands=80):
    extractor = WhisperFeatureExtractor(feature_size=bands)
    return extractor(waveform.numpy(), sampling_rate=16000, return_tensors="pt").input_features[0].T


@pytest.mark.parametrize(
    ("samples", "bands"), [(400, 80), (16001, 128), (16159, 80), (479_700, 80), (479_950, 80), (480_000, 80)]
)
def test_features_equal_those_of_audio_padded_to_30_seconds(samples, bands):
    audio = noise(samples)
    torch.testing.assert_close(WhisperMel(bands)(audio).values[0], expected(audio.values[0], bands), atol=1e-4, rtol=0)


def test_a_loud_or_long_batch_mate_does_not_move_the_floor():
    rows = [noise(8000, level=1e-3).values[0], torch.zeros(4000), noise(20000, level=0.3).values[0]]
    for mates in ([], [noise(500_000).values[0]]):
        for row, features in zip(rows, WhisperMel()(Batch.of(rows + mates)).rows()[:3], strict=True):
            torch.testing.assert_close(features, expected(row), atol=1e-4, rtol=0)


def test_the_gradient_matches_finite_differences():
    audio, layer = noise(450), WhisperMel(frames=10).double()
    values = audio.values.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: layer(audio.with_values(x)).values, values, fast_mode=True)


def test_long_audio_is_cut_at_a_pause_and_nothing_is_lost():
    waveform = noise(40 * 16000).values[0]
    waveform[336_000:339_200] = 0
    first, second = WhisperMel()(Batch.of([waveform])).values[0].split(3000)
    torch.testing.assert_close(first, expected(waveform[:337_600]), atol=1e-4, rtol=0)
    torch.testing.assert_close(second, expected(waveform[337_600:]), atol=1e-4, rtol=0)
