"""A program that was written against the release keeps working."""

import inspect
import json
import pkgutil
import re
import runpy
import shlex
import shutil
import sys

import pytest

from asr_sr_bench.commands.main import bench, train
from tests.released import folders
from tests.released.rows import sample

FACTS = json.loads((folders.RELEASE / "facts.json").read_text())
COMPONENTS = {f"{kind}.{name}": entry for kind, own in FACTS["components"].items() for name, entry in own.items()}
QUIET = ["wandb.mode=disabled", "trainer.enable_progress_bar=false"]


def test_the_examples_of_own_components_run(here, monkeypatch, capsys):
    page = (folders.RELEASE / "extending.txt").read_text(encoding="utf-8")
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        (here / name).write_text(code, encoding="utf-8")
        monkeypatch.delitem(sys.modules, name.removesuffix(".py"), raising=False)
    shutil.rmtree(here / "runs" / "mine")
    (here / "runs" / "audionet").rename(here / "runs" / "std")
    for line in re.findall(r"^python (.*)", page.replace("\\\n", " ").replace("DIR", "known"), re.MULTILINE):
        script, *words = shlex.split(line)
        if script == "my_study.py":
            monkeypatch.setattr(sys, "argv", [script, *words])
            runpy.run_path(script, run_name="__main__")
        elif script == "train.py":
            assert train([*words, *QUIET]) == 0
        else:
            assert bench([*words, *QUIET, "save_report=false"]) == 0
    assert [row["n"] for row in folders.table(here / "runs/gate/results.csv")] == ["4"] * 8
    assert float(folders.table(here / "runs/momentum/results.csv")[0]["linf"]) == pytest.approx(0.002, rel=0.01)
    assert folders.table(here / "runs/mine_grid/results.csv")[0]["n"] == "4"
    printed = capsys.readouterr().out.rsplit("Test metric", 1)[1]
    assert all(name in printed for name in ("clean_accuracy", "adversarial_accuracy", "snr_db"))


def test_the_names_that_the_examples_only_mention_exist():
    from asr_sr_bench.lightning_modules.recogniser import RecogniserModule
    from asr_sr_bench.models.base import Access, Recogniser

    class Mine(Recogniser):
        access = Access.GRADIENTS

        def decode(self, batch):
            return ["yes"] * len(batch.ids)

        def loss(self, batch, texts):
            return batch.normal("a label").sum(dim=1)

    assert isinstance(RecogniserModule(Mine()).model, Mine)


@pytest.mark.parametrize("name", COMPONENTS)
def test_a_built_in_class_keeps_its_path_parameters_and_defaults(name):
    released = COMPONENTS[name]["parameters"]
    if name == "model.whisper":  # "en" prompted a German checkpoint in English; None is the checkpoint's own
        released = [[key, place, "None" if key == "language" else default] for key, place, default in released]
    parameters = inspect.signature(pkgutil.resolve_name(COMPONENTS[name]["type"])).parameters.values()
    found = [folders.describe(parameter) for parameter in parameters]
    by_position = [entry for entry in released if entry[1]]
    assert found[: len(by_position)] == by_position
    defaults = {parameter: default for parameter, _, default in found}
    assert {parameter: default for parameter, _, default in released}.items() <= defaults.items()


@pytest.mark.parametrize("command", [bench, train])
def test_every_preset_and_component_is_offered_by_name(command, capsys):
    assert command(["--help"]) == 0
    offered = set(re.findall(r"^  (\w+): ", capsys.readouterr().out, re.MULTILINE))
    names = [name.split(".")[1] for name in COMPONENTS if command is bench or not name.startswith("voice.")]
    assert {*names, *FACTS["presets"][command.__name__]} <= offered


def test_the_config_that_a_run_saved_repeats_it(here):
    out, released = sample(here, "sv", "runs"), sample(here, "sv")
    assert bench([f"config={released / 'config.yaml'}"]) == 0
    assert (folders.cells(out), folders.stored(out)) == (folders.cells(released), folders.stored(released))
    assert train(["config=runs/ecapa/config.yaml"]) == 0
