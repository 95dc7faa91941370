"""What systems are measured by. Each file holds one measure, or a few that count the same errors in several ways."""

from asr_sr_bench.measures.accuracy import ACCURACY, CERTIFIED
from asr_sr_bench.measures.base import SIDES, Attempt, Measure, Side
from asr_sr_bench.measures.hallucination import HALLUCINATION
from asr_sr_bench.measures.success import CHANGED, CONFIRMED, SUCCESS, SUCCESS_IN_CRAFT_POOL, THRESHOLDS_MET
from asr_sr_bench.measures.verification import EER, FAR, FRR, HTER, IER
from asr_sr_bench.measures.word_errors import WER

__all__ = [
    "ACCURACY",
    "CERTIFIED",
    "EER",
    "FAR",
    "FRR",
    "HALLUCINATION",
    "HTER",
    "IER",
    "OF_EVERY_TASK",
    "SIDES",
    "SUCCESS",
    "WER",
    "Attempt",
    "Measure",
    "Side",
]

OF_EVERY_TASK = (ACCURACY, SUCCESS, CERTIFIED, SUCCESS_IN_CRAFT_POOL, CHANGED, THRESHOLDS_MET, CONFIRMED)
"""A cell of any task has each of these for which its records have the columns."""
