"""Our own queries of a system, which no attack is charged for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.system import System, each_pass

T = TypeVar("T")


def ask(system: System, audio: Batch, read: Callable[[Batch], Iterable[T]]) -> list[T]:
    """What `read` makes of the system's output, one entry a row. These queries are ours, and are not counted."""
    strict = replace(system, strict=True)
    parts = each_pass(lambda chunk, _: list(read(strict(chunk))), audio, system.rows_per_pass(audio))
    return [entry for part in parts for entry in part]


def isolating_errors(work: Callable[[Sequence[int]], Mapping[str, T]], ids: Sequence[str]) -> dict[str, T | NoAnswer]:
    """`work` on all rows or, if the system gives no answer, on each alone, so that its mates keep theirs."""
    try:
        return dict(work(range(len(ids))))
    except NoAnswer as error:
        if len(ids) == 1:
            return {ids[0]: error}
    found: dict[str, T | NoAnswer] = {}
    for row, name in enumerate(ids):
        try:
            found.update(work([row]))
        except NoAnswer as error:
            found[name] = error
    return found
