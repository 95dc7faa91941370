"""What the checks for a detector's shortcuts found."""

from dataclasses import dataclass

from asr_sr_bench.metrics.statistics import sign_test, wilson
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult

BONA_FIDE, SPOOFS = "bona fide clips", "spoofs"
TELLING_EER = 0.35
_NOTABLE, _LEVEL, _LEVEL_OF_A_TRAIT = 0.1, 0.05, 0.01


@dataclass(frozen=True)
class Trait:
    """How well one plain trait tells a corpus's spoofs from its bona fide clips.

    >>> Trait("leading silence", Estimate(0.15, 0.12, 0.19, n=400)).is_shortcut
    True
    """

    name: str
    eer: Estimate

    @property
    def is_shortcut(self) -> bool:
        """Whether its EER is low, and beyond chance. On few clips, one of several traits is often low by luck."""
        wrong = round(self.eer.value * self.eer.n)
        return self.eer.value < TELLING_EER and sign_test(wrong, self.eer.n - wrong) < _LEVEL_OF_A_TRAIT


@dataclass(frozen=True)
class Change:
    """A system's errors on one class of clips, before and after a change that should not matter.

    Attributes:
        words: what the clips are like afterwards, as in "20 dB quieter".
        lost, gained: how many decisions became wrong, and how many right.
    """

    words: str
    clips: str
    before: Estimate
    after: Estimate
    lost: int
    gained: int

    @property
    def is_shortcut(self) -> bool:
        rise = self.after.value - self.before.value
        return rise >= _NOTABLE and sign_test(self.lost, self.gained) < _LEVEL


def traits(result: CellResult) -> list[Trait]:
    return [Trait(name, _share(own["eer"], own["n"])) for name, own in result.checks.get("traits", {}).items()]


def changes(result: CellResult) -> list[Change]:
    found = []
    for words, classes in result.checks.get("changes", {}).items():
        for clips, pairs in classes.items():
            before, after = (_share(sum(side) / len(side), len(side)) for side in zip(*pairs, strict=True))
            lost, gained = pairs.count([0, 1]), pairs.count([1, 0])
            found.append(Change(words, clips, before, after, lost, gained))
    return found


def _share(value: float, count: int) -> Estimate:
    return Estimate(value, *wilson(value, count), count)
