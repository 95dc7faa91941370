"""The examples in docstrings run, and the reference is what the docstrings say."""

import contextlib
import doctest
import importlib
import io
import runpy
from functools import partial
from pathlib import Path

import pytest

import asr_sr_bench
from asr_sr_bench import api

ROOT = Path(__file__).parents[2]
SOURCES = [
    path for folder in ("asr_sr_bench", "callbacks", "lightning_modules") for path in (ROOT / folder).rglob("*.py")
]
MODULES = sorted(
    "asr_sr_bench." + ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("asr_sr_bench.")
    for path in SOURCES
    if ">>> " in path.read_text("utf-8")
)


def silently(function, *arguments, **keywords):
    with contextlib.redirect_stdout(io.StringIO()):
        return function(*arguments, wandb={"mode": "disabled"}, **keywords)


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shared = {}
    exec(doctest.script_from_examples(api.__doc__), shared)
    found = doctest.DocTestFinder().find(importlib.import_module(name), extraglobs=shared)
    monkeypatch.setattr(api, "evaluate", partial(silently, api.evaluate, save_report=False))
    monkeypatch.setattr(api, "train", partial(silently, api.train))
    runner = doctest.DocTestRunner()
    results = [runner.run(test) for test in found]
    assert sum(result.attempted for result in results) and not sum(result.failed for result in results)


def test_the_reference_is_current_and_every_name_has_an_example():
    reference = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))["reference"]()
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == reference
    assert all(">>> " in getattr(asr_sr_bench, name).__doc__ for name in asr_sr_bench.__all__)
