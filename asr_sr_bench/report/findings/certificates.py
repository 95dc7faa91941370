"""What is proved of a smoothed system."""

from collections.abc import Sequence
from typing import Any

from asr_sr_bench.report.charts import Plot, Point, Series, legible
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.tables import Table, counts, formatted, rate
from asr_sr_bench.results.certificates import budget_of, certified, coverage, share_at_snr, unprovable_share
from asr_sr_bench.results.conditions import system_name
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.summary import CellResult

_TABLE_SNRS, _CURVE_SNRS = (25, 30, 40, 50, 60), range(20, 71)
_TEXT = (
    "The share of clips whose decision is right, and is proved to stay so under every perturbation within the budget, "
    "or at least so many decibels below the speech. An attack gives an upper bound, and this a lower one."
)


def proofs(results: Sequence[CellResult]) -> Finding:
    proved = certified(results)
    by_budget = [same[0] for same in group(proved, lambda result: (system_name(result), budget_of(result))).values()]
    if not by_budget:
        return Finding("Certificates", _TEXT, [])
    series = [
        Series(name, [Point(snr_db, share_at_snr(same[0], snr_db)) for snr_db in _CURVE_SNRS])
        for name, same in group(proved, system_name).items()
    ]
    plot = Plot("certified", "Certified accuracy by SNR", "SNR in dB (higher is quieter)", "Proved right", series)
    table = Table("certificates", "Certified accuracy", list(map(_row, by_budget)))
    notes = " ".join(dict.fromkeys(map(coverage, by_budget)))
    return Finding("Certificates", f"{_TEXT} {notes}", [table], list(legible(plot)))


def _row(result: CellResult) -> dict[str, Any]:
    return (
        {"System": system_name(result), "Budget": budget_of(result)}
        | counts(result)
        | {
            "Clean": rate(result, "clean_accuracy"),
            "Abstains": formatted(result.row["clean_abstained"], ".1%"),
            "Certified": rate(result, "certified_accuracy"),
            "Beyond the draws": formatted(unprovable_share(result), ".1%"),
        }
        | {f"At {snr_db} dB": formatted(share_at_snr(result, snr_db), ".1%") for snr_db in _TABLE_SNRS}
    )
