"""What a recogniser writes that nobody said."""

from collections import Counter
from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import HALLUCINATION
from asr_sr_bench.measures.hallucination import CUT_OFF
from asr_sr_bench.results.chapters.columns import attack_names, counts, formatted, rate, system_name
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.grouping import declared, distinct, group
from asr_sr_bench.results.summary import CellResult

_TEXTS, _LONGEST = 3, 40
_TEXT = (
    "Where there is no speech, any word is invented. Beside speech, an inserted word that the clean transcript lacks "
    "is. Digital silence is one clip, and so has one answer."
)


def invented_words(results: Sequence[CellResult]) -> Chapter:
    """For each system, a row for each channel and attack."""
    systems = group(distinct(r for r in results if declared(r).ranks_by == HALLUCINATION), system_name)
    tables = [Table(f"hallucination {system}", system, list(map(_row, cells))) for system, cells in systems.items()]
    return Chapter("hallucination", "Hallucination", _TEXT, tables)


def _row(result: CellResult) -> Row:
    cell = result.cell
    wordless = Counter(r["prediction"][:_LONGEST] for r in result.judged if r["hallucinated"] and not r["label"])
    figures = {
        "Clips with invented words": rate(result, HALLUCINATION),
        "Words a minute": formatted(_words_a_minute(result), ".1f"),
        "At the token limit": rate(result, CUT_OFF),
        "Commonest": "; ".join(f"“{text}” ({count})" for text, count in wordless.most_common(_TEXTS)),
    }
    names = {"Channel": cell.label("channel")} | attack_names(result)
    return names | figures | counts(result) | {"Note": cell.traits.note}


def _words_a_minute(result: CellResult) -> float | None:
    """Of the audio without speech that its channels made."""
    params = result.cell.params
    seconds = sum(params[name] for name in params if name.startswith("channel.") and name.endswith(".seconds"))
    return 60 * result.row["added_words"] / seconds if seconds and "added_words" in result.row else None
