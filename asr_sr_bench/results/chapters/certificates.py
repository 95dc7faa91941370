"""What is proved of a smoothed system."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import ACCURACY, CERTIFIED
from asr_sr_bench.results.certificates import budget_of, certified, coverage, share_at_snr, unprovable_share
from asr_sr_bench.results.chapters.columns import counts, formatted, rate, system_name
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Series, Table
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.summary import CellResult

_TABLE_SNRS, _CURVE_SNRS = (25, 30, 40, 50, 60), range(20, 71)
_TEXT = (
    "The share of clips whose decision is right, and is proved to stay so under every perturbation within the budget, "
    "or at least so many decibels below the speech. An attack gives an upper bound, and this a lower one."
)


def proofs(results: Sequence[CellResult]) -> Chapter:
    """A row for each system and budget, and a curve for each system."""
    proved = certified(results)
    by_budget = [same[0] for same in group(proved, lambda result: (system_name(result), budget_of(result))).values()]
    series = [
        Series(name, [Point(snr_db, share_at_snr(same[0], snr_db)) for snr_db in _CURVE_SNRS])
        for name, same in group(proved, system_name).items()
    ]
    plot = Plot("certified", "Certified accuracy by SNR", "SNR in dB (higher is quieter)", "Proved right", series)
    table = Table("certificates", "Certified accuracy", list(map(_row, by_budget)))
    text = " ".join([_TEXT, *dict.fromkeys(map(coverage, by_budget))])
    return Chapter("certificates", "Certificates", text, [table], plot.legible())


def _row(result: CellResult) -> Row:
    row = {
        "System": system_name(result),
        "Budget": budget_of(result),
        "Certified": rate(result, CERTIFIED),
        "Clean": rate(result, ACCURACY, "clean"),
        "Abstains": formatted(result.row["clean_abstained"], ".1%"),
        "Beyond the draws": formatted(unprovable_share(result), ".1%"),
    }
    by_snr = {f"At {snr_db} dB": f"{share_at_snr(result, snr_db):.1%}" for snr_db in _TABLE_SNRS}
    return row | by_snr | counts(result)
