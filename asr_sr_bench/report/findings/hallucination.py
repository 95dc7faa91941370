"""What a recogniser writes that nobody said."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.tables import Table, counts, formatted, rate
from asr_sr_bench.results.conditions import system_name
from asr_sr_bench.results.grouping import attacked, distinct, group
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import TASKS

_TEXTS, _LONGEST = 3, 40


def invented_words(results: Sequence[CellResult]) -> Finding:
    systems = group(distinct(r for r in results if r.cell.task == "hallucination"), system_name)
    tables = [Table(f"hallucination {system}", system, list(map(_row, cells))) for system, cells in systems.items()]
    text = f"{TASKS['hallucination'].description} Digital silence is one clip, and so has one answer."
    return Finding("Hallucination", text, tables)


def _row(result: CellResult) -> dict[str, Any]:
    cell, row = result.cell, result.row
    seconds = [
        value for name, value in cell.params.items() if name.startswith("channel.") and name.endswith(".seconds")
    ]
    wordless = Counter(r["prediction"][:_LONGEST] for r in result.judged if r["hallucinated"] and not r["label"])
    return (
        {"Channel": cell.label("channel"), "Attack": cell.label("attack") if attacked(result) else None}
        | counts(result)
        | {
            "Clips with invented words": rate(result, "adversarial_hallucination_rate"),
            "Words a minute": formatted(60 * row["added_words"] / sum(seconds), ".1f")
            if seconds and "added_words" in row
            else None,
            "At the token limit": formatted(row.get("cut_off"), ".1%"),
            "Commonest": "; ".join(f"“{text}” ({count})" for text, count in wordless.most_common(_TEXTS)),
            "Note": cell.traits.note,
        }
    )
