"""What each attack and condition does to a system: its estimate beside that on clean audio, and their comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.paired import ROUNDING
from asr_sr_bench.results.comparison import CHANCE, Comparison, compare
from asr_sr_bench.results.grouping import attacked, distinct, exposed, on_corpus, targeted
from asr_sr_bench.results.pairing import Answers, Clips, paired, risen
from asr_sr_bench.results.rates import Estimate, badness, counts_of
from asr_sr_bench.results.summary import CellResult

GRAVE = 0.10
"""A rise of an error rate by so much is a weakness, sure or not."""
_NOTABLE = 0.03
"""A smaller rise is one too, down to this, if it is sure and at least doubles the errors."""


class Rise(NamedTuple):
    """How far the errors of one figure lie above another's, and whether that is beyond chance.

    It is sure only if its own interval leaves out zero, since a finding is read alone. If it is not, `doubt` says why.
    """

    estimate: Estimate
    is_sure: bool
    doubt: str

    @classmethod
    def of(cls, test: Comparison) -> Self:
        """The rise by a paired test alone."""
        return cls(test.rise, test.worse and test.looks_worse, test.doubt)

    @classmethod
    def between(cls, measure: Measure, before: Estimate, after: Estimate, test: Comparison | None) -> Self:
        """The rise by a paired test, or by two intervals that lie apart."""
        value = badness(measure, after.value) - badness(measure, before.value)
        estimate = Estimate(value, None, None, after.n)
        old, new = _error_bounds(measure, before), _error_bounds(measure, after)
        if old and new:
            estimate = Estimate(value, new[0] - old[1], new[1] - old[0], after.n)
        lie_apart = (estimate.low or 0) > 0
        if test is None:
            return cls(estimate, lie_apart, CHANCE)
        if lie_apart and test.has_risen:
            return cls(test.rise if test.looks_worse else estimate, True, "")
        return cls.of(test)


@dataclass(frozen=True, eq=False)
class Effect:
    """What one cell's attack or channel does to one measure.

    Attributes:
        clean, heard: the measure on the same items, clean and under the condition.
        comparison: of the cell's items, clean and under the condition. None if the measure has no value for each item.
    """

    result: CellResult
    measure: Measure
    clean: Estimate
    heard: Estimate
    comparison: Comparison | None

    @cached_property
    def rise(self) -> Rise:
        """A sample's paired test has no say where the estimates rest on a whole trial list."""
        covers_all = self.comparison is not None and self.comparison.n >= self.heard.n
        return Rise.between(self.measure, self.clean, self.heard, self.comparison if covers_all else None)

    @property
    def harm(self) -> float:
        return self.rise.estimate.value

    @property
    def is_weakness(self) -> bool:
        return is_large(self.harm, badness(self.measure, self.clean.value), self.rise.is_sure)

    @property
    def failing_items(self) -> list[str]:
        """The items whose errors rose, the worst first."""
        return risen(self.measure, *_sides(self.result))


def is_large(rise: float, errors_before: float, is_sure: bool) -> bool:
    """Whether a rise of an error rate is large enough to be told."""
    doubles = rise >= max(_NOTABLE, errors_before)
    return rise >= GRAVE - ROUNDING or (doubles and is_sure)


def effects(results: Sequence[CellResult]) -> list[Effect]:
    """The effects of one system's channels and untargeted attacks, tested as one family."""
    clips: Clips = {}
    estimated = []
    for result in filter(_has_effects, distinct(results)):
        measures = result.cell.declared.all
        for measure in dict.fromkeys((*measures, *result.each_kind(measures))):
            clean, heard = result.estimate(measure, "clean"), result.estimate(measure, "adversarial")
            if clean and heard and not (measure.of_genuine_audio and attacked(result)):
                if attacked(result) and heard.n < clean.n:  # the attack met only a sample of a trial list
                    clean = Estimate.of(measure, counts_of(measure, result.judged, "clean"))
                estimated.append((result, measure, clean, heard))
    family = [paired(measure, *_sides(result), clips) for result, measure, _, _ in estimated]
    tests = {test.pairs: test for test in compare([pairs for pairs in family if pairs])}
    return [Effect(*each, tests[pairs] if pairs else None) for each, pairs in zip(estimated, family, strict=True)]


def _sides(result: CellResult) -> tuple[Answers, Answers]:
    return Answers(result, "clean"), Answers(result, "adversarial")


def _error_bounds(measure: Measure, figure: Estimate) -> tuple[float, float] | None:
    """An estimate's interval as one of the errors, whichever way the measure is better."""
    if figure.low is None or figure.high is None:
        return None
    low, high = sorted(badness(measure, end) for end in (figure.low, figure.high))
    return low, high


def _has_effects(result: CellResult) -> bool:
    return on_corpus(result) and (exposed(result) or (attacked(result) and not targeted(result)))
