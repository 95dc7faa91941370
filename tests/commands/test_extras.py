"""A plain installation does the main jobs, and says in one line which extra any other job needs."""

import configparser
import json
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from asr_sr_bench.commands.main import bench
from asr_sr_bench.common.extras import EXTRAS
from tests.offsets import QUIET

ROOT = Path(__file__).parents[2]
SHORT = ["limit=2", "cut_seconds=1", "attacks=fgsm", "channels=telephone"]
PLAIN_INSTALLATION = """
import contextlib, functools, io, json, sys
from importlib import metadata

hidden, commands = json.load(sys.stdin)
sys.modules.update(dict.fromkeys(hidden))
del sys.modules["sphinx"]  # SciPy takes any entry for a sign that Sphinx is running
absent, discover = {name for names in hidden.values() for name in names}, metadata.Distribution.discover
metadata.Distribution.discover = lambda **wanted: (each for each in discover(**wanted) if each.name not in absent)

from asr_sr_bench.commands import main
from asr_sr_bench.studies import demonstration

demonstration.synthesise_corpus = functools.partial(demonstration.synthesise_corpus, speakers=2, utterances=4)
train = demonstration.train
demonstration.train = lambda options, **more: train(options.model_copy(update={"epochs": 1}), **more)
ends = {}
for name, (command, *arguments) in commands.items():
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        ends[name] = getattr(main, command)(arguments), errors.getvalue()
print(json.dumps(ends))
"""


def declared(section, name):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return [Requirement(line) for line in setup[section][name].splitlines() if line]


def brought_by(requirements):
    """The names of these distributions, and of all that they need in turn."""
    found, waiting = set(), list(requirements)
    while waiting:
        wanted = waiting.pop()
        for extra in {"", *wanted.extras}:
            if (wanted.name, extra) not in found:
                found.add((wanted.name, extra))
                needs = map(Requirement, requires(wanted.name) or [])
                waiting += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return {canonicalize_name(name) for name, _ in found}


@pytest.fixture(scope="module")
def hidden():
    """The modules that `pip install .` would not bring, with the distributions that they come from."""
    plain = brought_by(declared("options", "install_requires")) | {"asr-sr-bench"}
    return {
        module: owners
        for module, owners in packages_distributions().items()
        if plain.isdisjoint(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names
    }


@pytest.fixture(scope="module")
def ends(hidden, voices, tmp_path_factory):
    """The exit status and the error output of commands in a plain installation, by name."""
    folder = tmp_path_factory.mktemp("plain")
    (folder / "texts.txt").write_text("Red foxes run.")
    (folder / "net.onnx").touch()
    data, texts = f"data.root={voices}", "texts=texts.txt"
    commands = {
        "first": ["bench", "limit=2", "attacks=fgsm", "defenses=none", "save_report=false"],
        "training": ["train", data, "epochs=1", "crop_seconds=0.5", "out=trained"],
        "audit": ["bench", data, "models=trained", "preset=audit", *SHORT, "wandb.mode=offline"],
        "generation": ["bench", texts, "preset=gatas"],
        "generator on recordings": ["bench", data, "models=trained", "attacks=gatas"],
        "asdf": ["bench", texts, "preset=asdf"],
        "onnx": ["bench", data, "models=embedder", "model.embedder.source=net.onnx"],
        "pocketsphinx": ["bench", data, "models=pocketsphinx"],
        "workspace": ["bench", "save_workspace=true", "wandb.entity=team"],
    }
    given = json.dumps([hidden, {name: [command, *QUIET, *words] for name, (command, *words) in commands.items()}])
    done = subprocess.run(
        [sys.executable, "-c", PLAIN_INSTALLATION], input=given, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("job", ["first", "training", "audit"])
def test_the_main_jobs_need_no_extra(ends, job):
    status, errors = ends[job]
    assert status == 0, errors


@pytest.mark.parametrize("job", ["generation", "generator on recordings", "asdf", "onnx", "pocketsphinx", "workspace"])
def test_a_job_that_lacks_its_extra_ends_in_one_line_that_names_it(ends, job):
    extra = "generation" if job == "generator on recordings" else job
    status, errors = ends[job]
    (line,) = errors.splitlines()
    assert status == 2 and line.endswith(f'pip install ".[{extra}]"')


def test_an_onnx_model_is_not_tested_without_its_gradients(voices, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnx2torch", None)
    (tmp_path / "net.onnx").touch()
    model = ["models=embedder", f"model.embedder.source={tmp_path / 'net.onnx'}"]
    assert bench([f"data.root={voices}", f"out={tmp_path}", *model, *QUIET]) == 2
    assert 'needs the extra "onnx"' in capsys.readouterr().err


@pytest.mark.parametrize("name", ["generation", "asdf", "onnx", "pocketsphinx", "workspace"])
def test_an_extra_brings_just_the_modules_that_are_looked_for_and_scripts_run_installs_it(name, hidden):
    looked_for = {canonicalize_name(hidden[module][0]) for module in EXTRAS[name].modules}
    assert looked_for == {requirement.name for requirement in declared("options.extras_require", name)}
    pinned = {line.partition("==")[0] for line in (ROOT / "requirements.txt").read_text().splitlines()}
    assert brought_by(declared("options.extras_require", name)) <= pinned
