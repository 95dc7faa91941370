"""The examples in docstrings run, and the reference pages are current and complete."""

import contextlib
import doctest
import importlib
import io
import re
import runpy
from functools import partial
from pathlib import Path
from typing import get_args

import pytest

import asr_sr_bench
from asr_sr_bench import api
from asr_sr_bench.common.records import INTERNAL, Record
from asr_sr_bench.options.schema import BenchOptions, TrainOptions
from tests import spoofs
from tests.offsets import run, table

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


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def unexplained(columns):
    """Those that columns.md does not name, even without the prefix and the suffixes that its opening explains."""
    listed = re.findall(r"^- (`\w.*?): ", page("columns.md"), re.MULTILINE)
    named = set(re.findall(r"\w+", " ".join(listed)))
    stems = {column: re.sub(r"^clean_|_(low|high|n|undefined|kind|nearest)$", "", column) for column in columns}
    return {column for column, stem in stems.items() if not {column, stem, f"clean_{stem}"} & named}


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]().items():
        assert page(name) == text, "run scripts/reference.py"


def test_every_exported_name_has_an_example():
    assert all(">>> " in getattr(asr_sr_bench, name).__doc__ for name in asr_sr_bench.__all__)


@pytest.mark.parametrize("schema", [BenchOptions, TrainOptions])
def test_every_option_has_a_meaning_and_is_on_the_page(schema):
    assert not [line for line in schema.help_lines() if line.endswith("# None")]
    for name, value in schema():
        inner = [f"{name}.{each}" for each in getattr(type(value), "model_fields", ())]
        for option in inner or [name]:
            assert re.search(rf"^- `{option}[=`]", page("options.md"), re.MULTILINE), option


def test_every_column_of_a_record_is_on_the_page():
    columns = [name for name, kind in Record.__annotations__.items() if INTERNAL not in get_args(kind)]
    assert unexplained([*columns, "clean_colour_low"]) == {"clean_colour_low"}


def test_every_column_of_real_runs_is_on_the_page(offsets, tmp_path):
    run(offsets, tmp_path / "grid", "attacks=pgd", "defenses=[none,qt]", "limit=2", "masking=true")
    clips, unchecked = spoofs.clips(("crude",)), {"check_clips": 0}
    spoofs.verify(tmp_path / "tandem", clips, guarded=True, limit=3, spoofing=unchecked)
    spoofs.detect(tmp_path / "alone", clips, limit=4, spoofing=unchecked)
    heard = [{"audio": clip["audio"], "text": "take 5 mg"} for clip in clips[:2]]
    recogniser = asr_sr_bench.Transcriber(lambda clip: "take 9 mg")
    api.evaluate(recogniser, heard, attacks="none", key_terms=["mg"], out=tmp_path / "asr", **spoofs.QUIETLY)
    files = [*tmp_path.glob("*/results.csv"), *tmp_path.glob("*/utterances.csv")]
    columns = {column for file in files for column in table(file)[0]}
    assert {"r1", "min_a_dcf", "cllr", "missed_key_terms", "rtfx"} <= columns
    assert not unexplained(columns)
