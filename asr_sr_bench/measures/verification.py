"""The errors of a system that can reject: at its threshold, and over all thresholds."""

from asr_sr_bench.decision import REJECT
from asr_sr_bench.measures.accuracy import ACCURACY
from asr_sr_bench.measures.base import Attempt, Counted, Measure
from asr_sr_bench.measures.labels import is_kept_out


def _falsely_accepted(attempt: Attempt) -> Counted:
    return attempt.decision.answer != REJECT if attempt.label == REJECT else None


def _falsely_rejected(attempt: Attempt) -> Counted:
    return None if is_kept_out(attempt.label) else attempt.decision.answer == REJECT


def _taken_for_another(attempt: Attempt) -> Counted:
    return None if is_kept_out(attempt.label) else attempt.decision.answer not in (REJECT, attempt.label)


FAR = Measure(
    "far",
    _falsely_accepted,
    title="FAR",
    meaning="FAR, the false accept rate, is the share of the imposters' attempts that are accepted.",
    phrase="accepts {} of imposters",
)
FRR = Measure(
    "frr",
    _falsely_rejected,
    title="FRR",
    meaning="FRR, the false reject rate, is the share of the true speakers' attempts that are rejected.",
    phrase="rejects {} of true speakers",
)
IER = Measure(
    "ier",
    _taken_for_another,
    title="IER",
    meaning="IER, the identification error rate, is the share of the true speakers' attempts taken for another's.",
    phrase="takes {} of true speakers for someone else",
)
HTER = Measure(
    "hter",
    title="HTER",
    meaning="HTER, the half total error rate, is the mean of the error rates on imposters and on true speakers.",
    phrase="decides {} of the attempts wrongly, if half of them are imposters'",
    balanced=True,
    columns=ACCURACY.columns,
)
EER = Measure(
    "eer",
    title="EER",
    meaning="EER, the equal error rate, is the error rate at the threshold where FAR and FRR are equal.",
    phrase="has an equal error rate (EER) of {}",
    headings=("clean_eer", "eer"),
)
"""A point of the curve of a whole trial list's scores. No item has a count of its own."""
