"""Cross-referencing: from what several recognisers heard to who is at fault, and on which words."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from asr_sr_bench.metrics.text import kept_words, normalise, says, transcript_text

CORPUS = "corpus"
"""In place of a transformation's name, for the texts of round 1."""


class Case(IntEnum):
    """One recogniser's outcome on one text. The digits are those of ASDF's files and of the estimator's labels."""

    INDETERMINABLE = 0
    FAILED = 1
    SUCCESSFUL = 2


@dataclass(frozen=True)
class Text:
    """A text of the corpus, or one that a transformation made.

    Attributes:
        text: as it is spoken.
        original: the failed corpus text that it was made from, if any.
        original_terms: the error-inducing terms of `original`.
    """

    id: str
    text: str
    transformation: str = CORPUS
    original: str | None = None
    original_terms: tuple[str, ...] = ()

    @property
    def words(self) -> list[str]:
        return normalise(self.text).split()


@dataclass(frozen=True)
class Answer:
    """One recogniser's transcript, or the error that took its place."""

    transcript: str = ""
    seconds: float = 0.0
    error: str | None = None


@dataclass(frozen=True)
class Transcribed:
    """One text, spoken once and given to every recogniser.

    Attributes:
        answers: by recogniser.
        audio: the WAV file, relative to the run folder, if it is kept.
    """

    answers: Mapping[str, Answer]
    speech_seconds: float = 0.0
    audio: str | None = None

    @property
    def seconds(self) -> float:
        """What the work took when it was done, whether that was now or in an earlier run."""
        return self.speech_seconds + sum(answer.seconds for answer in self.answers.values())


@dataclass(frozen=True)
class Verdict:
    """Which recognisers failed on one text.

    Attributes:
        cases: of the recognisers that answered. Empty if fewer than two did: the text then counts as untested.
        missed: for each failed case, its error-inducing terms in the order of the text.
    """

    text: Text
    transcribed: Transcribed
    cases: Mapping[str, Case]
    missed: Mapping[str, tuple[str, ...]]

    @property
    def label(self) -> Case | None:
        """The text's own state: failed if any case is, and None if it is untested."""
        return min(self.cases.values(), default=None)

    @property
    def determinable(self) -> bool:
        return self.label in (Case.FAILED, Case.SUCCESSFUL)

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms of all its failed cases, in the order of the text."""
        united = {term for terms in self.missed.values() for term in terms}
        return tuple(word for word in dict.fromkeys(self.text.words) if word in united)


def cross_reference(text: Text, transcribed: Transcribed) -> Verdict:
    """The verdict on a text. A recogniser fails only where another shows that the audio can be heard correctly."""
    heard = {name: answer.transcript for name, answer in transcribed.answers.items() if answer.error is None}
    if len(heard) < 2:
        return Verdict(text, transcribed, {}, {})
    missed = {name: _missed(text, transcript) for name, transcript in heard.items() if not says(text.text, transcript)}
    if len(missed) == len(heard):
        return Verdict(text, transcribed, dict.fromkeys(heard, Case.INDETERMINABLE), {})
    cases = {name: Case.FAILED if name in missed else Case.SUCCESSFUL for name in heard}
    return Verdict(text, transcribed, cases, missed)


def _missed(text: Text, transcript: str) -> tuple[str, ...]:
    """The text's words that a transcript lacks. An empty transcript blames no word more than another."""
    heard = transcript_text(transcript).split()
    if not heard:
        return ()
    written_otherwise = kept_words(text.text, transcript).difference(heard)
    return tuple(word for word in Counter(text.words) - Counter(heard) if word not in written_otherwise)
