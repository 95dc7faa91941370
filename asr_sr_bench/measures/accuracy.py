"""The share of right decisions, as it is seen and as it is proved."""

from asr_sr_bench.measures.base import Attempt, Columns, Measure


def _is_right(attempt: Attempt) -> bool:
    return attempt.right


ACCURACY = Measure(
    "accuracy",
    _is_right,
    meaning="Accuracy is the share of the clips for which the answer is right.",
    phrase="gives the right answer for {} of the clips",
    higher_is_better=True,
    columns=Columns("clean_correct", "correct", hold_right=True),
)
CERTIFIED = Measure(
    "certified_accuracy",
    meaning="Certified accuracy is the share of the clips whose right answer no attack within the budget can change.",
    phrase="is proved right for {} of the clips",
    higher_is_better=True,
    columns=Columns(None, "certified", hold_right=True),
    headings=("", "certified_accuracy"),
)
