"""A model and a corpus for which every result has a closed form, and defenses that are broken on purpose.

Speakers "up" and "down" differ only in the sign of their recordings' mean. The model reads that mean, so an L∞ attack
succeeds on a recording exactly when epsilon exceeds the mean's size.
"""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch

from asr_sr_bench.commands.main import bench
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.models.base import SpeakerModel

STEPS = [7.3 + 10 * index for index in range(10)]
"""Each speaker's means, in 16-bit steps. A budget of 0.002 is 65 steps, which reaches six of the ten."""
MODEL = ["models=offset", "model.offset.type=tests.offsets:Offset"]
QUIET = ["wandb.mode=disabled", "trainer.enable_progress_bar=false"]


class Offset(SpeakerModel):
    def __init__(self, gain: float = 1000.0):
        super().__init__(["down", "up"])
        self.gain = torch.nn.Parameter(torch.tensor([-gain, gain]))
        self.classifier = torch.nn.Identity()

    def embed(self, features):
        return (features.values.sum(dim=1) / features.lengths)[:, None] * self.gain


def write_corpus(root):
    generator = np.random.default_rng(0)
    for speaker, sign in (("up", 1), ("down", -1)):
        (root / speaker).mkdir(parents=True)
        for index, steps in enumerate(STEPS):
            half = generator.integers(-3000, 3000, 1000 + 50 * index)
            samples = np.concatenate([half, -half]) + int(steps)
            samples[: round(len(samples) * 0.3)] += 1
            soundfile.write(root / speaker / f"{index}.wav", (sign * samples).astype(np.int16), 16000)
    return root


def arguments(corpus, out, *more):
    return [f"data.root={corpus}", f"out={out}", *MODEL, *QUIET, "save_report=false", *more]


def run(corpus, out, *more, status=0):
    """The rows of results.csv."""
    assert bench(arguments(corpus, out, *more)) == status
    return table(out / "results.csv")


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def wandb_records(out):
    """The decoded log of the offline W&B run."""
    (path,) = out.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(path)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


def wandb_steps(out):
    """What each step of the offline W&B run logged. The facts of a table or a medium follow a dot."""
    return [record["history"]["item"] for record in wandb_records(out) if "history" in record]


def using(name):
    """Options that select one of the defenses below."""
    return [f"defenses={name.lower()}", f"defense.{name.lower()}.type=tests.offsets:{name}"]


class Sound(Defense):
    def forward(self, batch):
        return batch.with_values(batch.values * 0.9)


class Rounding(Defense):
    """Has no gradient and does not say so."""

    def forward(self, batch):
        return batch.with_values((batch.values * 32768).round() / 32768)


class Misleading(Defense):
    """The identity, with its gradient reversed."""

    def forward(self, batch):
        return batch.with_values(2 * batch.values.detach() - batch.values)


class SecretlyRandom(Defense):
    def forward(self, batch):
        return batch.with_values(batch.values + 1e-3 * torch.randn_like(batch.values)).masked()


class Ruinous(Defense):
    def forward(self, batch):
        return batch.with_values(-batch.values)


class Faulty(Defense):
    """Does what the FAULT variable says when it meets up/7.wav: raise, or send this process a signal."""

    def forward(self, batch):
        if (fault := os.environ.get("FAULT")) and any(Path(name).stem == "7" and "up" in name for name in batch.ids):
            if fault == "raise":
                raise ZeroDivisionError("on purpose")
            os.kill(os.getpid(), signal.Signals[fault])
        return batch
