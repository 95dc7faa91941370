"""A program that was written against the latest release keeps working."""

import contextlib
import doctest
import inspect
import io
import json
import pkgutil
import re
import runpy
import shlex
import shutil
import sys
from functools import partial

import pytest
import torch

from asr_sr_bench import api
from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.models.base import Access, Recogniser
from asr_sr_bench.options.schema import BenchOptions, TrainOptions
from asr_sr_bench.plugins.components import builtins
from tests.released import commands, folders

RELEASE = folders.ROOT / commands.SECOND
FACTS = json.loads((RELEASE / "facts.json").read_text())
COMPONENTS = {f"{kind}.{name}": entry for kind, own in FACTS["components"].items() for name, entry in own.items()}
NEW_DEFAULTS = {
    "model.whisper": {"timestamps": "True", "no_speech_threshold": "0.6"},
    "attack.fakebob": {"kappa": "0.0"},
    "attack.mute": {"steps": "250", "rate": "0.3", "batch_size": "4", "fit_utterances": "80"},
}
"""CHANGELOG.md has the upgrade step for each."""
OPENED_BY_NAME_ALONE = ("kaldi", "speakerguard", "speechbrain")
QUIET = ["wandb.mode=disabled", "trainer.enable_progress_bar=false"]


def test_the_examples_of_own_components_run(here, monkeypatch, capsys):
    page = (RELEASE / "manual" / "extending.md.txt").read_text(encoding="utf-8")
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


def test_the_examples_of_the_python_reference_give_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (RELEASE / "manual" / "api.md.txt").read_text(encoding="utf-8").replace("```", "")
    for name in ("evaluate", "train"):
        monkeypatch.setattr(api, name, partial(silently, getattr(api, name)))
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(page, {}, "api.md", None, 0))
    assert (result.attempted > 20, result.failed) == (True, 0)


def silently(function, *arguments, **keywords):
    with contextlib.redirect_stdout(io.StringIO()):
        unreported = {"save_report": False} if function.__name__ == "evaluate" else {}
        return function(*arguments, wandb={"mode": "disabled"}, **unreported, **keywords)


def test_the_tutorial_runs():
    cells = json.loads((RELEASE / "manual" / "tutorial.ipynb.txt").read_text(encoding="utf-8"))["cells"]
    names = {"__name__": "__main__"}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    assert len(names["run"].cells) == 8 and len(names["broken"])


@pytest.mark.parametrize("line", FACTS["commands"])
def test_every_command_of_the_manual_still_has_valid_options(line):
    script, *words = shlex.split(line)
    given = [word for word in words if "=" in word and not word.startswith("config=")]
    options = load_options(BenchOptions if script == "bench.py" else TrainOptions, given)
    assert options.command == script.removesuffix(".py")


def test_a_recogniser_with_the_loss_that_the_manual_names_is_attacked():
    class Mine(Recogniser):
        access = Access.GRADIENTS

        def encode(self, features):
            return features

        def decode(self, batch):
            return ["yes" if row.mean() > 0 else "no" for row in batch.rows()]

        def loss(self, batch, texts):
            signs = torch.tensor([1.0 if text == "yes" else -1.0 for text in texts])
            return -signs * batch.values.sum(dim=1)

    clips = [{"audio": folders.clip(0, 0) % 50, "text": "yes"}]
    (row,) = silently(api.evaluate, Mine(), clips, attacks="fgsm", modes="adaptive").cells.to_dict("records")
    assert (row["clean_wer"], row["adversarial_wer"]) == (0, 1)


@pytest.mark.parametrize("name", COMPONENTS)
def test_a_built_in_class_keeps_its_parameters_and_defaults(name):
    changed = NEW_DEFAULTS.get(name, {})
    released = [[key, place, changed.get(key, default)] for key, place, default in COMPONENTS[name]["parameters"]]
    kind, built_in = name.split(".")
    assert builtins(kind)[built_in]["type"] == COMPONENTS[name]["type"] or built_in in OPENED_BY_NAME_ALONE
    parameters = inspect.signature(pkgutil.resolve_name(builtins(kind)[built_in]["type"])).parameters.values()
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
