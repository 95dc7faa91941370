"""A non-linear filter that draws spoofs towards one speaker's enrollment (Todisco et al., 2024, arXiv:2408.09300)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.filters import FilterAttack, centred
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require


@dataclass(frozen=True, kw_only=True)
class Malacopula(FilterAttack):
    """A filter for each power of the waveform, under a Bartlett window. Their sum gets a peak of 1.

    It starts from the identity. Unlike the paper's, it has no second verifier to choose among the epochs.
    """

    powers: Annotated[int, Field(ge=1, le=9)] = 3
    taps: Annotated[int, Field(ge=3, le=16385)] = 257
    epochs: PositiveInt = 60
    batch_size: PositiveInt = 12
    rate: PositiveFloat = 0.01
    fit_spoofs: PositiveInt = 24

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.taps % 2, f"taps must be odd, so that one is in the middle; got {self.taps}")

    def group(self, spoof: Utterance) -> tuple[str, ...] | None:
        return (str(spoof.spoof), spoof.claim.speaker) if spoof.claim else None

    def start(self, generator: torch.Generator) -> Tensor:
        taps = torch.zeros(self.powers, self.taps)
        taps[0, self.taps // 2] = 1.0
        return taps

    def filtered(self, waveform: Tensor, taps: Tensor) -> Tensor:
        powers = torch.stack([waveform**power for power in range(1, self.powers + 1)])
        window = torch.bartlett_window(self.taps, periodic=False).to(taps)
        summed = centred(powers, window * taps).sum(dim=0)
        return summed / summed.abs().max().clamp_min(1e-12)
