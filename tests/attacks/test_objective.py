"""Gradients from autograd, EOT and NES, and the ledger."""

import weakref
from dataclasses import replace

import pytest
import torch

from asr_sr_bench.attacks import nes
from asr_sr_bench.attacks.nes import NES
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.tasks.base import Loss
from tests.attacks.parts import Jitter, Mask, defended, recogniser_case, two_speakers
from tests.toys import goal_for

MARGIN = Loss("margin")


@pytest.mark.parametrize("slope", [torch.ones(200), torch.sin(torch.arange(200) / 9), torch.eye(200)[7]])
def test_nes_has_the_mean_and_error_of_independent_gaussian_directions(slope):
    slope, silence = slope / slope.norm(), Batch.of([torch.zeros(200)] * 400)
    estimates, _ = NES(samples=50).estimate(lambda probes: probes.values @ slope, silence)
    # For m independent directions in n dimensions, the mean squared error of a unit gradient is (n + 1) / m.
    expected = 201 / 25
    assert (estimates - slope).square().sum(dim=1).mean().item() == pytest.approx(expected, rel=0.05)
    assert (estimates.mean(dim=0) - slope).square().sum().item() == pytest.approx(expected / 400, rel=0.3)


def test_nes_converges_on_autograds_gradient():
    system, audio, direction = two_speakers(0.1, width=16)
    objective = Objective(system, goal_for(system, audio), nes=NES(8000))
    probe = objective.gradient(audio, MARGIN)
    assert (probe.gradient[0] - direction).norm() < 0.12
    assert probe.nearby_loss.item() == pytest.approx(0.1, abs=1e-4)
    assert not torch.equal(objective.gradient(audio, MARGIN).gradient, probe.gradient)


def test_nes_makes_its_probes_in_bounded_groups_with_the_same_result(monkeypatch):
    _, audio, direction = two_speakers(0.1)
    sizes = []

    def loss(probes):
        sizes.append(probes.values.numel())
        return probes.values @ direction

    whole, _ = NES().estimate(loss, audio)
    monkeypatch.setattr(nes, "MAX_PROBE_SAMPLES", 600)
    torch.testing.assert_close(NES().estimate(loss, audio)[0], whole, atol=1e-3, rtol=0)
    assert max(sizes[1:]) <= 600 < sizes[0]


class Gain(Defense):
    """Multiplies each sample by a draw from [0, 1), and tracks how many of its graphs are alive."""

    randomized = True

    def __init__(self):
        super().__init__()
        self.alive, self.most_rows = weakref.WeakKeyDictionary(), 0

    def forward(self, batch):
        output = batch.values * (batch.uniform() + 1) / 2
        if output.requires_grad:

            def marker(gradient):
                return None

            output.register_hook(marker)  # it lives exactly as long as this part of the graph
            self.alive[marker] = len(batch)
            self.most_rows = max(self.most_rows, sum(self.alive.values()))
        return batch.with_values(output)


def test_eot_converges_on_the_expected_gradient():
    system, audio, direction = two_speakers(0.1, 0.2)
    objective = Objective(defended(system, Gain()), goal_for(system, audio), eot_draws=400)
    probe = objective.gradient(audio, MARGIN)
    assert ((probe.gradient - direction / 2).norm(dim=1) < 0.025).all()
    assert probe.loss.tolist() == pytest.approx([0.05, 0.1], abs=0.005)


def test_eot_share_is_the_chance_of_success():
    system, audio, _ = two_speakers(0.01)
    share = Objective(defended(system, Jitter(0.01)), goal_for(system, audio), eot_draws=1000).share(audio)
    assert share.item() == pytest.approx(0.1587, abs=0.035)  # one standard deviation from the boundary


def test_eot_memory_does_not_grow_with_the_draws():
    system, audio, _ = two_speakers(0.1)
    system.model.rows_per_pass = lambda samples: 4
    peaks = []
    for draws in (12, 300):
        defense = Gain()
        Objective(defended(system, defense), goal_for(system, audio), eot_draws=draws).gradient(audio, MARGIN)
        peaks.append(defense.most_rows)
    assert 4 <= peaks[0] == peaks[1] <= 8


def test_a_costly_verdict_is_made_only_for_the_utterances_named():
    system, audio, goal = recogniser_case(targeted=True, target="red red")
    objective, system.model.decoded = Objective(system, goal), 0
    assert objective.loss(audio, Loss()).met.tolist() == [False, False]
    assert objective.gradient(audio, Loss(), frozenset("1")).met.tolist() == [False, True]
    assert system.model.decoded == 1


@pytest.mark.parametrize("factor, dead", [(1.0, 0.0), (0.0, 1.0), (torch.nan, 1.0), (torch.inf, 1.0)])
def test_dead_gradients_are_recorded_and_do_no_harm(factor, dead):
    system, audio, _ = two_speakers(0.5)
    crafted = PGD()(defended(system, Mask(factor)), goal_for(system, audio), audio)
    assert crafted.ledger.summary("0") == {"dead_gradients": dead, "first_success": None, "broken_by": None}
    assert crafted.audio.values.isfinite().all()


def test_first_success_is_its_place_among_the_gradient_steps():
    system, audio, direction = two_speakers(-0.1, 0.02, 0.5)
    attack = PGD(epsilon=0.01, steps=11, step_size=0.1, random_start=False)
    ledger = attack(system, goal_for(system, audio, ["s0"] * 3), audio).ledger
    steps_needed = (0.02 / (0.001 * direction.abs().sum())).ceil().item()
    assert [ledger.summary(name)["first_success"] for name in audio.ids] == [0, steps_needed / 10, None]
    assert ledger.summary("never asked")["dead_gradients"] is None


def test_a_randomized_system_draws_afresh_at_every_query():
    system, audio, _ = two_speakers(0.1)
    objective = Objective(defended(system, Jitter(0.01)), goal_for(system, audio))
    losses = [objective.loss(audio, MARGIN).loss.item(), replace(objective).loss(audio, MARGIN).loss.item()]
    assert losses[0] != losses[1]
