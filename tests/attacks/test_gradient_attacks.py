"""FGSM, PGD, APGD, CW2 and CW for recognisers, against closed forms and other libraries."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.optim.adam import adam

from asr_sr_bench.attacks.adam import Adam
from asr_sr_bench.attacks.apgd import APGD, _windows
from asr_sr_bench.attacks.cw2 import CW2
from asr_sr_bench.attacks.cw_asr import CWASR
from asr_sr_bench.attacks.pgd import FGSM, PGD
from asr_sr_bench.attacks.rivals import Rivals
from asr_sr_bench.batch import Batch
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Loss
from tests.attacks.parts import WIDTH, Mask, Network, defended, met, recogniser_case, speaker_case, two_speakers
from tests.toys import Linear, goal_for, noise

STEP = 1 / 32768


@pytest.mark.parametrize("attack", [FGSM(), PGD(), PGD(loss="margin"), PGD(loss="cross_entropy"), APGD(steps=5)])
def test_linf_attacks_reach_the_best_corner_of_a_linear_model(attack):
    system, audio, direction = two_speakers(0.5)
    delta = attack(system, goal_for(system, audio), audio).audio.values - audio.values
    assert torch.equal(delta[0], -65 * STEP * direction.sign())


@pytest.mark.parametrize("attack", [FGSM(snr_db=20), PGD(snr_db=20, steps=80), APGD(snr_db=20, steps=30)])
def test_l2_attacks_move_straight_towards_the_hyperplane(attack):
    system, audio, direction = two_speakers(0.5)
    delta = attack(system, goal_for(system, audio), audio).audio.values - audio.values
    torch.testing.assert_close(delta[0], -0.1 * audio.values.norm() * direction, atol=2 * STEP, rtol=0)


def test_pgd_steps_by_a_fifth_of_epsilon_from_a_random_start():
    system, audio, direction = two_speakers(0.5)
    goal, attack = goal_for(system, audio), PGD(steps=1, keep="last")
    delta = replace(attack, random_start=False)(system, goal, audio).unrounded.values - audio.values
    torch.testing.assert_close(delta[0], -0.0004 * direction.sign(), atol=1e-7, rtol=0)
    assert (attack(system, goal, audio).unrounded.values - audio.values).std() > 0.0009


@pytest.mark.parametrize("task", ["sv", "osi"])
@pytest.mark.parametrize("kind", ["default", "cross_entropy"])
def test_untargeted_steps_descend_the_margin_where_there_is_a_threshold(task, kind):
    _, system, audio, goal = speaker_case(task)
    found = FGSM(epsilon=0.0005, loss=kind)(system, goal, audio).audio
    assert (goal.loss(system(found), Loss("margin")) < goal.loss(system(audio), Loss("margin"))).all()


@pytest.mark.parametrize("snr_db", [None, 20])
def test_pgd_agrees_with_the_adversarial_robustness_toolbox(snr_db):
    from art.attacks.evasion import ProjectedGradientDescentPyTorch
    from art.estimators.classification import PyTorchClassifier

    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, waveforms):
            return self.model.classifier(self.model.layers(4 * waveforms))

    model, audio = Network(), noise(WIDTH)
    radius, norm = (0.02, "inf") if snr_db is None else (0.1 * audio.values.norm().item(), 2)
    peer = PyTorchClassifier(Plain(), nn.CrossEntropyLoss(), (WIDTH,), 3, clip_values=(-1, 1), device_type="cpu")
    theirs = ProjectedGradientDescentPyTorch(peer, norm, radius, 0.2 * radius, max_iter=10, verbose=False)
    ours = PGD(epsilon=0.02, snr_db=snr_db, step_size=0.2, random_start=False, keep="last")
    found = ours(System(model), goal_for(System(model), audio), audio).unrounded.values
    torch.testing.assert_close(found, torch.from_numpy(theirs.generate(audio.values.numpy())), atol=1e-5, rtol=0)


class Bowl(SpeakerModel):
    """The margin is 1 plus the L1 distance from `centre`, so fixed steps circle round the best point."""

    def __init__(self, centre):
        super().__init__(["s0", "s1"])
        self.centre, self.classifier, self.seen = centre, nn.Identity(), []

    def embed(self, features):
        margin = 1 + (features.values - self.centre).abs().sum(dim=1)
        self.seen.append(margin.detach())
        return torch.stack([margin, 0 * margin], dim=1)


def bowl(rows=1):
    audio = Batch.of([torch.zeros(WIDTH)] * rows)
    system = System(Bowl(0.01 * torch.linspace(-1, 1, WIDTH)))
    goal = goal_for(system, audio)
    system.model.seen.clear()
    return system, goal, audio


@pytest.mark.parametrize("attack", [PGD(epsilon=0.02, step_size=0.7, starts=3), APGD(epsilon=0.02, steps=12)])
def test_each_utterance_gets_its_own_best_iterate(attack):
    system, goal, audio = bowl(rows=4)
    found = attack(system, goal, audio).unrounded
    least = torch.stack(system.model.seen).amin(dim=0)
    torch.testing.assert_close(system.model.embed(found)[:, 0], least)


def test_apgd_shrinks_its_steps_to_reach_what_pgd_circles_round():
    system, goal, audio = bowl()
    pgd, apgd = (kind(epsilon=0.02, steps=100)(system, goal, audio).audio.values for kind in (PGD, APGD))
    assert (apgd - system.model.centre).abs().mean() < (pgd - system.model.centre).abs().mean() / 10


def test_apgd_reviews_its_step_at_the_published_checkpoints():
    assert _windows(100) == {22: 22, 41: 19, 57: 16, 70: 13, 80: 10, 87: 7, 93: 6, 99: 6}


def test_apgd_stops_early_for_each_utterance_alone():
    system, audio, _ = two_speakers(0.005, 0.9)
    goal = goal_for(system, audio)
    crafted = APGD(steps=30, random_start=False, early_stop=True)(system, goal, audio)
    assert crafted.ledger.queries == {"0": 2, "1": 31}
    assert met(system, goal, crafted.audio) == [True, False]


def test_adam_agrees_with_pytorchs():
    audio = noise(20, 20)
    ours, theirs = Adam(audio, audio.values.clone()), audio.values.clone()
    state = [torch.zeros_like(theirs)], [torch.zeros_like(theirs)], [], [torch.tensor(0.0)]
    constants = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False, "maximize": False}
    for step in range(20):
        adam([theirs], [theirs**3], *state, lr=0.01, **constants)
        ours.descend(ours.variable**3, step, 0.01)
    torch.testing.assert_close(ours.variable, theirs)


@pytest.mark.parametrize("kappa", [0.0, 0.05])
def test_cw2_finds_the_distance_to_the_hyperplane(kappa):
    system, audio, direction = two_speakers(0.02, 0.1)
    attack = CW2(kappa=kappa, rounds=6, steps=100, rate=0.002, final_rate=1e-5)
    found = attack(system, goal_for(system, audio), audio).audio
    assert (found.values @ direction <= -kappa + 1e-7).all()
    assert (found.values - audio.values).norm(dim=1).tolist() == pytest.approx([0.02 + kappa, 0.1 + kappa], rel=0.02)


def test_cw2_success_survives_storage_unless_floats_are_asked_for():
    system, audio, _ = two_speakers(*torch.linspace(2e-5, 6e-5, 6).tolist(), width=2000)
    goal, attack = goal_for(system, audio), CW2(rounds=2, steps=80, c=0.01, rate=1e-6)
    assert all(met(system, goal, attack(system, goal, audio).audio))
    published = replace(attack, quantize=False)(system, goal, audio)
    assert all(met(system, goal, published.unrounded))
    assert not any(met(system, goal, published.audio))


def test_cw2_leaves_failures_and_existing_errors_alone_and_ends_stalled_rounds():
    system, audio, _ = two_speakers(0.1, -0.1)
    attack = CW2(rounds=2, steps=500, check_every=10)
    crafted = attack(defended(system, Mask(0.0)), goal_for(system, audio, ["s0", "s0"]), audio)
    assert torch.equal(crafted.audio.values, audio.values)
    assert crafted.ledger.queries["0"] < 100
    assert crafted.ledger.queries["1"] == 1


def test_cw_asr_dictates_its_target_in_a_ball_that_shrinks_with_each_success():
    system, audio, goal = recogniser_case(targeted=True, target="green blue")
    peaks = []
    for reductions in (0, 2):
        crafted = CWASR(steps=200, rate=0.02, reductions=reductions)(system, goal, audio)
        assert system.model.transcribe(crafted.audio) == ["green blue"] * 2
        assert max(crafted.ledger.queries.values()) < 200
        peaks.append((crafted.audio.values - audio.values).abs().amax(dim=1))
    assert (peaks[1] <= 0.7**2 * peaks[0] + STEP).all()
    assert system.model.first_token_weights == {2.0}


def test_cw_asr_seldom_decodes_while_the_loss_is_high_and_returns_its_lowest_loss():
    system, audio, goal = recogniser_case(targeted=True, target="green blue")
    system.model.decoded = 0
    found = CWASR(epsilon=0.001, steps=60, rate=1e-4)(system, goal, audio).audio
    assert system.model.decoded == 2 * 4  # steps 0, 20, 40 and the last
    assert not any(met(system, goal, found))
    assert (goal.loss(found, Loss()) < goal.loss(audio, Loss()) - 0.5).all()


@pytest.mark.parametrize("attack", [PGD(snr_db=15, steps=30), APGD(snr_db=15, early_stop=True)])
def test_bounded_attacks_make_a_recogniser_mishear_within_the_snr(attack):
    system, audio, goal = recogniser_case()
    found = attack(system, goal, audio).audio
    assert "red red" not in system.model.transcribe(found)
    assert ((found.values - audio.values).norm(dim=1) <= 10**-0.75 * audio.values.norm(dim=1) * 1.000001).all()


def test_rivals_reaches_a_speaker_who_is_far_behind_but_easy_to_move():
    system = System(Linear([[0.0] * 50, [-0.01] * 50, [1.0] * 50], [1.0, 0.9, 0.0]))
    audio = Batch.of([torch.zeros(50)])
    goal = goal_for(system, audio)
    nearest, each = PGD(epsilon=2**-5, loss="margin", random_start=False), Rivals(epsilon=2**-5, steps=5)
    assert [goal.met(system(attack(system, goal, audio).audio)).item() for attack in (each, nearest)] == [True, False]
