"""Where a recogniser failed in long recordings."""

from collections.abc import Sequence
from textwrap import shorten

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.lapses import KINDS, Found, Hearing, hearings, place_of
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, counted, system_of

_LISTED, _LONGEST_TEXT = 3, 60
_TEXT = (
    "A skipped passage is speech that the transcript leaves out, and a loop is a phrase that it repeats. An invented "
    "passage is text where the reference has none, as in a pause. The WER counts all of them, but hides that they come "
    "in one piece. A place is a time if the model gives times. utterances.csv has every one, in the columns "
    "clean_lapses and lapses."
)


def long_recordings(results: Sequence[CellResult]) -> Chapter:
    """How many failures each system has under each condition, and the worst few of each kind."""
    heard = list(hearings(results))
    counts = Table("lapses", "Failures in recordings over a minute long", list(map(_counts, heard)))
    worst = [_lapse(hearing, found) for hearing in heard for kind in KINDS for found in hearing.of_kind(kind)[:_LISTED]]
    return Chapter("lapses", "Long recordings", _TEXT, [counts, Table("worst lapses", "The worst of each kind", worst)])


def _names(hearing: Hearing) -> Row:
    return {"System": system_of(hearing.result.cell), "Condition": hearing.condition}


def _counts(hearing: Hearing) -> Row:
    row = _names(hearing) | {"Recordings": hearing.recordings}
    for kind, noun in KINDS.items():
        words = [found.lapse.words for found in hearing.of_kind(kind)]
        row[f"{capital(noun)}s"] = f"{len(words)} ({counted(sum(words), 'word')})" if words else "0"
    return row


def _lapse(hearing: Hearing, found: Found) -> Row:
    lapse = found.lapse
    place = {"Recording": found.record["id"], "Failure": KINDS[lapse.kind], "Place": place_of(lapse)}
    return (
        _names(hearing) | place | {"Words": lapse.words, "Text": shorten(lapse.text, _LONGEST_TEXT, placeholder=" …")}
    )
