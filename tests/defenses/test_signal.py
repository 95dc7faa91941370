"""The waveform transformations other than codecs, against closed forms, SciPy and torchaudio."""

import numpy as np
import pytest
import torch
from scipy import ndimage, signal
from torchaudio.functional import resample

from asr_sr_bench.batch import Batch
from tests.defenses.catalog import build
from tests.toys import noise


def apply(defense, samples):
    return defense(Batch.of([torch.as_tensor(samples)])).values[0]


def test_quantization_rounds_to_the_nearest_step_and_clips():
    found = apply(build("qt"), torch.tensor([255, 257, -257, 1000, 32767, -32768]) / 32768)
    assert (found * 32768).tolist() == [0, 512, -512, 1024, 32767, -32768]


def test_quantization_does_not_guess_the_scale_of_quiet_audio():
    assert not apply(build("qt", step=128), torch.tensor([1, -1, 0]) / 32768).any()


@pytest.mark.parametrize("snr_db", [2, 16, 20])
def test_turbulence_is_set_by_each_utterances_own_power(snr_db):
    batch = Batch.of([noise(40_000).values[0], noise(10_000, level=0.003).values[0]])
    for clean, noisy in zip(batch.rows(), build("at", snr_db=snr_db)(batch).rows(), strict=True):
        assert 20 * (clean.norm() / (noisy - clean).norm()).log10() == pytest.approx(snr_db, abs=0.2)


@pytest.mark.parametrize("width", range(1, 22, 2))
def test_smoothing_matches_scipy(width):
    samples = noise(500, level=0.0003).values[0].numpy()
    mean = ndimage.uniform_filter1d(samples, width, mode="constant")
    np.testing.assert_allclose(apply(build("as", width=width), samples), mean, atol=1e-9)
    np.testing.assert_array_equal(apply(build("ms", width=width), samples), signal.medfilt(samples, width))


def test_a_tied_median_gives_its_gradient_to_one_sample():
    samples = torch.full((9,), 0.5, requires_grad=True)
    apply(build("ms", width=5), samples)[4].backward()
    assert samples.grad.tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("rate", [*range(800, 16_000, 800), 5328])
def test_downsampling_matches_torchaudio(rate):
    samples = noise(2345).values[0]
    expected = resample(resample(samples.double(), 16_000, rate), rate, 16_000)[:2345]
    np.testing.assert_allclose(apply(build("ds", ratio=rate / 16_000), samples), expected, atol=1e-6)


def test_downsampling_to_a_prime_rate_keeps_a_low_tone_and_removes_a_high_one():
    defense = build("ds", ratio=5333 / 16_000)
    low, high = (0.4 * torch.sin(2 * torch.pi * hz * torch.arange(40_000.0).double() / 16_000) for hz in (500, 6000))
    assert defense.rate == 5333
    np.testing.assert_allclose(apply(defense, (low + high).float())[50:-50], low[50:-50], atol=2e-3)


@pytest.mark.parametrize(
    ("name", "passes", "stops"),
    [("lpf", 4000, stop) for stop in range(4500, 8000, 500)]
    + [("bpf", [300, 4000], [low, high]) for low in (50, 100, 150, 200) for high in range(5000, 8001, 500)],
)
def test_filters_are_stable_and_match_scipy(name, passes, stops):
    edges = {"stop_high": stops} if name == "lpf" else {"stop_low": stops[0], "stop_high": stops[1]}
    order, corners = signal.buttord(passes, stops, 3, 40, fs=16_000)
    sections = signal.butter(order, corners, "low" if name == "lpf" else "band", output="sos", fs=16_000)
    samples = noise(40_000).values[0].numpy()
    np.testing.assert_allclose(apply(build(name, **edges), samples), signal.sosfilt(sections, samples), atol=1e-7)


def test_the_tuned_filters_have_the_published_orders():
    assert (build("lpf").order, build("bpf").order) == (24, 7)
