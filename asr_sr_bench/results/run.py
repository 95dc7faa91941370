"""A run folder's results, read from its store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.flags import find_flags
from asr_sr_bench.results.store import Store
from asr_sr_bench.results.summary import CellResult, summarise

_CELL = ("model", "task", "attack", "defense", "mode", "params")
_RESULTS = (
    *_CELL,
    *("n", "clean_accuracy", "adversarial_accuracy", "success_rate", "r1"),
    *("clean_wer", "adversarial_wer", "linf", "l2", "snr_db", "pesq", "stoi", "flags"),
)
_UTTERANCES = (
    *_CELL,
    *("id", "label", "clean_prediction", "prediction", "success", "queries"),
    *("linf", "l2", "snr_db", "pesq", "stoi", "source", "audio"),
)


@dataclass(frozen=True)
class Run:
    out: Path
    results: list[CellResult]

    def write_tables(self) -> None:
        write_csv(self.out / "results.csv", [result.row for result in self.results], _RESULTS)
        columns = [result.cell.columns for result in self.results]
        rows = (cell | record for cell, result in zip(columns, self.results, strict=True) for record in result.records)
        write_csv(self.out / "utterances.csv", rows, _UTTERANCES)


def load_run(out: str | Path) -> Run:
    """The latest grid in `out`, as far as it has come, with its flags."""
    store = Store(Path(out))
    results = [summarise(cell, store.records(cell)) for cell in store.read_grid()]
    both_modes = defaultdict(list)
    for result, flags in zip(results, find_flags(results), strict=True):
        result.row["flags"] = " ".join(flags)
        cell = result.cell
        both_modes[cell.label("model"), cell.task, cell.label("attack"), cell.label("defense")].append(result)
    for group in both_modes.values():
        if worst := worst_case(group):
            for result in group:
                result.row["worst_case_accuracy"] = fmean(worst.values())
    return Run(Path(out), results)


def worst_case(results: Iterable[CellResult]) -> dict[str, float]:
    """Each utterance's lowest accuracy over these cells, by id, for the utterances that all of them judged."""
    tables: Sequence[dict[str, float]] = [{r["id"]: r["correct"] for r in x.judged if "correct" in r} for x in results]
    shared = [name for name in (tables[0] if tables else ()) if all(name in table for table in tables)]
    return {name: min(table[name] for table in tables) for name in shared}
