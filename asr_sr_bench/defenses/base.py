"""What a defense declares."""

from abc import ABC, abstractmethod
from enum import Enum
from typing import ClassVar

from torch import nn

from asr_sr_bench.batch import Batch

WAVEFORM = "waveform"


class Gradient(Enum):
    """How an adaptive attack gets a gradient through a defense."""

    EXACT = "exact"
    """Autograd's own."""
    IDENTITY = "identity"
    """BPDA: the true output forward, the identity backward."""
    FEATURES = "features"
    """BPDA that spans the model's first feature stage too; for codecs, which keep the spectrum but not the waveform."""


class Defense(nn.Module, ABC):
    """A layer that computes only its true output, and keeps the padding at zero.

    Attributes:
        stage: the waveform, or the name of the feature stage whose output it takes.
        randomized: whether it draws random numbers. It takes them from the batch: `normal`, `uniform`, `generators`.
        note: what a reader of the results has to know, such as a substitute encoder.
        version: raise it when the same parameters start to give other outputs.
    """

    stage: str = WAVEFORM
    gradient: Gradient = Gradient.EXACT
    randomized: bool = False
    note: str = ""
    version: ClassVar[int] = 1

    @abstractmethod
    def forward(self, batch: Batch) -> Batch:
        """At the waveform, lengths stay as they are."""
