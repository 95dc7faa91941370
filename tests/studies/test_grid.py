import json
import shutil

import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.commands.main import bench
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.pipeline import crafting
from asr_sr_bench.plugins.components import specs
from tests.offsets import QUIET, STEPS, arguments, run, table, using, wandb_steps

LOGGED = ["wandb.mode=auto", "wandb.media=true"]


@pytest.fixture
def attacked(monkeypatch):
    """The ids that attacks have run on."""
    ids, craft = [], crafting.craft

    def counting(system, task, examples, *terms):
        ids.extend(examples.audio.ids)
        return craft(system, task, examples, *terms)

    monkeypatch.setattr(crafting, "craft", counting)
    return ids


def test_a_sweep_gives_the_closed_form_rates_whatever_the_batch_size(offsets, tmp_path):
    rows = run(offsets, tmp_path, "attacks=pgd", "modes=adaptive", "attack.pgd.epsilon=[0.001,0.002]", "batch_size=7")
    for row, epsilon in zip(rows, (0.001, 0.002), strict=True):
        reached = np.mean([steps < int(epsilon * 32768) for steps in STEPS])
        assert json.loads(row["params"])["attack.pgd.epsilon"] == epsilon
        assert (row["n"], float(row["clean_accuracy"])) == ("20", 1.0)
        assert float(row["success_rate"]) == pytest.approx(reached)
        assert float(row["adversarial_accuracy"]) == pytest.approx(1 - reached)
        assert float(row["r1"]) == pytest.approx(2 * (1 - reached) / (2 - reached))
        assert float(row["success_rate_low"]) < reached < float(row["success_rate_high"])
        assert float(row["linf"]) == int(epsilon * 32768) / 32768
        assert (row["pesq"], row["pesq_undefined"], row["stoi_undefined"]) == (
            "",
            "20",
            "20",
        )  # the clips are too short


def test_a_rerun_redoes_nothing_and_a_larger_grid_only_what_is_new(offsets, tmp_path, attacked):
    small = ["attacks=fgsm", "modes=non_adaptive", "limit=6"]
    first = run(offsets, tmp_path, *small)
    assert run(offsets, tmp_path, *small) == first
    assert len(attacked) == 6
    run(offsets, tmp_path, *small, "defenses=[none,as,ms]")  # judges the saved audio
    assert len(attacked) == 6
    rows = run(offsets, tmp_path, *small, "limit=10")
    assert len(attacked) == len(set(attacked)) == int(rows[0]["n"]) == 10


def test_whatever_can_change_a_result_is_computed_afresh(offsets, tmp_path, attacked):
    corpus, out = shutil.copytree(offsets, tmp_path / "corpus"), tmp_path / "out"
    base = ["attacks=fgsm", "modes=adaptive", "limit=2"]
    run(corpus, out, *base)
    for count, change in enumerate(["seed=1", "attack.fgsm.epsilon=0.003", "model.offset.gain=5", "targeted=true"], 2):
        run(corpus, out, *base, change)
        assert len(attacked) == 2 * count, change
    source = table(out / "utterances.csv")[0]["source"]
    soundfile.write(source, soundfile.read(source, dtype="int16")[0][::-1], 16000)
    run(corpus, out, *base)
    assert len(attacked) == 11


def test_saved_audio_that_was_altered_is_crafted_again_not_judged(offsets, tmp_path, attacked):
    base = ["attacks=fgsm", "modes=non_adaptive", "limit=2"]
    run(offsets, tmp_path, *base)
    record = table(tmp_path / "utterances.csv")[0]
    shutil.copy(record["source"], tmp_path / record["audio"])
    run(offsets, tmp_path, *base, "defenses=as")
    assert attacked[2:] == [record["id"]]


def test_the_saved_config_repeats_the_run(offsets, tmp_path):
    first = run(offsets, tmp_path / "a", "attacks=pgd", "defenses=at", "seed=3", "limit=4", "save_audio=false")
    assert bench([f"config={tmp_path / 'a' / 'config.yaml'}", f"out={tmp_path / 'b'}"]) == 0
    assert table(tmp_path / "b" / "results.csv") == first
    assert not (tmp_path / "b" / "audio").exists()


def test_targets_are_saved_and_the_query_cap_holds(offsets, tmp_path):
    run(offsets, tmp_path, "attacks=pgd", "modes=adaptive", "targeted=true", "max_queries=4", "limit=4")
    for record in table(tmp_path / "utterances.csv"):
        assert {record["label"], record["target"]} == {"up", "down"}
        assert record["queries"] == "4"


def test_cells_that_cannot_apply_are_named_before_any_work(offsets, tmp_path, capsys, attacked):
    assert (
        bench(arguments(offsets, tmp_path / "out", "attacks=[pgd,cw_asr]", "defenses=[qt,fc_d_k]", "dry_run=true")) == 0
    )
    printed = capsys.readouterr().out
    assert 'defense fc_d_k: the defense acts at stage "delta"' in printed
    assert "attack cw_asr: the attack needs a target" in printed
    assert "2 cells." in printed
    assert not attacked and not (tmp_path / "out").exists()


def test_a_gradient_attack_on_a_black_box_is_refused_and_the_rest_runs(voices, tmp_path, capsys):
    program = [
        "models=command",
        "model.command.command=printf 'the baker%.0s'",
        f"data.root={voices}",
        f"out={tmp_path}",
    ]
    assert bench([*program, "attacks=[none,pgd]", "modes=adaptive", "limit=2", *QUIET]) == 0
    assert "attack pgd: the attack needs gradients, but the model gives only decisions" in capsys.readouterr().out
    (row,) = table(tmp_path / "results.csv")
    assert row["task"] == "asr" and 0.5 < float(row["clean_wer"]) <= 1


def test_a_recogniser_that_crashes_is_an_error_and_never_a_success(voices, tmp_path):
    program = ["models=command", "model.command.command=false", f"data.root={voices}", f"out={tmp_path}"]
    assert bench([*program, "attacks=kenansville", "modes=adaptive", "limit=2", *QUIET]) == 1
    (row,) = table(tmp_path / "results.csv")
    assert (row["n"], row["errors"], row["success_rate"], row["flags"]) == ("0", "2", "", "incomplete")


def test_an_imposter_in_a_closed_set_is_refused(offsets, tmp_path, capsys):
    corpus = shutil.copytree(offsets, tmp_path / "corpus")
    (corpus / "up").rename(corpus / "stranger")
    assert bench(arguments(corpus, tmp_path / "out")) == 2
    assert "A closed-set task has no imposters" in capsys.readouterr().err


def test_a_failing_cell_is_recorded_the_others_finish_and_a_rerun_mends_it(offsets, tmp_path, monkeypatch):
    options = [*using("Faulty"), "defenses=[faulty,none]", "attacks=fgsm", "modes=adaptive", "batch_size=2"]
    monkeypatch.setenv("FAULT", "raise")
    faulty, sound = run(offsets, tmp_path, *options, status=1)
    assert (faulty["n"], faulty["errors"], faulty["flags"], sound["n"]) == ("19", "1", "incomplete", "20")
    assert "on purpose" in next((tmp_path / "errors").iterdir()).read_text()
    monkeypatch.delenv("FAULT")
    assert [(row["n"], row["errors"]) for row in run(offsets, tmp_path, *options)] == [("20", "0")] * 2


def test_saved_audio_gives_the_reported_predictions_on_a_fresh_model_within_the_budget(voices, audionet, tmp_path):
    options = ["attacks=pgd", "attack.pgd.steps=3", "attack.pgd.eot_draws=2", "defenses=[none,qt,at,fc_o_k]", "seed=5"]
    assert bench([f"data.root={voices}", f"models={audionet}", f"out={tmp_path}", *options, *QUIET]) == 0
    records = table(tmp_path / "utterances.csv")
    held_out = {row["id"] for row in table(audionet.with_name("split.csv")) if row["split"] == "test"}
    assert {record["id"] for record in records} == held_out
    assert float(table(tmp_path / "results.csv")[0]["clean_accuracy"]) > 0.8
    for record in records:
        module, defense = SpeakerModule.load(audionet), record["defense"]
        module.install([[] if defense == "none" else [specs("defense", defense)[0].build()]])
        clean, saved = read_audio(tmp_path / record["source"]), read_audio(tmp_path / record["audio"])
        assert soundfile.info(tmp_path / record["audio"]).subtype == "PCM_16"
        assert 0 < (saved - clean).abs().max() == float(record["linf"]) <= 0.002
        draws = Batch.of([saved], [record["id"]]).reseeded(5, "judge").copies(range(10))
        with torch.no_grad():
            decisions = [module.model.speakers[index] for index in module(draws).argmax(dim=1)]
        assert decisions[0] == record["prediction"]
        assert np.mean([decision != record["label"] for decision in decisions]) == float(record["success"])


def test_the_offline_wandb_run_holds_each_cell(offsets, tmp_path):
    rows = run(offsets, tmp_path, "attacks=[fgsm,pgd]", "defenses=[none,as]", "limit=4", *LOGGED)
    steps = wandb_steps(tmp_path)
    cells = {(s["cell/attack"], s["cell/defense"], s["cell/mode"]): s for s in steps if "cell/attack" in s}
    assert len(cells) == len(rows) == 8
    for row in rows:
        logged = cells[row["attack"], row["defense"], row["mode"]]
        assert logged["cell/adversarial_accuracy"] == float(row["adversarial_accuracy"])
        assert (logged["cell/utterances.nrows"], logged["cell/audio.count"]) == (4, 2)


def test_a_failing_wandb_costs_no_result(offsets, tmp_path, monkeypatch, capsys):
    def refuse(**_):
        raise ConnectionError("on purpose")

    monkeypatch.setattr("wandb.init", refuse)
    assert [row["n"] for row in run(offsets, tmp_path, "attacks=fgsm", "wandb.mode=auto")] == ["20", "20"]
    assert capsys.readouterr().err.count("W&B failed") == 1
