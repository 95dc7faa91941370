"""Finding, for each cell, the one of an earlier run that asked the same question of another model."""

from collections.abc import Sequence
from typing import Any

from asr_sr_bench.errors import UserError
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult

_MAY_DIFFER = ("model.", "masking")


def matched(cells: Sequence[Cell], baseline: Run) -> list[CellResult]:
    """With one model in each run, their names need not agree. Raises `UserError` unless every cell has its match."""
    alone = len({cell.label("model") for cell in cells}) == len({r.cell.label("model") for r in baseline.results}) == 1

    def question(cell: Cell) -> tuple[str, ...]:
        return "" if alone else cell.label("model"), cell.task, cell.attack, cell.channel, cell.defense, cell.crafted_on

    found = []
    for cell in cells:
        alike = [result for result in baseline.results if question(result.cell) == question(cell)]
        alike = [result for result in alike if result.cell.mode == cell.mode or _has_one_mode(cell, result.cell)]
        nearest = min(alike, key=lambda result: len(_differing(cell, result.cell)), default=None)
        problem = _problem(cell, nearest)
        if problem or nearest is None:
            raise UserError(f"gate.baseline={baseline.out} is not comparable. For {cell.name}, {problem}.")
        found.append(nearest)
    return found


def _has_one_mode(*cells: Cell) -> bool:
    return all(cell.traits.direct for cell in cells)


def _differing(one: Cell, other: Cell) -> dict[str, tuple[Any, Any]]:
    """A folder of noises may have moved. Its audio is another only if it has another name."""

    def setting(cell: Cell, name: str) -> Any:
        value = cell.params.get(name)
        return value.rstrip("/").rpartition("/")[2] if name.endswith("source") and isinstance(value, str) else value

    names = [name for name in {**one.params, **other.params} if not name.startswith(_MAY_DIFFER)]
    pairs = {name: (setting(one, name), setting(other, name)) for name in names}
    return {
        name: pair
        for name, pair in pairs.items()
        if pair[0] != pair[1] and not (name == "judge_draws" and None in pair)
    }


def _problem(cell: Cell, earlier: CellResult | None) -> str | None:
    if earlier is None:
        return "it has no such cell. Run the baseline with the same options"
    differing = _differing(cell, earlier.cell)
    if differing:
        return "it has " + ", ".join(
            f"{name}={theirs} where this run has {mine}" for name, (mine, theirs) in differing.items()
        )
    lacking = sum(item not in earlier.cell.items for item in cell.items)
    if lacking:
        return f"it lacks {lacking} of the {len(cell.items)} utterances, or has other audio or labels for them"
    if earlier.not_run or not earlier.has_figures:
        return "it is unfinished, or its results are mostly errors"
    if "outdated" in earlier.row["flags"].split():
        return "its results are outdated. Run its command again"
    return None
