"""A command tunes its own process, and no caller's."""

import gc
import os
import subprocess
import sys

import pytest

from asr_sr_bench.commands.main import bench


def test_only_a_command_of_its_own_freezes_what_it_imported(tmp_path):
    arguments = [f"data.root={tmp_path / 'absent'}", f"out={tmp_path}"]
    program = (
        "import gc; from asr_sr_bench.commands.main import bench; print(bench(), gc.isenabled(), gc.get_freeze_count())"
    )
    status, collecting, frozen = subprocess.check_output([sys.executable, "-c", program, *arguments]).split()[-3:]
    assert (status, collecting) == (b"2", b"True") and int(frozen) > 10_000
    before = gc.get_freeze_count()
    assert bench(arguments) == 2 and gc.get_freeze_count() <= before


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")]
)
def test_idle_threads_soon_sleep_unless_the_user_says_otherwise(given, spins):
    program = "from asr_sr_bench.commands.main import tune_process; tune_process()"
    environment = os.environ | given | {"OMP_DISPLAY_ENV": "verbose"}
    shown = subprocess.run([sys.executable, "-c", program], env=environment, check=True, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown.stderr
