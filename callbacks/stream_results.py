"""Streaming finished cells to Weights & Biases."""

import time
from collections.abc import Sequence
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.callbacks.wandb_logger import SafeWandbLogger
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.store import Cell, Record, Store
from asr_sr_bench.results.summary import CellResult, summarise

_POLL_SECONDS = 1.0
_SAMPLE_CLIPS = 2


class StreamResults(Callback):
    """Rank 0 logs each cell once the store has all of it, whichever ranks did the work."""

    def __init__(self, logger: SafeWandbLogger | None, store: Store, cells: Sequence[Cell]) -> None:
        self._logger, self._store, self._waiting = logger, store, list(cells)
        self._polled = 0.0

    @rank_zero_only
    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._logger is not None and time.monotonic() - self._polled >= _POLL_SECONDS:
            for cell in [cell for cell in self._waiting if not self._store.pending(cell)]:
                self._log_cell(self._logger, summarise(cell, self._store.records(cell)))
                self._waiting.remove(cell)
            self._polled = time.monotonic()

    @rank_zero_only
    def finish(self, run: Run) -> None:
        """Log the cells that are left, and the whole table with its flags."""
        if self._logger is None:
            return
        for cell in self._waiting:
            self._log_cell(self._logger, summarise(cell, self._store.records(cell)))
        self._waiting = []
        if not self._logger.broken:
            with self._logger.guard():
                self._logger.log_metrics({"results": _table([result.row for result in run.results])})

    def _log_cell(self, logger: SafeWandbLogger, result: CellResult) -> None:
        if logger.broken:
            return
        with logger.guard():
            import wandb

            entries = {**result.row, "name": result.cell.name, "utterances": _table(result.records)}
            if clips := [record for record in result.records if record.get("audio")][:_SAMPLE_CLIPS]:
                entries["audio"] = [
                    wandb.Audio(str(path), caption=f"{result.cell.name}: {record['id']}")
                    for record in clips
                    if (path := self._store.out / record["audio"]).exists()
                ]
            logger.log_metrics({f"cell/{name}": value for name, value in entries.items() if value is not None})


def _table(rows: Sequence[Record]) -> Any:
    import wandb

    columns = list(dict.fromkeys(name for row in rows for name in row))
    return wandb.Table(columns, [[row.get(name) for name in columns] for row in rows], allow_mixed_types=True)
