"""What is proved of a smoothed system."""

from collections.abc import Sequence
from statistics import fmean

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import ACCURACY, CERTIFIED
from asr_sr_bench.results.certificates import budget_of, certified, coverage, once_a_budget, stopped_early
from asr_sr_bench.results.chapters.columns import counts, means, rate
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Table
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import system_name

_TABLE_SNRS, _CURVE_SNRS = (25, 30, 40, 50, 60), range(20, 71)
_TEXT = (
    "The share of clips whose decision is right, and is proved to stay so under every perturbation within the budget. "
    "An attack gives an upper bound, and this a lower one."
)
_BY_SNR = "By SNR, the proof covers every perturbation at least so many decibels below the speech."
_NOT_BY_SNR = (
    "Where the drawing stopped once the budget was settled, more may be provable than the radii show, so there are no "
    "figures by SNR. To get them, set certificate.draws=10000."
)


def proofs(results: Sequence[CellResult]) -> Chapter:
    """A row for each system and budget, and a curve for each system whose radii took all their draws."""
    by_budget = once_a_budget(results)
    whole = [result for result in certified(results) if not stopped_early(result)]
    systems = group(whole, system_name).items()
    points = [Point(name, snr_db, _share_at(same[0], snr_db)) for name, same in systems for snr_db in _CURVE_SNRS]
    plot = Plot("certified", "Certified accuracy by SNR", "SNR in dB (higher is quieter)", "Proved right", points)
    table = Table("certificates", "Certified accuracy", list(map(_row, by_budget)))
    by_snr = [_NOT_BY_SNR if stopped_early(result) else _BY_SNR for result in by_budget]
    text = " ".join(dict.fromkeys([_TEXT, *by_snr, *map(coverage, by_budget)]))
    return Chapter("certificates", "Certificates", text, [table], plot.legible())


def _row(result: CellResult) -> Row:
    unprovable = [record["unprovable"] for record in result.judged if "unprovable" in record]
    snrs = () if stopped_early(result) else _TABLE_SNRS
    return {
        "System": system_name(result),
        "Budget": budget_of(result),
        "Certified": rate(result, CERTIFIED),
        "Clean": rate(result, ACCURACY, "clean"),
        **means(result, "clean_abstained"),
        "Beyond the draws": f"{fmean(unprovable):.1%}" if unprovable else None,
        **{f"At {snr_db} dB": f"{_share_at(result, snr_db):.1%}" for snr_db in snrs},
    } | counts(result)


def _share_at(result: CellResult, snr_db: float) -> float:
    """Of the clips that are proved right under every perturbation at least this far below the speech."""
    levels = [record["certified_snr_db"] for record in result.judged]
    return fmean(level is not None and level <= snr_db for level in levels)
