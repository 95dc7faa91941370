"""The failures of long audio: skipped passages, loops, and text that was invented where nothing was said."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import numpy as np

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.decision import Decision, Passage
from asr_sr_bench.metrics.alignment import Alignment, aligned, shared_words
from asr_sr_bench.metrics.readings.characters import joined, units
from asr_sr_bench.metrics.text import transcript_text

LONG_ENOUGH = 60 * SAMPLE_RATE
"""The samples from which a recording's transcript is searched for lapses."""
LEAST_SKIPPED = 15
"""The fewest words that are a skipped passage. They take about 5 s to say."""
LEAST_ADDED = 8
"""The fewest wrong words that are a loop, or invented text that has no time."""
_LEAST_REPEATS = 3
_LONGEST_PHRASE = 60
_AGREEING = 3  # words in a row that are right. Fewer may match by chance, across a skipped passage
_FASTEST_WORD = 0.15  # seconds
_QUOTED = 40  # words

Kind = Literal["skipped", "loop", "invented"]


@dataclass(frozen=True)
class Lapse:
    """One failure in a long transcript.

    Attributes:
        words: how many it lost or added.
        share: how far into the reference it starts, from 0 to 1.
        start, end: the seconds between which it lies, if the model gives times. Without an end, it may last to the
            end of the recording.
        text: the start of the words that were lost or added, normalised.
    """

    kind: Kind
    words: int
    share: float
    start: float | None
    end: float | None
    text: str


class _Gap(NamedTuple):
    """The places of the words between two stretches in which the texts agree."""

    said: range
    heard: range


def lapses(reference: str, decision: Decision, language: str = ENGLISH) -> list[Lapse]:
    """Every lapse of a transcript, in the order of the reference.

    >>> (found,) = lapses("Take it with food.", Decision("Take it " + "with food " * 6))
    >>> found.kind, found.words
    ('loop', 10)
    """
    texts = aligned(reference, decision.answer, language)
    right = np.array(texts.partners(), dtype=int).reshape(-1, 2)
    clock = _Clock(texts.heard, decision.passages, language)
    is_wrong = np.ones(len(texts.heard), bool)
    is_wrong[right[:, 1]] = False
    is_told = np.zeros(len(texts.heard), bool)
    found = []

    def share(place: int) -> float:
        return round(place / max(len(texts.said), 1), 4)

    def add(kind: Kind, heard: range, words: int) -> None:
        if not is_told[heard].any():
            is_told[heard] = True
            before = right[right[:, 1] < heard.start, 0].max(initial=-1)
            found.append(Lapse(kind, words, share(int(before) + 1), *clock.around(heard), _quote(texts.heard, heard)))

    for repeated in _repetitions(texts.heard):
        if (wrong := int(is_wrong[repeated].sum())) >= max(LEAST_ADDED, len(repeated) / 2):
            add("loop", repeated, wrong)
    for said, heard in _gaps(texts, _in_runs(right)):
        others = int((~is_told[heard]).sum())
        if len(said) - others >= max(LEAST_SKIPPED, others):
            lost = len(said) - others
            times = clock.of_silence(heard, lost)
            found.append(Lapse("skipped", lost, share(said.start), *times, _quote(texts.said, said)))
        elif len(heard) - len(said) >= max(LEAST_ADDED, len(said)):
            add("invented", heard, len(heard) - len(said))
    for said, heard in _gaps(texts, right):
        for passage in clock.passages_within(heard):
            if len(passage) <= len(heard) - len(said):
                add("invented", passage, len(passage))
    return sorted(found, key=lambda lapse: (lapse.share, lapse.start or 0))


def to_json(found: Sequence[Lapse]) -> str:
    """The lapses as the text that a record holds."""
    return json.dumps(list(map(asdict, found)), ensure_ascii=False)


def from_json(text: str) -> list[Lapse]:
    return [Lapse(**fields) for fields in json.loads(text)]


def without_words(text: str) -> str:
    """The same JSON with nothing that was said, for a service outside the machine."""
    return to_json([replace(lapse, text="") for lapse in from_json(text)])


def _quote(words: Sequence[str], places: range) -> str:
    return joined([words[place] for place in places[:_QUOTED]]) + (" …" if len(places) > _QUOTED else "")


def _repetitions(words: Sequence[str]) -> Iterator[range]:
    """The stretches in which a phrase follows itself several times, those of the shortest phrases first."""
    known: dict[str, int] = {}
    numbers = np.array([known.setdefault(word, len(known)) for word in words])
    for size in range(1, min(_LONGEST_PHRASE, len(words) // _LEAST_REPEATS) + 1):
        echoes = numbers[size:] == numbers[:-size]
        edges = np.flatnonzero(np.diff(echoes, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in edges[edges[:, 1] - edges[:, 0] >= (_LEAST_REPEATS - 1) * size].tolist():
            yield range(start, stop + size)


def _in_runs(right: np.ndarray) -> np.ndarray:
    """Of the (words, 2) places of right words, those that stand in a row of several."""
    follows = (np.diff(right, axis=0, prepend=-2) == 1).all(axis=1)
    runs = np.cumsum(~follows)
    return right[np.bincount(runs)[runs] >= _AGREEING]


def _gaps(texts: Alignment, right: np.ndarray) -> Iterator[_Gap]:
    """What lies between these right words, without the words that both sides start or end with."""
    for (start, first), (end, last) in pairwise([(-1, -1), *right.tolist(), (len(texts.said), len(texts.heard))]):
        said, heard = range(start + 1, end), range(first + 1, last)
        while said and heard and texts.said[said[0]] == texts.heard[heard[0]]:
            said, heard = said[1:], heard[1:]
        while said and heard and texts.said[said[-1]] == texts.heard[heard[-1]]:
            said, heard = said[:-1], heard[:-1]
        if said or heard:
            yield _Gap(said, heard)


class _Clock:
    """Tells when the scored words of a transcript were heard. Without passages, every time is None."""

    def __init__(self, heard: Sequence[str], passages: Sequence[Passage], language: str) -> None:
        written = [(own, word) for own in passages for word in units(transcript_text(own.text, language))]
        # Scoring may spell a word in another way, such as a number. It then goes with the word before it.
        known = {place: written[at][0] for place, at in shared_words(heard, [word for _, word in written])}
        self._passages: list[Passage] = []
        if known:
            latest = known[min(known)]
            for place in range(len(heard)):
                latest = known.get(place, latest)
                self._passages.append(latest)

    def around(self, heard: range) -> tuple[float | None, float | None]:
        """The times at which the passages with these words start and end."""
        if not self._passages:
            return None, None
        return round(self._passages[heard[0]].start, 1), round(self._passages[heard[-1]].end, 1)

    def of_silence(self, heard: range, lost: int) -> tuple[float | None, float | None]:
        """The times at which `lost` words went unheard: a pause among `heard` that has room, or else its passages."""
        if not self._passages:
            return None, None
        near = self._passages[max(heard.start - 1, 0) : heard.stop + 1]
        between = [(one.end, other.start) for one, other in pairwise(near)]
        if heard.start == 0:
            between.append((0.0, near[0].start))
        start, end = max(between, key=lambda times: times[1] - times[0], default=(0.0, 0.0))
        if end - start >= lost * _FASTEST_WORD:
            return round(start, 1), round(end, 1)
        first = 0.0 if heard.start == 0 else round(near[0].start, 1)
        return first, None if heard.stop == len(self._passages) else round(near[-1].end, 1)

    def passages_within(self, heard: range) -> Iterator[range]:
        """The words of each passage that has none but these."""
        if not self._passages:
            return
        neighbours = [
            self._passages[place] for place in (heard.start - 1, heard.stop) if 0 <= place < len(self._passages)
        ]
        for passage, own in groupby(heard, self._passages.__getitem__):
            places = list(own)
            if passage not in neighbours:
                yield range(places[0], places[-1] + 1)
