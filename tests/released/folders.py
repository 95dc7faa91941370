"""The folder in which a sample's command runs, and what a run leaves in it. Only public names are used."""

import csv
import hashlib
import lzma
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import torch

import asr_sr_bench as asb
from asr_sr_bench.batch import Batch
from asr_sr_bench.lightning_modules.speaker import SpeakerModule

ROOT = Path(__file__).parent
HERE = b"{here}"
"""Stands in a sample for the folder that its command ran in."""
TEXT = (".json", ".jsonl", ".csv", ".yaml", ".txt")
CORPORA = {"known": range(4), "strangers": range(4, 8)}
_PERIODS = [(50, 7), (64, 19), (81, 5), (104, 13)]


def _random(label, count):
    return np.frombuffer(hashlib.shake_128(label.encode()).digest(count), np.uint8).astype(np.int64)


@cache
def clip(speaker, index):
    """Half a second of a wavering buzz in syllables. Made in integers, so it has the same digest on every machine."""
    samples, label = 8000 + 40 * index, f"{speaker} {index}"
    time = np.arange(samples)

    def contour(name, low, high, stretch):
        points = low + _random(f"{label} {name}", samples // stretch + 2) * (high - low) // 255
        left, right = points[time // stretch], points[time // stretch + 1]
        return left + (right - left) * (time % stretch) // stretch

    phase = np.cumsum(contour("pitch", 960, 1090, 700))
    saws = [(phase // period + int(_random(label, 1)[0]) * 4) % 1024 - 512 for period in _PERIODS[speaker % 4]]
    buzz = 3 * saws[0] + 5 * saws[1] + _random(f"{label} hiss", samples) - 128
    return (buzz * contour("level", 20, 255, 900) // 255).astype(np.int16)


def copy_filled(source, target, here):
    """Copy a sample, with `here` in its paths and its compressed files opened."""
    for path in (path for path in source.rglob("*") if path.is_file()):
        content, copy = path.read_bytes(), target / path.relative_to(source)
        if path.suffix == ".xz":
            content, copy = lzma.decompress(content), copy.with_suffix("")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content.replace(HERE, bytes(here)) if copy.suffix in TEXT else content)


def sample_folder(name):
    (folder,) = ROOT.glob(f"*/runs/{name}")
    return folder


def lay_out(here, runs=()):
    """Fill `here` with all that the commands read, and with these samples."""
    shutil.copytree(ROOT / "inputs", here, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", "made"))
    copy_filled(ROOT / "inputs" / "made", here, here)  # another machine might not make these bit for bit
    for corpus, speakers in CORPORA.items():
        for speaker in speakers:
            (folder := here / corpus / f"s{speaker}").mkdir(parents=True)
            for index in range(8):
                soundfile.write(folder / f"{index}.wav", clip(speaker, index), 16000)
    for name in runs:
        copy_filled(sample_folder(name), here / "runs" / name, here)


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def stored(out):
    """The content of each file of records that cost work, by its path in the store."""
    tables = ("cells", "crafts", "journals", "speech", "transcripts")
    paths = [path for name in tables for path in (out / "store" / name).rglob("*.json")]
    return {path.relative_to(out / "store").as_posix(): path.read_bytes() for path in paths}


@torch.no_grad()
def scores(path):
    """What a checkpoint gives for two clips: embeddings, scores against each other, and logits through its defenses."""
    module = SpeakerModule.load(path, trust_code=True)
    model, audio = module.model, Batch.of([torch.from_numpy(clip(speaker, 9) / 32768).float() for speaker in (0, 1)])
    embeddings = model.embed(model.features(audio))
    templates = torch.stack([model.enroll(row[None]) for row in embeddings])
    found = {"embeddings": embeddings, "scores": model.compare(embeddings, templates)}
    found |= {} if model.classifier is None else {"logits": module(audio)}
    return {name: values.tolist() for name, values in found.items()}


def transcripts(model):
    """What a recogniser's folder makes of two clips."""
    rows = [{"audio": clip(speaker, 9), "text": "one more time"} for speaker in (0, 1)]
    run = asb.evaluate(model, rows, attacks="none", modes="adaptive", save_report=False, wandb={"mode": "disabled"})
    return list(run.utterances["prediction"])


def describe(parameter):
    """A constructor's parameter, as [name, whether it may be given by position, default]."""
    default = "required" if parameter.default is parameter.empty else repr(parameter.default)
    return [parameter.name, parameter.kind == parameter.POSITIONAL_OR_KEYWORD, default]
