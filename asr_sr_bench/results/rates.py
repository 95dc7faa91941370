"""From utterances' records to the rate of one measure, and to each utterance's worst case."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.data.labels import BONAFIDE
from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.measures.labels import is_kept_out, kind_of
from asr_sr_bench.metrics.statistics import Interval, ratio_interval, speaker_interval, wilson

NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Count:
    """One utterance's errors, out of `size`. `imposter` is set only for a measure that is balanced.

    Attributes:
        speakers: the claimed and the true one, where intervals and tests are over speakers.
        kind: of spoof, if it is one.
    """

    errors: float
    size: float = 1.0
    imposter: bool = False
    speakers: tuple[str, str] | None = None
    kind: str = ""


@dataclass(frozen=True)
class Estimate:
    """A measure's value over `n` items, with its 95% interval. `low` and `high` are None if there is no honest one.

    >>> print(Estimate(0.25, 0.112, 0.469, n=20), "and", Estimate(0.055, None, None, n=1))
    25.0% (11.2–46.9) and 5.5%
    """

    value: float
    low: float | None
    high: float | None
    n: int

    @classmethod
    def of(cls, measure: Measure, counts: Sequence[Count]) -> Self:
        """The bounds of a balanced measure's two classes are averaged, which errs wide."""
        if measure.by_kind:
            return cls.worst([cls.of(measure.of_kind(kind), own) for kind, own in _by_kind(counts).items()])
        intervals = [_interval(measure, own) for own in _classes(measure, counts) if own]
        n = sum(1 for count in counts if count.size or count.errors)
        if None in intervals:
            return cls(value(measure, counts), None, None, n)
        low, high = (fmean(ends) for ends in zip(*intervals, strict=True))
        return cls(value(measure, counts), low, high, n)

    @classmethod
    def worst(cls, estimates: Sequence["Estimate"]) -> Self:
        """The highest of some error rates. Any of them may truly be the highest, so its bounds are the highest too.

        >>> print(Estimate.worst([Estimate(0.2, 0.15, 0.25, n=200), Estimate(0.1, 0.02, 0.4, n=10)]))
        20.0% (15.0–40.0)
        """
        top = max(estimates, key=lambda estimate: estimate.value)
        lows, highs = [each.low for each in estimates], [each.high for each in estimates]
        if None in lows:
            return cls(top.value, None, None, top.n)
        return cls(top.value, max(filter(None, lows), default=0.0), max(filter(None, highs), default=0.0), top.n)

    def columns(self, name: str) -> Row:
        """Its columns in a table, without the bounds that it lacks."""
        if self.low is None:
            return {name: self.value}
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    @property
    def interval(self) -> str:
        """Its bounds in percent; empty if it has none."""
        if self.low is None or self.high is None:
            return ""
        return f"{100 * self.low:.1f}–{100 * self.high:.1f}"

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.interval})" if self.interval else f"{self.value:.1%}"


def _interval(measure: Measure, counts: Sequence[Count]) -> Interval | None:
    """Wilson's for a share of utterances. Words and trials are far from independent, so theirs are resampled."""
    values = [count.size - count.errors if measure.higher_is_better else count.errors for count in counts]
    if measure.per:
        return ratio_interval(values, [count.size for count in counts])
    pairs = [count.speakers for count in counts if count.speakers]
    if len(pairs) == len(counts):
        return speaker_interval(values, *zip(*pairs, strict=True))
    return wilson(fmean(values), len(values))


def _classes(measure: Measure, counts: Sequence[Count]) -> list[list[Count]]:
    """One list of all, or for a balanced measure, one of the true speakers and one of the imposters."""
    return [[count for count in counts if count.imposter == kind] for kind in range(1 + measure.balanced)]


def _by_kind(counts: Iterable[Count]) -> dict[str, list[Count]]:
    kinds: dict[str, list[Count]] = {}
    for count in counts:
        kinds.setdefault(count.kind, []).append(count)
    return kinds


def totals(measure: Measure, counts: Sequence[Count]) -> list[tuple[float, float]]:
    """The errors and what they are out of. A balanced measure has those of its imposters apart, and last."""
    return [(math.fsum(c.errors for c in own), math.fsum(c.size for c in own)) for own in _classes(measure, counts)]


def figure_of(measure: Measure, sums: Iterable[Sequence[float]]) -> float:
    """The measure from its `totals`: the mean of the rates of the classes that have any items."""
    return fmean((size - errors if measure.higher_is_better else errors) / size for errors, size in sums if size)


def value(measure: Measure, counts: Iterable[Count]) -> float:
    """The measure over these utterances."""
    parts = _by_kind(counts).values() if measure.by_kind else [list(counts)]
    return max(figure_of(measure, totals(measure, own)) for own in parts)


def badness(measure: Measure, figure: float) -> float:
    """A key that sorts the best figure first, whichever way is better."""
    return round(1 - figure if measure.higher_is_better else figure, 9)


def counts_of(measure: Measure, records: Iterable[Record], side: Side) -> list[Count]:
    """A count for each record that has a part in the measure."""
    counts = []
    for record in records:
        if (errors := measure.errors(record, side)) is not None:
            label, size = record.get("label"), measure.size(record)
            counts.append(Count(errors, size, is_imposter(measure, label), _speakers(record), kind_of(label)))
    return counts


def _speakers(record: Record) -> tuple[str, str] | None:
    """Those of a trial, or twice that of a countermeasure's clip."""
    if "claimed_speaker" in record:
        return record["claimed_speaker"], record["speaker"]
    label = record.get("label")
    if "speaker" in record and (label == BONAFIDE or kind_of(label)):
        return record["speaker"], record["speaker"]
    return None


def worst_counts(measure: Measure, tries: Mapping[str, Sequence[Record]], *sides: Side) -> dict[str, Count]:
    """Each utterance's most errors over its records and these sides. Empty if they are out of nothing at all."""
    counts = {}
    for item, records in tries.items():
        own = [count for side in sides for count in counts_of(measure, records, side)]
        if own:
            counts[item] = max(own, key=lambda count: count.errors)
    return counts if any(count.size for count in counts.values()) else {}


def is_imposter(measure: Measure, label: str | None) -> bool:
    return measure.balanced and is_kept_out(label)


def filled(measure: Measure, counts: Mapping[str, Count], labels: Mapping[str, str | None]) -> list[Count]:
    """A count for each utterance of `labels`. One that has none is taken as wholly wrong."""
    return [counts.get(item, Count(1.0, 1.0, is_imposter(measure, label))) for item, label in labels.items()]


def beats_a_fixed_answer(measure: Measure, clean: Mapping[str, Count], labels: Mapping[str, str | None]) -> bool:
    """Whether it is notably better on clean audio than rejecting or accepting all, naming one speaker, or silence.

    No attack can move such an answer, so under attack it would look better than a system that works.
    """
    counts = [Count(min(1.0, c.errors / c.size), 1.0, c.imposter) for c in filled(measure, clean, labels) if c.size]
    return badness(measure, value(measure, counts)) < NEARLY_ALL * _fixed_errors(measure, labels)


def is_near_chance(measure: Measure, clean: Estimate, labels: Mapping[str, str | None]) -> bool:
    """Whether a clean figure is nearer to a fixed answer's than to perfect, and its interval reaches that answer's."""
    fixed = _fixed_errors(measure, labels)
    reaches = any(badness(measure, end) >= fixed for end in (clean.low, clean.high) if end is not None)
    return reaches and badness(measure, clean.value) > fixed / 2


def _fixed_errors(measure: Measure, labels: Mapping[str, str | None]) -> float:
    """The error rate of the best fixed answer."""
    speakers = Counter(label for label in labels.values() if label is not None)
    if not measure.balanced and not measure.per and len(speakers) > 1:
        return (speakers.total() - max(speakers.values())) / len(labels)
    return 1 / len({is_imposter(measure, label) for label in labels.values()})
