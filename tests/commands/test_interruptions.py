"""Real processes: signals, two ranks, and two runs on one folder."""

import errno
import os
import random
import signal
import time
from pathlib import Path

import filelock
import pytest
import torch

from asr_sr_bench.callbacks import stopping, store_jobs
from asr_sr_bench.commands.main import bench
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.results.store import Store
from tests.offsets import QUIET, arguments, run, table, using
from tests.processes import launch, started

GRID = [*using("Faulty"), "defenses=[at,faulty]", "attacks=pgd", "batch_size=3", "limit=19"]


def stored(out):
    """How many records the store's files hold, repeats included."""
    return sum(path.read_text().count('"label"') for path in out.glob("store/cells/*/*.json"))


@pytest.fixture(scope="module")
def uninterrupted(offsets, tmp_path_factory):
    out = tmp_path_factory.mktemp("uninterrupted")
    run(offsets, out, *GRID)
    return out


def assert_same(out, expected):
    for name in ("results.csv", "utterances.csv"):
        assert table(out / name) == table(expected / name)
    assert stored(out) == stored(expected) == 4 * 19


def test_kills_at_random_moments_lose_nothing(offsets, tmp_path, uninterrupted):
    chance, counts = random.Random(0), [0]
    # With no job held back, some are stored however slowly PESQ's workers start.
    for held in [store_jobs._MOST_AT_RISK, 0.0] * 3:
        enough = len(list(tmp_path.rglob("*"))) + chance.randint(1, 14)
        with started("tests/commands/holding.py", arguments(offsets, tmp_path, *GRID), HELD=str(held)) as process:
            while process.is_alive() and len(list(tmp_path.rglob("*"))) < enough:
                time.sleep(chance.uniform(0, 0.005))
            process.kill()
        counts.append(stored(tmp_path))
    assert counts == sorted(counts) and any(0 < count < stored(uninterrupted) for count in counts)
    run(offsets, tmp_path, *GRID)
    assert_same(tmp_path, uninterrupted)


class Signalling(Defense):
    """STOP holds a rank, a signal and whom to send it to. That rank sends it once, when OUT holds AFTER records."""

    def forward(self, batch):
        rank, name, whom = os.environ.get("STOP", "- - -").split()
        if torch.distributed.is_initialized():
            stopping._GRACE_SECONDS = 600  # the batch in hand ends in time, however busy the machine is
        if torch.distributed.is_initialized() and str(torch.distributed.get_rank()) == rank:
            del os.environ["STOP"]
            while stored(Path(os.environ["OUT"])) < int(os.environ["AFTER"]):
                time.sleep(0.05)
            time.sleep(0.5)  # for the other rank to leave its loop
            os.kill({"group": 0, "parent": os.getppid(), "itself": os.getpid()}[whom], signal.Signals[name])
            time.sleep(0.5)  # for it to take the signal
        return batch


SIGNALLING = ["defenses=signalling", "defense.signalling.type=tests.commands.test_interruptions:Signalling"]


@pytest.mark.parametrize("stop", ["0 SIGINT group", "1 SIGTERM parent"])
def test_two_ranks_of_which_one_has_finished_stop_after_the_batch(offsets, tmp_path, stop):
    grid = [*SIGNALLING, "attacks=fgsm", "modes=adaptive", "batch_size=2"]
    options = arguments(offsets, tmp_path, *grid, "trainer.devices=2")
    stopped = launch("bench.py", options, STOP=stop, OUT=str(tmp_path), AFTER="10")
    assert stopped.returncode == 130 and "Traceback" not in stopped.stderr, stopped.stderr
    assert stored(tmp_path) == 10 + 2 and not (tmp_path / "errors").exists()
    assert [row["n"] for row in run(offsets, tmp_path, *grid)] == ["20"]
    assert stored(tmp_path) == 20


def test_training_on_two_ranks_stops_when_one_of_them_is_signalled(offsets, tmp_path):
    options = [f"data.root={offsets}", f"out={tmp_path}", "trainer.devices=2", "batch_size=2", "crop_seconds=0.5"]
    variables = {"STOP": "1 SIGTERM itself", "OUT": str(tmp_path), "AFTER": "0"}
    stopped = launch("train.py", [*options, "epochs=2", *SIGNALLING, *QUIET], **variables)
    assert stopped.returncode == 130 and "Traceback" not in stopped.stderr, stopped.stderr
    assert not (tmp_path / "model.ckpt").exists()


class Terminating(Defense):
    def forward(self, batch):
        if len(batch.ids) == 20:
            signal.raise_signal(signal.SIGTERM)
        return batch


def test_a_signal_during_a_models_last_batch_is_not_lost(offsets, tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "_GRACE_SECONDS", 600)
    defense = ["defenses=last", "defense.last.type=tests.commands.test_interruptions:Terminating"]
    assert bench(arguments(offsets, tmp_path, *defense, "attacks=fgsm", "modes=adaptive", "batch_size=20")) == 130
    assert stored(tmp_path) == 20


@pytest.mark.parametrize("writes", [2, 7, 8, 9, 30])
def test_a_disk_that_fills_at_any_write_leaves_a_store_that_resumes(offsets, tmp_path, uninterrupted, writes, capsys):
    left, fsync = iter(range(writes)), os.fsync

    def filling(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        assert bench(arguments(offsets, tmp_path, *GRID)) == 2
    assert "No space left on device" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.partial"))
    run(offsets, tmp_path, *GRID)
    assert_same(tmp_path, uninterrupted)


def test_a_second_run_on_one_folder_is_refused_and_changes_nothing(offsets, uninterrupted, capsys):
    before = [cell.key for cell in Store(uninterrupted).read_grid()]
    with filelock.FileLock(uninterrupted / ".lock"):
        assert bench(arguments(offsets, uninterrupted, "attacks=fgsm")) == 2
    assert "Another run is using" in capsys.readouterr().err
    assert [cell.key for cell in Store(uninterrupted).read_grid()] == before


def test_adversarial_training_runs_on_two_ranks(voices, tmp_path):
    options = ["adversarial=pgd", "attack.pgd.steps=2", "defenses=qt", "epochs=2", "batch_size=8", "crop_seconds=0.5"]
    done = launch("train.py", [f"data.root={voices}", f"out={tmp_path}", "trainer.devices=2", *options, *QUIET])
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("on attacked audio") == 1
    # 48 utterances in batches of 8 on 2 ranks are 3 steps an epoch; the attack's passes must add none.
    weights = torch.load(tmp_path / "model.ckpt", weights_only=True)["state_dict"]
    assert weights["conv2.1.num_batches_tracked"] == 2 * 3
