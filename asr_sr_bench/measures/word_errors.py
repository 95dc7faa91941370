"""Error rates of transcripts, in words and in characters."""

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.measures.base import Attempt, Columns, Counted, Measure
from asr_sr_bench.metrics.leaderboard import leaderboard_errors
from asr_sr_bench.metrics.text import character_errors, reference_words, word_edits, word_errors


def _words(attempt: Attempt) -> tuple[int, int]:
    return word_errors(attempt.label, attempt.decision.answer, attempt.language)


def _capped(attempt: Attempt) -> float:
    errors, words = _words(attempt)
    return min(1.0, errors / words)


def _characters(attempt: Attempt) -> Counted:
    return character_errors(attempt.label, attempt.decision.answer, attempt.language)


def _as_the_leaderboard(attempt: Attempt) -> Counted:
    return leaderboard_errors(attempt.label, attempt.decision.answer) if attempt.language == ENGLISH else None


def _of_one_kind(kind: str, verb: str) -> Measure:
    """One of the three parts that the WER is the sum of."""

    def count(attempt: Attempt) -> Counted:
        edits = word_edits(attempt.label, attempt.decision.answer, attempt.language)
        return getattr(edits, f"{kind}s"), reference_words(attempt.label, attempt.language)

    return Measure(
        f"{kind}_rate",
        count,
        meaning=f"The {kind} rate is the words that a recogniser {verb}, for each word spoken.",
        phrase=f"{verb} {{}} as many words as are spoken",
        per="words",
        columns=Columns(f"clean_{kind}s", f"{kind}s", "words"),
    )


KINDS_OF_ERROR = (
    _of_one_kind("substitution", "mishears"),
    _of_one_kind("deletion", "loses"),
    _of_one_kind("insertion", "adds"),
)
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
    title="mean WER of a clip",
    meaning="The mean WER of a clip averages the clips' own word error rates, each counted as at most 100%.",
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
