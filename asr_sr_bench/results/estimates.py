"""The one figure that a cell has for a measure. Every view takes it from here, so that all of them agree."""

from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult

__all__ = ["Estimate", "estimate"]


def estimate(result: CellResult, measure: Measure, side: Side) -> Estimate | None:
    """The measure from all of a cell's evidence, as results.csv has it. None if the cell has no such figure.

    Example:
        rejected = estimate(load_run("runs/audit").results[0], FRR, "clean")
    """
    return result.estimates.get(measure.column(side))
