"""A model beside the baseline that it is held to, condition by condition, from the gate's own comparisons."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from asr_sr_bench.measures import EER, SUCCESS
from asr_sr_bench.results.changes import Figure
from asr_sr_bench.results.comparison import Comparison, compare
from asr_sr_bench.results.gate import Gate, Outcome
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.wording import CLEAN, condition_of, percent

Direction = Literal["clearly better", "clearly worse", "perhaps worse", "within chance"]


@dataclass(frozen=True)
class Change:
    """One measure under one condition, for the baseline's model and for this one, on the same items.

    >>> str(Change("in a room", "WER", before=0.35, after=0.2, n=120, direction="clearly better"))
    'in a room, the WER went from 35% to 20%'
    """

    condition: str
    measure: str
    before: float
    after: float
    n: int
    direction: Direction

    @property
    def is_worse(self) -> bool:
        return self.direction in ("clearly worse", "perhaps worse")

    def __str__(self) -> str:
        return f"{self.condition}, the {self.measure} went from {percent(self.before)} to {percent(self.after)}"


def before_and_after(gate: Gate, run: Run) -> list[Change]:
    """Each condition's main measure, each kind of spoof, and all that the gate did not pass. Empty without a baseline.

    Example:
        for change in before_and_after(judge_gate(spec, run), run):
            print(change)
    """
    compared = [(each.figure, each.comparison, each.outcome) for each in gate.checks if each.figure and each.comparison]
    # The same test the other way round, so that a gain needs as much evidence as a loss.
    gains = compare([own.pairs.turned() for _, own, _ in compared])
    conditions = {result.cell: condition_of(result) for result in run.results}
    changes = []
    for (figure, loss, outcome), gain in zip(compared, gains, strict=True):
        condition = CLEAN if figure.title.startswith("clean ") else conditions[figure.cell]
        if outcome != "passed" or _is_main(figure, condition):
            before, after = figure.value(loss.before), figure.value(loss.after)
            changes.append(Change(condition, figure.measure.title, before, after, loss.n, _direction(outcome, gain)))
    # Each part of an audit hears clean audio on a sample of its own.
    repeats = group(changes, lambda change: (change.condition, change.measure)).values()
    return [max(own, key=lambda change: (change.is_worse, change.n)) for own in repeats]


def told(changes: Sequence[Change]) -> Iterator[str]:
    """In a sentence or two, how many figures moved beyond chance, each way, and the one that moved most."""
    by_direction = group(changes, lambda change: change.direction)
    for direction in ("clearly worse", "clearly better", "perhaps worse"):
        if own := by_direction.get(direction):
            most = max(own, key=lambda change: abs(change.after - change.before))
            yield f"It is {direction} than the baseline on {len(own)} of {len(changes)} figures. Most of all, {most}."
    if by_direction.keys() == {"within chance"}:
        yield "None of its figures differs from the baseline's by more than chance."


def _is_main(figure: Figure, condition: str) -> bool:
    if figure.measure == EER:
        return condition == CLEAN
    return bool(figure.measure.kind) or figure.measure in (figure.cell.declared.ranks_by, SUCCESS)


def _direction(outcome: Outcome, gain: Comparison) -> Direction:
    if outcome == "failed":
        return "clearly worse"
    if outcome == "cannot tell":
        return "perhaps worse"
    return "clearly better" if gain.worse else "within chance"
