"""Which words of a transcript are new errors, marked in the texts as they were written."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

import jiwer

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.metrics.text import comparable, normalise, units


class Span(NamedTuple):
    """A stretch of a text. A text's spans, joined, are the text."""

    text: str
    is_marked: bool = False


class Mishearing(NamedTuple):
    """A reference with its lost words marked, and a transcript with its wrong ones."""

    said: list[Span]
    heard: list[Span]

    @property
    def has_errors(self) -> bool:
        return any(span.is_marked for span in (*self.said, *self.heard))


class _Edit(NamedTuple):
    """One word error, by the places of its words. An insertion has none that was said, and a deletion none heard."""

    said: int | None
    heard: int | None


def mishearing(reference: str, transcript: str, earlier: str | None = None, language: str = ENGLISH) -> Mishearing:
    """The errors of `transcript`, less those that the `earlier` transcript of the same speech had too.

    >>> found = mishearing("The birch canoe slid.", "The bird canoe hid!", earlier="the perch canoe slid")
    >>> found.heard
    [Span(text='The bird canoe ', is_marked=False), Span(text='hid!', is_marked=True)]
    """
    said, heard, edits = _aligned(reference, transcript, language)
    if earlier is not None:
        said_then, heard_then, edits_then = _aligned(reference, earlier, language)
        places, places_then = _occurrences(said), _occurrences(said_then)
        lost_then = {places_then[edit.said] for edit in edits_then if edit.said is not None}
        wrong_then = Counter(heard_then[edit.heard] for edit in edits_then if edit.heard is not None)

        def is_new(edit: _Edit) -> bool:
            if edit.said is not None:
                return places[edit.said] not in lost_then
            assert edit.heard is not None
            wrong_then[heard[edit.heard]] -= 1
            return wrong_then[heard[edit.heard]] < 0

        edits = list(filter(is_new, edits))
    return Mishearing(
        _as_written(reference, said, {edit.said for edit in edits}, language),
        _as_written(transcript, heard, {edit.heard for edit in edits}, language),
    )


def _aligned(reference: str, transcript: str, language: str) -> tuple[list[str], list[str], list[_Edit]]:
    """The words of both as they are scored, and the edits from one to the other."""
    said, heard = map(units, comparable(reference, transcript, language))
    edits = []
    for chunk in jiwer.process_words(" ".join(said), " ".join(heard)).alignments[0]:
        lost, wrong = range(chunk.ref_start_idx, chunk.ref_end_idx), range(chunk.hyp_start_idx, chunk.hyp_end_idx)
        if chunk.type != "equal":
            edits += [_Edit(*places) for places in zip_longest(lost, wrong)]
    return said, heard, edits


def _occurrences(words: Sequence[str]) -> list[tuple[str, int]]:
    """Each word with how often it came before. Unlike its place, that holds in another reading of the text."""
    seen: Counter[str] = Counter()
    found = []
    for word in words:
        found.append((word, seen[word]))
        seen[word] += 1
    return found


def _as_written(text: str, scored: Sequence[str], wrong: set[int | None], language: str) -> list[Span]:
    """Mark the words of `text` that stand for the `wrong` places of its scored words, as "50" may for "fifty"."""
    written = units(" ".join(text.split()))
    spelled = [(place, word) for place, each in enumerate(written) for word in units(normalise(each, language))]
    matcher, marked = SequenceMatcher(None, [word for _, word in spelled], scored, autojunk=False), set()
    for kind, start, end, first, last in matcher.get_opcodes():
        if kind == "equal":
            marked |= {spelled[start + step][0] for step in range(end - start) if first + step in wrong}
        elif wrong.intersection(range(first, last)):
            marked |= {place for place, _ in spelled[start:end]}
    spans, rest = [], text
    for place, word in enumerate(written):
        space, _, rest = rest.partition(word)
        spans += [Span(space, {place - 1, place} <= marked), Span(word, place in marked)]
    runs = groupby((span for span in (*spans, Span(rest)) if span.text), key=lambda span: span.is_marked)
    return [Span("".join(span.text for span in run), is_marked) for is_marked, run in runs]
