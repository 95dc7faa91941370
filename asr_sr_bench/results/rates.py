"""From utterances' records to the rate of one measure, and to each utterance's worst case."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np

from asr_sr_bench.metrics.statistics import bootstrap, speaker_interval, wilson
from asr_sr_bench.records import Record, value_of
from asr_sr_bench.tasks.measures import Measure, Side
from asr_sr_bench.tasks.speaker import REJECT

NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Count:
    """One utterance's errors, out of `size`. `imposter` is set only for a measure that is balanced.

    Attributes:
        speakers: the claimed and the true one, where intervals and tests are over speakers.
    """

    errors: float
    size: float = 1.0
    imposter: bool = False
    speakers: tuple[str, str] | None = None


@dataclass(frozen=True)
class Rate:
    """A measure's value, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, measure: Measure, counts: Sequence[Count]) -> Self:
        """Wilson's interval, or a bootstrap for a rate of words. Two classes' bounds are averaged, which errs wide."""
        if measure.per:
            low, high = bootstrap([[c.errors for c in counts], [c.size for c in counts]], np.divide)
        else:
            bounds = [
                share_interval([_value(measure, c) for c in own], [c.speakers for c in own]) for own in _classes(counts)
            ]
            low, high = (fmean(ends) for ends in zip(*bounds, strict=True))
        return cls(value(measure, counts), low, high)

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    @property
    def interval(self) -> str:
        return f"{100 * self.low:.1f}–{100 * self.high:.1f}"

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.interval})"


def value(measure: Measure, counts: Iterable[Count]) -> float:
    """The measure over these utterances: the mean of its classes' rates."""
    return fmean(sum(_value(measure, c) for c in own) / sum(c.size for c in own) for own in _classes(counts))


def badness(measure: Measure, figure: float) -> float:
    """A key that sorts the best figure first, whichever way is better."""
    return round(1 - figure if measure.higher_is_better else figure, 9)


def worst_counts(measure: Measure, tries: Mapping[str, Sequence[Record]], *sides: Side) -> dict[str, Count]:
    """Each utterance's most errors over its records and these sides, if it has a part in the measure."""
    counts = {}
    for item, records in tries.items():
        found = [measure.errors(record, side) for record in records for side in sides]
        errors = [each for each in found if each is not None]
        if errors:
            size = value_of(records[0], measure.per) if measure.per else 1.0
            counts[item] = Count(
                max(errors), size, is_imposter(measure, records[0].get("label")), speakers_of(records[0])
            )
    return counts


def speakers_of(record: Record) -> tuple[str, str] | None:
    """Those of a trial."""
    return (record["claimed_speaker"], record["speaker"]) if "claimed_speaker" in record else None


def share_interval(shares: Sequence[float], speakers: Sequence[tuple[str, str] | None]) -> tuple[float, float]:
    """Wilson's. Trials share their recordings and are far from independent, so theirs resamples speakers."""
    pairs = [pair for pair in speakers if pair]
    return speaker_interval(shares, [1.0] * len(shares), pairs) if len(pairs) == len(shares) else wilson(shares)


def is_imposter(measure: Measure, label: str | None) -> bool:
    return measure.balanced and label == REJECT


def filled(measure: Measure, counts: Mapping[str, Count], labels: Mapping[str, str | None]) -> list[Count]:
    """A count for each utterance of `labels`. One that has none is taken as wholly wrong."""
    return [counts.get(item, Count(1.0, 1.0, is_imposter(measure, label))) for item, label in labels.items()]


def beats_a_fixed_answer(measure: Measure, clean: Mapping[str, Count], labels: Mapping[str, str | None]) -> bool:
    """Whether it is notably better on clean audio than rejecting or accepting all, naming one speaker, or silence.

    No attack can move such an answer, so under attack it would look better than a system that works.
    """
    counts = [Count(min(1.0, c.errors / c.size), 1.0, c.imposter) for c in filled(measure, clean, labels)]
    speakers = Counter(label for label in labels.values() if label is not None)
    fixed = 1 / len(_classes(counts))
    if not measure.balanced and not measure.per and len(speakers) > 1:
        fixed = (speakers.total() - max(speakers.values())) / len(labels)
    return badness(measure, value(measure, counts)) < NEARLY_ALL * fixed


def _value(measure: Measure, count: Count) -> float:
    return count.size - count.errors if measure.higher_is_better else count.errors


def _classes(counts: Iterable[Count]) -> list[list[Count]]:
    classes: dict[bool, list[Count]] = {}
    for count in counts:
        classes.setdefault(count.imposter, []).append(count)
    return list(classes.values())
