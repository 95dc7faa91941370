"""Tiny systems whose best attacks have a closed form."""

from pathlib import Path

import torch
from torch import nn

from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.speaker import SpeakerTask


class Linear(SpeakerModel):
    """Scores are `weights @ waveform + bias`, one row of weights a speaker."""

    def __init__(self, weights, bias=None):
        super().__init__([f"s{index}" for index in range(len(weights))])
        self.weights = nn.Parameter(torch.as_tensor(weights, dtype=torch.float32))
        self.bias = nn.Parameter(torch.zeros(len(weights)) if bias is None else torch.as_tensor(bias))
        self.classifier = nn.Identity()

    def embed(self, features):
        return features.values @ self.weights[:, : features.values.shape[1]].T + self.bias


def noise(*lengths, seed=0, level=0.1):
    """A batch of 16-bit white noise."""
    generator = torch.Generator().manual_seed(seed)
    return Batch.of([quantize(level * torch.randn(length, generator=generator)) for length in lengths])


def goal_for(system, audio, speakers=None, threshold=None, **aim):
    """A goal on the system's classifier. The labels default to the clean decisions."""
    task = SpeakerTask(system.model, system.model.speakers, threshold=threshold)
    with torch.no_grad():
        clean = system(audio)
        predictions = [decision.answer for decision in task.predict(clean)]
        labelled = zip(audio.ids, speakers or predictions, strict=True)
        return task.goal([Utterance(name, Path(name), who) for name, who in labelled], clean, predictions, Aim(**aim))
