import inspect

import pytest
import torch
from torch import nn

from asr_sr_bench.attacks.apgd import APGD
from asr_sr_bench.attacks.auto import Auto
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.pgd import FGSM, PGD
from asr_sr_bench.defenses.base import Defense, Gradient
from asr_sr_bench.system import System
from tests.attacks.parts import WIDTH, Jitter, Mask, Network, defended, met, recogniser_case, two_speakers
from tests.toys import goal_for, noise


def broken_by(crafted):
    steps = {name: crafted.ledger.summary(name)["broken_by"] for name in crafted.audio.ids}
    return {name: step for name, step in steps.items() if step}


def test_its_only_parameters_are_the_budget():
    assert list(inspect.signature(Auto).parameters) == ["epsilon", "snr_db"]


@pytest.mark.parametrize("budget", [{"epsilon": 0.002}, {"snr_db": 35}])
def test_breaks_exactly_the_utterances_that_can_be_broken_and_spends_little_on_the_easy_ones(budget):
    _, audio, direction = two_speakers(0.0, 0.0, 0.0)
    reach = 65 / 32768 * direction.abs().sum() if "epsilon" in budget else 10**-1.75 * audio.values[2].norm()
    system, audio, _ = two_speakers(-0.01, 0.7 * reach.item(), 1.4 * reach.item())
    goal = goal_for(system, audio, ["s0"] * 3)
    crafted = Auto(**budget)(system, goal, audio)
    assert met(system, goal, crafted.audio) == [True, True, False]
    assert [crafted.ledger.summary(name)["broken_by"] for name in audio.ids] == ["clean", "fgsm", None]
    assert torch.equal(crafted.audio.values[0], audio.values[0])
    assert crafted.ledger.queries["0"] == 1
    assert crafted.ledger.queries["1"] < 10
    assert (crafted.audio.values - audio.values)[2] @ direction < -0.95 * reach


@pytest.mark.parametrize("factor", [0.0, -1.0])
@pytest.mark.parametrize("part_of_the_model, step", [(False, "transfer"), (True, "black_box")])
def test_breaks_masked_gradients_that_defeat_pgd(factor, part_of_the_model, step):
    bare, audio, _ = two_speakers(0.009, 0.011)
    system = System(bare.model, own=(Mask(factor),)) if part_of_the_model else defended(bare, Mask(factor))
    goal = goal_for(bare, audio)
    assert not any(met(system, goal, PGD(steps=50)(system, goal, audio).audio))
    crafted = Auto()(system, goal, audio)
    assert all(met(system, goal, crafted.audio))
    assert broken_by(crafted) == {"0": step, "1": step}
    if part_of_the_model:
        assert crafted.ledger.summary("0")["dead_gradients"] == (factor == 0)


class Flip(Defense):
    """Inverts the waveform, which makes the identity the worst of surrogates."""

    gradient = Gradient.IDENTITY

    def forward(self, batch):
        return batch.with_values(-batch.values)


class Power(nn.Module):
    def forward(self, batch):
        return batch.with_values(batch.values.square())


def test_tries_the_surrogate_that_the_defense_did_not_declare():
    bare, audio, _ = two_speakers(0.0)
    bare.model.stages["original"] = Power()
    bare.model.bias.data[0] = 0.005 - bare(audio).values[0, 0, 0].item()
    system, goal = System(bare.model, own=(Flip(),)), goal_for(bare, audio)
    assert not any(met(system, goal, APGD(epsilon=0.01)(system, goal, audio).audio))
    assert broken_by(Auto(epsilon=0.01)(system, goal, audio)) == {"0": "apgd_short/features"}


def test_under_a_randomized_defense_its_successes_hold_on_fresh_draws():
    bare, audio, direction = two_speakers(0.002, 0.006, 0.014)
    system, goal = defended(bare, Jitter(0.002)), goal_for(bare, audio)
    found = Auto()(system, goal, audio).audio
    shares = Objective(system, goal, eot_draws=400).share(found.reseeded("judge"))
    # The best corner of the ball gives each utterance this chance, which for the last is far from certainty.
    best = torch.special.ndtr((65 / 32768 * direction.abs().sum() - audio.values @ direction) / 0.002)
    assert best[2] < 0.9
    torch.testing.assert_close(shares, best, atol=0.06, rtol=0)


def test_leaves_standing_no_utterance_that_a_single_attack_breaks():
    system, audio = System(Network()), noise(*[WIDTH] * 10)
    goal, epsilon = goal_for(system, audio), 0.006
    broken = torch.tensor(met(system, goal, Auto(epsilon=epsilon)(system, goal, audio).audio))
    assert 0 < broken.sum() < 10
    for attack in (
        FGSM(epsilon=epsilon),
        PGD(epsilon=epsilon, steps=100),
        PGD(epsilon=epsilon, steps=30, loss="margin"),
        APGD(epsilon=epsilon),
    ):
        assert broken[torch.tensor(met(system, goal, attack(system, goal, audio).audio))].all()


@pytest.mark.parametrize("aim", [{}, {"targeted": True, "target": "green blue"}])
def test_works_on_a_recogniser(aim):
    system, audio, goal = recogniser_case(**aim)
    assert all(met(system, goal, Auto(epsilon=0.02)(system, goal, audio).audio))
    system.model.decoded = 0
    crafted = Auto(epsilon=0.001)(defended(system, Mask(1.0)), goal, audio)
    assert broken_by(crafted) == {}
    assert system.model.decoded < crafted.ledger.queries.total() / 5
