"""What the scores of a whole list add to a cell, whose own records may be of a sample of the trials."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from asr_sr_bench.common.records import Record, Row, value_of
from asr_sr_bench.measures import FAR, FRR, HTER, SIDES, Side
from asr_sr_bench.measures.labels import kind_of
from asr_sr_bench.measures.spoofing import APCER
from asr_sr_bench.metrics.scored import Scored
from asr_sr_bench.metrics.spoofing import Costs, Rates
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.grouping import attacked
from asr_sr_bench.results.list_figures import countermeasure_figures, tandem_figures
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.store import LISTS, Store
from asr_sr_bench.results.summary import CellResult, led_by_the_worst

_NOT_IN_RESULTS = ("det", "judged", "eer_n", "spoofing", "spoofs")
_BOUNDS = ("_low", "_high", "_n")


def with_whole_list(result: CellResult, store: Store) -> CellResult:
    """The result, with the estimates of all judged trials in the place of the sample's wherever no attack acts."""
    traits = result.cell.traits
    if traits.checks:
        result = replace(result, checks=store.known(LISTS).get(traits.checks, {}))
    if traits.clean_list is None:
        return _with_curves(result) if APCER in result.cell.declared.shown and result.has_figures else result
    clean, heard = (
        _without_points(store.known(LISTS).get(str(key), {})) for key in (traits.clean_list, traits.heard_list)
    )
    row = result.row | {name: value for name, value in heard.items() if name not in _NOT_IN_RESULTS}
    row |= {"clean_min_dcf": clean["min_dcf"]} if "min_dcf" in clean else {}
    row |= {f"clean_{name}": value for name, value in clean.items() if name.startswith(("list_far", "list_frr"))}
    row["errors"] = max(result.row["errors"], *(each.get("list_errors", 0) for each in (clean, heard)))

    # A list is scored on one draw, which is not the decision of a system that votes.
    votes = traits.randomized and "judge_draws" not in result.cell.params
    result = _with_side(replace(result, row=row, det=heard.get("det", ())), clean, "clean", decides=not votes)
    return result if attacked(result) else _with_side(result, heard, "adversarial", decides=not votes)


def _with_curves(result: CellResult) -> CellResult:
    """A countermeasure has a record for each clip, so its curve comes from those, under an attack too."""
    params, records = result.cell.params, result.judged
    costs = Costs(params["spoofing.priors"], params["spoofing.costs"])
    if params.get("judge_draws", 1) > 1:  # a record's score is a mean over the draws, which flatters a system
        return result
    heard_once = params.get("channel_draws", 1) == 1
    for side in SIDES if heard_once else SIDES[:1]:
        if side == "clean" or attacked(result) or result.cell.channel != NO_CHANNEL:
            clips = _scored(records, side)
            figures = countermeasure_figures(clips, clips, records[0]["threshold"], costs)
            if "spoofing" in figures and params.get("spoofing.asv_rates"):
                figures["spoofing"] |= tandem_figures(clips, Rates(*params["spoofing.asv_rates"]), costs)
        result = _with_side(result, figures, side, decides=False)
    return replace(result, row=result.row | {"trials": len(records)}, det=figures.get("det", ()) if heard_once else ())


def _scored(records: list[Record], side: Side) -> Scored:
    column = "clean_score" if side == "clean" else "score"
    scores = np.array([-np.inf if value_of(r, f"{side}_refused") else value_of(r, column) for r in records], float)
    attacks = np.array([kind_of(record["label"]) for record in records], object)
    speakers = None
    if all("speaker" in record for record in records):
        numbers = np.unique([record["speaker"] for record in records], return_inverse=True)[1]
        speakers = numbers, numbers
    return Scored.of(scores, attacks == "", attacks, speakers)


def _with_side(result: CellResult, figures: Row, side: Side, decides: bool) -> CellResult:
    """With one side's figures. Those at the threshold count only if the list's scores `decide` as the system does."""
    task, prefix = result.cell.declared, "clean_" if side == "clean" else ""
    measures = {measure.name: measure for measure in task.estimated if decides or not any(measure.columns)}
    spoofing = _without_points(figures.get("spoofing", {}))
    stored = {name.removeprefix("list_"): value for name, value in figures.items()} | spoofing
    if "eer" in figures:
        stored.setdefault("eer_n", figures["trials"])
    found = {measure: _stored(stored, name) for name, measure in measures.items() if f"{name}_n" in stored}
    if FAR in found and FRR in found and HTER.name in measures:
        found[HTER] = _mean(found[FAR], found[FRR])
    estimates = {measure.column(side): estimate for measure, estimate in found.items()}

    row, of_measures = dict(result.row), {measure.name for measure in task.estimated}
    row |= {prefix + name: value for name, value in spoofing.items() if _figure_of(name) not in of_measures}
    for column, estimate in estimates.items():
        row |= estimate.columns(column)
    spoofs = {kind: dict(own) for kind, own in result.spoofs.items()}
    for kind, own in figures.get("spoofs", {}).items():
        for name in (name for name in own if name.removesuffix("_nearest") in measures):
            count = own[f"{name.removesuffix('_nearest')}_n"]
            spoofs.setdefault(kind, {})[prefix + name] = _stored({f"{name}_n": count} | own, name)
    return led_by_the_worst(replace(result, row=row, estimates={**result.estimates, **estimates}, spoofs=spoofs))


def _figure_of(column: str) -> str:
    return next((column.removesuffix(end) for end in _BOUNDS if column.endswith(end)), column)


def _mean(far: Estimate, frr: Estimate) -> Estimate:
    assert far.low is not None and far.high is not None and frr.low is not None and frr.high is not None
    return Estimate(
        fmean([far.value, frr.value]), fmean([far.low, frr.low]), fmean([far.high, frr.high]), far.n + frr.n
    )


def _stored(figures: Row, name: str) -> Estimate:
    return Estimate(figures[name], figures.get(f"{name}_low"), figures.get(f"{name}_high"), figures[f"{name}_n"])


def _without_points(figures: Row) -> Row:
    """Without the intervals that have no width, as resampling gives where it cannot move a figure."""
    figures = dict(figures)
    for name in list(figures):
        if f"{name}_low" in figures and figures[f"{name}_low"] == figures[f"{name}_high"]:
            del figures[f"{name}_low"], figures[f"{name}_high"]
    return figures
