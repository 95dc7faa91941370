"""Write the samples of a release into a new folder. A folder that is committed is never made again.

    git worktree add /tmp/source COMMIT && pip install --no-deps --target /tmp/site /tmp/source
    PYTHONPATH=/tmp/site python tests/released/make.py /tmp/source tests/released/VERSION

Unlike the tests, this script may use that release's internal names.
"""

import contextlib
import inspect
import json
import lzma
import os
import pkgutil
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import commands
import folders
import torch
from PIL import Image

from asr_sr_bench.audio import espeak
from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.components import builtins, config_texts

LARGE = 10_000
SENTENCES = ("One more time.", "People like music.", "Twenty five years.")


def make_inputs(source, target):
    """Those that another machine might not make bit for bit."""
    tiny = runpy.run_path(str(source / "tests" / "tiny_recognisers.py"))
    tiny["tiny_ctc"](target / "ctc")
    tiny["tiny_whisper"](target / "whisper", seconds=2, max_tokens=12)
    for index, text in enumerate(SENTENCES):
        write_wav(target / "speech" / f"{index}.wav", espeak.speak(text, "en-us+f3", 50, 150))
    rows = [f"{index}.wav,{text}\n" for index, text in enumerate(SENTENCES)]
    (target / "speech" / "manifest.csv").write_text("".join(["path,text\n", *rows]))


def coarsen(path):
    """AudioNet has one size, a megabyte. With a few values in each large tensor it compresses to a tenth of that."""
    content = torch.load(path)
    for tensor in content["state_dict"].values():
        if tensor.numel() > 5000:
            step = tensor.std()
            tensor.copy_((tensor / step).round() * step + 0.0)
    torch.save(content, path)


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


def main(source, target):
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    target.mkdir()
    make_inputs(source, target / "inputs")
    shutil.copy(source / "docs" / "extending.md", target / "extending.txt")
    facts = {"scores": {}, "wandb": {}, "files": {}}
    facts["components"] = {kind: components(kind) for kind in ("model", "attack", "defense", "voice")}
    facts["presets"] = {command: list(config_texts("preset", command)) for command in ("bench", "train")}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        here = Path.cwd()
        folders.lay_out(here, target)
        for name in (*commands.TRAININGS, *commands.RUNS):
            out, command = here / "runs" / name, bench if name in commands.RUNS else train
            assert command(commands.arguments(name, in_full=name in commands.IN_FULL)) == 0, name
            if name == "audionet":
                coarsen(out / "model.ckpt")
            if name in commands.TRAININGS:
                facts["scores"][name] = folders.scores(out / "model.ckpt")
            if name in commands.IN_FULL:
                facts["wandb"][name], facts["files"][name] = folders.wandb_names(out), folders.outputs(out)
            keep(out, target / "runs" / name, here)
    (target / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
