"""The readings of two texts that lie the fewest word edits apart."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jiwer

from asr_sr_bench.metrics.readings.phrases import MARKS, Bond, Phrase, Word

_WHOLE_SEARCH = 2500
"""The most pairs of phrases that are searched without first cutting the texts where they agree."""
_ANCHOR = 3
"""How many plain words must agree on each side of a cut."""

_Pair = tuple[Word | None, Word | None]
"""A word of each text, or of only one."""


class _Arc(NamedTuple):
    """A step into a node of a text's graph, by a word or by none."""

    start: int
    word: Word | None


def nearest_readings(said: Sequence[Phrase], heard: Sequence[Phrase]) -> tuple[list[str], list[str]]:
    """The words of a reading of each text. Words that match are spelled alike, and no others are."""
    said_words, heard_words = [], []
    for said_piece, heard_piece in _pieces(said, heard):
        no_choice = all(map(_is_plain, (*said_piece, *heard_piece)))
        if no_choice or said_piece == heard_piece or not (said_piece and heard_piece):
            ours, theirs = shortest_reading(said_piece), shortest_reading(heard_piece)
        else:
            ours, theirs = _spelled(_cheapest_edits(_graph(said_piece), _graph(heard_piece)))
        said_words += ours
        heard_words += theirs
    return said_words, heard_words


def shortest_reading(phrases: Sequence[Phrase]) -> list[str]:
    """The fewest words in which a text can be said."""
    return [word.text for phrase in phrases for word in phrase.readings[0]]


def _is_plain(phrase: Phrase) -> bool:
    words, *others = phrase.readings
    return not others and phrase.kind != "numeral" and all(word.bond == Bond.ANY for word in words)


def _pieces(said: Sequence[Phrase], heard: Sequence[Phrase]) -> Iterator[tuple[Sequence[Phrase], Sequence[Phrase]]]:
    """Long texts in pieces, since the search takes the product of the lengths."""
    said_start = heard_start = 0
    if len(said) * len(heard) > _WHOLE_SEARCH:
        names: dict[Phrase, str] = {}
        ours, theirs = (" ".join(names.setdefault(each, str(len(names))) for each in text) for text in (said, heard))
        for chunk in jiwer.process_words(ours, theirs).alignments[0]:
            if chunk.type != "equal":
                continue
            for cut in range(chunk.ref_start_idx + _ANCHOR, chunk.ref_end_idx - _ANCHOR + 1, _ANCHOR):
                if all(map(_is_plain, said[cut - 1 : cut + 1])):
                    heard_cut = cut - chunk.ref_start_idx + chunk.hyp_start_idx
                    yield said[said_start:cut], heard[heard_start:heard_cut]
                    said_start, heard_start = cut, heard_cut
    yield said[said_start:], heard[heard_start:]


def _graph(phrases: Sequence[Phrase]) -> list[list[_Arc]]:
    """For each node, the arcs into it. Each path from the first node to the last is a reading."""
    nodes: list[list[_Arc]] = [[]]
    for phrase in phrases:
        start, last_arcs = len(nodes) - 1, []
        ends: dict[_Arc, int] = {}  # readings that begin alike share their nodes
        for words in phrase.readings:
            node = start
            for word in words[:-1]:
                arc = _Arc(node, word)
                if arc not in ends:
                    ends[arc] = len(nodes)
                    nodes.append([arc])
                node = ends[arc]
            last_arcs.append(_Arc(node, words[-1] if words else None))
        nodes.append(last_arcs)
    return nodes


def _cheapest_edits(said: list[list[_Arc]], heard: list[list[_Arc]]) -> list[_Pair]:
    """Levenshtein's algorithm, over two graphs."""
    costs = [[0] * len(heard) for _ in said]

    def steps(row: int, column: int) -> Iterator[tuple[int, int, int, Word | None, Word | None]]:
        """Each way into a cell: its cost, the cell that it leaves, and its words."""
        for above, ours in said[row]:
            for left, theirs in heard[column]:
                if ours and theirs:
                    yield costs[above][left] + (not ours.matches(theirs)), above, left, ours, theirs
        for above, ours in said[row]:
            yield costs[above][column] + (ours is not None), above, column, ours, None
        for left, theirs in heard[column]:
            yield costs[row][left] + (theirs is not None), row, left, None, theirs

    for row in range(len(said)):
        for column in range(len(heard)):
            costs[row][column] = min((step[0] for step in steps(row, column)), default=0)

    pairs, row, column = [], len(said) - 1, len(heard) - 1
    while row or column:
        _, row, column, ours, theirs = min(steps(row, column), key=lambda step: step[0])
        pairs.append((ours, theirs))
    return pairs[::-1]


def _spelled(pairs: list[_Pair]) -> tuple[list[str], list[str]]:
    """The two texts' words. A wrong word that differs from another only by its bond shows that bond as a mark."""
    wrong = [pair for pair in pairs if not (pair[0] and pair[1] and pair[0].matches(pair[1]))]
    on_both_sides = {ours.text for ours, _ in wrong if ours} & {theirs.text for _, theirs in wrong if theirs}
    said: list[str] = []
    heard: list[str] = []
    for ours, theirs in pairs:
        if ours and theirs and ours.matches(theirs):
            said.append(ours.text)
            heard.append(ours.text)
            continue
        for word, words in ((ours, said), (theirs, heard)):
            if word and word.text in on_both_sides:
                words.append(MARKS.get(word.bond, "") + word.text)
            elif word:
                words.append(word.text)
    return said, heard
