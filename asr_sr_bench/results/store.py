"""The record of truth: plain JSON files, each written once, whole, by one writer.

    store/format.json            the format's version
    store/grid.json              the cells of the latest command, which the exports show
    store/<table>/<part>.json    records by item; a table is "cells/<key>" or "crafts/<key>"

A key is a digest of all that can change a result, so a record is never stale, only unused. Nothing is locked or
appended to, which makes the store safe for several ranks and on a network file system.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from asr_sr_bench.errors import UserError, require
from asr_sr_bench.files import write_text
from asr_sr_bench.hashing import digest

FORMAT = 1
Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Cell:
    """One (model, task, attack, defense, mode) with all its parameters.

    Attributes:
        params: by full option name, such as "attack.pgd.steps".
        key: cells with one key share their records, as the two modes do when no defense is added.
        items: the keys of its utterances, in order, each with the path of its clean audio ("" if it has none).
        swept: the names in `params` that were given as a list.
        traits: what the self-checks and the report need to know of its attack and defense.
    """

    model: str
    task: str
    attack: str
    defense: str
    mode: str
    params: dict[str, Any]
    key: str
    items: Mapping[str, str]
    swept: Sequence[str] = ()
    traits: dict[str, Any] = field(default_factory=dict)

    @property
    def table(self) -> str:
        return f"cells/{self.key}"

    def label(self, kind: str) -> str:
        """The name of its "model", "attack" or "defense", with the values that a sweep gave it."""
        values = [f"{n.rsplit('.', 1)[1]}={self.params[n]}" for n in self.swept if n.startswith(f"{kind}.")]
        return " ".join([getattr(self, kind), *values])

    @property
    def name(self) -> str:
        return " | ".join([self.label("model"), self.task, self.label("attack"), self.label("defense"), self.mode])

    @property
    def columns(self) -> Record:
        """The columns that both tables begin with."""
        names = {name: getattr(self, name) for name in ("model", "task", "attack", "defense", "mode")}
        return {**names, "params": json.dumps(self.params, ensure_ascii=False)}


class Store:
    def __init__(self, out: Path) -> None:
        """Opening writes nothing."""
        self.out, self._root = out, out / "store"
        self._tables: dict[str, tuple[set[str], dict[str, Record]]] = {}
        if (marker := self._root / "format.json").exists():
            found = _read(marker)["format"]
            require(
                found <= FORMAT,
                f"{out} has store format {found}, but this release reads up to {FORMAT}. Upgrade asr-sr-bench.",
            )

    def put(self, table: str, records: Mapping[str, Record]) -> None:
        """Add records, by item. Either all of them are stored or none."""
        if records:
            path = self._root / table / f"{uuid.uuid4().hex}.json"
            write_text(path, json.dumps(records, allow_nan=False))
            if table in self._tables:
                self._take(table, path)

    def get(self, table: str) -> dict[str, Record]:
        """One record an item, those of other processes included. A result takes the place of an `error`."""
        read, records = self._tables.setdefault(table, (set(), {}))
        for path in sorted(path for path in (self._root / table).glob("[!.]*.json") if path.name not in read):
            self._take(table, path)
        return records

    def known(self, table: str) -> dict[str, Record]:
        """As `get`, without looking again for what other processes have added, which takes longer as a table grows."""
        return self._tables[table][1] if table in self._tables else self.get(table)

    def _take(self, table: str, path: Path) -> None:
        read, records = self._tables[table]
        for item, record in _read(path).items():
            if item not in records or "error" in records[item]:
                records[item] = record
        read.add(path.name)

    def forget(self, table: str) -> None:
        """Free the memory that `get` holds for a table."""
        self._tables.pop(table, None)

    def pending(self, cell: Cell) -> set[str]:
        """The items that have no result yet. Errors are tried again."""
        records = self.get(cell.table)
        return {item for item in cell.items if item not in records or "error" in records[item]}

    def records(self, cell: Cell) -> list[Record]:
        """The cell's records so far, in its order."""
        records = self.get(cell.table)
        return [{"source": source or None, **records[item]} for item, source in cell.items.items() if item in records]

    def write_grid(self, cells: Sequence[Cell]) -> None:
        write_text(self._root / "format.json", json.dumps({"format": FORMAT}))
        names = {
            identity: digest(list(items.items())) for identity, items in {id(c.items): c.items for c in cells}.items()
        }
        entries = [{f.name: getattr(c, f.name) for f in fields(c)} | {"items": names[id(c.items)]} for c in cells]
        items = {names[id(cell.items)]: cell.items for cell in cells}
        write_text(self._root / "grid.json", json.dumps({"cells": entries, "items": items}))

    def read_grid(self) -> list[Cell]:
        require((self._root / "grid.json").exists(), f"{self.out} is not the output folder of a bench.py run.")
        grid = _read(self._root / "grid.json")
        return [Cell(**{**entry, "items": grid["items"][entry["items"]]}) for entry in grid["cells"]]


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise UserError(f"{path} is damaged. Delete it and run the command again to redo its part.") from None
