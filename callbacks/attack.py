"""Attacking at test time."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities import rank_zero_warn

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.callbacks.defenses import require_only_one, system_module
from asr_sr_bench.common.records import Record
from asr_sr_bench.errors import require
from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.pipeline.probing import Part, is_users_own, probe
from asr_sr_bench.pipeline.scenario import Examples, Mode, Scenario, refusal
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
        task.check_aim(module.model, self.scenario.aim)
        module.scenario, self.records = self.scenario, []

    def on_test_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Examples, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        """As before a grid: probe the user's own parts, and refuse an attack that cannot run on what it sees."""
        if batch_idx:
            return
        module, scenario = system_module(pl_module), self.scenario
        parts: list[Part] = [module.model, *module.system.defenses]
        for part in parts:
            if is_users_own(part) and part not in module.quirks:
                findings = probe(part, module.model, list(batch.audio.chunks(1)))
                module.quirks[part] = findings.quirks
                for note in findings.notes:
                    rank_zero_warn(f"{type(part).__name__} {note}.")
        seen, has_margin = scenario.attacked(module.system), module.task_for(module.system).has_margin
        reason = refusal(scenario.attack, seen, has_margin, scenario.aim.targeted, scenario.max_queries)
        require(reason is None, f"{type(scenario.attack).__name__} cannot run here: {reason}.")

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        self.records += outputs["records"]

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
