"""Attacking at test time."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.callbacks.defenses import require_only_one, system_module
from asr_sr_bench.common.records import Record
from asr_sr_bench.errors import require
from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.pipeline.scenario import Mode, Scenario, refusal
from asr_sr_bench.results.metrics import cell_metrics, figures
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.checks import check_measures, check_task


class AttackAtTest(Callback):
    """Has every test batch attacked, and logs the metrics that `trainer.test` returns.

    `n` counts the utterances that were judged, and `errors` those on which the system or the attack could not run.
    Figures cover the first kind, and there are none if most utterances are of the second. They are
    those of results.csv, for the task's measures and for your own `measures`.

    Attributes:
        records: one for each utterance that this rank tested, with the columns of utterances.csv.
    """

    def __init__(
        self,
        attack: Attack,
        adaptive: bool = True,
        aim: Aim | None = None,
        max_queries: int | None = None,
        measures: Sequence[Measure] = (),
    ) -> None:
        mode: Mode = "adaptive" if adaptive else "non_adaptive"
        self.scenario = Scenario(attack, mode, aim or Aim(), max_queries, measures=tuple(measures))
        self.records: list[Record] = []

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        require_only_one(trainer, AttackAtTest, "Test each attack with a Trainer of its own.")

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = system_module(pl_module)
        task = type(module.task_for(module.system))
        check_task(task)
        check_measures(self.scenario.measures, task)
        reason = refusal(
            self.scenario.attack, module.system, task.has_margin, self.scenario.aim.targeted, self.scenario.max_queries
        )
        require(reason is None, f"{type(self.scenario.attack).__name__} cannot run here: {reason}.")
        module.scenario, self.records = self.scenario, []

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
        module = system_module(pl_module)
        module.scenario = Scenario()
        judged = [record for record in self.records if "error" not in record]
        failed = [record for record in self.records if "error" in record]
        counts = torch.tensor([len(judged), len(failed)], device=pl_module.device)
        n, errors = trainer.strategy.reduce(counts, reduce_op="sum").tolist()
        pl_module.log_dict({"n": float(n), "errors": float(errors)})
        if failed:
            outcome = "there are no figures" if mostly_errors(n, errors) else f"the figures cover the other {n}"
            warnings.warn(
                f"{errors} of {n + errors} utterances ended in an error, so {outcome}. "
                f"{failed[0]['id']}, for one: {failed[0]['error']}",
                stacklevel=1,
            )
        if not mostly_errors(n, errors):
            declared = module.task_for(module.system).declared.showing(*self.scenario.measures)
            pl_module.log_dict(figures(cell_metrics(declared.estimated).to(pl_module.device), judged))
