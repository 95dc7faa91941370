"""What speaker models and recognisers share as LightningModules: being attacked and judged in `test_step`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from pytorch_lightning import LightningModule
from torch import nn

from asr_sr_bench import evaluation
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import require
from asr_sr_bench.evaluation import Adversarial, Baseline, Examples, Record, Trial
from asr_sr_bench.models.base import Model
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Task


@dataclass
class Outcome:
    """What `test_step` returns: a record an utterance and the audio behind them, or why there are none."""

    records: list[Record] = field(default_factory=list)
    crafted: dict[str, Adversarial] = field(default_factory=dict)
    failure: Exception | None = None


class SystemModule(LightningModule):
    """Callbacks install what the step uses.

    Attributes:
        own: the defenses that are part of the model.
        added: the defenses under test; several chains are averaged.
        trial: the attack and its terms.
        ready: audio that was crafted earlier for the next step's utterances, and need not be crafted again.
        keep_going: return a step's exception in its outcome, so that a grid's other cells can finish.
    """

    def __init__(self, model: Model, defenses: Sequence[Defense] = ()) -> None:
        super().__init__()
        self.model = model
        self.own = nn.ModuleList(defenses)
        self.added: tuple[tuple[Defense, ...], ...] = ((),)
        self.trial = Trial()
        self.ready: dict[str, Adversarial] = {}
        self.keep_going = False
        self.allow_zero_length_dataloader_with_multiple_devices = True
        self._baselines: dict[object, dict[str, Baseline]] = {}

    @property
    def system(self) -> System:
        return System(self.model, tuple(layer for layer in self.own if isinstance(layer, Defense)), self.added)

    def task_for(self, system: System) -> Task:
        """The task of this model under some defenses; each defended system may have its own threshold."""
        raise NotImplementedError

    def on_test_start(self) -> None:
        require(
            not torch.is_inference_mode_enabled(),
            "Attacks need gradients: build the Trainer with inference_mode=False.",
        )
        self._baselines.clear()

    def test_step(self, examples: Examples, batch_idx: int) -> dict[str, Outcome]:
        try:
            return {"outcome": self._evaluate(examples)}
        except Exception as error:
            if not self.keep_going or isinstance(error, OSError):
                raise
            return {"outcome": Outcome(failure=error)}

    def _evaluate(self, examples: Examples) -> Outcome:
        system, trial, crafted = self.system, self.trial, dict(self.ready)
        clean = self._clean(system, examples)
        if unattacked := examples.without(crafted):
            attacked = system if trial.adaptive else system.bare
            crafted |= evaluation.craft(attacked, self.task_for(attacked), unattacked, trial)
        records = evaluation.score(system, self.task_for(system), examples.utterances, clean, crafted, trial)
        return Outcome(records, crafted)

    def _clean(self, system: System, examples: Examples) -> dict[str, Baseline]:
        """Computed once for each system and utterance, however many attacks follow."""
        known = self._baselines.setdefault(system.added, {})
        if unjudged := examples.without(known):
            bare = self._clean(system.bare, unjudged) if any(system.added) else None
            known |= evaluation.baselines(system, self.task_for(system), unjudged, self.trial, bare)
        return known
