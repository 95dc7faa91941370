"""Write the samples of a release into a new folder. A folder that is committed is never made again.

Add the release's commands to commands.py, and then:

    git worktree add /tmp/source COMMIT && pip install --no-deps --target /tmp/site /tmp/source
    PYTHONPATH=/tmp/site python tests/released/make.py /tmp/source tests/released/COMMIT

Unlike the tests, this script may use that release's internal names.
"""

import contextlib
import inspect
import json
import lzma
import os
import pkgutil
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import commands
import folders
from PIL import Image

from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.plugins.components import builtins, config_texts

LARGE = 10_000
PROGRAMS = ("extending.md", "api.md", "tutorial.ipynb")
"""The pages of the manual whose code runs as it stands."""


def keep(out, target, here):
    """All but what describes the machine or is exported anew by each command. Figures are kept as thumbnails."""
    left_out = ("wandb", "environment.yaml", ".lock", "report.html", "tables", "*.pdf", "data", "execution_time")
    shutil.copytree(out, target, ignore=shutil.ignore_patterns(*left_out))
    for path in [path for path in target.rglob("*") if path.is_file()]:
        if path.suffix == ".png":
            Image.open(path).resize((16, 12)).save(path)
        if path.suffix in folders.TEXT:
            path.write_bytes(path.read_bytes().replace(bytes(here), folders.HERE))
        if path.stat().st_size > LARGE:
            path.with_name(f"{path.name}.xz").write_bytes(lzma.compress(path.read_bytes()))
            path.unlink()


def components(kind):
    found = {}
    for name, config in builtins(kind).items():
        parameters = inspect.signature(pkgutil.resolve_name(config["type"])).parameters.values()
        found[name] = {"type": config["type"], "parameters": [folders.describe(each) for each in parameters]}
    return found


def manual_commands(source):
    """Every command line of the README and the manual."""
    pages = [source / "README.md", *sorted(source.glob("docs/**/*.md"))]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages).replace("\\\n", " ")
    lines = re.findall(r"^\s*(?:python|scripts/run) ((?:bench|train)\.py.*)", text, re.MULTILINE)
    return list(dict.fromkeys(shlex.join(shlex.split(line, comments=True)) for line in lines))


def main(source, target):
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    (target / "manual").mkdir(parents=True)
    for name in PROGRAMS:
        shutil.copy(source / "docs" / name, target / "manual" / f"{name}.txt")
    facts = {"scores": {}, "transcripts": {}, "commands": manual_commands(source)}
    facts["components"] = {kind: components(kind) for kind in ("model", "attack", "defense", "channel", "voice")}
    facts["presets"] = {command: list(config_texts("preset", command)) for command in ("bench", "train")}
    trainings, runs = commands.TRAININGS[target.name], commands.RUNS[target.name]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        here = Path.cwd()
        folders.lay_out(here, commands.TRAININGS[commands.FIRST])
        for name in (*trainings, *runs):
            out, command = here / "runs" / name, bench if name in runs else train
            assert command(commands.arguments(name)) == 0, name
            if (out / "model.ckpt").exists():
                facts["scores"][name] = folders.scores(out / "model.ckpt")
            if (out / "model").exists():
                facts["transcripts"][name] = folders.transcripts(out)
            keep(out, target / "runs" / name, here)
    (target / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
