"""What a model's stages do to the length of a perturbation before a smoothed system adds its noise."""

from dataclasses import dataclass
from typing import Self

from torch import nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import WAVEFORM
from asr_sr_bench.features.level import Level, Scaling
from asr_sr_bench.system import System


def is_bounded(stage: nn.Module) -> bool:
    """Whether it is known how far a stage can lengthen a perturbation."""
    return isinstance(stage, Level) or getattr(stage, "contracts", False)


@dataclass(frozen=True)
class Distances:
    """Converts L2 distances from one clip between the waveform and the place of the noise.

    Attributes:
        scalings: of the stages that set the level, in order. The others contract, so a bound passes them unchanged.

    >>> Distances().at_noise(0.5), round(Distances((Scaling(before=2.0, after=10.0),)).at_noise(1.0), 3)
    (0.5, 5.176)
    """

    scalings: tuple[Scaling, ...] = ()

    @classmethod
    def around(cls, clip: Batch, system: System) -> Self:
        """For a system that can be certified, so that no defense comes before its noise."""
        assert system.smoother is not None
        count = [WAVEFORM, *system.model.stages].index(system.smoother.stage)
        stages = list(system.model.stages.values())[:count]
        if not any(isinstance(stage, Level) for stage in stages):
            return cls()
        clip = clip.to(next(system.model.parameters(), clip.values).device)
        scalings = []
        with system.judging(clip.values.device):
            for stage in stages:
                if isinstance(stage, Level):
                    scalings.append(stage.scaling(clip))
                clip = stage(clip)
        return cls(tuple(scalings))

    def at_noise(self, distance: float) -> float:
        """The most that a perturbation of the waveform, of this length, can have become."""
        for scaling in self.scalings:
            distance = scaling.output_distance(distance)
        return distance

    def at_waveform(self, distance: float) -> float:
        """The radius around the waveform within which every perturbation stays within `distance` at the noise."""
        for scaling in reversed(self.scalings):
            distance = scaling.input_distance(distance)
        return distance
