"""Defenses with weights, and one that gives no answer, for the tests of training and of a plain Trainer."""

from pathlib import Path

import torch
from torch import nn

from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import NoAnswer

TAPS = torch.tensor([[[0.25, 0.5, 0.25]]])


class Filter(Defense):
    """Three taps from a file. `spare` is never used."""

    def __init__(self, weights: str, learn: bool = True, key_file: str = "", login: str = ""):
        super().__init__()
        self.taps = nn.Parameter(torch.load(weights), requires_grad=learn)
        self.spare = nn.Parameter(torch.ones(1), requires_grad=learn)

    def forward(self, batch):
        return batch.with_values(nn.functional.conv1d(batch.values[:, None], self.taps, padding=1)[:, 0]).masked()


class Unregistered(Defense):
    """Reads its weights at every call, so that no `state_dict` has them."""

    def __init__(self, weights: str):
        super().__init__()
        self.weights = Path(weights)

    def forward(self, batch):
        return batch.with_values(batch.values * torch.load(self.weights).sum())


class FrozenNorm(Defense):
    stage = "original"

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(32).requires_grad_(False)

    def forward(self, batch):
        return batch.with_values(self.norm(batch.values.mT).mT).masked()


class Detached(Filter):
    def forward(self, batch):
        with torch.no_grad():
            return super().forward(batch)


class Unanswering(Defense):
    """Gives no answer on the clips whose number is below `first`."""

    def __init__(self, first: int):
        super().__init__()
        self.first = first

    def forward(self, batch):
        if any(int(Path(name).stem) < self.first for name in batch.ids):
            raise NoAnswer("on purpose")
        return batch


def filtering(weights, *more, kind="Filter"):
    """Options that select one of the defenses above, with TAPS in the file `weights`."""
    torch.save(TAPS, weights)
    return ["defenses=mine", f"defense.mine.type=tests.trainable:{kind}", f"defense.mine.weights={weights}", *more]
