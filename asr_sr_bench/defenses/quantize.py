"""Quantization (QT), also known as bit-depth reduction."""

from asr_sr_bench.audio.pcm import FULL_SCALE, clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense, Gradient
from asr_sr_bench.errors import require


class Quantize(Defense):
    """Round each sample to the nearest multiple of `step` on the 16-bit scale; ties go to the even multiple.

    Keeping `bits` bits is `step = 2 ** (16 - bits)`.
    """

    gradient = Gradient.IDENTITY

    def __init__(self, step: int = 512) -> None:
        super().__init__()
        require(1 <= step <= FULL_SCALE, f"the quantization step is {step}, but must be from 1 to {FULL_SCALE}")
        self.step = step

    def forward(self, batch: Batch) -> Batch:
        step = self.step / FULL_SCALE
        return batch.with_values(clip((batch.values / step).round_().mul_(step)))
