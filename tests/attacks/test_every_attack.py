"""What holds for all attacks."""

import copy
import importlib
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
import yaml

from asr_sr_bench.attacks.apgd import APGD
from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.cw2 import CW2
from asr_sr_bench.attacks.cw_asr import CWASR
from asr_sr_bench.attacks.fakebob import FakeBob
from asr_sr_bench.attacks.kenansville import Kenansville
from asr_sr_bench.attacks.mute import Mute
from asr_sr_bench.attacks.objective import Ledger
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.attacks.siren import Siren
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import Access
from asr_sr_bench.pipeline.scenario import refusal
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Loss
from tests.attacks.parts import ATTACKS, WIDTH, Jitter, Network, defended, met, speaker_case, two_speakers
from tests.toys import goal_for, noise

CONFIGS = Path(__file__).parents[2] / "configs" / "attack"
every_attack = pytest.mark.parametrize("name", ATTACKS)


@every_attack
@pytest.mark.parametrize("task_name", ["csi_ne", "csi_e", "sv", "osi"])
@pytest.mark.parametrize("targeted", [False, True])
def test_reaches_the_goal_on_every_task_from_enrolled_speakers_and_imposters(name, task_name, targeted):
    task, system, audio, goal = speaker_case(task_name, targeted=targeted)
    assert not any(met(system, goal, audio))
    found = ATTACKS[name](system, goal, audio).audio
    aimed = [task.decisions[goal.decisions[utterance]] for utterance in found.ids]
    succeeded = [
        (said.answer == meant) == targeted for said, meant in zip(task.predict(system(found)), aimed, strict=True)
    ]
    if name.startswith("kenansville"):  # it cannot steer: it either succeeds or leaves the audio alone
        assert succeeded == (found.values != audio.values).any(dim=1).tolist()
    elif name == "fgsm" and targeted:  # one step can overshoot into a third speaker
        assert any(succeeded)
    else:
        assert all(succeeded)
    assert torch.equal(found.values, quantize(found.values))


@every_attack
@pytest.mark.parametrize("randomized, cap", [(False, None), (False, 7), (True, 700)])
def test_batch_mates_change_nothing_and_padding_stays_zero(name, randomized, cap):
    bare, audio = System(Network()), noise(WIDTH, 61)
    system, goal = defended(bare, Jitter(0.002)) if randomized else bare, goal_for(bare, audio)
    together = ATTACKS[name](system, goal, audio, cap)
    assert not (together.audio.values * ~audio.mask).any()
    assert not (together.unrounded.values * ~audio.mask).any()
    for single, row in zip(audio.chunks(1), together.audio.rows(), strict=True):
        alone = ATTACKS[name](system, goal, single, cap)
        assert alone.ledger.queries[single.ids[0]] == together.ledger.queries[single.ids[0]]
        torch.testing.assert_close(alone.audio.values[0], row, rtol=0, atol=2 / 32768)


@every_attack
def test_a_model_in_training_keeps_its_mode_statistics_and_gradients(name):
    model, audio = Network(), noise(WIDTH, WIDTH)
    goal = goal_for(System(model), audio)
    in_evaluation = ATTACKS[name](System(model), goal, audio, 120).audio.values
    before, random_state = copy.deepcopy(model.train().state_dict()), torch.get_rng_state()
    assert torch.equal(ATTACKS[name](System(model), goal, audio, 120).audio.values, in_evaluation)
    assert all(layer.training for layer in model.modules())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in model.parameters())
    assert all(torch.equal(before[key], value) for key, value in model.state_dict().items())
    assert torch.equal(torch.get_rng_state(), random_state)


@every_attack
@pytest.mark.parametrize("spare", [0, 130])
def test_counted_queries_are_the_rows_that_the_model_saw_and_the_least_cap_buys_a_step(name, spare):
    bare, audio, direction = two_speakers(0.01, 0.9)
    system, goal, seen = defended(bare, Jitter(1e-5)), goal_for(bare, audio), []
    embed = bare.model.embed
    bare.model.embed = lambda batch: seen.extend(batch.ids) or embed(batch)
    attack = ATTACKS[name] if name == "auto" else replace(ATTACKS[name], eot_draws=2)
    least = attack.least_queries(attack.eot_draws)
    crafted = attack(system, goal, audio, least + spare)
    queries = [crafted.ledger.queries[id_] for id_ in audio.ids]
    assert queries == [seen.count(id_) for id_ in audio.ids]
    assert min(queries) > 0 and max(queries) <= least + spare
    if isinstance(attack.budget, LInf | L2):  # one without a budget gives back only a success
        assert (crafted.audio.values - audio.values)[1] @ direction < 0
    assert refusal(attack, system, True, True, least) is None
    assert f"needs {least} queries" in refusal(attack, system, True, True, least - 1)


@pytest.mark.parametrize(
    "attack, queries",
    [
        (ATTACKS["fgsm"], 1),
        (PGD(), 11),
        (PGD(keep="last"), 10),
        (APGD(steps=20), 21),
        (CW2(rounds=2, steps=7), 14),
        (FakeBob(iterations=3), 3 * 51 + 1),
        (Siren(epochs=2, iterations=3), 2 * 3 * 25),
        (Kenansville(), 15),
    ],
)
def test_a_failing_search_costs_what_its_parameters_say(attack, queries):
    system, audio, _ = two_speakers(0.9)
    assert attack(system, goal_for(system, audio), audio).ledger.queries == {"0": queries}


@pytest.mark.parametrize("name", ["fakebob", "siren", "pgd_nes", "kenansville_fft", "kenansville_ssa"])
def test_black_box_attacks_never_build_a_graph(name):
    system, audio, _ = two_speakers(0.05)
    goal, graphs, embed = goal_for(system, audio), [], system.model.embed
    system.model.embed = lambda batch: graphs.append(torch.is_grad_enabled()) or embed(batch)
    ATTACKS[name](system, goal, audio)
    assert set(graphs) == {False}


def test_an_attack_gets_no_more_access_than_it_declares():
    @dataclass(frozen=True, kw_only=True)
    class Peeking(Attack):
        def search(self, objective, audio):
            yield objective.loss(audio, Loss()).loss

    system, audio, _ = two_speakers(0.05)
    goal = goal_for(system, audio)
    with pytest.raises(PermissionError, match="DECISIONS but asked for SCORES"):
        Peeking()(system, goal, audio)
    with pytest.raises(PermissionError, match="SCORES but asked for GRADIENTS"):
        Siren().objective(system, goal, Ledger()).gradient(audio, Loss())
    assert (FakeBob().access, Kenansville().access) == (Access.SCORES, Access.DECISIONS)


def configured(name):
    options = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
    module, kind = options.pop("type").split(":")
    return getattr(importlib.import_module(module), kind)(**options)


@pytest.mark.parametrize("name", ["fgsm", "pgd", "cw2", "fakebob", "siren", "kenansville", "cw_asr", "apgd", "auto"])
def test_configs_hold_the_defaults_of_their_classes(name):
    assert configured(name) == type(configured(name))()


@pytest.mark.parametrize(
    "name, published",
    [
        ("pgd", {"epsilon": 0.002, "steps": 10, "random_start": True}),
        ("cw_inf", {"epsilon": 0.002, "steps": 30, "loss": "margin", "kappa": 0}),
        ("cw2", {"rounds": 9, "c": 1e-3, "rate": 0.01, "kappa": 0}),
        ("fakebob", {"iterations": 1000, "nes_samples": 50, "nes_sigma": 1e-3}),
        ("siren", {"particles": 25, "epochs": 300, "iterations": 30}),
        ("cw_asr", {"epsilon": 0.1, "c": 4, "steps": 2000, "shrink": 0.7, "reductions": 8}),
    ],
)
def test_defaults_are_the_published_values(name, published):
    assert {key: getattr(configured(name), key) for key in published} == published


@pytest.mark.parametrize(
    "kind, parameter, value",
    [
        (PGD, "epsilon", 1e-6),
        (PGD, "epsilon", 65),
        (PGD, "snr_db", float("nan")),
        (PGD, "steps", 0),
        (PGD, "keep", "Best"),
        (PGD, "gradient", "NES"),
        (PGD, "step_size", float("inf")),
        (PGD, "nes_samples", 3),
        (FakeBob, "nes_sigma", 0),
        (APGD, "step_size", -1),
        (CW2, "c", 0),
        (CW2, "kappa", -1),
        (CWASR, "shrink", 1),
        (FakeBob, "least_rate", 1),
        (Siren, "particles", 0),
        (Siren, "eot_draws", 0),
        (Mute, "seconds", 31),
        (Kenansville, "form", "dct"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(kind, parameter, value):
    with pytest.raises(UserError, match=parameter):
        kind(**{parameter: value})


@pytest.mark.cuda
@every_attack
def test_runs_on_a_gpu(name):
    _, system, audio, goal = speaker_case("osi")
    on_the_cpu = met(system, goal, ATTACKS[name](system, goal, audio).audio)
    system.model.cuda()
    found = ATTACKS[name](system, goal, audio.to("cuda")).audio
    assert found.values.is_cuda
    assert met(system, goal, found) == on_the_cpu
