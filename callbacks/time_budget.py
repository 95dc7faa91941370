"""Fitting a training into a given time."""

from time import monotonic
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer


class TimeBudget(Callback):
    """Skips ahead in the rate's schedule when the fit is behind the clock, so that it ends in time, at a low rate.

    Lightning's `max_time` would cut the schedule off, perhaps at its peak. The first rank's clock counts, and a resumed
    fit has only the time that was left. For example, `Trainer(callbacks=[TimeBudget(600)], max_epochs=100)`.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.spent, self.skipped = 0.0, 0
        self._started = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started = monotonic() - self.spent

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        self.spent = monotonic() - self._started
        steps = int(trainer.estimated_stepping_batches)
        due = trainer.strategy.broadcast(int(steps * self.spent / self.seconds))
        self.skipped = max(self.skipped, due - trainer.global_step)
        reached = trainer.global_step + self.skipped
        for config in trainer.lr_scheduler_configs:
            config.scheduler.last_epoch = min(reached, steps - 1)
        if reached >= steps:
            trainer.should_stop = True

    def state_dict(self) -> dict[str, Any]:
        return {"spent": self.spent, "skipped": self.skipped}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.spent, self.skipped = state_dict["spent"], state_dict["skipped"]
