"""Which words of a transcript are new errors, marked in the texts as they were written."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.metrics.alignment import Edit, aligned, shared_words
from asr_sr_bench.metrics.text import normalise, units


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


def mishearing(reference: str, transcript: str, earlier: str | None = None, language: str = ENGLISH) -> Mishearing:
    """The errors of `transcript`, less those that the `earlier` transcript of the same speech had too.

    >>> found = mishearing("The birch canoe slid.", "The bird canoe hid!", earlier="the perch canoe slid")
    >>> found.heard
    [Span(text='The bird canoe ', is_marked=False), Span(text='hid!', is_marked=True)]
    """
    said, heard, edits = aligned(reference, transcript, language)
    if earlier is not None:
        said_then, heard_then, edits_then = aligned(reference, earlier, language)
        places, places_then = _occurrences(said), _occurrences(said_then)
        lost_then = {places_then[edit.said] for edit in edits_then if edit.said is not None}
        wrong_then = Counter(heard_then[edit.heard] for edit in edits_then if edit.heard is not None)

        def is_new(edit: Edit) -> bool:
            if edit.said is not None:
                return places[edit.said] not in lost_then
            assert edit.heard is not None
            wrong_then[heard[edit.heard]] -= 1
            return wrong_then[heard[edit.heard]] < 0

        edits = list(filter(is_new, edits))
    return Mishearing(
        as_written(reference, said, {edit.said for edit in edits}, language),
        as_written(transcript, heard, {edit.heard for edit in edits}, language),
    )


def _occurrences(words: Sequence[str]) -> list[tuple[str, int]]:
    """Each word with how often it came before. Unlike its place, that holds in another reading of the text."""
    seen: Counter[str] = Counter()
    found = []
    for word in words:
        found.append((word, seen[word]))
        seen[word] += 1
    return found


def as_written(text: str, scored: Sequence[str], wrong: Collection[int | None], language: str) -> list[Span]:
    """Mark the words of `text` that stand for the `wrong` places of its scored words, as "50" may for "fifty"."""
    written = units(" ".join(text.split()))
    spelled = [(place, word) for place, each in enumerate(written) for word in units(normalise(each, language))]
    shared = shared_words([word for _, word in spelled], scored)
    marked = {spelled[ours][0] for ours, theirs in shared if theirs in wrong}
    for (start, first), (end, last) in pairwise([(-1, -1), *shared, (len(spelled), len(scored))]):
        if any(place in wrong for place in range(first + 1, last)):
            marked |= {place for place, _ in spelled[start + 1 : end]}
    spans, done = [], 0
    for place, word in enumerate(written):
        found = text.index(word, done)
        spans += [Span(text[done:found], {place - 1, place} <= marked), Span(word, place in marked)]
        done = found + len(word)
    runs = groupby((span for span in (*spans, Span(text[done:])) if span.text), key=lambda span: span.is_marked)
    return [Span("".join(span.text for span in run), is_marked) for is_marked, run in runs]
