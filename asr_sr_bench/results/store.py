"""The record of truth: plain JSON files, each written once, whole, by one writer.

    store/format.json            the format's version
    store/grid.json              the cells of the latest command, which the exports show, and those it left out
    store/<table>/<part>.json    records by item; a table is "cells/<key>", "crafts/<key>" or the like

A key is a digest of all that can change a result, so a record is never stale, only unused. Nothing is locked or
appended to, which makes the store safe for several ranks and on a network file system.

A part's name begins with "t" and its time, and an item's latest result counts. Format 1 named parts at random; its
records are read as they are, and `errata.py` knows which of them are wrong. Since format 3, a transcript's record names
the version of the rules that scored it. One of another version is scored again as it is read, by `rescoring.py`.
"""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.metrics.text import SCORING
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.errata import erratum
from asr_sr_bench.results.key_terms import key_term_columns
from asr_sr_bench.results.rescoring import rescored
from asr_sr_bench.tasks.catalog import TASKS
from asr_sr_bench.tasks.description import TaskDescription

Entry = dict[str, Any]
Tables = dict[str, dict[str, Any]]
"""Entries by table and item."""

FORMAT = 3
LISTS = "lists"
"""The table of the figures of whole trial lists."""
_TIMED = "t"
_SCORED = {"prediction", "facts"}
"""An entry with one of these is a verdict or an attack's audio, and either can depend on the rules of scoring."""
_IN_THE_STORE_ALONE = ("scoring", "transcripts", "latency", "audio_seconds", "timed_on")
_WRITTEN_ONCE = ("items", "about", "key_terms")
"""The parts of a cell that grid.json holds once for all the cells that have them."""


@dataclass
class _Table:
    """What has been read of one table.

    Attributes:
        parts: the names of the files that have been read.
        ranks: of each item's record, which only one of a higher rank replaces.
        rescored: today's version of the records that other rules scored.
    """

    records: dict[str, Entry] = field(default_factory=dict)
    parts: set[str] = field(default_factory=set)
    ranks: dict[str, tuple[bool, bool, str]] = field(default_factory=dict)
    rescored: dict[str, Record] = field(default_factory=dict)

    def take(self, path: Path) -> None:
        for item, record in _read(path).items():
            rank = (path.name.startswith(_TIMED), "error" not in record, path.name)
            if item not in self.ranks or rank > self.ranks[item]:
                self.records[item], self.ranks[item] = record, rank
                self.rescored.pop(item, None)
        self.parts.add(path.name)


class Store:
    """The records in one run folder. Opening it writes nothing."""

    def __init__(self, out: Path) -> None:
        self.out, self._root = out, out / "store"
        self._tables: dict[str, _Table] = {}
        if (marker := self._root / "format.json").exists():
            found = _read(marker)["format"]
            require(
                found <= FORMAT,
                f"{out} has store format {found}, but this release reads up to {FORMAT}. Upgrade asr-sr-bench.",
            )

    def put(self, table: str, records: Mapping[str, Any]) -> None:
        """Add records, by item. Either all of them are stored or none."""
        if records:
            path = self._root / table / f"{_TIMED}{time.time_ns():020d}-{uuid.uuid4().hex[:12]}.json"
            errors = {item: r | {"error": masked(r["error"])} for item, r in records.items() if "error" in r}
            scored = {item: r | {"scoring": SCORING} for item, r in records.items() if _SCORED & r.keys()}
            write_text(path, json.dumps({**records, **scored, **errors}, allow_nan=False))
            if table in self._tables:
                self._tables[table].take(path)

    def put_all(self, tables: Tables) -> None:
        for table, records in tables.items():
            self.put(table, records)

    def get(self, table: str) -> dict[str, Entry]:
        """One record an item, those of other processes included. A result takes the place of an `error`."""
        known = self._tables.setdefault(table, _Table())
        for path in sorted(path for path in (self._root / table).glob("[!.]*.json") if path.name not in known.parts):
            known.take(path)
        return known.records

    def known(self, table: str) -> dict[str, Entry]:
        """As `get`, without looking again for what other processes have added, which takes longer as a table grows."""
        return self._tables[table].records if table in self._tables else self.get(table)

    def forget(self, table: str) -> None:
        """Free the memory that `get` holds for a table."""
        self._tables.pop(table, None)

    def predates_scoring(self, table: str, item: str) -> bool:
        """Whether the item has a verdict or an attack's audio that was stored under other rules of scoring."""
        return item in self.known(table) and self.known(table)[item].get("scoring") != SCORING

    def outdated(self, cell: Cell) -> dict[str, str]:
        """The items whose stored results are known to be wrong, each with the reason."""
        records = self.known(cell.table)
        reasons = {item: self._current(cell, item).get("outdated") for item in cell.items if item in records}
        return {item: reason for item, reason in reasons.items() if reason}

    def _current(self, cell: Cell, item: str) -> Record:
        """An item's record with today's scores. One that is known to be wrong has the reason as `outdated`."""
        table = self._tables[cell.table]
        record = as_record(table.records[item])
        rescorable = cell.declared.transcribes and cell.task in TASKS  # a user's own task is not there to ask
        if rescorable and "prediction" in record and self.predates_scoring(cell.table, item):
            if item not in table.rescored:
                table.rescored[item] = rescored(cell, record)
            record = table.rescored[item]
        in_format_1 = not table.ranks[item][0]
        if in_format_1 and (reason := erratum(cell, record)):
            return record | {"outdated": reason}
        return record

    def pending(self, cell: Cell) -> set[str]:
        """The items that have no result yet, a wrong one, or one that lacks its PESQ. Errors are tried again."""
        records = self.get(cell.table)
        missing = {item for item in cell.items if item not in records or "error" in records[item]}
        comparable = [item for item in cell.perceptual_sample - missing if "snr_db" in records[item]]
        unheard = {item for item in comparable if "pesq" not in records[item]}
        return missing | unheard | self.outdated(cell).keys()

    def lost_audio(self, cell: Cell) -> set[str]:
        """The items whose clip is gone from a folder that is still there. A folder may be deleted to save room."""
        records = self.known(cell.table)
        paths = {item: self.out / records[item]["audio"] for item in cell.items if records.get(item, {}).get("audio")}
        return {item for item, path in paths.items() if not path.exists() and path.parent.exists()}

    def records(self, cell: Cell) -> list[Record]:
        """The cell's records so far, in its order. One that is known to be wrong has the reason as `outdated`."""
        stored = self.get(cell.table)
        records = []
        for item, path in cell.items.items():
            if item in stored:
                record = self._current(cell, item)
                columns = {"source": path or None, **record, **key_term_columns(cell, record), **cell.columns_of(item)}
                hidden: tuple[str, ...] = _IN_THE_STORE_ALONE
                if cell.perceptual_sample and item not in cell.perceptual_sample:
                    hidden += ("pesq", "stoi")  # which an earlier command with another sample may have taken
                records.append(as_record({name: columns[name] for name in columns if name not in hidden}))
        return records

    def write_grid(self, cells: Sequence[Cell], left_out: Sequence[str] = ()) -> None:
        write_text(self._root / "format.json", json.dumps({"format": FORMAT}))
        entries = [{each.name: getattr(cell, each.name) for each in fields(cell)} for cell in cells]
        grid: Entry = {"cells": entries}
        for part in _WRITTEN_ONCE:
            distinct = {id(entry[part]): entry[part] for entry in entries}
            names = {identity: _name_of(value) for identity, value in distinct.items()}
            grid[part] = {names[identity]: value for identity, value in distinct.items()}
            for entry in entries:
                entry[part] = names[id(entry[part])]
        write_text(self._root / "grid.json", json.dumps(grid | {"left_out": list(left_out)}, default=_without_code))

    def last_grid(self) -> list[Cell]:
        return self.read_grid() if (self._root / "grid.json").exists() else []

    def read_grid(self) -> list[Cell]:
        require((self._root / "grid.json").exists(), f"{self.out} is not the output folder of a bench.py run.")
        grid = _read(self._root / "grid.json")
        shared = [part for part in _WRITTEN_ONCE if part in grid]
        return [_cell(entry | {part: grid[part][entry[part]] for part in shared}) for entry in grid["cells"]]

    def left_out(self) -> list[str]:
        """What the latest command could not run, each with its reason."""
        return _read(self._root / "grid.json").get("left_out", [])


def _name_of(part: Mapping[str, Any] | Sequence[str]) -> str:
    """A digest in which the order counts."""
    return digest(list(part.items() if isinstance(part, Mapping) else part))


def _without_code(part: Any) -> Entry:
    """The fields of a cell's traits, task or measure."""
    return {each.name: getattr(part, each.name) for each in fields(part) if each.name != "count"}


def _cell(entry: Entry) -> Cell:
    parts: Entry = {"traits": Traits(**entry["traits"]), "key_terms": tuple(entry.get("key_terms", ()))}
    if entry.get("described"):
        parts["described"] = TaskDescription.from_data(entry["described"])
    return Cell(**entry | parts)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise UserError(f"{path} is damaged. Delete it and run the command again to redo its part.") from None
