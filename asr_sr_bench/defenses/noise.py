"""Audio turbulence (AT)."""

import math

from asr_sr_bench._kernels.turbulence import AddTurbulence, plain_turbulence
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
        add = AddTurbulence.apply if batch.values.is_cpu else plain_turbulence
        noise, share = batch.normal("turbulence"), 10 ** (-self.snr_db / 20)
        return batch.with_values(add(batch.masked().values, batch.lengths, noise, share))
