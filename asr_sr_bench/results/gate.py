"""The release gate: fixed limits, and a paired test against an earlier run."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from asr_sr_bench.components import unknown
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.metrics.records import MEANS, RATIOS
from asr_sr_bench.metrics.statistics import Paired, holm
from asr_sr_bench.records import Record
from asr_sr_bench.results.baseline import matched
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.comparisons import paired_by_speaker
from asr_sr_bench.results.grouping import attacked, declared, distinct, exposed, on_corpus, targeted, tested
from asr_sr_bench.results.rates import value, worst_counts
from asr_sr_bench.results.run import Run, load_run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import Measure, Side

_LEVEL = 0.05
_CLIPS = 5
_LIMIT = re.compile(r"\s*(\w+)\s*(<=|>=|≤|≥|<|>)\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(%?)\s*", re.IGNORECASE)
_HOLDS = {"<=": operator.le, "≤": operator.le, ">=": operator.ge, "≥": operator.ge, "<": operator.lt, ">": operator.gt}
_OF_LISTS = ("min_dcf", "min_dcf_05", "actual_dcf", "list_far", "list_frr", "clean_eer", "clean_min_dcf")
_COLUMNS = {*MEANS, *RATIOS, *_OF_LISTS, "r1", "n", "errors", "clean_hter", "adversarial_hter", "worst_case_accuracy"}
_COLUMNS |= {"transfer_rate", "conditional_transfer_rate", "majority_success_rate"}
_SHARES = re.compile(r".*(accuracy|_rate|_far|_frr|_ier|_hter|eer)")
_SUCCESS = Measure("success_rate", "attack success", "success", "success")


@dataclass(frozen=True)
class Limit:
    """A bound on a column of results.csv.

    >>> Limit.of("adversarial_wer <= 30%").bound
    0.3
    """

    column: str
    relation: str
    bound: float

    @classmethod
    def of(cls, text: str) -> Self:
        found = _LIMIT.fullmatch(text)
        try:
            column, relation, number, percent = found.groups() if found else ("", "", "", "")
            limit = cls(column.lower(), relation, float(number) / (100 if percent else 1))
        except ValueError:
            raise UserError(f'gate.require: "{text}" is not a limit such as adversarial_wer<=0.3.') from None
        name = limit.column.removesuffix("_low").removesuffix("_high")
        if name not in _COLUMNS:
            raise unknown("column in gate.require", limit.column, _COLUMNS)
        most = 1 if _SHARES.fullmatch(name) else 2 if name.endswith(("_wer", "_cer")) else math.inf
        require(abs(limit.bound) <= most, f'gate.require: in "{text}", {name} is a share. Write 0.3 or 30%, not 30.')
        return limit

    def __str__(self) -> str:
        return f"{self.column} {self.relation} {self.bound:g}"


@dataclass(frozen=True)
class GateSpec:
    baseline: Path | None
    tolerance: float
    limits: Sequence[Limit]


@dataclass(frozen=True)
class Check:
    """Attributes:
    clips: for a check that failed, those that show it, each with its record before and now.
    """

    cell: str
    name: str
    passed: bool
    finding: str
    clips: Sequence[tuple[Record | None, Record]] = ()


@dataclass(frozen=True)
class Gate:
    """`summary` is Markdown that names what got worse, and the clips that show it."""

    checks: list[Check]
    notes: list[str] = field(default_factory=list)
    summary: str = ""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def check_gate(spec: GateSpec, cells: Sequence[Cell], out: Path) -> None:
    """Before the work: refuses a baseline that cannot be compared."""
    require(spec.tolerance < 1, f"gate.tolerance={spec.tolerance:g} would pass anything. Write 0.02 for two points.")
    if spec.baseline:
        require(spec.baseline.resolve() != out.resolve(), "gate.baseline is this run's own folder. Give another out=.")
        require(cells, "An ASDF run has no fixed tests to compare with a baseline. Use gate.require=.")
        matched(cells, load_run(spec.baseline))


def judge_gate(spec: GateSpec, run: Run) -> Gate:
    results = distinct(run.results)
    checks, notes = [_complete(result) for result in results if result.missing], []
    for limit in spec.limits:
        having = [result for result in results if result.row.get(limit.column) is not None]
        require(
            having or checks, f"gate.require: no cell of this run has {limit.column}. See results.csv for the columns."
        )
        checks += [_within(limit, result) for result in having]
    if spec.baseline:
        baseline = load_run(spec.baseline)
        earlier = matched([result.cell for result in results], baseline)
        compared = _against(list(zip(earlier, results, strict=True)), spec.tolerance)
        require(compared or checks, f"gate.baseline={spec.baseline} has no result that this run has too.")
        checks += compared
        unmet = len({r.cell.key for r in baseline.results} - {r.cell.key for r in earlier})
        notes += [f"{unmet} cells of the baseline were not run again."] * bool(unmet)
    return Gate(checks, notes)


def _complete(result: CellResult) -> Check:
    """A system that gives no answer has not passed."""
    failed = [(None, record) for record in result.records if "error" in record]
    finding = f"{result.missing} of {len(result.cell.items)} utterances have an error or no result"
    return Check(result.cell.name, "every utterance has a result", False, finding, failed[:_CLIPS])


def _within(limit: Limit, result: CellResult) -> Check:
    figure = result.row[limit.column]
    passed = _HOLDS[limit.relation](round(figure, 12), limit.bound)
    clips = [] if passed else [(None, record) for record in _worst_first(result, limit.column)[:_CLIPS]]
    return Check(result.cell.name, str(limit), passed, f"{limit.column} is {figure:.4g}", clips)


def _worst_first(result: CellResult, column: str) -> list[Record]:
    task = declared(result)
    side: Side = "clean" if column.startswith("clean") else "adversarial"
    measure = next((measure for measure in task.all if f"_{measure.name}" in column), task.ranks_by)
    errors = [(measure.errors(record, side) or 0, record) for record in result.judged]
    return [record for count, record in sorted(errors, key=lambda pair: -pair[0]) if count]


@dataclass(frozen=True)
class _Difference:
    check: Check
    test: Paired


def _against(pairs: Sequence[tuple[CellResult, CellResult]], tolerance: float) -> list[Check]:
    """Worse means by more than the tolerance, and beyond chance when all these comparisons are counted."""
    found: dict[tuple[object, ...], _Difference] = {}
    for before, now in pairs:
        for name, measure, side in _measures(now):
            system = tested(now), now.cell.label("defense"), now.cell.params.get("seed"), len(now.cell.items)
            key = (*system, measure) if side == "clean" else (now.cell.name, measure)
            if key not in found and (difference := _difference(before, now, name, measure, side)):
                found[key] = difference
    checks = []
    for each, p_value in zip(found.values(), holm([d.test.p_value for d in found.values()], len(found)), strict=True):
        worse = each.test.difference > tolerance + 1e-9 and p_value is not None and p_value < _LEVEL
        finding = f"{each.check.finding}, adjusted p = {p_value:.2g}"
        checks.append(replace(each.check, passed=not worse, finding=finding, clips=each.check.clips if worse else ()))
    return checks


def _measures(result: CellResult) -> Iterator[tuple[str, Measure, Side]]:
    if not on_corpus(result) or (targeted(result) and attacked(result)):
        yield _SUCCESS.title, _SUCCESS, "adversarial"
    for measure in declared(result).shown if on_corpus(result) else ():
        yield f"clean {measure.title}", measure, "clean"
        if attacked(result) or exposed(result):
            yield measure.title, measure, "adversarial"


def _difference(before: CellResult, now: CellResult, name: str, measure: Measure, side: Side) -> _Difference | None:
    records = [{item: r for item, r in each.by_item.items() if r.get("success") is not None} for each in (before, now)]
    old, new = (worst_counts(measure, {item: [r] for item, r in own.items()}, side) for own in records)
    both = [item for item in new if item in old]
    for item in both:
        require(
            records[0][item].get("label") == records[1][item].get("label") and old[item].size == new[item].size,
            f"The baseline is not comparable: it has another right answer for {records[1][item]['id']}.",
        )
    if not both:
        return None
    test = paired_by_speaker([(old[item], new[item]) for item in both], [records[1][item] for item in both])
    figures = [value(measure, [counts[item] for item in both]) for counts in (old, new)]
    worse = sorted(
        (item for item in both if new[item].errors > old[item].errors), key=lambda i: old[i].errors - new[i].errors
    )
    clips = [(_shown(records[0][item], side), _shown(records[1][item], side)) for item in worse[:_CLIPS]]
    finding = (
        f"{figures[0]:.1%} before, {figures[1]:.1%} now, on {test.n} clips; errors changed by "
        f"{100 * test.difference:+.1f} points ({100 * test.low:+.1f} to {100 * test.high:+.1f})"
    )
    return _Difference(Check(now.cell.name, f"{name} is no worse", True, finding, clips), test)


def _shown(record: Record, side: Side) -> Record:
    return record | {"prediction": record["clean_prediction"], "audio": None} if side == "clean" else record
