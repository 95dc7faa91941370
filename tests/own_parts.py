"""Users' models and defenses, each with one fault that they really have. See tests/offsets.py for the closed form."""

from pathlib import Path

import numpy as np
import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.models.base import Access, Recogniser
from tests.offsets import Offset


def model(name):
    return ["models=mine", f"model.mine.type=tests.own_parts:{name}"]


def defense(name):
    return ["defenses=mine", f"defense.mine.type=tests.own_parts:{name}"]


def means(batch):
    return batch.values.sum(dim=1) / batch.lengths


class Dropping(Defense):
    def __init__(self):
        super().__init__()
        self.dropout = torch.nn.Dropout(0.3)

    def forward(self, batch):
        return batch.with_values(self.dropout(batch.values))


class Normalising(Defense):
    """The identity in evaluation mode. In training mode it removes the mean."""

    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(1)

    def forward(self, batch):
        return batch.with_values(self.norm(batch.values[:, None])[:, 0]).masked()


class Scaling(Defense):
    """Keeps the gain that it loads out of its `state_dict`."""

    def __init__(self, weights: str):
        super().__init__()
        self.gain = torch.load(weights).item()

    def forward(self, batch):
        return batch.with_values(self.gain * batch.values)


class Spilling(Defense):
    def forward(self, batch):
        return batch.with_values(batch.values + 0.01 * ~batch.mask)


class NanOnOneClip(Defense):
    def forward(self, batch):
        return batch.with_values(batch.values * torch.tensor([[np.nan if i == "up/7" else 1.0] for i in batch.ids]))


class NanOnZero(Defense):
    def forward(self, batch):
        silent = ((batch.values == 0) & batch.mask).any(dim=1, keepdim=True)
        return batch.with_values(batch.values.masked_fill(silent, torch.nan))


class SilentOnOneClip(Defense):
    def forward(self, batch):
        if "up/7" in batch.ids:
            raise NoAnswer("no speech")
        return batch


class DeadOnLongClips(Defense):
    """Passes a gradient on the short clips that the probe tries, and on none of over 2,450 samples."""

    def forward(self, batch):
        return batch.with_values(torch.where(batch.lengths[:, None] > 2450, batch.values.detach(), batch.values))


class Hungry(Defense):
    """Runs out of memory on over three rows."""

    randomized = True

    def forward(self, batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return batch.with_values(batch.values + 1e-6 * batch.normal())


class InNumpy(Offset):
    def embed(self, features):
        mean = features.values.detach().numpy().sum(axis=1) / features.lengths.numpy()
        return torch.from_numpy(mean).float()[:, None] * self.gain


class RefusesGradients(Offset):
    def embed(self, features):
        return super().embed(features.with_values(torch.from_numpy(features.values.numpy())))


class OverPadding(Offset):
    """Takes the mean over the padding too, and says "up" only above 50 steps."""

    def embed(self, features):
        return (features.values.mean(dim=1) - 50 / 32768)[:, None] * self.gain


class Laundering(Offset):
    def embed(self, features):
        return super().embed(features.with_values(features.values.nan_to_num()))


class Hearing(Recogniser):
    """Hears "up" or "down", by the sign of the mean."""

    access = Access.GRADIENTS

    def decode(self, encoded: Batch):
        return ["up" if mean > 0 else "down" for mean in means(encoded)]

    def loss(self, encoded, texts, first_token_weight=1.0):
        return 1000 * means(encoded) * torch.tensor([-1.0 if text == "up" else 1.0 for text in texts])


class Served(Recogniser):
    """Says what a file holds, which no parameter names."""

    def __init__(self, folder: str):
        super().__init__()
        self.folder = Path(folder)

    def decode(self, encoded):
        return [(self.folder / "answer.txt").read_text()] * len(encoded)


class FailsUnderAttack(Recogniser):
    """Answers on the corpus's white noise, and not once its spectrum has gaps."""

    def decode(self, encoded):
        for row in encoded.rows():
            if (torch.fft.rfft(row).abs() < 1e-3).float().mean() > 0.6:
                raise NoAnswer("crashed")
        return ["up"] * len(encoded)


class Strangers(Offset):
    """Was trained on nobody."""

    def __init__(self):
        super().__init__()
        self.speakers, self.classifier = (), None
