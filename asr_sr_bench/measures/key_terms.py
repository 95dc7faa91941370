"""Errors in the words that matter most: a user's key terms, and numbers."""

from asr_sr_bench.measures.base import Attempt, Columns, Counted, Measure
from asr_sr_bench.metrics.key_terms import hear_numbers


def _missed_numbers(attempt: Attempt) -> Counted:
    found = hear_numbers(attempt.label, attempt.decision.answer, attempt.language)
    return len(found.missed), len(found.said)


def _false_numbers(attempt: Attempt) -> Counted:
    found = hear_numbers(attempt.label, attempt.decision.answer, attempt.language)
    return len(found.false), len(found.said)


# These two have no count. `results/key_terms.py` fills their columns as transcripts are read, so any list can be tried.
KEY_TERMS = Measure(
    "key_term_error_rate",
    title="key-term error rate",
    meaning="The key-term error rate is the share of the key terms in the references that were not heard.",
    phrase="misses {} of the key terms",
    per="key terms",
    columns=Columns("clean_missed_key_terms", "missed_key_terms", "key_terms"),
)
FALSE_KEY_TERMS = Measure(
    "false_key_term_rate",
    title="false key-term rate",
    meaning="The false key-term rate is the key terms that were written and not said, for each one that was said.",
    phrase="writes {} as many false key terms as are said",
    per="key terms",
    columns=Columns("clean_false_key_terms", "false_key_terms", "key_terms"),
)
NUMBERS = Measure(
    "number_error_rate",
    _missed_numbers,
    meaning="The number error rate is the share of the numbers in the references that were not heard.",
    phrase="misses {} of the numbers",
    per="numbers",
    columns=Columns("clean_missed_numbers", "missed_numbers", "numbers"),
)
FALSE_NUMBERS = Measure(
    "false_number_rate",
    _false_numbers,
    meaning="The false number rate is the numbers that were written and not said, for each one that was said.",
    phrase="writes {} as many false numbers as are said",
    per="numbers",
    columns=Columns("clean_false_numbers", "false_numbers", "numbers"),
)
