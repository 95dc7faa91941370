"""Attacking at test time."""

from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.callbacks.defenses import system_module
from asr_sr_bench.errors import require
from asr_sr_bench.evaluation import Record, Trial, refusal
from asr_sr_bench.metrics.records import record_metrics
from asr_sr_bench.tasks.base import Aim


class AttackAtTest(Callback):
    """Has every test batch attacked, and logs the metrics that `trainer.test` returns.

    Attributes:
        records: one for each utterance that this rank tested, with the columns of utterances.csv.
    """

    def __init__(
        self, attack: Attack, adaptive: bool = True, aim: Aim | None = None, max_queries: int | None = None
    ) -> None:
        self.trial = Trial(attack, adaptive, aim or Aim(), max_queries)
        self.records: list[Record] = []

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = system_module(pl_module)
        has_margin = module.task_for(module.system).has_margin
        reason = refusal(self.trial.attack, module.system, has_margin, self.trial.aim.targeted)
        require(reason is None, f"{type(self.trial.attack).__name__} cannot run here: {reason}.")
        module.trial, self.records = self.trial, []

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self.records += outputs["outcome"].records

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = record_metrics().to(pl_module.device)
        metrics.update(self.records)
        pl_module.log_dict({name: value for name, value in metrics.compute().items() if not value.isnan()})
        system_module(pl_module).trial = Trial()
