"""One level for every clip, and the certificates that pass through it. The geometry is checked by search."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.votes import Smooth
from asr_sr_bench.errors import UserError
from asr_sr_bench.features.level import Level, Scaling
from asr_sr_bench.models.harmonic import HarmonicNet
from asr_sr_bench.pipeline.distances import Distances
from asr_sr_bench.pipeline.voting import Certifying, certify, uncertifiable
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import SpeakerTask
from tests.toys import Linear, noise

ACROSS, ALONG = torch.tensor([1.0, -1.0, 0.0]) / math.sqrt(2), torch.tensor([1.0, 1.0, -2.0]) / math.sqrt(6)
"""Two directions at a right angle, neither of which has a constant offset."""


def harmonic(*defenses):
    return System(HarmonicNet("abc", width=4, noise_floor=0.1, level=0.05).eval(), defenses)


def farthest(stages, clip, length):
    """The most that gradient ascent moves the output of `stages` with a perturbation of this length."""
    delta = clip.normal("start").requires_grad_()
    optimiser = torch.optim.Adam([delta], lr=0.1, maximize=True)
    for _ in range(150):
        perturbed = clip.with_values(clip.values + length * delta / delta.norm())
        moved = (stages(perturbed).values - stages(clip).values).norm()
        optimiser.zero_grad()
        moved.backward()
        optimiser.step()
    return moved.item()


def test_each_clip_of_a_padded_batch_comes_out_centred_and_at_the_level():
    audio = noise(300, 1000)
    audio = audio.with_values(audio.values + 0.1).masked()
    levelled = Level(0.05)(audio)
    for row, given in zip(levelled.rows(), audio.rows(), strict=True):
        np.testing.assert_allclose(row, 0.05 * stats.zscore(given.numpy()), atol=1e-6)
    assert not levelled.values[0, 300:].any()


def test_silence_stays_silent_and_has_a_finite_gradient_and_no_radius():
    silence = Batch.of([torch.zeros(100, requires_grad=True)])
    levelled = Level(0.05)(silence).values
    (gradient,) = torch.autograd.grad(levelled[0, 0], silence.values)
    assert not levelled.any() and gradient.isfinite().all()
    scaling = Level(0.05).scaling(silence)
    assert (scaling.input_distance(0.1), scaling.output_distance(1e-9)) == (0, math.inf)


@pytest.mark.parametrize("gain_db", [-40, -12, 12])
def test_harmonic_with_a_level_gives_the_same_output_at_any_loudness(gain_db):
    system, audio = harmonic(Smooth(0.1, stage="level")), noise(1600, 4100)
    scaled = audio.with_values(audio.values * 10 ** (gain_db / 20))
    torch.testing.assert_close(system(scaled).values, system(audio).values, atol=1e-5, rtol=1e-4)


def test_a_loud_tone_above_the_band_does_not_turn_the_speech_down():
    times = torch.arange(16_000) / 16_000
    fade = torch.hann_window(len(times))
    speech, whistle = (size * fade * torch.sin(2 * math.pi * hz * times) for size, hz in ((0.02, 300), (0.5, 5000)))
    stages = harmonic().model.stages
    plain, whistled = (stages["level"](stages["band"](Batch.of([row]))).values for row in (speech, speech + whistle))
    assert plain.norm().item() == pytest.approx(0.05 * math.sqrt(len(times)), rel=1e-4)
    assert (whistled - plain).norm() < 0.05 * plain.norm()


@pytest.mark.parametrize("share", [0.03, 0.5, 0.95])
def test_the_bound_is_the_farthest_that_any_perturbation_moves_a_clip_of_three_samples(share):
    level, clip = Level(0.7), Batch.of([0.2 * ALONG + 0.3])
    generator = torch.Generator().manual_seed(0)
    deltas = torch.nn.functional.normalize(torch.randn(20_000, 3, generator=generator)) * share * 0.2
    moved = (level(Batch.of(list(clip.values + deltas))).values - level(clip).values).norm(dim=1).max().item()
    bound = level.scaling(clip).output_distance(share * 0.2)
    assert 0.995 * bound < moved < 1.0001 * bound
    assert level.scaling(clip).input_distance(moved) == pytest.approx(share * 0.2, rel=0.005)


def test_no_radius_reaches_past_silence():
    scaling = Scaling(before=0.2, after=1.0)
    assert 0.199 < scaling.input_distance(1.5) == scaling.input_distance(99) < 0.2
    assert scaling.output_distance(0.2) == math.inf


@pytest.mark.parametrize("share", [0.05, 0.6])
def test_a_search_through_harmonics_band_and_level_nears_the_bound_and_never_passes_it(share):
    system, clip = harmonic(Smooth(0.1, stage="level")), noise(400)
    stages = torch.nn.Sequential(system.model.stages["band"], system.model.stages["level"])
    length = share * system.model.stages["band"](clip).values.norm().item()
    bound = Distances.around(clip, system).at_noise(length)
    assert 0.95 * bound < farthest(stages, clip, length) <= bound


def smoothed_halves():
    """A classifier that tells on which side of a plane through the origin a clip lies. A level leaves that as it is."""
    model = Linear([ACROSS.tolist(), [0.0, 0.0, 0.0]])
    model.stages["level"] = Level(1 / math.sqrt(3))
    return System(model, (Smooth(0.1, stage="level"),)), SpeakerTask(model, model.speakers)


@pytest.mark.parametrize("size", [0.01, 1.0])
def test_the_radius_nears_the_distance_to_the_boundary_from_below_at_any_level(size):
    system, task = smoothed_halves()
    found = certify(system, task, Batch.of([size * (0.15 * ACROSS + ALONG)]), Certifying(draws=5000))
    assert uncertifiable(system) is None and found.decision == "s0"
    assert 0.88 * 0.15 * size < found.radius < 0.15 * size


@pytest.mark.parametrize("size", [0.01, 1.0])
@pytest.mark.parametrize(("snr_db", "certified"), [(20, True), (15, False)])
def test_a_budget_takes_the_same_draws_at_any_level_if_it_is_scaled_alike(size, snr_db, certified):
    system, task = smoothed_halves()
    clip, terms = Batch.of([size * (0.15 * ACROSS + ALONG)]), Certifying()  # 16.6 dB above its boundary
    length = clip.values.norm().item() * 10 ** (-snr_db / 20)
    for budget in (L2(snr_db), LInf(length / math.sqrt(3))):
        assert terms.schedule_for(system, clip, budget).goal == pytest.approx(10 ** (-snr_db / 20), rel=0.01)
        facts = certify(system, task, clip, terms, budget).facts(clip, "s0", terms.needed_radius(clip, budget))
        assert (facts["certified"], facts["unprovable"]) == (certified, 0)


def test_a_budget_that_can_silence_a_clip_is_unprovable():
    clip = Batch.of([0.001 * ACROSS])
    found = certify(*smoothed_halves(), clip, Certifying(epsilon=0.002))
    assert found.facts(clip, "s0", 0.002 * math.sqrt(3))["unprovable"] and found.stopped_early


@pytest.mark.parametrize("level", [0, -26, math.nan])
def test_a_level_that_is_no_amplitude_is_refused(level):
    with pytest.raises(UserError, match="level must be above 0"):
        HarmonicNet("ab", level=level)
