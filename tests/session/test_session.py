"""What a run keeps of its folder and of its process, and what it says it does again."""

import logging
import os
import signal
import warnings

import pytest
import torch

from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.session.session import open_session
from tests.offsets import QUIET, arguments, run


def contents(out):
    return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()}


@pytest.mark.parametrize("order", [("train", "bench"), ("bench", "train")], ids="-then-".join)
def test_one_command_keeps_the_others_files(offsets, tmp_path, monkeypatch, order):
    commands = {
        "train": lambda: train([f"data.root={offsets}", f"out={tmp_path}", "epochs=1", "crop_seconds=0.5", *QUIET]),
        "bench": lambda: bench(arguments(offsets, tmp_path, "attacks=fgsm", "limit=2")),
    }
    first, second = order
    assert commands[first]() == 0
    before = contents(tmp_path)
    monkeypatch.setattr("platform.platform", lambda: "another machine")
    assert commands[second]() == 0
    after = contents(tmp_path)
    assert {name: after.get(name) for name in before} == before
    assert b"another machine" in after[f"environment.{second}.yaml"]
    assert {"train": train, "bench": bench}[second]([f"config={tmp_path / f'config.{second}.yaml'}"]) == 0


def test_a_run_replaces_its_own_config_but_not_the_users(offsets, tmp_path):
    for limit in (2, 3):
        run(offsets, tmp_path / "own", "attacks=none", f"limit={limit}")
    assert [path.name for path in tmp_path.glob("own/config*")] == ["config.yaml"]
    assert "limit: 3" in (tmp_path / "own" / "config.yaml").read_text()
    (tmp_path / "config.yaml").write_text("limit: 2  # enough")
    run(offsets, tmp_path, "attacks=none", f"config={tmp_path / 'config.yaml'}")
    assert (tmp_path / "config.yaml").read_text() == "limit: 2  # enough"


def test_what_a_session_sets_in_the_process_ends_with_it(tmp_path, caplog, monkeypatch):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        level = logging.getLogger("pytorch_lightning").level
        return level, list(warnings.filters), dict(os.environ), handlers, torch.backends.cudnn.allow_tf32

    caplog.set_level(logging.INFO, "pytorch_lightning")
    monkeypatch.delenv("WANDB_ERROR_REPORTING")
    before = state()
    options = load_options(BenchOptions, [f"out={tmp_path}", *QUIET])
    with pytest.raises(ZeroDivisionError), open_session(options):
        assert os.environ["WANDB_ERROR_REPORTING"] == "false"
        raise ZeroDivisionError
    assert state() == before


def test_a_run_and_its_dry_run_say_which_cells_start_afresh(offsets, tmp_path, capsys, monkeypatch):
    def said(*more):
        assert bench(arguments(offsets, tmp_path, *grid, *more)) == 0
        return [line for line in capsys.readouterr().out.splitlines() if line.startswith("Recomputing")]

    grid = ["attacks=fgsm", "attack.fgsm.epsilon=[0.001,0.002,0.003,0.004]", "modes=adaptive", "limit=2"]
    assert said() == []
    monkeypatch.setattr("tests.offsets.Offset.version", 99)
    (line,) = said("dry_run=true")
    assert line.startswith("Recomputing 8 results: the stored ones may belong to another system")
    assert line.count("offset | csi_ne | fgsm epsilon=") == 3 and line.endswith(" and 1 more.")
    assert said() == [line]
    assert said() == []
