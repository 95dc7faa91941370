"""What kind of cell a result is, and how results are grouped. Generator and ASDF cells lack most traits."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from asr_sr_bench.results.summary import CellResult

UNDEFENDED = "none"
MODES = {"non_adaptive": "non-adaptive", "adaptive": "adaptive"}

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by key, in the order of first appearance."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def subject(result: CellResult) -> str:
    """The model and the task, as a heading."""
    return f"{result.cell.label('model')}, task {result.cell.task}"


def mode(result: CellResult) -> str:
    return MODES.get(result.cell.mode, result.cell.mode)


def on_corpus(result: CellResult) -> bool:
    """Whether it is a cell of an attack and defense grid, rather than a generator's or ASDF's."""
    return "budget" in result.cell.traits and not result.cell.traits.get("generated")


def attacked(result: CellResult) -> bool:
    """False for `attacks=none`."""
    return not on_corpus(result) or bool(result.cell.traits["budget"] or result.cell.traits["unbounded"])


def targeted(result: CellResult) -> bool:
    return bool(result.cell.params.get("targeted"))


def measure(result: CellResult) -> str:
    """The column that tells how the attack did. Accuracy says little about a targeted one."""
    return "adversarial_accuracy" if on_corpus(result) and not targeted(result) else "success_rate"


def distinct(results: Iterable[CellResult]) -> list[CellResult]:
    """Without the second mode of a cell whose two modes are one and the same."""
    labels = group(results, lambda r: (r.cell.key, subject(r), r.cell.label("attack"), r.cell.label("defense")))
    return [same[0] for same in labels.values()]
