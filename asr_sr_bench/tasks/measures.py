"""The names that have moved to `asr_sr_bench.measures` and `tasks/catalog.py`, until their users have followed."""

from asr_sr_bench.measures import ACCURACY, FAR, FRR, HTER, IER, SIDES, WER, Measure, Side
from asr_sr_bench.tasks.catalog import TASKS

__all__ = ["ACCURACY", "FAR", "FRR", "HTER", "IER", "SIDES", "TASKS", "TRANSCRIBING", "WER", "Measure", "Side"]

TRANSCRIBING = ("asr", "hallucination")
