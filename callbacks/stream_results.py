"""Streaming finished cells, and then the findings and the report, to Weights & Biases."""

import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.callbacks.wandb_logger import SafeWandbLogger
from asr_sr_bench.results.arrivals import Arrivals
from asr_sr_bench.results.card import Card, make_card
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.run import Run

if TYPE_CHECKING:
    from asr_sr_bench.report.content import Report

_POLL_SECONDS = 1.0
_POLL_SHARE = 0.02  # of the run's time at most, however large the store grows


class StreamResults(Callback):
    """Rank 0 logs each cell once it has finished. The views are imported late, since a run without W&B needs none."""

    def __init__(self, logger: SafeWandbLogger | None, arrivals: Arrivals) -> None:
        self._logger, self._arrivals = logger, arrivals
        self._next_poll = 0.0

    def watch(self, cells: Sequence[Cell]) -> None:
        self._arrivals.watch(cells)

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
        if self._logger is not None and (started := time.monotonic()) >= self._next_poll:
            finished = self._arrivals.take()
            pause = max(_POLL_SECONDS, (time.monotonic() - started) / _POLL_SHARE)
            self._log_cells(self._logger, finished)
            self._next_poll = time.monotonic() + pause

    @rank_zero_only
    def finish(self, run: Run, report: "Report | None" = None, card: Card | None = None) -> None:
        """Log the cells that are left, the findings, the whole table with its flags, and any report and card."""
        if self._logger is None:
            return
        self._log_cells(self._logger, self._arrivals.take(unfinished_too=True))
        if self._logger.broken:
            return
        with self._logger.guard(), TemporaryDirectory() as folder:
            from asr_sr_bench.report import dashboard
            from asr_sr_bench.report.card_files import write_card

            if self._logger.anonymiser:
                run = self._logger.anonymiser.run(run, Path(folder))
                report = report and dashboard.anonymous_report(run, report)
                if card:
                    write_card(card := make_card(run), run.out)
            self._logger.log_metrics(dashboard.run_entries(run))
            if report:
                self._logger.log_metrics(dashboard.report_entries(report))
            if card:
                self._logger.log_metrics(dashboard.card_entries(card, run.out))

    def _log_cells(self, logger: SafeWandbLogger, cells: Sequence[Cell]) -> None:
        for cell in cells:
            if not logger.broken:
                with logger.guard():
                    from asr_sr_bench.report.dashboard import cell_entries

                    logger.log_metrics(cell_entries(self._arrivals.read(cell, logger.anonymiser)))
