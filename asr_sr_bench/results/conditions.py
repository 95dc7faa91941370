"""What channels alone do to a system: how much each hurts, and at which severity the system gives way."""

from collections.abc import Sequence
from dataclasses import dataclass

from asr_sr_bench.metrics.statistics import Paired
from asr_sr_bench.results.comparisons import paired_by_speaker
from asr_sr_bench.results.grouping import UNDEFENDED, declared, distinct, exposed, group, tested
from asr_sr_bench.results.rates import worst_counts
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import SIDES

GIVES_WAY = 0.10
"""The rise in the task's error rate at which a system has given way, if its interval also lies above 0."""


@dataclass(frozen=True)
class Condition:
    """`rise` is that of the error rate over clean audio, on the same utterances. None if the cell has no figures."""

    result: CellResult
    rise: Paired | None

    @property
    def severity(self) -> str:
        return self.result.cell.label("channel").removeprefix(self.result.cell.channel).strip()

    @property
    def gives_way(self) -> bool:
        return self.rise is not None and self.rise.difference >= GIVES_WAY - 1e-9 and self.rise.low > 0


@dataclass(frozen=True)
class Family:
    """One channel, at its severities in the order in which they were given."""

    name: str
    conditions: list[Condition]

    @property
    def worst(self) -> Condition | None:
        measured = [
            (condition.rise.difference, place) for place, condition in enumerate(self.conditions) if condition.rise
        ]
        return self.conditions[max(measured)[1]] if measured else None

    @property
    def breaking_point(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.gives_way), None)


def families(results: Sequence[CellResult]) -> dict[str, list[Family]]:
    """By system; the family that hurts most comes first."""
    found = {}
    for system, cells in group(distinct(r for r in results if exposed(r) and declared(r).ranked), system_name).items():
        own = [
            Family(name, list(map(_condition, each))) for name, each in group(cells, lambda r: r.cell.channel).items()
        ]
        found[system] = sorted(
            own, key=lambda f: -f.worst.rise.difference if f.worst and f.worst.rise else -float("inf")
        )
    return found


def system_name(result: CellResult) -> str:
    cell = result.cell
    defense = [f"defense {cell.label('defense')}"] if cell.defense != UNDEFENDED else []
    return ", ".join([tested(result), *defense, *(part for part in cell.setting if part.startswith("seed"))])


def _condition(result: CellResult) -> Condition:
    if not result.has_figures:
        return Condition(result, None)
    judged = {record["id"]: record for record in result.judged}
    tries = {name: [record] for name, record in judged.items()}
    before, after = (worst_counts(declared(result).ranks_by, tries, side) for side in SIDES)
    return Condition(
        result, paired_by_speaker([(before[name], after[name]) for name in after], [judged[name] for name in after])
    )
