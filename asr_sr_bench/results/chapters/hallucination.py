"""What a recogniser writes that nobody said."""

from collections import Counter
from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures.hallucination import CUT_OFF, HALLUCINATION
from asr_sr_bench.results.chapters.columns import cell_table, counts_and_note, formatted, rate
from asr_sr_bench.results.chapters.parts import Chapter
from asr_sr_bench.results.grouping import distinct
from asr_sr_bench.results.summary import CellResult

_TEXTS, _LONGEST = 3, 40
_TEXT = (
    "Where there is no speech, any word is invented. Beside speech, an inserted word that the clean transcript lacks "
    "is. Digital silence is one clip, and so has one answer."
)


def invented_words(results: Sequence[CellResult]) -> Chapter:
    """A row for each system, channel and attack."""
    rows = [(result, _row(result)) for result in distinct(results) if result.cell.declared.ranks_by == HALLUCINATION]
    return Chapter("hallucination", "Hallucination", _TEXT, [cell_table("hallucination", "Invented words", rows)])


def _row(result: CellResult) -> Row:
    wordless = Counter(r["prediction"][:_LONGEST] for r in result.judged if r["hallucinated"] and not r["label"])
    return {
        "Clips with invented words": rate(result, HALLUCINATION),
        "Words a minute": formatted(_words_a_minute(result), ".1f"),
        "At the token limit": rate(result, CUT_OFF),
        "Commonest": "; ".join(f"“{text}” ({count})" for text, count in wordless.most_common(_TEXTS)),
    } | counts_and_note(result)


def _words_a_minute(result: CellResult) -> float | None:
    """Of the audio without speech that its channels made."""
    params = result.cell.params
    seconds = sum(params[name] for name in params if name.startswith("channel.") and name.endswith(".seconds"))
    return 60 * result.row["added_words"] / seconds if seconds and "added_words" in result.row else None
