"""The examples of the reference pages, and every page's links."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.options.schema import BenchOptions, TrainOptions
from tests.offsets import QUIET, table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if re.match(r"\s*(python|scripts/run) \w+\.py", line)
    ]


def test_the_examples_of_own_components_run(voices, audionet, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code, encoding="utf-8")
    shutil.copytree(audionet.parent, tmp_path / "runs" / "std")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for script, *words in commands(page):
        if "models=wav2vec2" in words:  # tasks/test_own_tasks.py runs these, with a tiny recogniser
            continue
        given = [word.replace("DIR", str(voices)) for word in words]
        if script in ("bench.py", "train.py"):
            assert (bench if script == "bench.py" else train)([*given, *QUIET]) == 0
        else:
            monkeypatch.setattr(sys, "argv", [script, *given])
            runpy.run_path(script, run_name="__main__")
    assert len(table(tmp_path / "runs/gate/results.csv")) == 8
    assert float(table(tmp_path / "runs/momentum/results.csv")[0]["success_rate"]) >= 0.5
    assert {row["n"] for row in table(tmp_path / "runs/hum/results.csv")} == {"4"}
    assert table(tmp_path / "runs/mine_grid/results.csv")[0]["n"] == "6"
    assert "adversarial_accuracy" in capsys.readouterr().out.rsplit("Test metric", 1)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_valid_options_and_every_link_a_target(page):
    text = page.read_text(encoding="utf-8")
    for script, *words in commands(text):
        if script in ("bench.py", "train.py") and page.parent.name != "guides":  # test_guides.py runs the guides
            given = [word for word in words if "=" in word and not word.startswith("config=")]
            load_options(BenchOptions if script == "bench.py" else TrainOptions, given)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
