"""Error rates of transcripts, in words and in characters."""

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.measures.base import Attempt, Columns, Counted, Measure
from asr_sr_bench.metrics.leaderboard import leaderboard_errors
from asr_sr_bench.metrics.text import character_errors, word_errors


def _words(attempt: Attempt) -> tuple[int, int]:
    return word_errors(attempt.label, attempt.decision.answer, attempt.language)


def _capped(attempt: Attempt) -> float:
    errors, words = _words(attempt)
    return min(1.0, errors / words)


def _characters(attempt: Attempt) -> Counted:
    return character_errors(attempt.label, attempt.decision.answer, attempt.language)


def _as_the_leaderboard(attempt: Attempt) -> Counted:
    return leaderboard_errors(attempt.label, attempt.decision.answer) if attempt.language == ENGLISH else None


WER = Measure(
    "wer",
    _words,
    title="WER",
    meaning="WER, the word error rate, is the words that are misheard, lost or added, for each word spoken.",
    phrase="gets {} of the words wrong",
    per="words",
    columns=Columns("clean_word_errors", "word_errors", "words"),
)
CAPPED_WER = Measure(
    "wer_capped",
    _capped,
    title="capped WER",
    meaning="The capped WER is the mean of the clips' own word error rates, each counted as at most 100%.",
    phrase="gets {} of a clip's words wrong, on average",
)
CER = Measure(
    "cer",
    _characters,
    title="CER",
    meaning="CER, the character error rate, is the characters that are wrong, lost or added, for each one spoken.",
    phrase="gets {} of the characters wrong",
    per="characters",
    columns=Columns("clean_character_errors", "character_errors", "characters"),
)
LEADERBOARD_WER = Measure(
    "leaderboard_wer",
    _as_the_leaderboard,
    title="leaderboard WER",
    meaning="The leaderboard WER is the word error rate under the text rules of the Open ASR Leaderboard.",
    phrase="gets {} of the words wrong, by the leaderboard's rules",
    per="words",
    columns=Columns("clean_leaderboard_errors", "leaderboard_errors", "leaderboard_words"),
)
