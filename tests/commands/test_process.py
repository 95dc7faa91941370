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


def test_a_command_imports_the_rest_of_torchmetrics_only_for_code_that_asks():
    program = """
import sys, torch
from asr_sr_bench.commands.process import tune_process
tune_process()
assert not {"torchmetrics.functional", "torchvision", "transformers"} & sys.modules.keys()
from torchmetrics import Accuracy, Metric
from asr_sr_bench.metrics.records import Ratio
assert issubclass(Ratio, Metric) and Accuracy("binary")(torch.tensor([1, 0]), torch.tensor([1, 1])) == 0.5
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_torchmetrics_of_another_layout_is_imported_whole(tmp_path):
    (tmp_path / "torchmetrics").mkdir()
    (tmp_path / "torchmetrics" / "__init__.py").write_text("Metric = 'moved'")
    program = """
from asr_sr_bench.commands.lean_import import defer_torchmetrics
defer_torchmetrics()
from torchmetrics import Metric
print(Metric)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).split() == [b"moved"]


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")]
)
def test_idle_threads_soon_sleep_unless_the_user_says_otherwise(given, spins):
    program = "from asr_sr_bench.commands.main import tune_process; tune_process()"
    environment = os.environ | given | {"OMP_DISPLAY_ENV": "verbose"}
    shown = subprocess.run([sys.executable, "-c", program], env=environment, check=True, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown.stderr
