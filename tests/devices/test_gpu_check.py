"""scripts/gpu_check.py: its rows on the simulated device, and what it makes of a part that fails or hangs."""

import json
import sys

import pytest
import torch

from scripts import gpu_check, gpu_rows
from tests.simulated import DEVICE
from tests.simulated.process import simulate
from tests.simulated.tally import counting


def launches_of(row, folder):
    work = gpu_rows.ROWS[row](gpu_rows.Setting(torch.device(DEVICE), True, folder))
    with counting() as tally:
        work()
    return tally.launches


@pytest.mark.parametrize("row", gpu_rows.ROWS)
def test_a_row_runs_its_model_on_the_device_and_takes_gradients_if_it_should(row, tmp_path):
    launches = simulate(launches_of, row, tmp_path)
    assert launches["mm"] + launches["addmm"] + launches["bmm"] > 0
    assert (launches["sign"] + launches["sign_"] > 0) == (not row.endswith("_text"))


def crashes(trial):
    trial.outcome.figures = {"before": 1}
    trial.python("-S", "-c", "raise SystemExit('an illegal memory access')")


def hangs(trial):
    trial.python("-S", "-c", "import signal; signal.pause()")


def works(trial):
    trial.python("-S", "-c", "import os; assert os.environ['HF_HUB_OFFLINE'] == '1'")


def test_a_part_that_crashes_or_hangs_fails_the_check_and_costs_no_other_part(tmp_path):
    out = tmp_path / "check.json"
    assert gpu_check.check({works: 60}, out, rehearsal=True)
    assert not gpu_check.check({crashes: 60, hangs: 0, works: 60}, out, rehearsal=True)
    results = json.loads(out.read_text())
    crashed, hung, worked = results["parts"].values()
    assert (results["passed"], crashed["status"], hung["status"], worked["status"]) == (
        False,
        "failed",
        "failed",
        "passed",
    )
    assert "illegal memory access" in crashed["reason"] and crashed["figures"] == {"before": 1}
    assert "ran out of time" in hung["reason"]


def test_without_a_gpu_it_says_why_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "why_no_cuda", lambda: "the driver is too old")
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", f"--out={tmp_path / 'check.json'}"])
    assert gpu_check.main() == 2
    assert "the driver is too old" in capsys.readouterr().err and not any(tmp_path.iterdir())
