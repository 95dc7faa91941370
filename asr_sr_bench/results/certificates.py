"""What the certificates of a cell add up to."""

from collections.abc import Sequence
from statistics import fmean

from asr_sr_bench.common.records import Record, value_of
from asr_sr_bench.results.grouping import fullest, group, settled
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import system_name


def certified(results: Sequence[CellResult]) -> list[CellResult]:
    return [result for result in results if "certified_accuracy" in result.row]


def once_a_budget(results: Sequence[CellResult]) -> list[CellResult]:
    """For each system and budget, the cell that certified the most clips."""
    same = group(certified(results), lambda result: (system_name(result), budget_of(result)))
    return list(map(fullest, same.values()))


def budget_of(result: CellResult) -> str:
    return result.cell.traits.budget or f"ε = {result.cell.params['certificate.epsilon']:g}"


def unbroken(results: Sequence[CellResult]) -> float:
    """The upper bound: the share of clips on which no vote, clean or under any of these attacks, was clearly wrong.

    An abstention shows only that the votes were too few, and a proved decision can meet one.
    """

    def stands(record: Record) -> bool:
        return all(
            value_of(record, f"{side}correct") or value_of(record, f"{side}abstained") for side in ("", "clean_")
        )

    return fmean(all(map(stands, tries)) for tries in settled(results).values())


def stopped_early(result: CellResult) -> bool:
    """Whether some radii stopped at the budget. They then tell nothing of how much could be proved at another."""
    return any(record.get("stopped_early") for record in result.judged)


def coverage(result: CellResult) -> str:
    longest = max(record["certified_seconds"] for record in result.judged)
    confidence = 100 * (1 - result.cell.params["certificate.alpha"])
    covered = (
        f"The proof covers the smoothed model on these clips, of up to {longest:.3g} s, with {confidence:.6g}% "
        "confidence for each."
    )
    unprovable = sum(bool(record.get("unprovable")) for record in result.judged)
    if not unprovable:
        return covered
    return (
        f"{covered} For {unprovable} of the {len(result.judged)} clips, the decision is right but {budget_of(result)} "
        "is more than the draws allowed could prove, even if all agreed. They count as not certified, which does not "
        f"show that they can be broken. {_way_to_prove(result)}"
    )


def _way_to_prove(result: CellResult) -> str:
    if result.cell.params["certificate.draws"] is None:
        return "Use shorter clips (cut_seconds), a smaller budget, a larger sigma, or certificate.draws=100000."
    return "Raise certificate.draws or leave it unset, or use shorter clips (cut_seconds)."
