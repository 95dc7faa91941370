"""Every release's run folders and checkpoints open whole, and still mean what they meant."""

import json
import re
import shutil

import pytest
import torch

from asr_sr_bench.checkpoints.checkpoint import load_checkpoint
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.plugins.components import builtins
from asr_sr_bench.results.run import load_run
from tests.released import commands, folders
from tests.released.rows import RECOMPUTED, assert_rows, assert_tables, run, sample
from tests.toys import noise

TABLES = ("results.csv", "utterances.csv")
FACTS = [json.loads((folders.ROOT / release / "facts.json").read_text()) for release in commands.RUNS]
SCORES = {name: scores for facts in FACTS for name, scores in facts["scores"].items()}
TRANSCRIPTS = {name: texts for facts in FACTS for name, texts in facts.get("transcripts", {}).items()}
RUNS = [name for runs in commands.RUNS.values() for name in runs]
RESCORED = ("styled", "asr_targeted", "audit")
"""Their transcripts have contractions, which today's rules score otherwise."""
FROM_SCORING = re.compile(r"(?!.*prediction).*(wer|cer|_errors|correct|success|accuracy|r1).*")


def scored_anew(out):
    columns = {column for path in out.glob("*.csv") for column in folders.table(path)[0]}
    return list(filter(FROM_SCORING.fullmatch, columns)) if out.name in RESCORED else []


@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_opens_with_its_rows_and_audio(here, name):
    out, released = sample(here, name, "runs"), sample(here, name)
    for table in TABLES:
        (out / table).unlink()
    load_run(out).write_tables()
    assert_tables(out, released, free=scored_anew(released))
    clips = [row[column] for row in folders.table(out / "utterances.csv") for column in ("source", "audio")]
    assert [clip for clip in clips if clip and not (out / clip).is_file()] == []
    assert folders.stored(out) == folders.stored(released)


def test_stored_transcripts_are_scored_by_todays_rules_with_no_model(here):
    out = sample(here, "styled", "runs")
    (here / "styled.sh").unlink()
    assert {row["clean_word_errors"] for row in folders.table(out / "utterances.csv")} == {"4.0", "5.0"}
    # Of the twelve words, only "she" was misheard.
    assert [result.row["clean_wer"] for result in load_run(out).results] == [pytest.approx(1 / 12)] * 2
    assert load_run(sample(here, "draws")).results[0].row["flags"].split()[-1] == "outdated"


@pytest.mark.parametrize(
    "names", [("csi_ne", "sv", "osi_overlap", "trials", "certified"), ("asr", "calls", "generated", "asdf", "silence")]
)
def test_run_folders_are_compared_with_their_rows(here, names):
    outs = [sample(here, name, "runs") for name in names]
    assert bench([f"compare=[{','.join(map(str, outs))}]", "out=compared"]) == 0
    for table in TABLES:
        released = [row | {"model": f"{o.name}: {row['model']}"} for o in outs for row in folders.table(o / table)]
        assert_rows(folders.table(here / "compared" / table), released, free=("source", "audio"))
    page = (here / "compared" / "report.html").read_text()
    assert all(f"{name}: " in page for name in names)


@pytest.mark.parametrize(
    "name",
    ["csi_ne", "csi_e", "every_defense", "attacked", "closed_set", "trials", "certified", "calls", "own_classes"],
)
def test_the_config_that_a_run_saved_gives_its_rows(here, name):
    out, released = sample(here, name, "runs"), sample(here, name)
    sample(here, "smoothed", "runs")
    shutil.rmtree(out / "store" / "cells")
    assert bench([f"config={released / 'config.yaml'}"]) == 0
    assert_tables(out, released, RECOMPUTED, free=("audio", "scores", "waveform"))


def test_a_run_in_an_old_folder_says_that_it_asks_again_and_keeps_the_old_tables(here, capsys):
    out, released = sample(here, "calls", "runs"), sample(here, "calls")
    (here / "answers.txt").write_text("999999999 other words\n")
    assert run("calls", "dry_run=true") == 0
    assert "Recomputing 9 results" in capsys.readouterr().out
    assert run("calls") == 0
    assert {row["prediction"] for row in folders.table(out / "utterances.csv")} == {"other words"}
    assert_tables(out / "earlier" / "1", released)
    assert folders.stored(released).items() <= folders.stored(out).items()


def test_results_that_are_known_to_be_wrong_are_flagged_and_no_baseline(here, capsys):
    released = sample(here, "osi_overlap")
    flagged = [(r.cell.defense, "outdated" in r.row["flags"]) for r in load_run(released).results]
    assert flagged == [("qt", False)] * 2 + [("at", True)] * 2
    assert bench([f"config={released / 'config.yaml'}", f"gate.baseline={released}"]) == 2
    assert "outdated" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name, status", [("closed_set", 0), ("own_checkpoint", 2), ("trials", 2), ("styled", 2), ("audit", 3)]
)
def test_an_old_baseline_gives_the_same_figures_as_the_same_model_today(here, name, status):
    """All but the first have too few clips to catch a worse model. The audit fails for the cell that it omits."""
    without_pgd = ["attacks=[random]"] if name == "audit" else []  # its loss has changed
    assert run(name, f"gate.baseline={sample(here, name)}", "exact_gradients=true", *without_pgd) == status
    summary = (here / "runs" / name / "gate.md").read_text()
    assert not without_pgd or ("failed: 1 of" in summary and "Not met: all that is in the baseline has run" in summary)
    rows = [line.split(" | ") for line in summary.splitlines() if "% |" in line]
    assert rows and [row[2] for row in rows] == [row[3] for row in rows]


def test_a_baseline_whose_search_was_exact_or_followed_an_older_loss_is_refused(here, capsys):
    assert run("audit", f"gate.baseline={sample(here, 'audit')}") == 2
    refusal = " ".join(capsys.readouterr().err.split())
    assert "exact_gradients=true where this run has false" in refusal
    assert "another version of the loss of CTC" in refusal


def test_an_old_baseline_fails_a_worse_model_and_refuses_other_settings(here, capsys):
    baseline = f"gate.baseline={sample(here, 'closed_set')}"
    (here / "my_deaf.py").write_text("def embed(audio):\n    return audio[:, 1000:1004] + 1e-3\n")
    assert run("closed_set", baseline, "models=embedder", "model.embedder.source=my_deaf:embed") == 3
    assert run("closed_set", baseline, "attack.pgd.momentum=0.5") == 2
    assert "attack.pgd.momentum=0.0 where this run has 0.5" in capsys.readouterr().err
    assert run("trials", f"gate.baseline={sample(here, 'trials')}", "enrollment.far=0.2") == 2
    assert "enrollment.far=0.1 where this run has 0.2" in capsys.readouterr().err


@pytest.mark.parametrize("name", SCORES)
def test_a_checkpoint_scores_the_same(here, name):
    path = sample(here, name) / "model.ckpt"
    torch.testing.assert_close(folders.scores(path), SCORES[name], atol=2e-3, rtol=2e-3)


def test_what_a_checkpoint_left_out_does_not_follow_todays_defaults(here, monkeypatch):
    monkeypatch.setitem(builtins("model")["harmonic"], "knee", 5.0)
    monkeypatch.setitem(builtins("model")["harmonic"], "level", 0.05)
    old = load_checkpoint(sample(here, "harmonic") / "model.ckpt")
    assert old.spec.params["knee"] == 2 and "level" not in old.model.stages


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_a_fine_tuned_recogniser_writes_the_same(here, name):
    assert folders.transcripts(sample(here, name)) == TRANSCRIPTS[name]


@pytest.mark.parametrize("name", ["ecapa", "learned", "harmonic"])
def test_repeating_a_training_keeps_the_old_model(here, name):
    out = sample(here, name, "runs")
    weights = (out / "model.ckpt").read_bytes()
    assert train([*commands.arguments(name), "epochs=1"]) == 2
    assert train([*commands.arguments(name), "overfitting_guard=false"]) == 0  # that release's default
    assert weights in [path.read_bytes() for path in out.rglob("model.ckpt")]
    assert load_checkpoint(out / "model.ckpt", trust_code=True)


def test_the_earliest_checkpoint_scores_the_same():
    folder = folders.ROOT / "earliest" / "checkpoint"
    expected = torch.tensor(json.loads((folder / "scores.json").read_text()))
    found = SpeakerModule.load(folder / "model.ckpt")(noise(8000, 12_000))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_the_earliest_store_gives_the_same_tables(tmp_path):
    released = folders.ROOT / "earliest" / "run"
    shutil.copytree(released / "store", tmp_path / "store")
    load_run(tmp_path).write_tables()
    assert_tables(tmp_path, released)
