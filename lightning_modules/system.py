"""What speaker models and recognisers share as LightningModules: being attacked and judged in `test_step`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities import rank_zero_warn
from torch import nn

from asr_sr_bench.attacks.budget import Budget
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import Model
from asr_sr_bench.pipeline import crafting, evaluation
from asr_sr_bench.pipeline.crafting import Adversarial
from asr_sr_bench.pipeline.evaluation import Baseline
from asr_sr_bench.pipeline.probing import Part, is_users_own, probe
from asr_sr_bench.pipeline.scenario import Examples, Scenario, refusal
from asr_sr_bench.pipeline.voting import Certificate, Certifying, certify
from asr_sr_bench.system import Quirks, System
from asr_sr_bench.tasks.base import Task


@dataclass
class Outcome:
    """What `test_step` returns. Each utterance has a record and the audio behind it."""

    records: list[Record] = field(default_factory=list)
    crafted: dict[str, Adversarial] = field(default_factory=dict)

    def completed(self) -> "Outcome":
        """Wait for PESQ and STOI."""
        for record in self.records:
            if listening := (crafted := self.crafted[record["id"]]).listening:
                listening.fill(record)
                listening.fill(crafted.facts)
        return self


class SystemModule(LightningModule):
    """A model with its task. Callbacks install what the step uses.

    Example:
        trainer.test(SystemModule(model, task=MyTask(model)), data)

    Attributes:
        own: the defenses that are part of the model.
        added: the defenses under test; several chains are averaged.
        scenario: the attack and its terms.
        quirks: of each of the user's own parts that has been probed.
    """

    def __init__(self, model: Model, defenses: Sequence[Defense] = (), task: Task | None = None) -> None:
        super().__init__()
        self.model, self._task = model, task
        self.own = nn.ModuleList(defenses)
        self.added: tuple[tuple[Defense, ...], ...] = ((),)
        self.scenario = Scenario()
        self.quirks: dict[nn.Module, Quirks] = {}
        self.allow_zero_length_dataloader_with_multiple_devices = True
        self._baselines: dict[object, dict[str, Baseline]] = {}
        self._certificates: dict[object, Certificate] = {}

    @property
    def system(self) -> System:
        own = tuple(layer for layer in self.own if isinstance(layer, Defense))
        return System(self.model, own, self.added, quirks=self.quirks)

    def task_for(self, system: System) -> Task:
        """The task of this model under some defenses; each defended system may have its own threshold."""
        if self._task is None:
            raise UserError("This module has no task to be tested on. Give it one: SystemModule(model, task=...).")
        return self._task

    def setup(self, stage: str) -> None:
        require(
            self.trainer.strategy.root_device.type != "mps",
            'Scores and metrics need float64, which Apple\'s GPU lacks. Build the Trainer with accelerator="cpu".',
        )

    def on_test_start(self) -> None:
        require(
            not torch.is_inference_mode_enabled(),
            "Attacks need gradients: build the Trainer with inference_mode=False.",
        )
        self._baselines.clear()
        self._certificates.clear()

    def check_parts(self, audio: Batch) -> None:
        """Probe the user's own parts that have not been probed yet, and refuse an attack that they rule out."""
        every: list[Part] = [self.model, *self.system.defenses]
        parts = [part for part in every if is_users_own(part) and part not in self.quirks]
        for part in parts:
            findings = probe(part, self.model, list(audio.chunks(1)))
            self.quirks[part] = findings.quirks
            for note in findings.notes:
                rank_zero_warn(f"{type(part).__name__} {note}.")
        if parts:
            scenario, attacked = self.scenario, self.scenario.attacked(self.system)
            has_margin = self.task_for(attacked).has_margin
            reason = refusal(scenario.attack, attacked, has_margin, scenario.aim.targeted, scenario.max_queries)
            require(reason is None, f"{type(scenario.attack).__name__} cannot run here: {reason}.")

    def test_step(self, examples: Examples, batch_idx: int) -> dict[str, Outcome]:
        self.check_parts(examples.audio)
        return {"outcome": self.evaluate(self.system, self.scenario, examples).completed()}

    def evaluate(
        self, system: System, scenario: Scenario, examples: Examples, ready: Mapping[str, Adversarial] | None = None
    ) -> Outcome:
        """Attack the utterances that have no audio `ready`, and judge all. PESQ and STOI may still be under way."""
        clean, crafted = self._clean(system, scenario, examples), dict(ready or {})
        lacking = examples.without(crafted)
        if lacking and scenario.exposes:
            crafted |= crafting.unattacked(system, self.task_for(system), lacking, scenario)
        elif lacking:
            known = [(other, other.system) for other in scenario.crafted_on] or [(self, system)]
            views = [(owner, scenario.attacked(own, lacking.audio)) for owner, own in known]
            first, *allies = [(view, owner.task_for(view.digital)) for owner, view in views]
            crafted |= crafting.craft(*first, lacking, scenario, allies)
        records = evaluation.score(system, self.task_for(system), examples, clean, crafted, scenario)
        for record, clip in zip(records, examples.audio.chunks(1), strict=True):
            if scenario.certifying and "error" not in record:
                seeded = clip.reseeded(scenario.aim.seed, "certify")
                record |= self._proof(system, seeded, record["label"], scenario.certifying, scenario.attack.budget)
        return Outcome(records, crafted)

    def _proof(self, system: System, clip: Batch, label: str, terms: Certifying, budget: Budget) -> Record:
        """The columns of a clip's certificate. Budgets that call for the same draws share them."""
        assert system.smoother is not None
        needed = terms.needed_radius(clip, budget)
        fixed = replace(terms, draws=terms.draws_for(needed, system.smoother.sigma))
        key = system.added, clip.ids, clip.seeds, fixed
        if key not in self._certificates:
            self._certificates[key] = certify(system, self.task_for(system), clip, fixed)
        return self._certificates[key].facts(clip, label, needed)

    def _clean(self, system: System, scenario: Scenario, examples: Examples) -> dict[str, Baseline]:
        """Computed once for each system and utterance, however many attacks follow."""
        known = self._baselines.setdefault(system.added, {})
        unjudged = examples.without(known)
        if unjudged:
            bare = self._clean(system.bare, scenario, unjudged) if any(system.added) else None
            known |= evaluation.baselines(system, self.task_for(system), unjudged, scenario, bare)
        return known
