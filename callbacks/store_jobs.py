"""Storing each job's records as it ends."""

import time
from collections import deque
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from asr_sr_bench.lightning_modules.jobs import Output
from asr_sr_bench.results.store import Store

_MOST_AT_RISK = 10.0  # seconds of finished work that a kill may cost


class StoreJobs(Callback):
    """A short job is held until its PESQ and STOI are in, so that workers take them while the next attack runs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: deque[tuple[float, Output]] = deque()
        self._started = 0.0

    def on_test_batch_start(self, *_: Any, **__: Any) -> None:
        self._started = time.monotonic()

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        self._held.append((self._started, outputs["output"]))
        while self._held:
            started, oldest = self._held[0]
            if not oldest.done() and time.monotonic() - started < _MOST_AT_RISK:
                break
            self._held.popleft()
            self._store.put_all(oldest.completed())

    def flush(self, *_: Any, **__: Any) -> None:
        while self._held:
            oldest = self._held.popleft()[1]
            self._store.put_all(oldest.completed())

    on_test_epoch_end = on_exception = flush
