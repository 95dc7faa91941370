"""How often a recogniser writes words that nobody said."""

from asr_sr_bench.measures.base import Attempt, Columns, Measure
from asr_sr_bench.metrics.text import inserted_words, reference_text


def added_words(attempt: Attempt) -> int:
    """The words that nobody said. Beside speech, those beyond the clean transcript's, as a word may come as two."""
    label, language = attempt.label, attempt.language
    has_speech = bool(reference_text(label, language))
    usual = inserted_words(label, attempt.clean.answer, language) if has_speech else 0
    return max(0, inserted_words(label, attempt.decision.answer, language) - usual)


def _gains_a_word(attempt: Attempt) -> bool:
    return added_words(attempt) > 0


def _is_cut_off(attempt: Attempt) -> bool:
    return attempt.decision.cut_off


HALLUCINATION = Measure(
    "hallucination_rate",
    _gains_a_word,
    meaning="The hallucination rate is the share of the clips whose transcript gains a word that nobody said.",
    phrase="invents words in {} of the clips",
    columns=Columns("clean_hallucinated", "hallucinated"),
)
CUT_OFF = Measure(
    "cut_off",
    _is_cut_off,
    title="cut off",
    meaning="A transcript is cut off if the limit on tokens ended it.",
    phrase="writes on until it is stopped in {} of the clips",
    columns=Columns(None, "cut_off"),
    headings=("", "cut_off"),
)
