"""The channels or waveform defenses that spoil training audio, of which each clip meets one."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Chain, Draw, Pool
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.defenses.base import Defense


@dataclass(frozen=True)
class Condition:
    """One entry of `augment=`, such as "room+noise", built once for each of its severities."""

    name: str
    severities: tuple[Chain | Defense, ...]


class Spoiler(nn.Module):
    """A choice of conditions. Each row's random stream picks one, and then one of its severities.

    >>> import torch
    >>> from asr_sr_bench.channels.level import Gain
    >>> louder = Spoiler([Condition("gain", (Chain([Gain(2.0)]),))])
    >>> louder(Batch.of([torch.tensor([0.25])]), "craft").values.tolist()
    [[0.5]]
    """

    def __init__(self, conditions: Sequence[Condition]) -> None:
        super().__init__()
        self.conditions = tuple(conditions)
        self.layers = nn.ModuleList(layer for condition in conditions for layer in condition.severities)

    def each(self) -> dict[str, "Spoiler"]:
        """Every condition alone, by its name."""
        return {condition.name: Spoiler([condition]) for condition in self.conditions}

    def forward(self, audio: Batch, pool: Pool) -> Batch:
        if len(self.layers) == 1:
            return _through(self.conditions[0].severities[0], audio, pool)
        return Batch.joined([_through(self._pick(clip.seeds[0]), clip, pool) for clip in audio.chunks(1)])

    def _pick(self, seed: int) -> Chain | Defense:
        severities = self.conditions[derive_seed(seed, "condition") % len(self.conditions)].severities
        return severities[derive_seed(seed, "severity") % len(severities)]


def _through(layer: Chain | Defense, audio: Batch, pool: Pool) -> Batch:
    return layer(audio, Draw(pool)) if isinstance(layer, Chain) else layer(audio)
