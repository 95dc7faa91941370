"""Clips to listen to, of the places where a recogniser failed in a long recording."""

from collections.abc import Iterator
from itertools import islice

from asr_sr_bench.audio.io import AudioError, read_part
from asr_sr_bench.common.records import value_of
from asr_sr_bench.results import wording
from asr_sr_bench.results.examples.clips import LONGEST_SECONDS, MOST_EXAMPLES, Clip, Example
from asr_sr_bench.results.examples.mishearings import Span
from asr_sr_bench.results.lapses import KINDS, Found, Hearing, clock, hearings, place_of
from asr_sr_bench.results.run import Run

_LEAD_IN = 2.0  # seconds


def lapse_examples(run: Run) -> list[Example]:
    """The worst failure of each kind, for each system and condition. Only one that has a time can be played."""
    return list(islice(_worst(run), MOST_EXAMPLES))


def _worst(run: Run) -> Iterator[Example]:
    for hearing in hearings(run.results):
        for kind in KINDS:
            if (found := hearing.of_kind(kind)) and (example := _example(run, hearing, found[0])):
                yield example


def _example(run: Run, hearing: Hearing, found: Found) -> Example | None:
    lapse, record, cell = found.lapse, found.record, hearing.result.cell
    audio = value_of(record, "source" if hearing.condition == wording.CLEAN else "audio")
    if lapse.start is None or not audio:
        return None
    start = max(0.0, lapse.start - _LEAD_IN)
    try:
        waveform = read_part(run.out / audio, start, LONGEST_SECONDS)
    except AudioError:
        return None
    marked, is_skipped = [Span(lapse.text, is_marked=True)], lapse.kind == "skipped"
    return Example(
        title=f"{wording.system_of(cell)} {hearing.condition}: the {KINDS[lapse.kind]} {place_of(lapse)}",
        cell=cell.name,
        item=record["id"],
        transcribes=True,
        truth=marked if is_skipped else None,
        clips=[Clip(f"From {clock(start)}", waveform, [] if is_skipped else marked)],
        facts=[wording.counted(lapse.words, "word")],
    )
