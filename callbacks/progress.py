"""How far a study or a training has come, and the time that is left."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar

from asr_sr_bench.callbacks.time_budget import TimeBudget
from asr_sr_bench.lightning_modules.jobs import Job, JobModule
from asr_sr_bench.lightning_modules.work import duration

_LINE_EVERY = 60.0  # seconds
_WIDTH = 79


class TimeLeft(ProgressBar):
    """One line that a terminal redraws. A log gets a new one each minute. It lasts over all of a study's rounds.

    Args:
        cost: of a job, in any unit.
        total: of all jobs on all ranks. Without it, each round is counted by itself.
    """

    def __init__(self, cost: Callable[[Job], float] = lambda job: 1.0, total: float | None = None) -> None:
        super().__init__()
        self._cost, self._known_total = cost, total
        self._total = self._done = self._started = self._last_line = 0.0

    def disable(self) -> None:
        """Only the first rank writes."""

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, JobModule)
        self._jobs = pl_module.jobs
        if self._known_total is None:
            self._total, self._done, self._started = sum(map(self._cost, self._jobs)), 0.0, time.monotonic()
        elif not self._started:
            self._total, self._started = self._known_total / trainer.world_size, time.monotonic()
        self._last_line = self._last_line or self._started

    def on_test_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        now, job = time.monotonic(), self._jobs[batch_idx]
        share = min(self._done / (self._total or 1), 0.99)
        left = f", {duration((now - self._started) * (1 - share) / share)} left" if share else ""
        line = f"{share:.0%} done{left}: {job.title}"
        self._done += self._cost(job)
        if not trainer.is_global_zero:
            return
        if sys.stdout.isatty():
            print(line[:_WIDTH].ljust(_WIDTH), end="\r", flush=True)
        elif now - self._last_line >= _LINE_EVERY:
            print(line, flush=True)
            self._last_line = now

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and sys.stdout.isatty():
            print(" " * _WIDTH, end="\r", flush=True)


class EpochLines(ProgressBar):
    """For a log, which would keep every redrawn bar: a line for the first and the last epoch, and one a minute."""

    def __init__(self, budget: TimeBudget | None = None) -> None:
        super().__init__()
        self._budget = budget
        self._epoch_started, self._last_line = 0.0, -math.inf

    def disable(self) -> None:
        """Only the first rank writes."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._epoch_started = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert trainer.max_epochs is not None
        now, epoch = time.monotonic(), trainer.current_epoch + 1
        seconds_left = (now - self._epoch_started) * (trainer.max_epochs - epoch)
        if self._budget:
            seconds_left = min(seconds_left, self._budget.seconds - self._budget.spent)
        is_last = seconds_left <= 0
        if trainer.is_global_zero and (is_last or now - self._last_line >= _LINE_EVERY):
            figures = self.get_metrics(trainer, pl_module).items()
            named = ", ".join(f"{name} {value:.3g}" for name, value in figures if isinstance(value, float))
            left = "" if is_last else f", up to {duration(seconds_left)} left"
            print(f"Epoch {epoch} of {trainer.max_epochs}{left}: {named}", flush=True)
            self._last_line = now
