"""A whole grid as a process, from its start to its report."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

import asr_sr_bench as asb
from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.checkpoints.checkpoint import load_checkpoint
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.models.audionet import AudioNet

from .art_grid import DEFENSES
from .contest import Contest, long_enough
from .plain_audionet import PlainAudioNet

_SCRIPTS = Path(__file__).parents[1]
_CLIPS, _SECONDS, _EPOCHS = 32, 5, 6
# How far apart the two tables may be. Their random starts and draws differ.
_TOLERANCES = {"clean_accuracy": 0.1, "non_adaptive": 0.15, "adaptive": 0.15, "snr_db": 1, "pesq": 0.15, "stoi": 0.01}


def grid(corpus: Sequence[Utterance]) -> Contest:
    """PGD-10 in both modes against four defenses. The model is trained a little, so that the tables can be compared."""
    scratch = tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    checkpoint = _prepare(corpus, folder)
    threads = str(torch.get_num_threads())

    def run(*arguments: str) -> None:
        environment = os.environ | {"OMP_NUM_THREADS": threads, "WANDB_MODE": "offline"}
        subprocess.run([sys.executable, *arguments], cwd=_SCRIPTS, env=environment, check=True, stdout=subprocess.PIPE)

    def ours(_kept: object = scratch) -> None:  # the folder is deleted with this function
        shutil.rmtree(folder / "out", ignore_errors=True)
        grid = ["attacks=pgd", "attack.pgd.eot_draws=10", f"defenses=[{','.join(DEFENSES)}]"]
        run("../bench.py", f"data.root={folder / 'clips'}", f"models={checkpoint}", f"out={folder / 'out'}", *grid)

    def art() -> None:
        run("-m", "timing.art_grid", str(folder), threads)
        _compare(folder)

    return Contest(ours, {4: art})


def _prepare(corpus: Sequence[Utterance], folder: Path) -> Path:
    tested = long_enough(corpus, _CLIPS, _SECONDS)
    for number, (utterance, waveform) in enumerate(tested):
        write_wav(folder / "clips" / str(utterance.speaker) / f"{number}.wav", waveform)
    taken = {utterance.id for utterance, _ in tested}
    with (folder / "training.csv").open("w", newline="") as file:
        rows = [(Path(u.path).resolve(), u.speaker) for u in corpus if u.id not in taken]
        csv.writer(file).writerows([("path", "speaker"), *rows])
    path = asb.train(
        "audionet", folder / "training.csv", epochs=_EPOCHS, out=folder / "model", wandb={"mode": "disabled"}
    )
    checkpoint = load_checkpoint(path)
    assert checkpoint and isinstance(checkpoint.model, AudioNet)
    torch.save((PlainAudioNet(checkpoint.model.eval()), list(checkpoint.model.speakers)), folder / "network.pt")
    return path


def _compare(folder: Path) -> None:
    theirs = json.loads((folder / "art.json").read_text())
    with (folder / "out" / "results.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["defense"], row["mode"]): row for row in csv.DictReader(file)}
    for defense, figures in theirs.items():
        ours = rows[defense, "adaptive"]
        ours |= {mode: rows[defense, mode]["adversarial_accuracy"] for mode in ("adaptive", "non_adaptive")}
        for name, tolerance in _TOLERANCES.items():
            if int(ours["n"]) != _CLIPS or abs(float(ours[name]) - figures[name]) > tolerance:
                raise RuntimeError(f"the tables differ in {name} of {defense}: {ours[name]} and {figures[name]}")
