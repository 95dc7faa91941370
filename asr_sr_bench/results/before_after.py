"""A model beside the one that it is to replace, condition by condition. The card and the guard both show this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from asr_sr_bench.measures import EER, SUCCESS
from asr_sr_bench.results.checks import Figure
from asr_sr_bench.results.comparison import Comparison, compare
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.wording import CLEAN, condition_of, percent

Direction = Literal["clearly better", "clearly worse", "perhaps worse", "within the tolerance", "within chance"]


@dataclass(frozen=True)
class Change:
    """One measure under one condition, for the earlier model and for this one, on the same `n` items.

    >>> str(Change("in a room", "WER", 0.35, 0.2, 120, Estimate(-0.15, -0.2, -0.1, 120), "clearly better"))
    'in a room, the WER went from 35% to 20%'

    Attributes:
        rise: that of the errors, with its own interval.
        remark: why the direction and that interval seem to disagree, if they do. Show it wherever both are shown.
    """

    condition: str
    measure: str
    before: float
    after: float
    n: int
    rise: Estimate
    direction: Direction
    remark: str = ""

    @property
    def is_worse(self) -> bool:
        return self.direction in ("clearly worse", "perhaps worse")

    def __str__(self) -> str:
        return f"{self.condition}, the {self.measure} went from {percent(self.before)} to {percent(self.after)}"


def changes_of(names: Sequence[tuple[str, str]], losses: Sequence[Comparison]) -> list[Change]:
    """A change of an error rate for each comparison of one family. `names` are their conditions and measures.

    Example:
        (change,) = changes_of([("in a room", "WER")], compare([pairs], tolerance=0.01))
    """
    gains = compare([loss.pairs.turned() for loss in losses])  # so a gain needs as much evidence as a loss
    changes = []
    for (condition, measure), loss, gain in zip(names, losses, gains, strict=True):
        direction, remark = _direction(loss, gain), loss.remark or gain.remark
        changes.append(Change(condition, measure, loss.before, loss.after, loss.n, loss.rise, direction, remark))
    return changes


def before_and_after(run: Run) -> list[Change]:
    """Each condition's main measure, each kind of spoof, and all that is worse. It is empty without a baseline."""
    checks = run.gate.checks if run.gate else []
    tests = {check.figure: check.comparison for check in checks if check.figure and check.comparison}
    conditions = {result.cell.key: condition_of(result) for result in run.results}
    names = [
        (CLEAN if figure.side == "clean" else conditions[figure.cell.key], figure.measure.title) for figure in tests
    ]
    changes = [
        replace(change, before=figure.value(change.before), after=figure.value(change.after))
        for figure, change in zip(tests, changes_of(names, list(tests.values())), strict=True)
        if change.is_worse or _is_main(figure)
    ]
    # Each part of an audit hears clean audio on a sample of its own.
    repeats = group(changes, lambda change: (change.condition, change.measure)).values()
    return [max(own, key=lambda change: (change.is_worse, change.n)) for own in repeats]


def told(changes: Sequence[Change]) -> Iterator[str]:
    """In a sentence or two, how many figures moved beyond chance, each way, and the one that moved most."""
    by_direction = group(changes, lambda change: change.direction)
    for direction in ("clearly worse", "clearly better", "perhaps worse"):
        if own := by_direction.get(direction):
            most = max(own, key=lambda change: abs(change.rise.value))
            joint = ". Most of all," if len(own) > 1 else ":"
            yield f"It is {direction} than the baseline on {len(own)} of {len(changes)} figures{joint} {most}."
    if changes and by_direction.keys() <= {"within chance", "within the tolerance"}:
        margin = "chance or the tolerance" if "within the tolerance" in by_direction else "chance"
        yield f"None of its figures differs from the baseline's by more than {margin}."


def _is_main(figure: Figure) -> bool:
    if figure.measure == EER:
        return figure.side == "clean"
    return bool(figure.measure.kind) or figure.measure in (figure.cell.declared.ranks_by, SUCCESS)


def _direction(loss: Comparison, gain: Comparison) -> Direction:
    if loss.worse:
        return "clearly worse"
    if loss.is_suspect:
        return "perhaps worse"
    if loss.is_tolerated:
        return "within the tolerance"
    return "clearly better" if gain.worse else "within chance"
