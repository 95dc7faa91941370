"""The control for attacks that make no query: noise that fills the same budget."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import Ball
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.batch import Batch


@dataclass(frozen=True, kw_only=True)
class RandomSigns(Ball, Attack):
    """Every sample moves by `epsilon` either way, or by as much as gives `snr_db`."""

    looks = least_looks = 0

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        yield audio.values + self.budget.radius(audio) * self.budget.direction(audio.uniform("signs").sign())
