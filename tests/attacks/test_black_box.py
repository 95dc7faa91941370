"""FAKEBOB, SirenAttack, Kenansville and the estimate of a threshold."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.linalg import hankel

from asr_sr_bench.attacks.auto import Auto
from asr_sr_bench.attacks.budget import LInf
from asr_sr_bench.attacks.fakebob import Descent, FakeBob
from asr_sr_bench.attacks.kenansville import Kenansville, _SingularSpectrum
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.attacks.siren import Siren
from asr_sr_bench.attacks.threshold import estimate_threshold
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.pipeline import crafting
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import SpeakerTask
from tests.attacks.parts import ATTACKS, axes, embedded, met, speaker_case, two_speakers
from tests.toys import Linear, goal_for, noise


@pytest.mark.parametrize("attack", [FakeBob(iterations=30, kappa=0.002), Siren(epochs=2, kappa=0.002)])
def test_each_utterance_stops_at_its_own_success_with_the_margin_asked_for(attack):
    system, audio, direction = two_speakers(0.001, 0.9)
    crafted = attack(system, goal_for(system, audio), audio)
    margins = crafted.audio.values @ direction
    assert margins[0] <= -0.002
    assert 0 < margins[1] < 0.897
    assert crafted.ledger.queries["0"] < crafted.ledger.queries["1"] / 3


@pytest.mark.parametrize("name", ["fakebob", "siren"])
@pytest.mark.parametrize("believed", [0.5, 0.9])
def test_a_wrong_belief_about_the_threshold_does_not_end_the_search_short_of_success(name, believed):
    _, system, audio, goal = speaker_case("sv")
    assert all(met(system, goal, ATTACKS[name](system, replace(goal, believed_threshold=believed), audio).audio))


@pytest.mark.parametrize("attack, queries", [(FakeBob(check_every=5), 6 * 51), (Siren(), 11 * 11 * 25)])
def test_a_search_that_gets_nowhere_gives_up(attack, queries):
    system, audio = System(Linear(torch.zeros(2, 8), [1.0, 0.0])), noise(8)
    assert attack(system, goal_for(system, audio), audio).ledger.queries == {"0": queries}


def test_fakebob_halves_the_step_of_only_the_utterance_whose_loss_rises():
    audio, rates = noise(8, 8), []
    run = Descent(audio, rate=8e-4, least_rate=3e-4)
    for step in range(10):
        run.descend(torch.ones(2, 8), torch.tensor([step, -step]), LInf(0.002))
        rates.append(run.rate[:, 0].tolist())
    np.testing.assert_allclose(np.transpose(rates), [[8e-4] * 4 + [4e-4] * 5 + [3e-4], [8e-4] * 10], rtol=1e-6)


def asking(direction, threshold, asked):
    def ask(audio):
        asked.append(len(audio))
        scores = audio.values @ direction[: audio.values.shape[1]]
        return scores, scores > threshold

    return ask


@pytest.mark.parametrize(
    "scores, threshold",
    [([-0.1, -0.01], 0.0), ([-0.1, 0.3], 0.2), ([0.05, 0.2], 0.04), ([0.0], 0.1)],
    ids=["all rejected", "some accepted", "all accepted", "beyond the first ball"],
)
def test_the_threshold_is_estimated_from_above(scores, threshold):
    direction = axes(1)
    audio = embedded(direction, [[score] for score in scores])
    estimate = estimate_threshold(asking(direction[0], threshold, []), audio)
    assert estimate.found and threshold < estimate.score < threshold + 1e-5


def test_the_threshold_is_estimated_from_a_score_of_exactly_zero_and_from_unequal_lengths():
    estimate = estimate_threshold(asking(axes(1)[0], 0.005, []), Batch.of([torch.zeros(96)]))
    assert estimate.score == pytest.approx(0.005, abs=1e-5)
    audio = Batch.of([torch.zeros(50), torch.full((96,), 0.5)])
    assert estimate_threshold(asking(torch.ones(96) / 96, 0.2, []), audio).score == pytest.approx(0.2, abs=0.003)


@pytest.mark.parametrize("threshold, sign", [(1e9, 1), (-1e9, -1)])
def test_a_threshold_out_of_reach_ends_with_the_budget_at_the_nearest_score_seen(threshold, sign):
    asked, direction, audio = [], axes(1)[0], noise(96, 96)
    estimate = estimate_threshold(asking(direction, threshold, asked), audio, max_queries=500)
    assert 450 <= sum(asked) <= 500 and not estimate.found
    assert sign * estimate.score > (sign * audio.values @ direction).max()


class Deaf(SpeakerModel):
    """Its score is a clip's mean. Clips under 16 samples all score 0, or get no answer once they are changed."""

    def __init__(self, answers):
        super().__init__()
        self.answers = answers

    def embed(self, features):
        short = features.lengths < 16
        if not self.answers and features.values[short].any():
            raise NoAnswer("no speech")
        return (features.values.sum(dim=1) / features.lengths * ~short)[:, None]

    def compare(self, embeddings, templates):
        return embeddings @ templates.T


@pytest.mark.parametrize(
    ("attack", "answers"),
    [(FakeBob(), True), (FakeBob(), False), (Siren(), False), (PGD(gradient="nes"), False), (Auto(), False)],
)
def test_an_attacker_who_cannot_find_the_threshold_climbs_until_accepted(attack, answers):
    model, audio = Deaf(answers), Batch.of([torch.zeros(16)], ["imposter"])
    task = SpeakerTask(model, ("ann",), torch.ones(1, 1), threshold=0.0015, probes=Batch.of([torch.zeros(8)]))
    examples = Examples((Utterance("imposter", Path(), "bob"),), audio)
    (found,) = crafting.craft(System(model), task, examples, Scenario(attack)).values()
    assert not {"error", "estimated_threshold"} & found.facts.keys()
    assert 0.0015 < found.waveform.mean() <= 0.002 and found.facts["queries"] < 1000


@pytest.mark.parametrize("attack", [FakeBob(), Siren()])
def test_a_true_speaker_is_attacked_until_rejected_and_not_on_to_the_believed_threshold(attack):
    model, audio = Deaf(answers=False), Batch.of([torch.full((16,), 0.125)], ["own"])
    task = SpeakerTask(model, ("ann",), torch.ones(1, 1), threshold=0.124, probes=Batch.of([torch.zeros(8)]))
    examples = Examples((Utterance("own", Path(), "ann"),), audio)
    (found,) = crafting.craft(System(model), task, examples, Scenario(attack)).values()
    assert found.waveform.mean() <= 0.124 and found.facts["queries"] < 500


def tones(length=801):
    """Three tones of falling amplitude. The speaker is s0 while the weakest is there, then s1, then s2."""
    phase = 2 * torch.pi * torch.arange(length) / length
    parts = torch.stack([torch.sin(cycles * phase) for cycles in (60, 180, 310)])
    weights = torch.stack([100 * parts[2], parts[1], 0.1 * parts[0]]) / length
    parts = parts * torch.tensor([[0.4], [0.25], [0.02]])
    return System(Linear(weights)), Batch.of([quantize(parts.sum(dim=0))]), parts


@pytest.mark.parametrize("target, kept", [(None, 2), ("hardest", 1)])
def test_kenansville_fft_removes_just_enough_from_audio_of_odd_length(target, kept):
    system, audio, parts = tones()
    goal = goal_for(system, audio, targeted=bool(target), target=target)
    found = Kenansville()(system, replace(goal, decisions={"0": 2}) if target else goal, audio).audio
    torch.testing.assert_close(found.values[0], parts[:kept].sum(dim=0), atol=1e-4, rtol=0)


def test_kenansville_backs_off_from_audio_on_which_the_system_gives_no_answer(monkeypatch):
    system, audio, parts = tones()
    parts[1] /= 2  # so that the first cutoff, at half the peak, removes two tones
    audio = audio.with_values(quantize(parts.sum(dim=0))[None])
    goal, embed = goal_for(system, audio), system.model.embed
    least_energy, refused = 0.99 * parts[:2].sum(dim=0).square().sum(), []

    def choosy(features):
        if features.values.square().sum() < least_energy:
            refused.append(features)
            raise NoAnswer
        return embed(features)

    monkeypatch.setattr(system.model, "embed", choosy)
    found = Kenansville()(system, goal, audio).audio
    assert refused
    torch.testing.assert_close(found.values[0], parts[:2].sum(dim=0), atol=1e-4, rtol=0)


def test_kenansville_ssa_follows_a_targeted_goal():
    system, audio, parts = tones()
    attack, untargeted = Kenansville(form="ssa"), goal_for(system, audio)
    found = attack(system, untargeted, audio).audio
    assert system(found).values.argmax().item() == 1
    assert (found.values[0] - parts[:2].sum(dim=0)).abs().mean() < 0.002
    targeted = replace(untargeted, decisions={"0": 2}, targeted=True)
    assert system(attack(system, targeted, audio).audio).values.argmax().item() == 2


@pytest.mark.parametrize("length, window", [(201, 10), (400, 20), (15, 1)])
def test_ssa_agrees_with_the_svd_of_the_hankel_matrix(length, window):
    waveform = noise(length).values[0].double()
    left, values, right = np.linalg.svd(hankel(waveform[:window], waveform[window - 1 :]), full_matrices=False)
    components = _SingularSpectrum(waveform, window)
    for strength in (0.5, 0.75, 0.25)[:window]:
        rank = max(1, int(window * (1 - strength)))
        flipped = (left[:, :rank] * values[:rank] @ right[:rank])[::-1]
        expected = [flipped.diagonal(offset).mean() for offset in range(1 - window, length - window + 1)]
        np.testing.assert_allclose(components.without(strength), expected, atol=1e-9)
