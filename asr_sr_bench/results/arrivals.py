"""A grid's cells as they finish, for a view that follows a run while it lasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.run import read_result
from asr_sr_bench.results.store import Store

_SAMPLE_CLIPS = 2


@dataclass(frozen=True)
class Arrival:
    """One finished cell.

    Attributes:
        row, utterances: its rows of results.csv and of utterances.csv.
        clips: the files of a few of its clips, by their ids.
    """

    name: str
    row: Row
    utterances: list[Row]
    clips: dict[str, Path]


class Arrivals:
    """Watches a store for cells that it has all of, whichever ranks did the work."""

    def __init__(self, store: Store, cells: Sequence[Cell]) -> None:
        self._store, self._waiting = store, list(cells)

    def watch(self, cells: Sequence[Cell]) -> None:
        self._waiting += cells

    def take(self, unfinished_too: bool = False) -> list[Cell]:
        """The cells that have finished since the last call."""
        taken = [cell for cell in self._waiting if unfinished_too or not self._store.pending(cell)]
        self._waiting = [cell for cell in self._waiting if cell not in taken]
        return taken

    def read(self, cell: Cell, anonymiser: Anonymiser | None) -> Arrival:
        """A finished cell's row, utterances and sample clips. An anonymiser leaves only its figures."""
        result = read_result(self._store, cell)
        if anonymiser:
            result = anonymiser.result(result)
            rows = [{k: v for k, v in record.items() if isinstance(v, int | float)} for record in result.records]
            return Arrival(result.cell.name, result.row, rows, {})
        saved = [record for record in result.records if record.get("audio")][:_SAMPLE_CLIPS]
        paths = {record["id"]: self._store.out / record["audio"] for record in saved}
        clips = {name: path for name, path in paths.items() if path.exists()}
        return Arrival(cell.name, result.row, list(map(dict, result.records)), clips)
