"""Where the word errors of a transcript are, and which words were taken for which."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

import jiwer
from rapidfuzz.distance import LCSseq

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.metrics.text import comparable, units


class Edit(NamedTuple):
    """One word error, by the places of its words. An insertion has none that was said, and a deletion none heard."""

    said: int | None
    heard: int | None


class Alignment(NamedTuple):
    """The words of a reference and a transcript as they are scored, and the edits from one to the other."""

    said: list[str]
    heard: list[str]
    edits: list[Edit]

    def partners(self) -> list[tuple[int, int]]:
        """The places of the words that were heard right, in both texts.

        "a b" heard as "b c" costs two edits whether or not "b" counts as right. Here it does.
        """
        lost, wrong = {edit.said for edit in self.edits}, {edit.heard for edit in self.edits}
        kept = (place for place in range(len(self.said)) if place not in lost)
        right = list(zip(kept, (place for place in range(len(self.heard)) if place not in wrong), strict=True))
        for (start, first), (end, last) in pairwise([(-1, -1), *right, (len(self.said), len(self.heard))]):
            if end - start > 1 and last - first > 1:
                between = shared_words(self.said[start + 1 : end], self.heard[first + 1 : last])
                right += [(start + 1 + ours, first + 1 + theirs) for ours, theirs in between]
        return sorted(right)


@lru_cache(maxsize=8)
def aligned(reference: str, transcript: str, language: str = ENGLISH) -> Alignment:
    """The alignment that the WER counts.

    >>> aligned("Take 2 now.", "bake two").edits
    [Edit(said=0, heard=0), Edit(said=2, heard=None)]
    """
    said, heard = map(units, comparable(reference, transcript, language))
    edits = []
    for chunk in jiwer.process_words(" ".join(said), " ".join(heard)).alignments[0]:
        lost, wrong = range(chunk.ref_start_idx, chunk.ref_end_idx), range(chunk.hyp_start_idx, chunk.hyp_end_idx)
        if chunk.type != "equal":
            edits += [Edit(*places) for places in zip_longest(lost, wrong)]
    return Alignment(said, heard, edits)


@lru_cache(maxsize=2**16)
def confused_words(reference: str, transcript: str, language: str = ENGLISH) -> tuple[tuple[str, str], ...]:
    """For each word error, what was said and what was heard. One of them is empty for a lost or an added word.

    >>> confused_words("Take 2 now.", "bake two")
    (('take', 'bake'), ('now', ''))
    """
    said, heard, edits = aligned(reference, transcript, language)
    return tuple((_word_at(said, edit.said), _word_at(heard, edit.heard)) for edit in edits)


def _word_at(words: Sequence[str], place: int | None) -> str:
    return "" if place is None else words[place]


def shared_words(one: Sequence[str], other: Sequence[str]) -> list[tuple[int, int]]:
    """The places, in both, of the most words that they have in the same order."""
    numbers: dict[str, int] = {}  # rapidfuzz would compare words by their hashes
    ours, theirs = ([numbers.setdefault(word, len(numbers)) for word in words] for words in (one, other))
    blocks = LCSseq.editops(ours, theirs).as_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]
