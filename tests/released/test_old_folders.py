"""The release's run folders and checkpoints open whole, and their commands find their work done."""

import json
import shutil

import pytest
import torch

from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.results.run import load_run
from tests.released import commands, folders
from tests.released.rows import assert_rows, assert_tables, run, sample
from tests.toys import noise

TABLES = ("results.csv", "utterances.csv")
SCORES = json.loads((folders.RELEASE / "facts.json").read_text())["scores"]


@pytest.mark.parametrize("name", commands.RUNS)
def test_a_run_folder_opens_with_its_rows_and_audio(here, name):
    out, released = sample(here, name, "runs"), sample(here, name)
    for table in TABLES:
        (out / table).unlink()
    load_run(out).write_tables()
    assert_tables(out, released)
    clips = [row[column] for row in folders.table(out / "utterances.csv") for column in ("source", "audio")]
    assert [clip for clip in clips if clip and not (out / clip).is_file()] == []


@pytest.mark.parametrize("names", [("csi_ne", "sv", "osi_overlap"), ("asr", "own_command", "generated", "asdf")])
def test_run_folders_are_compared_with_their_rows(here, names):
    outs = [sample(here, name, "runs") for name in names]
    assert bench([f"compare=[{','.join(map(str, outs))}]", "out=compared"]) == 0
    for table in TABLES:
        released = [row | {"model": f"{o.name}: {row['model']}"} for o in outs for row in folders.table(o / table)]
        assert_rows(folders.table(here / "compared" / table), released, free=("source", "audio"))
    page = (here / "compared" / "report.html").read_text()
    assert all(f"{name}: " in page for name in names)


@pytest.mark.parametrize("name", commands.BUILT_IN | commands.OWN)
def test_repeating_a_command_recomputes_nothing(here, name, capsys):
    out, released = sample(here, name, "runs"), sample(here, name)
    run(name)
    assert "Recomputing" not in capsys.readouterr().out
    assert folders.cells(out) == folders.cells(released)
    assert folders.stored(out) == folders.stored(released)
    assert_tables(out, released)


@pytest.mark.parametrize("name", commands.OVERLAPPING)
def test_repeating_a_command_keeps_the_keys_and_the_cells_whose_threshold_was_right(here, name):
    out, released = sample(here, name, "runs"), sample(here, name)
    run(name)
    assert folders.cells(out) == folders.cells(released)
    assert_tables(out, released, defense="qt")


@pytest.mark.parametrize("name", commands.TRAININGS)
def test_a_checkpoint_scores_the_same_and_its_training_is_finished(here, name, capsys):
    path = here / "runs" / name / "model.ckpt"
    weights = path.read_bytes()
    assert train(commands.arguments(name)) == 0
    assert "already trained" in capsys.readouterr().out
    assert path.read_bytes() == weights
    torch.testing.assert_close(folders.scores(path), SCORES[name], atol=2e-3, rtol=2e-3)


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
