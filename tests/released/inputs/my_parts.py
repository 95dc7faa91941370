"""A user's own model and defense. Stored keys hold this file's digest, so it must never change."""

import numpy as np
import torch
from torch.nn import functional

from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.models.base import SpeakerModel


class Echoes(SpeakerModel):
    """The weighted autocorrelation. Its weights are not in its `state_dict`."""

    def __init__(self, weights: str):
        super().__init__()
        self.weights = np.loadtxt(weights).tolist()

    def embed(self, features):
        audio = features.values
        lags = [(audio[:, lag:] * audio[:, :-lag]).sum(dim=1) for lag in range(1, len(self.weights) + 1)]
        return torch.stack(lags, dim=1) * audio.new_tensor(self.weights) / audio.square().sum(dim=1, keepdim=True)


class Filter(Defense):
    def __init__(self, weights: str):
        super().__init__()
        self.register_buffer("taps", torch.tensor(np.loadtxt(weights), dtype=torch.float32))

    def forward(self, batch):
        filtered = functional.conv1d(batch.values[:, None], self.taps[None, None], padding="same")
        return batch.with_values(filtered[:, 0] * batch.mask)
