"""What kind of cell a result is, what it holds, and how results are grouped."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.rates import NEARLY_ALL, Estimate, beats_a_fixed_answer, worst_counts
from asr_sr_bench.results.summary import CellResult

UNDEFENDED = "none"
MODES = {"non_adaptive": "non-adaptive", "adaptive": "adaptive", "transfer": "transfer"}

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by key, in the order of first appearance."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def subject(result: CellResult) -> str:
    """The model, the task and any channel or seed, as a heading."""
    return ", ".join([result.cell.label("model"), f"task {result.cell.task}", *result.cell.setting])


def mode(result: CellResult) -> str:
    return MODES.get(result.cell.mode, result.cell.mode)


def on_corpus(result: CellResult) -> bool:
    """Whether it is a cell of an attack and defense grid, rather than a generator's or ASDF's."""
    return not result.cell.traits.generated and result.cell.traits.transformation is None


def attacked(result: CellResult) -> bool:
    """Whether an attack or a generator made its audio, which is not so for `attacks=none`."""
    return not on_corpus(result) or bool(result.cell.traits.budget or result.cell.traits.unbounded)


def exposed(result: CellResult) -> bool:
    """Whether it tells what a channel alone does. That is no attack and no defense, and has no rank."""
    return result.cell.channel != NO_CHANNEL and not attacked(result)


def is_clean(result: CellResult) -> bool:
    """Whether nothing changed its audio."""
    return result.cell.channel == NO_CHANNEL and not attacked(result)


def is_blind(result: CellResult) -> bool:
    """Whether its audio was made without knowing the system that judges it."""
    return on_corpus(result) and not result.cell.traits.direct


def targeted(result: CellResult) -> bool:
    return bool(result.cell.params.get("targeted"))


def distinct(results: Iterable[CellResult]) -> list[CellResult]:
    """The results, without the second mode of a cell whose two modes are one and the same."""
    labels = group(results, lambda r: (r.cell.key, subject(r), r.cell.label("attack"), r.cell.label("defense")))
    return [same[0] for same in labels.values()]


def fullest(results: Iterable[CellResult]) -> CellResult:
    """The cell that tells most about clean audio."""
    return max(results, key=lambda result: (result.row["n"], is_clean(result)))


def of_row(row: Row, column: str) -> Estimate | None:
    """A figure that is no cell's measure, such as R1 or a group's rate."""
    if column not in row:
        return None
    return Estimate(row[column], row.get(f"{column}_low"), row.get(f"{column}_high"), row["n"])


def settled(results: Sequence[CellResult]) -> dict[str, list[Record]]:
    """The verdicts of these cells of one system, by utterance.

    One that lacks a verdict in some cell is left out, unless another cell has broken it: no error can undo that.
    """
    tries: dict[str, list[Record]] = {}
    for result in results:
        for item, record in result.judged_by_item.items():
            tries.setdefault(item, []).append(record)
    return {
        item: records
        for item, records in tries.items()
        if len(records) == len(results) or any(record.get("correct") == 0 for record in records)
    }


def works(result: CellResult) -> bool:
    """Whether its system does notably better on clean audio than a fixed answer. The cell has to have figures."""
    task, judged, traits = result.cell.declared, result.judged, result.cell.traits
    if {"list_far", "list_frr"} <= result.row.keys() and traits.heard_list == traits.clean_list:
        return result.row["list_far"] + result.row["list_frr"] < NEARLY_ALL
    if not task.ranked:  # saying nothing is right where nothing was said
        return any(r["clean_prediction"].strip() for r in judged) or all(r["clean_correct"] for r in judged)
    labels = {item: record.get("label") for item, record in result.judged_by_item.items()}
    return beats_a_fixed_answer(task.ranks_by, worst_counts(task.ranks_by, settled([result]), "clean"), labels)


def labels_of(results: Iterable[CellResult]) -> dict[str, str | None]:
    """Every utterance of these cells, with its label if any record has it."""
    labels: dict[str, str | None] = {}
    for result in results:
        records = result.by_item
        for item in result.cell.items:
            labels[item] = labels.get(item) or records.get(item, {}).get("label")
    return labels
