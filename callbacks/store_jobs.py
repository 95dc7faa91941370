"""Storing each job's records as it ends."""

from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from asr_sr_bench.results.store import Store


class StoreJobs(Callback):
    def __init__(self, store: Store) -> None:
        self._store = store

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        self._store.put_all(outputs["tables"])
