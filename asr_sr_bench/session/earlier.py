"""What a command would take the place of in its folder is first kept under `earlier/`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.run import card_files, load_run, report_files
from asr_sr_bench.results.store import Store


def _free_folder(out: Path) -> Path:
    """The first of earlier/1, earlier/2 and so on that is not there yet."""
    folders = (out / "earlier" / str(number) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def replaced(store: Store, cells: Sequence[Cell]) -> list[tuple[Cell, Cell]]:
    """The last command's cells that have results, each with the cell that now has its name but another key."""
    keys, by_name = {cell.key for cell in cells}, {cell.name: cell for cell in cells}
    gone = [old for old in store.last_grid() if old.key not in keys and old.name in by_name]
    return [(old, by_name[old.name]) for old in gone if store.known(old.table)]


def drops_results(store: Store, cells: Sequence[Cell]) -> bool:
    """Whether the last command's tables have a result that those of these cells will lack."""
    by_key = group(cells, lambda cell: cell.key)

    def stays(old: Cell) -> bool:
        return any(old.items.keys() <= cell.items.keys() for cell in by_key.get(old.key, ()))

    return any(store.known(old.table) for old in store.last_grid() if not stays(old))


def keep_tables(out: Path) -> Path:
    """Put the tables, the report and the card of the last command in `out` in a new folder under it. Returns that."""
    run = load_run(out)
    folder = keep_files(out, [*report_files(out), *card_files(out)])
    replace(run, out=folder).write_tables()
    return folder


def keep_files(out: Path, names: Sequence[str]) -> Path:
    """Move those of these files that `out` has to a new folder under it, and return that."""
    folder = _free_folder(out)
    folder.mkdir(parents=True)
    for name in names:
        if (out / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            (out / name).rename(folder / name)
    return folder
