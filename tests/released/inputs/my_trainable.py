"""A user's own model and defense for train.py. Stored keys hold this file's digest, so it must never change."""

from torch import nn

from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.features.log_mel import LogMel
from asr_sr_bench.models.base import SpeakerModel


class MeanOfBands(SpeakerModel):
    def __init__(self, speakers, width: int = 8):
        super().__init__(speakers)
        self.stages["original"] = LogMel()
        self.frames = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, width))
        self.classifier = nn.Linear(width, len(speakers))

    def embed(self, features):
        return (self.frames(features.values) * features.mask).sum(dim=1) / features.lengths[:, None]


class Gain(Defense):
    def __init__(self, factor: float = 0.5):
        super().__init__()
        self.factor = factor

    def forward(self, batch):
        return batch.with_values(batch.values * self.factor)
