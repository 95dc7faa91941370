"""A user's defense with weights of its own, which train.py learns and stores."""

import torch

from asr_sr_bench.defenses.base import Defense


class LearnedGain(Defense):
    def __init__(self):
        super().__init__()
        self.factor = torch.nn.Parameter(torch.tensor(0.5))

    def forward(self, batch):
        return batch.with_values(batch.values * self.factor)
