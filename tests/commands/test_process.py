"""A command tunes its own process, and no caller's."""

import gc
import subprocess
import sys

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
