"""Clips in which the worst key terms were missed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from asr_sr_bench.measures.key_terms import KEY_TERMS
from asr_sr_bench.metrics.alignment import aligned
from asr_sr_bench.results.confusions import TermErrors, term_errors, worst_cells
from asr_sr_bench.results.examples.clips import LONGEST_SECONDS, Example, example_of, when_clean
from asr_sr_bench.results.examples.failures import in_turn
from asr_sr_bench.results.examples.mishearings import Mishearing, Span, as_written
from asr_sr_bench.results.grouping import group, is_clean
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, condition_of, counted, system_of

MOST_TERM_EXAMPLES = 6
_MOST_WORDS = 3 * LONGEST_SECONDS
"""A longer text is cut to the words round the term. Nothing tells when they are said, so no clip is played."""
_CONTEXT = 12


def term_examples(run: Run) -> Iterator[Example]:
    """The systems take turns, each with its worst terms under its worst condition. No term comes twice."""
    cells = worst_cells([result for result in run.results if result.cell.key_terms], KEY_TERMS)
    queues = [[(result, term) for term in term_errors(result) if term.misses] for result in cells]
    by_term = group(in_turn(queues), lambda each: each[1].name)
    return (_example(run, *first) for first, *_ in islice(by_term.values(), MOST_TERM_EXAMPLES))


def _example(run: Run, result: CellResult, term: TermErrors) -> Example:
    """The shortest clip that lacks the term, since that is the quickest to hear out."""
    records = result.by_item
    item, miss = min(term.misses, key=lambda each: len(records[each[0]]["label"]))
    record, language = records[item], result.cell.language
    claim = f"{system_of(result.cell)} missed “{term.name}” in {len(term.misses)} of {counted(term.said, 'place')}"
    unplayed = Example(f"{capital(condition_of(result))}, {claim}.", result.cell.name, record["id"], transcribes=True)
    said, heard, _ = aligned(record["label"], record["prediction"], language)
    if len(said) > _MOST_WORDS:
        texts = Mishearing(_excerpt(said, miss.places), _excerpt(heard, miss.other_places))
        return _without_audio(unplayed, texts, f"at word {miss.places.start + 1:,} of {len(said):,}")
    texts = Mishearing(
        as_written(record["label"], said, miss.places, language),
        as_written(record["prediction"], heard, miss.other_places, language),
    )
    example = example_of(run.out, result, when_clean(record) if is_clean(result) else record)
    if example is None:
        return _without_audio(unplayed, texts, "its audio was not saved")
    clips = [*example.clips[:-1], replace(example.clips[-1], answer=texts.heard)]
    return replace(example, title=unplayed.title, truth=texts.said, clips=clips)


def _excerpt(words: list[str], places: range) -> list[Span]:
    before, after = words[max(0, places.start - _CONTEXT) : places.start], words[places.stop : places.stop + _CONTEXT]
    own = Span(" ".join(words[places.start : places.stop]), is_marked=True)
    return [Span(" ".join(["…", *before, ""])), own, Span(" ".join(["", *after, "…"]))]


def _without_audio(example: Example, texts: Mishearing, reason: str) -> Example:
    heard = "".join(span.text for span in texts.heard)
    return replace(example, truth=texts.said, remarks={"Heard": heard}, facts=[reason])
