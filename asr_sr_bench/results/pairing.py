"""From two cells' records to their errors on the same items."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from asr_sr_bench.measures import SUCCESS, Measure, Side
from asr_sr_bench.results.comparison import Pairs
from asr_sr_bench.results.rates import is_imposter
from asr_sr_bench.results.score_files import as_word
from asr_sr_bench.results.summary import CellResult

CLAIMS = " as "
"""A trial's id is its test clip's, then this, and then its enrollment's."""
Clips = dict[str, int]
"""Gives each clip one number, in whichever cell of a family of comparisons it is met."""


class Answers(NamedTuple):
    """One cell's answers to its clean audio, or to its audio under the condition."""

    result: CellResult
    side: Side

    def errors(self, measure: Measure) -> dict[str, float]:
        """Each item's errors. A sentence that is set aside, since its plain speech was misheard, is a failure too."""
        found = {}
        for item, record in self.result.by_item.items():
            if record.get("set_aside") and measure == SUCCESS:
                found[item] = 1.0
            elif record.get("success") is not None and (errors := measure.errors(record, self.side)) is not None:
                found[item] = errors
        return found


def paired(measure: Measure, before: Answers, after: Answers, clips: Clips) -> Pairs | None:
    """Their errors on the items that both have, if any has a part in the measure. `clips` gains the new ones."""
    if measure.by_kind:  # the two sides may have different worst kinds
        return None
    old, new = before.errors(measure), after.errors(measure)
    met = {item: record for item, record in after.result.by_item.items() if item in old and item in new}
    records, tested, enrolled = list(met.values()), list(met), None
    sizes = [measure.size(record) for record in records]
    if not any(sizes):
        return None
    if "claimed_speaker" in records[0]:  # trials share their recordings, which go by their names in the score files
        sides = [record["id"].partition(CLAIMS) for record in records]
        tested = [as_word(test) for test, _, _ in sides]
        enrolled = numbered((as_word(enrollment) for _, _, enrollment in sides), clips)
    imposters = [is_imposter(measure, record.get("label")) for record in records]
    return Pairs.of([old[i] for i in met], [new[i] for i in met], sizes, numbered(tested, clips), imposters, enrolled)


def risen(measure: Measure, before: Answers, after: Answers) -> list[str]:
    """The items whose errors rose, the worst first."""
    old, new = before.errors(measure), after.errors(measure)
    worse = [item for item in new if item in old and new[item] > old[item]]
    return sorted(worse, key=lambda item: old[item] - new[item])


def numbered(names: Iterable[str], clips: Clips) -> np.ndarray:
    return np.array([clips.setdefault(name, len(clips)) for name in names], dtype=int)
