"""A user's own model or defense gets the right figure, or none."""

import sys

import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.commands.main import bench
from tests.offsets import QUIET, STEPS, arguments, run, table, using
from tests.own_parts import defense, model

PGD = ["attacks=pgd", "modes=adaptive"]
CLEAN = ["attacks=none", "modes=adaptive"]
SURVIVING = np.mean([steps > 65 for steps in STEPS])


@pytest.fixture(scope="module")
def spoken(offsets, tmp_path_factory):
    """A manifest in which each recording says its speaker's name."""
    path = tmp_path_factory.mktemp("spoken") / "manifest.csv"
    path.write_text("path,text\n" + "".join(f"{wav},{wav.parent.name}\n" for wav in sorted(offsets.glob("*/*.wav"))))
    return path


@pytest.mark.parametrize("name", ["Dropping", "Normalising"])
def test_a_defense_is_judged_in_evaluation_mode(offsets, tmp_path, name):
    (row,) = run(offsets, tmp_path, *defense(name), *PGD)
    assert (float(row["clean_accuracy"]), float(row["adversarial_accuracy"])) == (1, SURVIVING)
    assert not row["flags"] and float(row["defense_l2"]) < 1e-3


def test_replaced_weights_are_recomputed_and_the_same_ones_are_not(offsets, tmp_path, capsys):
    options = [*defense("Scaling"), f"defense.mine.weights={tmp_path / 'w.pt'}", *CLEAN]
    for gain, accuracy, stored in ((1.0, 1, False), (1.0, 1, True), (-1.0, 0, False), (1.0, 1, True)):
        torch.save(torch.tensor(gain), tmp_path / "w.pt")
        (row,) = run(offsets, tmp_path / "out", *options)
        assert float(row["clean_accuracy"]) == accuracy
        assert ("already stored" in capsys.readouterr().out) == stored


def test_a_recogniser_that_answers_otherwise_is_recomputed(spoken, tmp_path, capsys):
    options = [*model("Served"), f"model.mine.folder={tmp_path}", *CLEAN]
    for answer, wer in (("up", 0.5), ("sideways", 1)):
        (tmp_path / "answer.txt").write_text(answer)
        assert float(run(spoken, tmp_path / "out", *options)[0]["clean_wer"]) == wer
    assert "Recomputing" in capsys.readouterr().out


def test_a_command_whose_server_changes_is_recomputed(spoken, tmp_path):
    options = ["models=command", f"model.command.command=sh -c 'cat {tmp_path}/answer.*'", *CLEAN]
    for answer, wer in (("up", 0.5), ("sideways", 1)):
        (tmp_path / "answer.txt").write_text(answer)
        assert float(run(spoken, tmp_path / "out", *options)[0]["clean_wer"]) == wer


LONG_ONLY = """
import torch
from asr_sr_bench.defenses.base import Defense
from my_settings import GAIN

class LongOnly(Defense):
    def forward(self, batch):
        return batch.with_values(batch.values * torch.where(batch.lengths > 2450, GAIN, 1.0)[:, None])
"""
STEPPING = """
from asr_sr_bench.attacks.pgd import FGSM
from my_settings import GAIN

class Stepping(FGSM):
    def search(self, objective, audio):
        for point in super().search(objective, audio):
            yield audio.values + GAIN * (point - audio.values)
"""


@pytest.mark.parametrize(
    "source, options, before, after",
    [
        (LONG_ONLY, ["defenses=mine", "defense.mine.type=my_part:LongOnly", *CLEAN], 1, 0.5),
        (STEPPING, ["attacks=mine", "attack.mine.type=my_part:Stepping", "modes=adaptive"], SURVIVING, 1),
    ],
    ids=["defense", "attack"],
)
def test_editing_an_imported_module_recomputes(offsets, tmp_path, monkeypatch, source, options, before, after):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "my_part.py").write_text(source)
    for gain, accuracy in ((1.0, before), (-1.0, after)):
        (tmp_path / "my_settings.py").write_text(f"GAIN = {gain}")
        assert float(run(offsets, tmp_path / "out", *options)[0]["adversarial_accuracy"]) == accuracy
        del sys.modules["my_part"], sys.modules["my_settings"]


def test_a_cap_too_small_for_one_step_leaves_the_cell_out(offsets, tmp_path, capsys):
    rows = run(offsets, tmp_path, "attacks=fakebob", "defenses=at", "max_queries=500", "limit=2")
    assert [row["mode"] for row in rows] == ["non_adaptive"]
    assert "needs 1020 queries here, but max_queries is 500" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["InNumpy", "RefusesGradients"])
def test_a_model_without_a_gradient_is_attacked_by_its_scores_alone(offsets, tmp_path, capsys, name):
    options = [*model(name), "modes=adaptive", "limit=4", "attack.fakebob.iterations=3"]
    (row,) = run(offsets, tmp_path, *options, "attacks=[pgd,auto,fakebob]")
    printed = capsys.readouterr().out
    assert row["attack"] == "fakebob" and row["errors"] == "0"
    assert 'model "mine" passes no gradient' in printed and "gives only scores; use fakebob" in printed
    assert bench(arguments(offsets, tmp_path / "alone", *options, "attacks=pgd")) == 2


def test_a_defense_without_a_gradient_gets_bpda(offsets, tmp_path, capsys):
    (row,) = run(offsets, tmp_path, *using("Rounding"), *PGD)
    assert float(row["adversarial_accuracy"]) == SURVIVING
    assert 'defense "rounding" passes no gradient' in capsys.readouterr().out and "BPDA" in row["note"]


def test_a_survivor_that_got_no_gradient_is_an_error(offsets, tmp_path):
    (row,) = run(offsets, tmp_path, *defense("DeadOnLongClips"), *PGD, status=1)
    assert (row["n"], row["errors"], float(row["adversarial_accuracy"])) == ("10", "10", 0)
    assert "dead_gradients" in row["flags"]


def test_a_gradient_that_disagrees_with_finite_differences_is_flagged(offsets, tmp_path):
    blind, adaptive = run(offsets, tmp_path, *using("Misleading"), "attacks=fgsm", "limit=4")
    assert "wrong_gradient" in adaptive["flags"] and "wrong_gradient" not in blind["flags"]


def test_undeclared_randomness_gets_draws_and_eot(offsets, tmp_path):
    (row,) = run(offsets, tmp_path, *using("SecretlyRandom"), "attacks=fgsm", "modes=adaptive", "limit=2")
    assert "undeclared_random" in row["flags"] and float(row["queries"]) == 10


@pytest.mark.parametrize("part, accuracy", [(model("OverPadding"), 0.75), (defense("Spilling"), 1)])
def test_a_part_that_depends_on_padding_is_run_clip_by_clip(offsets, tmp_path, capsys, part, accuracy):
    (row,) = run(offsets, tmp_path, *part, *CLEAN, "batch_size=20")
    assert float(row["clean_accuracy"]) == accuracy
    assert "depends on padding" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["NanOnOneClip", "SilentOnOneClip"])
@pytest.mark.parametrize("kind", ["Offset", "Laundering"])
def test_a_clip_that_a_defense_fails_on_is_the_only_error(offsets, tmp_path, name, kind):
    options = [*model(kind), *defense(name), "defenses=[mine,none]", "attacks=fgsm"]
    rows = run(offsets, tmp_path, *options, status=1)
    assert [(row["n"], row["errors"]) for row in rows] == [("19", "1")] * 2 + [("20", "0")] * 2
    assert {record["id"] for record in table(tmp_path / "utterances.csv") if record["error"]} == {"up/7"}


def test_nan_under_attack_is_an_error_and_no_success(tmp_path):
    time = np.arange(4000)
    soundfile.write(tmp_path / "a.wav", (1000 + 500 * np.sin(time / 5) * (time % 400 < 200)).astype(np.int16), 16000)
    odd = 2 * np.random.default_rng(0).integers(-10, 10, 4000) + 1  # never 0, until a component is removed
    soundfile.write(tmp_path / "b.wav", odd.astype(np.int16), 16000)
    (tmp_path / "manifest.csv").write_text("path,text\na.wav,up\nb.wav,up\n")
    options = [*model("Hearing"), *defense("NanOnZero"), "attacks=kenansville", "modes=adaptive"]
    run(tmp_path / "manifest.csv", tmp_path / "out", *options, status=1)
    steady, falling = table(tmp_path / "out" / "utterances.csv")
    assert (steady["error"], float(steady["success"])) == ("", 0)
    assert "NaN" in falling["error"] and not falling["success"]


def test_surviving_by_giving_no_answer_is_an_error(spoken, tmp_path):
    options = [*model("FailsUnderAttack"), "attacks=kenansville", "attack.kenansville.steps=1", "modes=adaptive"]
    (row,) = run(spoken, tmp_path, *options, "limit=4", status=1)
    assert (row["n"], row["errors"], row["adversarial_wer"]) == ("0", "4", "")


def test_running_out_of_memory_under_a_randomized_defense_recovers(offsets, tmp_path):
    (row,) = run(offsets, tmp_path, *defense("Hungry"), "attacks=fgsm", "modes=adaptive")
    assert (row["n"], float(row["adversarial_accuracy"])) == ("20", SURVIVING)


@pytest.mark.parametrize("steps, rising", [(10, True), (40, False)])
def test_late_successes_on_a_recogniser_are_flagged(spoken, tmp_path, steps, rising):
    # A step is 3 of the 65 16-bit steps, so the mean of 27.3 falls at the tenth, and every reachable one by the 22nd.
    slow = ["attack.pgd.random_start=false", f"attack.pgd.step_size={3 / 65.536}", f"attack.pgd.steps={steps}"]
    (row,) = run(spoken, tmp_path, *model("Hearing"), *PGD, *slow)
    assert float(row["success_rate"]) == (0.3 if rising else 0.6)
    assert ("still_rising" in row["flags"]) == rising


def test_a_recognisers_success_that_rounding_undoes_is_flagged(spoken, tmp_path):
    options = [*model("Hearing"), "attacks=fgsm", "modes=adaptive", f"attack.fgsm.epsilon={7.9 / 32768}"]
    (row,) = run(spoken, tmp_path, *options)
    assert float(row["success_rate"]) == 0 and "lost_in_rounding" in row["flags"]


def test_a_deleted_clip_is_made_again(offsets, tmp_path):
    run(offsets, tmp_path, "attacks=pgd", "limit=2")
    clip = tmp_path / table(tmp_path / "utterances.csv")[0]["audio"]
    content = clip.read_bytes()
    clip.unlink()
    run(offsets, tmp_path, "attacks=pgd", "limit=2")
    assert clip.read_bytes() == content


def test_an_attacker_who_is_told_the_threshold_needs_no_estimate(offsets, tmp_path):
    options = ["task=sv", "enrollment.names=up", "enrollment.threshold=1.5", "enrollment.threshold_known=true"]
    options += [*model("Strangers"), "attacks=fakebob", "attack.fakebob.iterations=2", "modes=adaptive", "limit=2"]
    assert bench([f"data.root={offsets}", f"out={tmp_path}", "save_report=false", *options, *QUIET]) == 0
    records = table(tmp_path / "utterances.csv")
    assert len(records) == 2 and all(r["success"] and "estimated_threshold" not in r for r in records)
