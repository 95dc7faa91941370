"""One waveform that is added to every utterance (after Neekhara et al., 2019, arXiv:1905.03828)."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from asr_sr_bench.attacks.fitted import Fitted, Seconds, Utterances
from asr_sr_bench.batch import Batch


@dataclass(frozen=True, kw_only=True)
class Universal(Fitted):
    """A fitted waveform that loops from a random point, since an attacker cannot know when the speech will start.

    Attributes:
        speaker: the target in identification. By default one is drawn from the seed.
    """

    epsilon: float = 0.002
    seconds: Seconds = 1.0
    steps: NonNegativeInt = 500
    rate: PositiveFloat = 0.3
    fit_utterances: Utterances = 400
    speaker: str | None = None

    def added(self, canvas: Batch, waveform: Tensor) -> Tensor:
        width = canvas.values.shape[1]
        looped = waveform.repeat(width // len(waveform) + 2)
        starts = [seed % len(waveform) for seed in canvas.reseeded("offset").seeds]
        return torch.stack([looped[start : start + width] for start in starts]) * canvas.mask
