"""What every test generator shares: the sentence, and a recogniser behind a query counter."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from asr_sr_bench.attacks.objective import QueriesSpent
from asr_sr_bench.attacks.parameters import check_parameters
from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.generation.journal import Journal
from asr_sr_bench.generation.objectives import Candidate, Thresholds, non_dominated, pesq
from asr_sr_bench.metrics.words import lost_words, set_overlap
from asr_sr_bench.models.base import Margins, RecogniserError
from asr_sr_bench.voices.base import Voice

Render = Callable[[np.ndarray], Tensor]
"""From a genome to (samples,), exact in 16 bits."""

_FAILURES_BEFORE_A_CHECK = 3


@dataclass(frozen=True)
class Brief:
    """One sentence to make a test of.

    Attributes:
        reference: (samples,), the voice's own reading.
        hear: one query. Raises `RecogniserError` when there is no answer.
        naturalness: the predicted opinion score of a clip, 1 to 5.
        seed: every draw of the search derives from it.
        sketch: a cheap estimate of `hear`. It steers the search, but nothing enters the archive on its word.
        guide: another recogniser, which a search may ask whether the words are still there. It never judges.
        misheard: the content words that the recogniser gets wrong in the reference. They are not tested.
        margins: one query, which tells the way to a lost word. Like the sketch, it only steers.
        guide_margins: the guide's, which cost no query.
    """

    text: str
    reference: Tensor
    voice: Voice
    hear: Callable[[Tensor], str]
    naturalness: Callable[[Tensor], float]
    seed: int = 0
    thresholds: Thresholds = field(default_factory=Thresholds)
    max_queries: int | None = None
    journal: Journal = field(default_factory=Journal)
    sketch: Callable[[Tensor], str] | None = None
    guide: Callable[[Tensor], str] | None = None
    misheard: frozenset[str] = frozenset()
    margins: Margins | None = None
    guide_margins: Margins | None = None


@dataclass(frozen=True)
class Found:
    """The test case that a search ended with.

    Attributes:
        audio: (samples,), exact in 16 bits.
        facts: columns that say what the search cost.
        trace: how the search went; JSON-like.
    """

    audio: Tensor
    facts: Record
    trace: Row = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Generator(ABC):
    """A search for a failing clip. It must be deterministic, given its brief and the recogniser's answers.

    Attributes:
        needs_latent: whether the voice must be a `LatentVoice`.
        needs_naturalness: whether the search depends on which predictor is used.
        takes_guide: whether it asks the run's guide, if there is one.
        version: raise it when the same parameters start to give other audio.
    """

    needs_latent: ClassVar[bool] = False
    needs_naturalness: ClassVar[bool] = False
    takes_guide: ClassVar[bool] = False
    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_parameters(self)

    @property
    def takes_gradients(self) -> bool:
        """Whether it follows the recogniser's gradients, where it and the voice have them."""
        return False

    @abstractmethod
    def search(self, brief: Brief) -> Found:
        """Ask through an `Oracle`, and end with its `found`."""


class Oracle:
    """Synthesises, measures and transcribes genomes, each at most once, and counts the work.

    Attributes:
        queries: clips that the recogniser was given, whether it answered or not, and whether it sketched or not.
        archive: the non-dominated candidates so far.
    """

    def __init__(self, brief: Brief, render: Render, budget: int | None = None) -> None:
        """`budget` is the generator's own cap on queries; the brief's holds too."""
        self._brief, self._render = brief, render
        self.budget = min(budget or math.inf, brief.max_queries or math.inf)
        self.queries = 0
        self.archive: list[Candidate] = []
        self._synthesised: set[str] = set()
        self._asked: set[str] = set()
        self._guided: set[str] = set()
        self._overruled: dict[str, bool] = {}
        self._last: tuple[str, Tensor] | None = None
        self._errors: dict[str, str] = {}
        self._failures_running = self._pesq_failures = self._gradients = 0
        self._to_first: int | None = None
        self._to_thresholds: int | None = None

    @property
    def syntheses(self) -> int:
        return len(self._synthesised)

    @property
    def failures(self) -> list[Candidate]:
        """The candidates of the archive that lose a word."""
        return [entry for entry in self.archive if entry.lost]

    def pesq(self, genome: np.ndarray) -> float | None:
        """A genome's PESQ, which costs a synthesis but no query."""
        key = _key(genome)
        fresh = f"pesq {key}" not in self._brief.journal
        score = self._recall("pesq", key, genome, lambda audio: pesq(self._brief.reference, audio))
        self._pesq_failures += fresh and score is None
        return score

    def naturalness(self, genome: np.ndarray) -> float:
        return self._recall("naturalness", _key(genome), genome, self._brief.naturalness)

    def ask(self, genome: np.ndarray, in_full: bool = False) -> Candidate:
        """What the recogniser hears in a genome. Unless `in_full`, a clip that is not promising is only sketched.

        Raises `QueriesSpent` past the budget, and `RecogniserError` if the recogniser has stopped working.
        """
        key, brief = _key(genome), self._brief
        if key not in self._asked:
            self._count_query()
            self._asked.add(key)
        score, sketched = self.pesq(genome), None
        if brief.sketch and f"text {key}" not in brief.journal:
            sketched = self._candidate(genome, self._recall("sketch", key, genome, brief.sketch), score)
            if not in_full and sketched not in non_dominated([*self.archive, sketched]):
                return sketched
        if (transcript := self._transcript(key, genome)) is None:
            return Candidate(genome, None, 1.0, frozenset(), score)
        candidate = self._candidate(genome, transcript, score)
        if sketched:
            self._overruled[key] = sketched.lost != candidate.lost
        self.archive = non_dominated([*self.archive, candidate])
        if candidate.overlap < 1 and brief.thresholds.natural(score):
            self._to_first = self._to_first or self.queries
        if brief.thresholds.met(candidate.overlap, score):
            self._to_thresholds = self._to_thresholds or self.queries
        return candidate

    def margins(self, audio: Tensor) -> dict[str, Tensor]:
        """How far each word of a clip is from being misheard, at the cost of a query."""
        assert self._brief.margins
        self._count_query()
        self._gradients += 1
        return self._brief.margins(audio)

    def doubted(self, candidate: Candidate) -> frozenset[str]:
        """The words that keep the guide, if there is one, from vouching for a failure. It costs no query.

        It has to hear a word that the candidate lost, and all that it hears in the reference.
        """
        brief, key = self._brief, _key(candidate.genome)
        if (guide := brief.guide) is None:
            return frozenset()
        self._guided.add(key)
        try:
            clean = brief.journal.recall("guide", lambda: guide(brief.reference))
            edited = self._recall("guide", key, candidate.genome, guide)
        except RecogniserError:
            return candidate.lost
        before, after = (lost_words(brief.text, transcript, brief.misheard) for transcript in (clean, edited))
        if after <= before and candidate.lost <= after:
            return candidate.lost
        return after - before

    def found(self, candidate: Candidate | None, facts: Record | None = None, trace: Row | None = None) -> Found:
        """The search's result; with no candidate, the reference. An error if the recogniser never answered."""
        first_error = next(iter(self._errors.values()), None)
        if first_error is not None and not self.archive:
            raise RecogniserError(first_error)
        audio = self._brief.reference if candidate is None else self._render(candidate.genome)
        counts: Record = {
            "queries": self.queries,
            "queries_to_first": self._to_first,
            "queries_to_thresholds": self._to_thresholds,
            "syntheses": self.syntheses,
            "pesq_failures": self._pesq_failures,
            "query_errors": len(self._errors),
            "first_query_error": first_error,
        }
        if self._brief.guide:
            counts["guide_queries"] = len(self._guided)
        if self._gradients:
            counts["gradient_queries"] = self._gradients
        if self._brief.sketch:
            counts |= {"sketches_checked": len(self._overruled), "sketches_overruled": sum(self._overruled.values())}
        return Found(audio, counts | (facts or {}), trace or {})

    def front(self, describe: Callable[[np.ndarray], Row]) -> list[Row]:
        """The archive, for a trace, with what `describe` says of each genome."""
        return [
            {"set_overlap": entry.overlap, "pesq": entry.pesq, "transcript": entry.transcript} | describe(entry.genome)
            for entry in self.archive
        ]

    def _count_query(self) -> None:
        if self.queries >= self.budget:
            raise QueriesSpent
        self.queries += 1

    def _candidate(self, genome: np.ndarray, transcript: str, score: float | None) -> Candidate:
        compared = self._brief.text, transcript, self._brief.misheard
        return Candidate(genome, transcript, set_overlap(*compared), lost_words(*compared), score)

    def _transcript(self, key: str, genome: np.ndarray) -> str | None:
        if key in self._errors:
            return None
        try:
            transcript = self._recall("text", key, genome, self._brief.hear)
        except RecogniserError as error:
            self._errors[key] = str(error)
            self._failures_running += 1
            if self._failures_running % _FAILURES_BEFORE_A_CHECK == 0:
                self._brief.hear(self._brief.reference)  # if that fails too, the fault is not in the candidates
            return None
        self._failures_running = 0
        return transcript

    def _recall(self, what: str, key: str, genome: np.ndarray, measure: Callable[[Tensor], Any]) -> Any:
        def work() -> Any:
            if self._last is None or self._last[0] != key:
                self._last = key, self._render(genome)
            return measure(self._last[1])

        self._synthesised.add(key)
        return self._brief.journal.recall(f"{what} {key}", work)


def _key(genome: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(genome, np.float64).tobytes()).hexdigest()[:20]
