"""preset=harden and its guard, on an encoder whose weakness is known."""

import json
import re
import shutil
from dataclasses import replace

import pytest
import torch

import asr_sr_bench as asb
from asr_sr_bench.channels.base import Chain
from asr_sr_bench.channels.level import Gain
from asr_sr_bench.channels.noise import Noise
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.errors import NoGain
from asr_sr_bench.lightning_modules.hardening import HardeningModule
from asr_sr_bench.pipeline.spoiling import Condition, Spoiler
from asr_sr_bench.system import System
from asr_sr_bench.tasks.transcription import TranscriptionTask
from asr_sr_bench.training.examiners import DecisionExaminer, Ordeal
from asr_sr_bench.training.guard import Guard
from asr_sr_bench.training.trial_examiner import TrialExaminer
from tests.offsets import QUIET, table, wandb_steps
from tests.processes import launch
from tests.training import hums
from tests.training.hums import Bands, nearest_is_own

MODEL = ["models=embedder", "model.embedder.source=tests.training.hums:Bands"]
RECIPE = {"preset": "harden", "augment": "noise", "channel.noise.snr_db": 5, "adversarial": "none", "epochs": 1}
RECIPE |= {"batch_size": 4, "crop_seconds": 0.2, "learning_rate": 0.3}


def command(corpus, out, *more):
    return [f"data.root={corpus}", f"out={out}", *MODEL, *(f"{k}={v}" for k, v in RECIPE.items()), *QUIET, *more]


def hardened(out):
    network = Bands()
    network.load_state_dict(torch.load(out / "model" / "weights.pt"))
    return network


def report(out):
    return json.loads((out / "guard.json").read_text())


def clips_of(corpus):
    return Checker(1, False).check(read_corpus(corpus))


def guard_of(network, clips, snr_db):
    """One that has examined the network as it is now."""
    ordeal = Ordeal({"noise": Spoiler([Condition("noise", (Chain([Noise(snr_db)]),))])}, {})
    guard = Guard(TrialExaminer(System(asb.Embedder(network)), clips, 1000, ordeal), None, "hums")
    guard.examine_original(torch.device("cpu"))
    return guard


def test_the_result_stands_in_noise_and_is_tested_on_other_speakers(hummed, tmp_path, capsys):
    out = tmp_path / "hard"
    assert train(command(hummed, out)) == 0
    assert nearest_is_own(Bands()) == nearest_is_own(hardened(out)) == 1
    printed, (clean, noise) = capsys.readouterr().out, report(out)["changes"]
    assert clean["after"] <= clean["before"] + 0.01 and noise["after"] < noise["before"] - 0.2
    assert f"{noise['before']:.1%}" in printed and "Old enrollments at the old threshold" in printed

    speakers = {
        split: {row["speaker"] for row in table(out / "split.csv") if row["split"] == split}
        for split in ("train", "guard")
    }
    assert [len(names) for names in speakers.values()] == [6, 2] and speakers["train"].isdisjoint(speakers["guard"])
    grid = [f"data.root={hummed}", *MODEL, f"models=[embedder,{out}]", "task=trials", "attacks=none", "modes=adaptive"]
    grid += ["channels=noise", "channel.noise.snr_db=5", "limit=8", "save_report=false", f"out={tmp_path / 'b'}"]
    assert bench([*grid, *QUIET]) == 0
    before, after = (float(row["list_frr"]) for row in table(tmp_path / "b" / "results.csv"))
    tested = {row["speaker"] for row in table(tmp_path / "b" / "utterances.csv")}
    assert after < before and tested.isdisjoint(speakers["train"] | speakers["guard"])

    assert bench([f"data.root={hummed}", f"models={out}", f"out={tmp_path / 'c'}", *QUIET]) == 2
    assert "trust_code=true" in capsys.readouterr().err
    assert train(command(hummed, out, "guard.tolerance=0")) == 2 and "passed at" in capsys.readouterr().err


@pytest.mark.parametrize("rate", [30, 1e30])
def test_a_ruinous_rate_hands_over_nothing_worse_than_the_original(hummed, tmp_path, capsys, rate):
    ruinous = [f"learning_rate={rate}", "schedule=constant", "trainer.limit_train_batches=5"]
    assert train(command(hummed, tmp_path / "open", *ruinous, "guard.enabled=false")) == 0
    assert nearest_is_own(hardened(tmp_path / "open")) < 0.8
    status = train(command(hummed, tmp_path / "guarded", *ruinous))
    if report(tmp_path / "guarded")["accepted"]:
        assert status == 0 and nearest_is_own(hardened(tmp_path / "guarded")) == 1
    else:
        assert status == 3 and "No gain" in capsys.readouterr().err and not (tmp_path / "guarded" / "model").exists()


def test_a_training_that_changes_nothing_offers_no_model(hummed, tmp_path, capsys):
    idle = command(hummed, tmp_path, "learning_rate=1e-9", "trainer.limit_train_batches=1")
    assert train(idle) == 3 and "nothing beyond chance" in capsys.readouterr().out
    assert bench([f"data.root={hummed}", f"models={tmp_path}", f"out={tmp_path / 'b'}", *QUIET]) == 2
    assert "found no gain" in capsys.readouterr().err


def test_weights_that_the_guard_refused_never_pass_for_guarded(hummed, tmp_path, capsys):
    """With a validation split of the corpus's own, the guard changes nothing about the training."""
    rows = [f"{u.path},{u.speaker},{'validation' if u.speaker in ('s0', 's1') else 'train'}" for u in clips_of(hummed)]
    (tmp_path / "clips.csv").write_text("\n".join(["path,speaker,split", *rows]))
    idle = command(tmp_path / "clips.csv", tmp_path / "out", "learning_rate=1e-9", "trainer.limit_train_batches=1")
    assert [train(idle), train([*idle, "guard.enabled=false"]), train(idle)] == [3, 0, 2]
    assert "to vouch for it" in capsys.readouterr().err


def test_a_clip_without_a_label_does_not_cost_the_guard_the_others(hummed):
    model = asb.Transcriber(lambda clip: "go on")
    clips = [replace(clip, text="go in") for clip in clips_of(hummed)[:10]]
    examiner = DecisionExaminer(System(model), clips, 60, Ordeal({}, {}), TranscriptionTask(model), "text", clips[1:])
    examiner.meet_original()
    (clean,) = examiner.errors()
    assert clean.pairs.before.tolist() == [1] * 9 and not examiner.caveat


def test_the_guard_slides_back_to_the_largest_share_that_keeps_clean_audio(hummed):
    """From 3, the high bands' gains go to -9: a gain. Above 75% of the way, a switch turns all output to one vector."""

    class Breaks(Bands):
        def forward(self, audio):
            return super().forward(audio) * (self.gains[-1] > -7) + 1e-6

    network = Breaks()
    guard = guard_of(network, clips_of(hummed)[:32], snr_db=5)
    network.gains.data[16:] = -9.0
    found = guard.settle(torch.device("cpu"))
    assert found.accepted and found.share == 0.75 and network.gains[-1] == -6
    assert found.advice[1] == "Old enrollments at the old threshold serve: FAR 0.0%, FRR 0.0%."
    assert "So you can use old enrollments at the old threshold." in found.advice

    network.gains.data[:16] = torch.arange(16.0) % 2 * 5
    assert "old threshold do not serve" in guard.examiner.advice(0.01)[1]


def test_the_guard_sees_a_loss_that_the_threshold_hides(hummed):
    """Both models reject all loud audio, so its HTER stays at a half. Only the original can still rank its voices."""

    class Overloads(Bands):
        def forward(self, audio):
            voice, is_loud = torch.nn.functional.normalize(super().forward(audio)), audio.amax(1, keepdim=True) > 0.5
            return torch.cat([voice * (~is_loud | (self.gains[-1] == 3)), 9.0 * is_loud], dim=1)

    network, channels = Overloads(), {"noise": Noise(5), "loud": Gain(8.0)}
    ordeal = Ordeal({name: Spoiler([Condition(name, (Chain([own]),))]) for name, own in channels.items()}, {})
    guard = Guard(TrialExaminer(System(asb.Embedder(network)), clips_of(hummed)[:32], 1000, ordeal), None, "hums")
    guard.examine_original(torch.device("cpu"))
    network.gains.data[16:] = -9.0
    found = guard.settle(torch.device("cpu"))
    directions = {(change.condition, change.measure): change.direction for change in found.changes}
    assert directions["noise", "HTER"] == "clearly better" and directions["loud", "HTER"] == "within chance"
    assert directions["loud", "EER"] == "clearly worse" and not found.accepted
    assert ("noise", "EER") not in directions


def test_the_guard_says_when_more_replays_get_in(hummed):
    """The loudspeaker's overtones of a high hum lie above 4 kHz, which only the original listens to."""
    network = Bands()
    guard = guard_of(network, clips_of(hummed)[-32:], snr_db=5)
    assert "detector" not in guard.examiner.advice(0.01)[-1]
    network.gains.data[16:] = -9.0
    said = guard.settle(torch.device("cpu")).advice[-1]
    after, before = map(int, re.findall(r"(\d+)%", said))
    assert after > before + 50 and "put a detector of spoofs in front" in said


def test_two_ranks_harden_one_model_and_the_guards_figures_reach_wandb(hummed, tmp_path):
    given = command(hummed, tmp_path, "trainer.devices=2", "trainer.accelerator=cpu", "wandb.mode=offline")
    done = launch("train.py", given)
    assert done.returncode == 0 and done.stdout.count("Before and after") == 1, done.stderr
    _, noise = report(tmp_path)["changes"]
    assert noise["after"] < noise["before"] - 0.2 and nearest_is_own(hardened(tmp_path)) == 1
    logged = {name: value for step in wandb_steps(tmp_path) for name, value in step.items()}
    assert [logged[f"guard/noise/HTER/{side}"] for side in ("before", "after")] == [noise["before"], noise["after"]]


def test_without_names_the_guard_pairs_the_halves_of_recordings(hummed):
    network = Bands()
    guard = guard_of(network, [replace(clip, speaker=None) for clip in clips_of(hummed)[::2]], snr_db=-10)
    network.gains.data[16:] = -9.0
    found = guard.settle(torch.device("cpu"))
    assert found.accepted and "two pieces of one recording" in found.caveat and "enroll again" in found.advice[0]
    assert [change.n for change in found.changes] == [96 * 95 // 2] * 2


def test_target_trials_cross_sessions_where_the_speakers_have_several(hummed):
    """Four speakers with two sessions of four takes: of the 496 pairs, 4 * 2 * 6 are within a session."""
    clips = [replace(clip, session=f"{clip.speaker} {row % 2}") for row, clip in enumerate(clips_of(hummed)[:32])]
    found = guard_of(Bands(), clips, snr_db=5).settle(torch.device("cpu"))
    assert found.changes[0].n == 496 - 48 and not found.caveat


def test_a_training_that_was_held_back_is_judged_again_without_training(hummed, tmp_path, monkeypatch):
    given = command(hummed, tmp_path, "learning_rate=0.6")
    with monkeypatch.context() as patched:
        patched.setattr("asr_sr_bench.training.guard._SHARES", (0.75,))
        assert train(given) == 0
    held_back = hardened(tmp_path).gains - Bands().gains
    shutil.rmtree(tmp_path / "model")
    monkeypatch.setattr(HardeningModule, "training_step", lambda *_: pytest.fail("it trains again"))
    assert train([*given, "guard.tolerance=0.05"]) == 0 and not (tmp_path / "last.ckpt").exists()
    torch.testing.assert_close(0.75 * (hardened(tmp_path).gains - Bands().gains), held_back)


def test_audio_alone_and_a_frozen_module_in_a_function_will_do_and_the_module_is_left_as_it_was(tmp_path):
    network, clips = Bands().requires_grad_(False), [{"audio": hums.hum(speaker, 0)} for speaker in range(4)]
    options = RECIPE | {"guard.enabled": False, "wandb.mode": "disabled", "trainer.limit_train_batches": 10}
    asb.train(asb.Embedder(lambda audio: network(audio)), clips, out=tmp_path, **options)
    assert hardened(tmp_path).gains[16:].mean() < 2.5
    assert torch.equal(network.gains, Bands().gains) and not network.gains.requires_grad


class Detached(Bands):
    def forward(self, audio):
        return super().forward(audio).detach()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (asb.Embedder(hums.by_a_global_name), {}, "global name"),
        (asb.Embedder(Detached()), {}, "no gradient reaches"),
        (asb.Embedder(lambda audio: audio[:, :4]), {}, "no weights"),
        (asb.Transcriber(lambda clip: "go"), {}, "gives no gradients"),
        (asb.Embedder(Bands()), {"adversarial": "fgsm"}, "random start"),
        (asb.Embedder(Bands()), {"augment": "none"}, "something to harden against"),
        (asb.Embedder(Bands()), {"guard": {"seconds": 1}}, "needs 16"),
    ],
)
def test_what_cannot_be_hardened_is_refused_before_any_work(hummed, tmp_path, model, options, message):
    with pytest.raises(asb.UserError, match=message) as refusal:
        asb.train(model, hummed, out=tmp_path / "out", **RECIPE | options)
    assert not isinstance(refusal.value, NoGain) and not (tmp_path / "out").exists()


def test_it_resumes_to_the_same_weights(hummed, tmp_path, monkeypatch):
    step = HardeningModule.training_step

    def failing(module, examples, batch_idx):
        if module.current_epoch == 1:
            raise OSError("on purpose")
        return step(module, examples, batch_idx)

    brief = ["epochs=2", "trainer.limit_train_batches=3", "adversarial=pgd", "guard.enabled=false"]
    whole, broken = (command(hummed, tmp_path / out, *brief) for out in "ab")
    with monkeypatch.context() as patched:
        patched.setattr(HardeningModule, "training_step", failing)
        assert train(broken) == 2
    assert train(broken) == train(whole) == 0
    assert torch.equal(hardened(tmp_path / "a").gains, hardened(tmp_path / "b").gains)
    assert not torch.equal(hardened(tmp_path / "a").gains, Bands().gains)


def test_a_time_budget_shortens_the_whole_schedule(hummed, tmp_path, monkeypatch, capsys):
    """By a clock on which each step takes six seconds."""
    rates, step = [], HardeningModule.training_step

    def recording(module, examples, batch_idx):
        rates.append(module.optimizers().param_groups[0]["lr"])
        return step(module, examples, batch_idx)

    monkeypatch.setattr(HardeningModule, "training_step", recording)
    monkeypatch.setattr("asr_sr_bench.callbacks.time_budget.monotonic", lambda: 6.0 * len(rates))
    assert train(command(hummed, tmp_path, "epochs=100", "minutes=2", "guard.enabled=false")) == 0
    assert len(rates) == 20 and max(rates) == pytest.approx(0.3, rel=0.05) and rates[-1] < 0.03
    printed = capsys.readouterr().out
    assert "allowed only 20 of the recipe's 5,000 steps" in printed and "4 more speakers are left for a test" in printed
    assert "task=trials preset=audit" in printed
