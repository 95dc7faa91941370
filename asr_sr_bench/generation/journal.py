"""What a search has learnt so far, kept in the store. A search is deterministic, so it resumes by replaying this."""

import time
from collections.abc import Callable
from typing import Any

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.store import Store

_FLUSH_SECONDS = 20.0


class Journal:
    """The results of a search's work, by key."""

    def __init__(self, store: Store | None = None, table: str = "") -> None:
        """Without a store, the results last only as long as the journal."""
        self._store, self._table = store, table
        self._earlier = dict(store.get(table)) if store else {}
        self._known: dict[str, Any] = {}
        self._unwritten: dict[str, Row] = {}
        self._started = self._flushed = time.monotonic()
        self._replayed = 0.0

    @property
    def seconds(self) -> float:
        """The time so far, with replayed work charged at what it first took."""
        return time.monotonic() - self._started + self._replayed

    def __contains__(self, key: str) -> bool:
        """Whether this search has recalled `key` already."""
        return key in self._known

    def recall(self, key: str, work: Callable[[], Any]) -> Any:
        """The JSON-like result of `work`, which runs only if no earlier search left one. Exceptions are not kept."""
        if key in self._known:
            return self._known[key]
        if (entry := self._earlier.pop(key, None)) is not None:
            self._replayed += entry["seconds"]
        else:
            started = time.monotonic()
            entry = self._unwritten[key] = {"value": work(), "seconds": round(time.monotonic() - started, 4)}
            if time.monotonic() - self._flushed >= _FLUSH_SECONDS:
                self.flush()
        self._known[key] = entry["value"]
        return entry["value"]

    def flush(self) -> None:
        if self._store:
            self._store.put(self._table, self._unwritten)
            self._store.forget(self._table)
        self._unwritten, self._flushed = {}, time.monotonic()
