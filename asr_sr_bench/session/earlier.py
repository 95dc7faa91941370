"""What a command would take the place of in its folder is first kept under `earlier/`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.run import load_run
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


def keep_tables(out: Path) -> Path:
    """Write the tables of the last command in `out` to a new folder under it, and return that."""
    folder = _free_folder(out)
    replace(load_run(out), out=folder).write_tables()
    return folder


def keep_files(out: Path, names: Sequence[str]) -> Path:
    """Move those of these files that `out` has to a new folder under it, and return that."""
    folder = _free_folder(out)
    folder.mkdir(parents=True)
    for name in names:
        if (out / name).exists():
            (out / name).rename(folder / name)
    return folder
