"""The skipped passages, loops and invented text of a run's long recordings, by system and condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from asr_sr_bench.common.records import Record, as_record, value_of
from asr_sr_bench.metrics.alignment import aligned
from asr_sr_bench.metrics.lapses import Kind, Lapse, from_json
from asr_sr_bench.metrics.readings.characters import joined
from asr_sr_bench.results import wording
from asr_sr_bench.results.grouping import distinct, fullest, group, is_clean
from asr_sr_bench.results.summary import CellResult

KINDS: dict[Kind, str] = {"skipped": "skipped passage", "loop": "loop", "invented": "invented passage"}
_OPENING_WORDS = 50


class Found(NamedTuple):
    """A lapse, with the key and the record of its recording."""

    lapse: Lapse
    item: str
    record: Record


@dataclass(frozen=True)
class Hearing:
    """The long recordings of one cell, as its system heard them under one condition.

    Attributes:
        found: their lapses, the one of most words first.
    """

    result: CellResult
    condition: str
    recordings: int
    found: Sequence[Found]

    def of_kind(self, kind: Kind) -> list[Found]:
        return [each for each in self.found if each.lapse.kind == kind]


def hearings(results: Sequence[CellResult]) -> Iterator[Hearing]:
    """Each system's hearings of long recordings: on clean audio, and then under each condition."""
    for own in group(distinct(results), wording.system_name).values():
        if measured := [result for result in own if any("clean_lapses" in record for record in result.judged)]:
            yield _hearing(fullest(measured), "clean_lapses", wording.CLEAN)
        for result in measured:
            if not is_clean(result):
                yield _hearing(result, "lapses", wording.condition_of(result))


def _hearing(result: CellResult, column: str, condition: str) -> Hearing:
    records = {item: record for item, record in result.judged_by_item.items() if column in record}
    found = [Found(lapse, item, own) for item, own in records.items() for lapse in from_json(value_of(own, column))]
    return Hearing(result, condition, len(records), sorted(found, key=lambda each: -each.lapse.words))


def opening_of(record: Record, language: str) -> Record:
    """A long recording's record with only the first words of its texts, as they are scored. Any other is kept."""
    if "lapses" not in record:
        return record
    texts = {}
    for name in ("clean_prediction", "prediction"):
        whole = aligned(record["label"], value_of(record, name), language)
        right = (pair for pair in whole.partners() if pair[0] < _OPENING_WORDS)
        said, heard = max(right, default=(0, 0))
        texts["label"] = joined(whole.said[:_OPENING_WORDS])
        texts[name] = joined(whole.heard[: heard + _OPENING_WORDS - said])
    return record | as_record(texts)


def place_of(lapse: Lapse) -> str:
    """Where it is in its recording: by the clock if the model gives times, and else by the reference's words.

    >>> place_of(Lapse("loop", 90, 0.5, 3599.6, 3625.2, "")), place_of(Lapse("loop", 90, 0.5, None, None, ""))
    ('from 59:59 to 1:00:25', '50% of the way through the reference')
    """
    if lapse.start is None:
        return f"{lapse.share:.0%} of the way through the reference"
    if lapse.end is not None and clock(lapse.end) == clock(lapse.start):
        return f"at {clock(lapse.start)}"
    return f"from {clock(lapse.start)} to {'the end' if lapse.end is None else clock(lapse.end)}"


def clock(seconds: float) -> str:
    """A time as a player shows it."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
