"""What each task is measured by, which measure ranks its systems, and which way is better."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Side = Literal["clean", "adversarial"]
SIDES: tuple[Side, ...] = ("clean", "adversarial")


@dataclass(frozen=True)
class Measure:
    """A rate over utterances, on clean and on adversarial audio.

    Example:
        >>> WER.column("adversarial"), WER.errors({"word_errors": 3}, "adversarial")
        ('adversarial_wer', 3)

    Attributes:
        clean, adversarial: the columns of a record that it sums.
        counts_right: whether those hold the share of right decisions, rather than errors.
        higher_is_better: whether it is 1 less the error rate, rather than the error rate.
        per: the column that it is a rate of, such as words. Such a rate can exceed 1. By default, utterances.
        balanced: whether imposters and enrolled speakers weigh the same, however many there are of each.
    """

    name: str
    title: str
    clean: str
    adversarial: str
    counts_right: bool = False
    higher_is_better: bool = False
    per: str | None = None
    balanced: bool = False

    def column(self, side: Side) -> str:
        """Its name in results.csv."""
        return f"{side}_{self.name}"

    def errors(self, record: Mapping[str, Any], side: Side) -> float | None:
        """One utterance's errors, or None where it has no part in this measure, as an imposter has none in FRR."""
        value = record.get(self.clean if side == "clean" else self.adversarial)
        return 1 - value if self.counts_right and value is not None else value


ACCURACY = Measure("accuracy", "accuracy", "clean_correct", "correct", counts_right=True, higher_is_better=True)
WER = Measure("wer", "WER", "clean_word_errors", "word_errors", per="words")
FAR = Measure("far", "FAR", "clean_far", "adversarial_far")
FRR = Measure("frr", "FRR", "clean_frr", "adversarial_frr")
IER = Measure("ier", "IER", "clean_ier", "adversarial_ier")
HALLUCINATION = Measure("hallucination_rate", "hallucination rate", "clean_hallucinated", "hallucinated")
HTER = Measure("hter", "HTER", "clean_correct", "correct", counts_right=True, balanced=True)
"""The half total error rate, (FAR + FRR + IER) / 2."""


@dataclass(frozen=True)
class TaskMeasures:
    """Example:
        >>> [measure.name for measure in TASKS["sv"].all]
        ['hter', 'far', 'frr']

    Attributes:
        shown: what describes a cell.
        ranks_by: the one measure that orders systems.
        ranked: false where a system that does nothing would come first.
    """

    description: str
    shown: tuple[Measure, ...]
    ranks_by: Measure
    ranked: bool = True

    @property
    def all(self) -> tuple[Measure, ...]:
        """The one that ranks comes first."""
        return tuple(dict.fromkeys((self.ranks_by, *self.shown)))


TASKS = {
    "csi_ne": TaskMeasures("Naming the speaker among those that the model was trained on.", (ACCURACY,), ACCURACY),
    "csi_e": TaskMeasures("Naming the speaker among those who enrolled.", (ACCURACY,), ACCURACY),
    "sv": TaskMeasures(
        "Accepting the claimed speaker and rejecting everyone else, at a fixed threshold. FAR counts the imposters "
        "who are accepted, and FRR the speaker's own attempts that are rejected. HTER is their mean; lower is better.",
        (FAR, FRR),
        HTER,
    ),
    "trials": TaskMeasures(
        "Deciding, at a fixed threshold, whether two recordings are one speaker's. FAR counts the non-target trials "
        "that are accepted (impersonation), and FRR the targets that are rejected (evasion). HTER, their mean, only "
        "orders the systems.",
        (FAR, FRR),
        HTER,
    ),
    "osi": TaskMeasures(
        "Naming an enrolled speaker and rejecting everyone else, at a fixed threshold. FAR counts the imposters who "
        "are accepted, FRR the enrolled speakers who are rejected, and IER those taken for another. HTER is half "
        "their sum; lower is better.",
        (FAR, FRR, IER),
        HTER,
    ),
    "asr": TaskMeasures(
        "Transcribing speech. WER is the word errors for each word spoken; lower is better, and it can exceed 100%.",
        (WER,),
        WER,
    ),
    "hallucination": TaskMeasures(
        "Writing nothing that was not said. The rate is the share of clips that gain a word: any word where there is "
        "no speech, and beside speech, an inserted word that the clean transcript lacks.",
        (HALLUCINATION,),
        HALLUCINATION,
        ranked=False,
    ),
}
TRANSCRIBING = ("asr", "hallucination")
