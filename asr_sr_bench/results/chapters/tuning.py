"""The best value of a swept defense parameter."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import ACCURACY, SIDES
from asr_sr_bench.results.chapters.columns import cell_table, r1, rates
from asr_sr_bench.results.chapters.parts import Table
from asr_sr_bench.results.grouping import attacked, group, on_corpus, subject, targeted, works
from asr_sr_bench.results.summary import CellResult


def best_values(results: Sequence[CellResult]) -> Table:
    """A row for each swept defense and each attack on it.

    Accuracy goes by R1, and an error rate by the mean of its clean and attacked values. Only the cells with the
    fewest missing results compete, and none that does no better than a fixed answer.
    """
    swept = [r for r in results if r.cell.label("defense") != r.cell.defense]
    swept = [r for r in swept if r.estimate(r.cell.declared.ranks_by, "adversarial")]
    usable = [r for r in swept if on_corpus(r) and attacked(r) and not targeted(r) and works(r)]
    rows = []
    for cells in group(usable, lambda r: (subject(r), r.cell.defense, r.cell.label("attack"), r.cell.mode)).values():
        by_cost = group(cells, _cost)
        best, *tied = by_cost[min(by_cost)]
        rows.append((best, _row(best, tied)))
    return cell_table("best by r1", "The best value of each swept defense parameter", rows)


def _row(best: CellResult, tied: Sequence[CellResult]) -> Row:
    value, *others = (each.cell.label("defense").removeprefix(each.cell.defense).strip() for each in (best, *tied))
    measures = best.cell.declared.all
    figures = {"Best value": value, "R1": r1(best)} | rates(best, measures, "clean") | rates(best, measures)
    return figures | {"Errors": best.missing or None, "Tied with": ", ".join(others)}


def _cost(result: CellResult) -> tuple[int, float]:
    measure = result.cell.declared.ranks_by
    cost = -result.row["r1"] if measure == ACCURACY else sum(result.row[measure.column(side)] for side in SIDES)
    return result.missing, round(cost, 9)
