"""Front ends with a noise floor, and the band that a certificate passes."""

import math

import pytest
import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.floor import NoiseFloor
from asr_sr_bench.features.log_mel import LogMel
from asr_sr_bench.features.low_band import FlooredSpectrum, LowBand
from asr_sr_bench.models.harmonic import HarmonicNet
from asr_sr_bench.system import System
from tests.toys import noise


def tone(hertz, level=0.1):
    return Batch.of([level * torch.sin(2 * math.pi * hertz * torch.arange(16000) / 16000)])


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_the_band_lengthens_no_perturbation_and_keeps_a_low_tones_energy(factor):
    band = LowBand(factor)
    assert 0.999 < torch.linalg.matrix_norm(band(Batch.of(list(torch.eye(1001)))).values.double(), 2) <= 1
    kept = [band(tone(hertz / factor)).values.norm() / tone(hertz / factor).values.norm() for hertz in (3000, 12000)]
    assert kept[0] > 0.99 and kept[1] < 0.01


def test_white_noise_at_the_floor_has_the_floors_power_in_every_band():
    white = noise(1_600_000, level=0.03)
    mel = 10 ** (LogMel(0.03)(white).values / 10) - 1
    fine = 2 + FlooredSpectrum(4, 0.03)(white).values.expm1().expm1().log()
    sine = 3 + FlooredSpectrum(4, 0.03, "sine", knee=3)(white).values.expm1().expm1().log()
    for power in (mel, fine, sine):
        torch.testing.assert_close(power[0].mean(dim=0), torch.ones(power.shape[2]), atol=0.07, rtol=0)


@pytest.mark.parametrize(("window", "noise_bins"), [("hann", 1.5), ("sine", math.pi**2 / 8)])
def test_a_tone_stands_out_by_the_windows_noise_bandwidth(window, noise_bins):
    band = Batch.of([torch.cos(2 * math.pi * 40 * torch.arange(1024) / 256)])
    power = 2 + FlooredSpectrum(4, 2.0, window)(band).values.expm1().expm1().log()
    assert power[0, 3, 40].item() == pytest.approx(256 / 4 / noise_bins / 2.0**2, rel=1e-3)


def test_a_floor_hides_a_faint_change_from_a_logarithm_and_lets_a_loud_tone_through():
    clean, floor = tone(440), NoiseFloor(0.03)
    changed = clean.with_values(clean.values + 0.002 * clean.uniform("change").sign())

    def moved(front_end):
        return (front_end(changed).values - front_end(clean).values).abs().mean()

    assert moved(LogMel()) > 20 and moved(LogMel(0.03)) < 0.1 and moved(lambda x: LogMel()(floor(x))) < 0.1
    passed = floor(clean).values - floor(tone(440, 0.0)).values
    assert (passed - clean.values).norm() < 0.05 * clean.values.norm()


@pytest.mark.parametrize("defenses", [(), (NoiseFloor(),)])
def test_an_utterance_is_the_same_alone_and_in_a_padded_batch(defenses):
    system, audio = System(HarmonicNet("abc", noise_floor=0.02).eval(), defenses), noise(1600, 9001, 4100)
    alone = torch.cat([system(clip).values for clip in audio.chunks(1)])
    torch.testing.assert_close(system(audio).values, alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("members", [1, 2])
def test_a_clip_long_enough_for_the_fast_products_has_the_gradient_of_double_precision(members):
    model, audio = HarmonicNet("abc", noise_floor=0.02, members=members).eval(), noise(200_000)
    gradients = []
    for dtype in (torch.float32, torch.float64):
        leaf = audio.values.to(dtype).clone().requires_grad_()
        gradients += torch.autograd.grad(System(model.to(dtype))(audio.with_values(leaf)).values.sum(), leaf)
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()
