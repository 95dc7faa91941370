"""The release gate: fixed limits, and a paired test against an earlier run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asr_sr_bench.errors import require
from asr_sr_bench.measures import ACCURACY, FAR, FRR, HTER, WER, Side
from asr_sr_bench.measures.spoofing import BPCER, SASV_HTER
from asr_sr_bench.results.baseline import THRESHOLD, Baseline
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.checks import Check, Figure, Gate, Outcome
from asr_sr_bench.results.comparison import Comparison, compare
from asr_sr_bench.results.gate_figures import EXAMPLES, LONGEST_TEXT, clip_line, paired_figures
from asr_sr_bench.results.grouping import distinct, group, on_corpus, works
from asr_sr_bench.results.limits import Limit
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import counted, system_name

_SHOW_A_DEAD_MODEL = (ACCURACY, WER, HTER, SASV_HTER, FAR, FRR, BPCER)


@dataclass(frozen=True)
class GateSpec:
    """What a run is held to.

    Attributes:
        succeeds: the one of the baseline's models that this run's are compared with.
        takes_what_applies: the run is an audit, which leaves out by design what does not apply to its model.
    """

    baseline: Path | None
    tolerance: float
    limits: Sequence[Limit]
    succeeds: str | None = None
    takes_what_applies: bool = False


def check_gate(spec: GateSpec, cells: Sequence[Cell], out: Path) -> None:
    """Refuse a baseline that cannot be compared, before any work is done."""
    if spec.baseline:
        require(spec.baseline.resolve() != out.resolve(), "gate.baseline is this run's own folder. Give another out=.")
        require(cells, "An ASDF run has no fixed tests to compare with a baseline. Use gate.require=.")
        baseline = Baseline(spec.baseline, spec.succeeds, _key_terms(cells))
        for cell in cells:
            baseline.match(cell)


def judge_gate(spec: GateSpec, run: Run) -> Gate:
    """Hold a finished run to its limits and its baseline."""
    results = distinct(run.results)
    unfinished = [*_left_out(spec, run), *(check for result in results for check in _incomplete(result))]
    checks = [*unfinished, *_fixed_answers(results, "cannot tell" if spec.baseline else "failed")]
    notes: list[str] = []
    requirements = list(map(str, spec.limits))
    for limit in spec.limits:
        having = [result for result in results if result.row.get(limit.measure) is not None]
        require(
            unfinished or any(limit.column in r.row or limit.measure in r.estimates for r in having),
            f"gate.require: no cell of this run has {limit.column}. See results.csv for the columns.",
        )
        if limit.side == "clean":  # the cells of one system repeat its figure
            having = [same[0] for same in group(having, partial(_clean_figure, limit.column)).values()]
        checks += [_within(limit, result) for result in having]
    if spec.baseline:
        baseline = Baseline(spec.baseline, spec.succeeds, _key_terms([result.cell for result in results]))
        matches = [(baseline.match(result.cell), result) for result in results]
        for before, now in matches:
            baseline.require_same_recordings(before, now, run.out)
        checks += _not_run_again(baseline, run)
        checks += judge_figures(paired_figures(baseline, run, matches), spec.tolerance)
        notes += dict.fromkeys([*_other_thresholds(baseline, matches), *_not_compared(matches)])
        requirements.append("no worse than the baseline")
    return Gate(checks, notes, requirements)


def judge_figures(figures: Sequence[Figure], tolerance: float) -> list[Check]:
    """A check for each figure, and one more for each measure on which a model that is always wrong would pass."""
    comparisons = compare([figure.pairs for figure in figures], tolerance)
    checks = list(map(_no_worse, figures, comparisons))
    if any(check.outcome == "failed" for check in checks):
        return checks
    return [*_too_small(figures, tolerance), *checks]


def _key_terms(cells: Sequence[Cell]) -> Sequence[str]:
    """Those of the run, which only its recognisers' cells have."""
    return next((cell.key_terms for cell in cells if cell.key_terms), ())


def _left_out(spec: GateSpec, run: Run) -> Iterator[Check]:
    """A limit would otherwise hold only because the attack that breaks it did not run."""
    if spec.takes_what_applies and all(limit.side == "clean" for limit in spec.limits):
        return
    for reason in run.left_out:
        what, _, why = reason.partition(": ")
        yield Check(what, "all that was asked for has run", "failed", f"{why}. Mend that, or do not ask for it")


def _incomplete(result: CellResult) -> Iterator[Check]:
    """A system that gives no answer has not passed."""
    row, name = result.row, result.cell.name
    if result.missing:
        failed = [f"{r['id']}: {r['error'][:LONGEST_TEXT]}" for r in result.records if "error" in r]
        finding = f"{result.missing} of {len(result.cell.items)} utterances have an error or no result"
        yield Check(name, "every utterance has a result", "failed", finding, failed[:EXAMPLES])
    if result.cell.traits.heard_list and "trials" not in row:
        yield Check(name, "every trial has a score", "failed", "the list was not scored")
    elif row.get("list_errors"):
        finding = f"{row['list_errors']} of {row['list_errors'] + row['trials']} trials have no score"
        cause = f". The first cause is {row['list_error']}" if "list_error" in row else ""
        yield Check(name, "every trial has a score", "failed", finding + cause)


def _not_run_again(baseline: Baseline, run: Run) -> Iterator[Check]:
    finding = "it is in the baseline, and not in this run"
    if len(baseline.models) > 1:
        finding += ". To hold this run to one of the baseline's models, name that in gate.succeeds="
    matched = [baseline.match(result.cell).cell for result in run.results]
    met = {(cell.label("model"), cell.key) for cell in matched}
    for result in distinct(baseline.results):
        if (result.cell.label("model"), result.cell.key) not in met:
            yield Check(result.cell.name, "all that is in the baseline has run", "failed", finding)


def _fixed_answers(results: Sequence[CellResult], outcome: Outcome) -> Iterator[Check]:
    """No attack can move a model that always says the same, so it would meet many a limit."""
    measured = [result for result in results if on_corpus(result) and result.has_figures]
    systems = group(measured, lambda r: (r.cell.label("model"), r.cell.task, r.cell.label("defense")))
    for own in systems.values():
        fullest = max(own, key=lambda result: result.row["n"])
        if not works(fullest):
            finding = "it does hardly better than a fixed answer, such as saying nothing or rejecting everyone"
            yield Check(fullest.cell.name, "the system works on clean audio", outcome, finding, side="clean")


def _clean_figure(column: str, result: CellResult) -> tuple[str, float | None]:
    return system_name(result), result.row.get(column)


def _within(limit: Limit, result: CellResult) -> Check:
    check, figure = partial(Check, result.cell.name, str(limit), side=limit.side), result.row.get(limit.column)
    if figure is None:
        return check("cannot tell", f"{limit.measure} has no interval on so few {result.cell.declared.item}s")
    finding = f"{limit.column} is {limit.written(figure)}"
    if kind := result.row.get(f"{limit.measure}_kind"):
        finding += f", for {kind}"
    if limit.holds(figure):
        return check("passed", finding)
    return check("failed", finding, _worst_clips(result, limit.measure, limit.side))


def _worst_clips(result: CellResult, column: str, side: Side) -> list[str]:
    """By the measure of that column, or by the task's own if that counts no items, as the EER does not."""
    task = result.cell.declared
    counting = {measure.column(side): measure for measure in task.estimated if any(measure.columns)}
    measure = counting.get(column, task.ranks_by)
    if measure.by_kind:
        measure = measure.of_kind(result.row[f"{column}_kind"])
    wrong = [record for record in result.judged if measure.errors(record, side)]
    wrong.sort(key=lambda record: measure.errors(record, side) or 0, reverse=True)
    return [clip_line(record, side) for record in wrong[:EXAMPLES]]


def _no_worse(figure: Figure, comparison: Comparison) -> Check:
    before, now = figure.value(comparison.before), figure.value(comparison.after)
    finding = f"{before:.1%} before and {now:.1%} now, on {counted(comparison.n, figure.cell.declared.item)}"
    outcome: Outcome = "passed"
    remark = comparison.remark
    if comparison.worse:
        outcome = "failed"
        finding += f", which is beyond chance (p = {comparison.p_value:.2g})"
    elif comparison.is_suspect:
        outcome, remark = "cannot tell", comparison.doubt
        finding += f". That loss is too large to pass, although it is not beyond chance (p = {comparison.p_value:.2g})"
    if remark:
        finding += f". {remark.removesuffix('.')}"
    clips = () if outcome == "passed" else figure.examples
    name = f"{figure.title} is no worse"
    return Check(figure.cell.name, name, outcome, finding, clips, figure, comparison, figure.side)


def _too_small(figures: Sequence[Figure], tolerance: float) -> Iterator[Check]:
    """Puts the gate to the test itself: each system in turn is taken to be wrong on every clip of one measure."""
    for own in group(figures, lambda figure: (figure.cell.label("model"), figure.cell.label("defense"))).values():
        by_measure = group(own, lambda figure: figure.measure)
        for measure in [each for each in by_measure if each in _SHOW_A_DEAD_MODEL] or by_measure:
            dead = set(by_measure[measure])
            family = [figure.pairs.spoiled() if figure in dead else figure.pairs for figure in figures]
            if not any(comparison.worse for comparison in compare(family, tolerance)):
                finding = (
                    f"even a model with the worst possible {measure.title} would not have failed. Test more clips, "
                    "lower gate.tolerance, or take a baseline that works"
                )
                name = "the test is large enough to catch a worse model"
                first = by_measure[measure][0]
                yield Check(first.cell.name, name, "cannot tell", finding, side=first.side)


def _not_compared(matches: Sequence[tuple[CellResult, CellResult]]) -> Iterator[str]:
    for before, now in matches:
        for measure in now.cell.declared.shown:
            if measure not in before.cell.declared.shown:
                yield f"The baseline lacks the {measure.title}, so that was not compared. Add it to the baseline's run."


def _other_thresholds(baseline: Baseline, matches: Sequence[tuple[CellResult, CellResult]]) -> Iterator[str]:
    for before, now in matches:
        old, new = baseline.terms(before.cell).get(THRESHOLD), (now.cell.traits.terms or {}).get(THRESHOLD)
        if None not in (old, new) and old != new:
            yield f"Each model is judged at the threshold that was given for it: {old} before, and {new} now."
