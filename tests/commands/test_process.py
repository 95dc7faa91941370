"""A command tunes its own process, and no caller's."""

import os
import subprocess
import sys

import pytest

from asr_sr_bench.commands.main import bench


def test_a_caller_who_passes_arguments_keeps_its_own_settings(tmp_path, monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    assert bench([f"data.root={tmp_path / 'absent'}", f"out={tmp_path}"]) == 2
    assert "GOMP_SPINCOUNT" not in os.environ


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")]
)
def test_idle_threads_soon_sleep_unless_the_user_says_otherwise(tmp_path, given, spins):
    program = "from asr_sr_bench.commands.main import bench; bench()"
    command = [sys.executable, "-c", program, f"data.root={tmp_path / 'absent'}", f"out={tmp_path}"]
    environment = os.environ | given | {"OMP_DISPLAY_ENV": "verbose"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        shown = next(line for line in process.stderr if "GOMP_SPINCOUNT" in line)  # as PyTorch loads OpenMP
        process.kill()
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown
