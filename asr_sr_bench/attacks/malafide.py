"""One linear filter that gets a kind of spoof past a countermeasure (Panariello et al., 2023, arXiv:2306.07655)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.filters import FilterAttack, centred
from asr_sr_bench.attacks.objective import Probe
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require

_FIRST_SPREAD = 0.7


@dataclass(frozen=True, kw_only=True)
class Malafide(FilterAttack):
    """A filter that minimises the cross-entropy towards acceptance. Its middle tap stays at 1, to keep the speech."""

    taps: Annotated[int, Field(ge=3, le=16385)] = 1025
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 8
    rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 1e-4
    fit_spoofs: PositiveInt = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.taps % 2, f"taps must be odd, so that one is in the middle; got {self.taps}")

    def group(self, spoof: Utterance) -> tuple[str, ...]:
        return (str(spoof.spoof),)

    def start(self, generator: torch.Generator) -> Tensor:
        taps = (2 * torch.rand(self.taps, generator=generator) - 1) * _FIRST_SPREAD / self.taps**0.5
        self.constrain(taps)
        return taps

    def filtered(self, waveform: Tensor, taps: Tensor) -> Tensor:
        return centred(waveform, taps)

    def optimizer(self, taps: Tensor) -> torch.optim.Optimizer:
        return torch.optim.Adam([taps], self.rate, weight_decay=self.weight_decay)

    def pull(self, probe: Probe) -> Tensor:
        return probe.gradient * probe.loss.sigmoid().to(probe.gradient)[:, None]

    def constrain(self, taps: Tensor) -> None:
        taps[self.taps // 2] = 1.0
