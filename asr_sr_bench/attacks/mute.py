"""A sound before the speech that makes a recogniser write nothing (Raina et al., 2024, arXiv:2405.06134)."""

from dataclasses import dataclass
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.fitted import Fitted, Seconds, Utterances
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.batch import Batch, lengths_of


@dataclass(frozen=True, kw_only=True)
class Mute(Fitted):
    """A fitted prefix, aimed at the shortest output without a word that the recogniser's decoding options allow."""

    epsilon: float = 0.02
    seconds: Seconds = 0.64
    steps: NonNegativeInt = 250
    rate: PositiveFloat = 0.3
    batch_size: PositiveInt = 4
    fit_utterances: Utterances = 80

    approximates = silences = True
    version = 2

    @property
    def control(self) -> tuple[str, dict[str, Any]]:
        return "random_prefix", {"type": "mute", "steps": 0, "epsilon": self.epsilon, "seconds": self.seconds}

    @property
    def added_samples(self) -> int:
        return self.samples

    def canvas(self, audio: Batch) -> Batch:
        samples = self.samples
        lengths = lengths_of([size + samples for size in audio.sizes], audio.values.device)
        return audio.with_values(functional.pad(audio.values, (samples, 0)), lengths)

    def added(self, canvas: Batch, waveform: Tensor) -> Tensor:
        return functional.pad(waveform, (0, canvas.values.shape[1] - len(waveform))).expand(len(canvas), -1)

    def _pull(self, objective: Objective, attacked: Batch) -> Tensor:
        """Gradients shrink with the loss, and Adam would slow down with them, so each is scaled to one size."""
        gradient = objective.gradient(attacked, objective.margin()).gradient
        on_prefix = torch.linalg.vector_norm(gradient[:, : self.samples], dim=1, keepdim=True)
        return gradient / on_prefix.clamp_min(1e-12)
