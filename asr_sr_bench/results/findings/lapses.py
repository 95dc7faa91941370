"""The finding that a recogniser skips passages of long recordings, loops, or invents text in them."""

from collections.abc import Iterator, Sequence

from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.lapses import KINDS, Hearing, hearings, place_of
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, counted, listed, system_of


def lapse_findings(results: Sequence[CellResult]) -> Iterator[Finding]:
    """A finding for each system and condition with any such failure. That with the most words comes first."""
    failing = [hearing for hearing in hearings(results) if hearing.found]
    return map(_finding, sorted(failing, key=lambda hearing: -sum(each.lapse.words for each in hearing.found)))


def _finding(hearing: Hearing) -> Finding:
    cell, worst = hearing.result.cell, hearing.found[0].lapse
    by_kind = {noun: own for kind, noun in KINDS.items() if (own := hearing.of_kind(kind))}
    counts = [
        f"{counted(len(own), noun)} ({counted(sum(each.lapse.words for each in own), 'word')})"
        for noun, own in by_kind.items()
    ]
    recordings = counted(hearing.recordings, "long recording")
    brief = f"{capital(hearing.condition)}, {system_of(cell)} has {listed(counts)} in {recordings}."
    sentence = f"{brief} The worst is the {KINDS[worst.kind]} {place_of(worst)} of {hearing.found[0].record['id']}."
    return Finding("lapse", system_of(cell), hearing.condition, sentence, brief, cell=cell.name)
