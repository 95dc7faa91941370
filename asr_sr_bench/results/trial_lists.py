"""What a whole trial list adds to a cell, whose own records are of a sample of the trials."""

from dataclasses import replace
from statistics import fmean

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import EER, FAR, FRR, HTER, Side
from asr_sr_bench.results.grouping import attacked
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.store import LISTS, Store
from asr_sr_bench.results.summary import CellResult

_NOT_IN_RESULTS = ("det", "judged")


def with_whole_list(result: CellResult, store: Store) -> CellResult:
    """Wherever no attack acts, the estimates of all the judged trials take the place of the sample's."""
    traits = result.cell.traits
    clean, heard = (_figures(store, key) for key in (traits.clean_list, traits.heard_list))
    row = result.row | {name: value for name, value in heard.items() if name not in _NOT_IN_RESULTS}
    row |= {"clean_min_dcf": clean["min_dcf"]} if "min_dcf" in clean else {}
    row |= {f"clean_{name}": value for name, value in clean.items() if name.startswith(("list_far", "list_frr"))}
    row["errors"] = max(result.row["errors"], *(each.get("list_errors", 0) for each in (clean, heard)))

    estimates = _of_list(result, clean, "clean")
    if not attacked(result):
        estimates |= _of_list(result, heard, "adversarial")
    for column, found in estimates.items():
        row |= found.columns(column)
    return replace(result, row=row, estimates={**result.estimates, **estimates}, det=heard.get("det", ()))


def _of_list(result: CellResult, figures: Row, side: Side) -> dict[str, Estimate]:
    if "eer" not in figures:
        return {}
    estimates = {EER.column(side): _stored(figures, "eer", figures["trials"])}
    # A list is scored on one draw, which is not the decision of a system that votes.
    votes = result.cell.traits.randomized and "judge_draws" not in result.cell.params
    if votes or "list_far_n" not in figures:  # before store format 3, a list kept no counts
        return estimates
    far, frr = (_stored(figures, name, figures[f"{name}_n"]) for name in ("list_far", "list_frr"))
    low, high = (fmean([figures[f"list_far_{end}"], figures[f"list_frr_{end}"]]) for end in ("low", "high"))
    hter = Estimate(fmean([far.value, frr.value]), low, high, far.n + frr.n)
    return estimates | {FAR.column(side): far, FRR.column(side): frr, HTER.column(side): hter}


def _stored(figures: Row, name: str, n: int) -> Estimate:
    return Estimate(figures[name], figures.get(f"{name}_low"), figures.get(f"{name}_high"), n)


def _figures(store: Store, key: str | None) -> Row:
    """Without the intervals that have no width, as resampling gives where it cannot move a figure."""
    figures = dict(store.known(LISTS).get(str(key), {}))
    for name in list(figures):
        if f"{name}_low" in figures and figures[f"{name}_low"] == figures[f"{name}_high"]:
            del figures[f"{name}_low"], figures[f"{name}_high"]
    return figures
