"""A task as plain data: all that results and reports need to know of it, with none of its code."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from asr_sr_bench.measures import OF_EVERY_TASK, Measure


@dataclass(frozen=True)
class TaskDescription:
    """What a task asks, in words, and what it is measured by.

    >>> from asr_sr_bench.measures import FAR, FRR, HTER
    >>> [measure.name for measure in TaskDescription("sv", "Verifying a claim.", (FAR, FRR), HTER).all]
    ['hter', 'far', 'frr']

    Attributes:
        description: what is asked of the system, in a sentence or two.
        shown: the measures that describe a cell.
        ranks_by: the one measure that orders systems.
        further: measures that results.csv has too.
        ranked: false where a system that does nothing would come first.
        transcribes: whether its answers are texts.
        item: the noun for what is counted.
        compared: further measures on which groups, models and a gate's baseline are compared too, where any item has
            a part in them.
    """

    name: str
    description: str
    shown: tuple[Measure, ...]
    ranks_by: Measure
    further: tuple[Measure, ...] = ()
    ranked: bool = True
    transcribes: bool = False
    item: str = "clip"
    compared: tuple[Measure, ...] = ()

    @property
    def all(self) -> tuple[Measure, ...]:
        """The measure that ranks, and then those that are shown."""
        return tuple(dict.fromkeys((self.ranks_by, *self.shown)))

    @cached_property
    def estimated(self) -> tuple[Measure, ...]:
        """Every measure of which a cell may have an estimate."""
        return tuple(dict.fromkeys((*self.all, *self.further, *self.compared, *OF_EVERY_TASK)))

    def showing(self, *measures: Measure) -> Self:
        """The same task, with more measures."""
        return replace(self, shown=tuple(dict.fromkeys((*self.shown, *measures))))

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        lists = ("shown", "further", "compared")
        measures: dict[str, Any] = {name: tuple(map(Measure.from_data, data.get(name, ()))) for name in lists}
        measures["ranks_by"] = Measure.from_data(data["ranks_by"])
        return cls(**data | measures)
