"""Audio turbulence (AT)."""

import math

import torch

from asr_sr_bench.audio.pcm import clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import require


class Turbulence(Defense):
    """Add white Gaussian noise `snr_db` below each utterance's own power. Digital silence stays silent."""

    randomized = True

    def __init__(self, snr_db: float = 16.0) -> None:
        super().__init__()
        require(math.isfinite(snr_db), f"the noise's snr_db is {snr_db}, but must be a finite number")
        self.snr_db = snr_db

    def forward(self, batch: Batch) -> Batch:
        values = batch.masked().values
        # A norm, unlike the root of a mean square, has a finite gradient at silence.
        level = torch.linalg.vector_norm(values, dim=1) / batch.lengths.clamp(min=1).sqrt()
        noisy = values.addcmul(level[:, None], batch.normal("turbulence"), value=10 ** (-self.snr_db / 20))
        return batch.with_values(clip(noisy))
