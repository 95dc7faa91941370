"""The readings of two texts that lie the fewest word edits apart."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import jiwer

from asr_sr_bench.metrics.readings.phrases import MARKS, Bond, Phrase, Word

_WHOLE_SEARCH = 2500
"""The most pairs of phrases that are searched without first cutting the texts where they agree."""
_ANCHOR = 3
"""How many plain words must agree on each side of a cut."""
_LONG_SEARCH = 250_000
"""With more pairs than this, the texts are also cut where they hardly agree, so that the time stays linear."""
_SHORT_PIECE, _LONG_PIECE, _LONGEST_PIECE = 12, 24, 96
"""The sizes from which they are then cut after one word that agrees, between any plain words, and anywhere."""


class Spoken(NamedTuple):
    """A word of a reading, and the place of the phrase that it is from."""

    text: str
    phrase: int


class _Arc(NamedTuple):
    """A step into a node of a text's graph, by a word of the phrase at some place, or by none."""

    start: int
    word: Word | None
    phrase: int


_Pair = tuple[_Arc | None, _Arc | None]
"""A step in each text, or in only one."""


def nearest_readings(said: Sequence[Phrase], heard: Sequence[Phrase]) -> tuple[list[Spoken], list[Spoken]]:
    """The words of a reading of each text. Words that match are spelled alike, and no others are."""
    said_words, heard_words = [], []
    cuts = [(0, 0), *_cuts(said, heard), (len(said), len(heard))]
    for (said_start, heard_start), (said_end, heard_end) in pairwise(cuts):
        said_piece, heard_piece = said[said_start:said_end], heard[heard_start:heard_end]
        no_choice = all(map(_is_plain, (*said_piece, *heard_piece)))
        if no_choice or said_piece == heard_piece or not (said_piece and heard_piece):
            ours, theirs = shortest_reading(said_piece, said_start), shortest_reading(heard_piece, heard_start)
        else:
            ours, theirs = _spelled(_cheapest_edits(_graph(said_piece, said_start), _graph(heard_piece, heard_start)))
        said_words += ours
        heard_words += theirs
    return said_words, heard_words


def shortest_reading(phrases: Sequence[Phrase], first_place: int = 0) -> list[Spoken]:
    """The fewest words in which a text can be said."""
    placed = enumerate(phrases, first_place)
    return [Spoken(word.text, place) for place, phrase in placed for word in phrase.readings[0]]


def _is_plain(phrase: Phrase) -> bool:
    words, *others = phrase.readings
    return not others and phrase.kind != "numeral" and all(word.bond == Bond.ANY for word in words)


def _cuts(said: Sequence[Phrase], heard: Sequence[Phrase]) -> Iterator[tuple[int, int]]:
    """The places at which long texts are cut into pieces, since the search takes the product of the lengths."""
    if len(said) * len(heard) <= _WHOLE_SEARCH:
        return
    is_long, size = len(said) * len(heard) > _LONG_SEARCH, 0
    for ours, theirs, agreed, agreeing in _rough_path(said, heard):
        size += 1
        is_anchored = agreed >= _ANCHOR and agreed % _ANCHOR == 0 and agreeing >= _ANCHOR
        is_due = is_long and size >= (_SHORT_PIECE if agreed else _LONG_PIECE)
        if not (is_anchored or is_due):
            continue
        around = (*said[max(0, ours - 1) : ours + 1], *heard[max(0, theirs - 1) : theirs + 1])
        if all(map(_is_plain, around)) or (is_long and size >= _LONGEST_PIECE):
            yield ours, theirs
            size = 0


def _rough_path(said: Sequence[Phrase], heard: Sequence[Phrase]) -> Iterator[tuple[int, int, int, int]]:
    """Each step of an alignment of whole phrases: the two places, and how many phrases agree before and after them."""
    names: dict[Phrase, str] = {}
    ours, theirs = (" ".join(names.setdefault(each, str(len(names))) for each in text) for text in (said, heard))
    for chunk in jiwer.process_words(ours, theirs).alignments[0]:
        lost, wrong = chunk.ref_end_idx - chunk.ref_start_idx, chunk.hyp_end_idx - chunk.hyp_start_idx
        for step in range(1, max(lost, wrong) + 1):
            agreed, agreeing = (step, lost - step) if chunk.type == "equal" else (0, 0)
            yield chunk.ref_start_idx + min(step, lost), chunk.hyp_start_idx + min(step, wrong), agreed, agreeing


def _graph(phrases: Sequence[Phrase], first_place: int) -> list[list[_Arc]]:
    """For each node, the arcs into it. Each path from the first node to the last is a reading."""
    nodes: list[list[_Arc]] = [[]]
    for place, phrase in enumerate(phrases, first_place):
        start, last_arcs = len(nodes) - 1, []
        ends: dict[_Arc, int] = {}  # readings that begin alike share their nodes
        for words in phrase.readings:
            node = start
            for word in words[:-1]:
                arc = _Arc(node, word, place)
                if arc not in ends:
                    ends[arc] = len(nodes)
                    nodes.append([arc])
                node = ends[arc]
            last_arcs.append(_Arc(node, words[-1] if words else None, place))
        nodes.append(last_arcs)
    return nodes


def _cheapest_edits(said: list[list[_Arc]], heard: list[list[_Arc]]) -> list[_Pair]:
    """Levenshtein's algorithm, over two graphs."""
    costs = [[0] * len(heard) for _ in said]

    def steps(row: int, column: int) -> Iterator[tuple[int, int, int, _Arc | None, _Arc | None]]:
        """Each way into a cell: its cost, the cell that it leaves, and its arcs."""
        for ours in said[row]:
            for theirs in heard[column]:
                if ours.word and theirs.word:
                    cost = costs[ours.start][theirs.start] + (not ours.word.matches(theirs.word))
                    yield cost, ours.start, theirs.start, ours, theirs
        for ours in said[row]:
            yield costs[ours.start][column] + (ours.word is not None), ours.start, column, ours, None
        for theirs in heard[column]:
            yield costs[row][theirs.start] + (theirs.word is not None), row, theirs.start, None, theirs

    for row in range(len(said)):
        for column in range(len(heard)):
            costs[row][column] = min((step[0] for step in steps(row, column)), default=0)

    pairs, row, column = [], len(said) - 1, len(heard) - 1
    while row or column:
        _, row, column, ours, theirs = min(steps(row, column), key=lambda step: step[0])
        pairs.append((ours, theirs))
    return pairs[::-1]


def _is_match(pair: _Pair) -> bool:
    ours, theirs = (arc and arc.word for arc in pair)
    return bool(ours and theirs and ours.matches(theirs))


def _spelled(pairs: list[_Pair]) -> tuple[list[Spoken], list[Spoken]]:
    """The two texts' words. A wrong word that differs from another only by its bond shows that bond as a mark."""
    wrong = [pair for pair in pairs if not _is_match(pair)]
    lost, added = ({arc.word.text for pair in wrong if (arc := pair[side]) and arc.word} for side in range(2))
    on_both_sides = lost & added
    said: list[Spoken] = []
    heard: list[Spoken] = []
    for pair in pairs:
        is_match = _is_match(pair)
        for arc, words in zip(pair, (said, heard), strict=True):
            if arc is None or arc.word is None:
                continue
            text = arc.word.text
            if is_match and words is heard:
                text = said[-1].text
            elif not is_match and text in on_both_sides:
                text = MARKS.get(arc.word.bond, "") + text
            words.append(Spoken(text, arc.phrase))
    return said, heard
