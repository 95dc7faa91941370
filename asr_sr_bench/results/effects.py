"""What each attack and condition does to a system: its estimate beside that on clean audio, and their comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.results.comparison import Comparison, Pairs, compare
from asr_sr_bench.results.grouping import attacked, distinct, exposed, on_corpus, targeted
from asr_sr_bench.results.rates import Estimate, badness, is_imposter
from asr_sr_bench.results.summary import CellResult

GRAVE = 0.10
"""A rise of an error rate by so much is a weakness, sure or not."""
_NOTABLE = 0.03
"""A smaller rise is one too, down to this, if it is sure and at least doubles the errors."""
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Effect:
    """What one cell's attack or channel does to one measure.

    Attributes:
        comparison: of the cell's items, clean and under the condition. None if the measure has no value for each item.
    """

    result: CellResult
    measure: Measure
    clean: Estimate
    heard: Estimate
    comparison: Comparison | None

    @cached_property
    def rise(self) -> Estimate:
        """That of the errors: a paired one, unless the estimates rest on more than the cell's items."""
        paired = self.comparison
        if paired and paired.n >= self.heard.n:
            low, high = paired.interval if paired.n > 1 else (None, None)
            return Estimate(paired.change, low, high, paired.n)
        value = badness(self.measure, self.heard.value) - badness(self.measure, self.clean.value)
        before, after = error_bounds(self.measure, self.clean), error_bounds(self.measure, self.heard)
        if before and after:
            return Estimate(value, after[0] - before[1], after[1] - before[0], self.heard.n)
        return Estimate(value, None, None, self.heard.n)

    @property
    def is_sure(self) -> bool:
        """Whether the errors rose beyond chance, by the paired test or by two intervals that lie apart.

        The test draws on a whole family. A finding is read alone, so its own interval must leave out zero too.
        """
        by_items = self.comparison is not None and self.comparison.worse and (self.rise.low or 0) > 0
        return self.rise.value > _ROUNDING and (by_items or lie_apart(self.measure, self.clean, self.heard))

    @property
    def is_weakness(self) -> bool:
        rise = self.rise.value
        doubles = rise >= max(_NOTABLE, badness(self.measure, self.clean.value))
        return rise >= GRAVE - _ROUNDING or (doubles and self.is_sure)

    @property
    def failing_items(self) -> list[str]:
        """The items whose errors rose, the worst first."""
        rises = {}
        for item, record in self.result.judged_by_item.items():
            before, after = self.measure.errors(record, "clean"), self.measure.errors(record, "adversarial")
            if before is not None and after is not None and after > before:
                rises[item] = after - before
        return sorted(rises, key=lambda item: -rises[item])


def effects(results: Sequence[CellResult]) -> list[Effect]:
    """Those of one system's channels and untargeted attacks, tested as one family."""
    clips: dict[str, int] = {}
    estimated = []
    for result in filter(_has_effects, distinct(results)):
        measures = result.cell.declared.all
        for measure in dict.fromkeys((*measures, *result.each_kind(measures))):
            clean, heard = result.estimate(measure, "clean"), result.estimate(measure, "adversarial")
            if clean and heard and not (measure.of_genuine_audio and attacked(result)):
                estimated.append((result, measure, clean, heard))
    family = [paired(measure, (result, "clean"), (result, "adversarial"), clips) for result, measure, _, _ in estimated]
    tests = {test.pairs: test for test in compare([pairs for pairs in family if pairs])}
    return [Effect(*each, tests[pairs] if pairs else None) for each, pairs in zip(estimated, family, strict=True)]


def paired(
    measure: Measure, before: tuple[CellResult, Side], after: tuple[CellResult, Side], clips: dict[str, int]
) -> Pairs | None:
    """The errors of two cells' sides on the items that both have. `clips` gains a number for each new clip."""
    if measure.by_kind:  # the two sides may have different worst kinds
        return None
    earlier, rows = before[0].judged_by_item, []
    for item, record in after[0].judged_by_item.items():
        old = measure.errors(earlier[item], before[1]) if item in earlier else None
        new = measure.errors(record, after[1])
        if old is not None and new is not None:
            clip = clips.setdefault(record.get("source") or item, len(clips))
            rows.append((old, new, measure.size(record), clip, is_imposter(measure, record.get("label"))))
    if not any(size for _, _, size, _, _ in rows):
        return None
    return Pairs.of(*zip(*rows, strict=True))


def error_bounds(measure: Measure, figure: Estimate) -> tuple[float, float] | None:
    """An estimate's interval as one of the errors, whichever way the measure is better."""
    if figure.low is None or figure.high is None:
        return None
    low, high = sorted(badness(measure, end) for end in (figure.low, figure.high))
    return low, high


def lie_apart(measure: Measure, better: Estimate, worse: Estimate) -> bool:
    """Whether the whole interval of `worse` has more errors than that of `better`."""
    first, second = error_bounds(measure, better), error_bounds(measure, worse)
    return bool(first and second and second[0] > first[1])


def _has_effects(result: CellResult) -> bool:
    return on_corpus(result) and (exposed(result) or (attacked(result) and not targeted(result)))
