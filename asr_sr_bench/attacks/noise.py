"""The control for attacks that make no query: noise that fills the same budget."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.batch import Batch


@dataclass(frozen=True, kw_only=True)
class RandomSigns(Attack):
    """Every sample moves by `epsilon` either way, or by as much as gives `snr_db`."""

    epsilon: float = 0.002
    snr_db: float | None = None

    @property
    def budget(self) -> LInf | L2:
        return LInf(self.epsilon) if self.snr_db is None else L2(self.snr_db)

    @property
    def looks(self) -> int:
        return 0

    def least_queries(self, draws: int) -> int:
        return 0

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        yield audio.values + self.budget.radius(audio) * self.budget.direction(audio.uniform("signs").sign())
