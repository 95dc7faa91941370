"""What speaker models and recognisers share as LightningModules: being attacked and judged in `test_step`."""

from collections.abc import Collection, Container, Mapping, Sequence
from typing import NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import Model
from asr_sr_bench.pipeline import crafting, evaluation
from asr_sr_bench.pipeline.crafting import Adversarial
from asr_sr_bench.pipeline.evaluation import Baseline
from asr_sr_bench.pipeline.refusals import Alarms
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.pipeline.voting import Certificate, Certifying, certify
from asr_sr_bench.system import Quirks, System
from asr_sr_bench.tasks.base import Task


class Shared(NamedTuple):
    """One system's verdicts on clean audio, which the modules of several tests find together.

    Attributes:
        expected: the ids that an earlier test will have judged by the time that this one starts.
    """

    baselines: dict[str, Baseline]
    expected: Collection[str] = ()


class SystemModule(LightningModule):
    """A model with its task. A callback, or a grid's job, installs the defenses and the scenario that `evaluate` uses.

    Example:
        trainer.test(SystemModule(model, task=MyTask(model)), data)

    Attributes:
        own: the defenses that are part of the model.
        added: the defenses under test; several chains are averaged.
        scenario: the attack and its terms.
        quirks: of each of the user's own parts that has been probed.
        alarms: has the clean audio on which detectors among the defenses get their thresholds.
        shared: by the added defenses, the clean verdicts that outlast a test. The weights must then not change.
    """

    def __init__(self, model: Model, defenses: Sequence[Defense] = (), task: Task | None = None) -> None:
        super().__init__()
        self.model, self._task = model, task
        self.own = nn.ModuleList(defenses)
        self.added: tuple[tuple[Defense, ...], ...] = ((),)
        self.scenario = Scenario()
        self.quirks: dict[nn.Module, Quirks] = {}
        self.alarms = Alarms()
        self.allow_zero_length_dataloader_with_multiple_devices = True
        self.shared: dict[object, Shared] = {}
        self._baselines: dict[object, dict[str, Baseline]] = {}
        self._certificates: dict[object, Certificate] = {}

    @property
    def system(self) -> System:
        own = tuple(layer for layer in self.own if isinstance(layer, Defense))
        return System(self.model, own, self.added, quirks=self.quirks)

    def install(self, chains: tuple[tuple[Defense, ...], ...]) -> None:
        """Make these the defenses under test, on this module's device."""
        self.added = chains
        for chain in chains:
            for defense in chain:
                defense.to(self.device)

    def armed(self, system: System) -> System:
        """The system with thresholds for its detectors, as it is attacked and judged."""
        return self.alarms.armed(system, self.device)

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
        self._baselines = {added: shared.baselines for added, shared in self.shared.items()}
        self._certificates.clear()
        self.alarms.known.clear()

    def test_step(self, examples: Examples, batch_idx: int) -> dict[str, list[Record]]:
        outcomes = self.evaluate(examples, ready={})
        for record, crafted in outcomes:
            if crafted.listening:
                crafted.listening.fill(record)
        return {"records": [record for record, _ in outcomes]}

    def evaluate(
        self, examples: Examples, ready: Mapping[str, Adversarial], sample: Container[str] | None = None
    ) -> list[tuple[Record, Adversarial]]:
        """Attack the utterances that have no audio `ready`, and judge all, under the installed scenario and defenses.

        Each utterance gets its record and the audio behind that. PESQ and STOI may still be under way. They are taken
        for the ids in `sample`, or for all if it is None.
        """
        system, scenario, task = self.armed(self.system), self.scenario, self.task_for(self.system)
        clean, crafted = self._clean(system, examples), dict(ready)
        lacking = examples.without(crafted)
        if lacking and scenario.exposes:
            crafted |= crafting.unattacked(system, task, lacking, scenario)
        elif lacking:
            owners = scenario.crafted_on or [self]
            first, *allies = [scenario.seen_of(owner, lacking.audio) for owner in owners]
            crafted |= crafting.craft(*first, lacking, scenario, allies, self._answers(first[0]))
        for name, waveform in zip(examples.audio.ids, examples.audio.rows(), strict=True):
            if scenario.attacks and (sample is None or name in sample):
                crafted[name] = crafting.listened(waveform, crafted[name])
        records = evaluation.score(system, task, examples, clean, crafted, scenario)
        for record, clip in zip(records, examples.audio.chunks(1), strict=True):
            if scenario.certifying and "error" not in record:
                record |= self._proof(clip.reseeded(scenario.aim.seed, "certify"), record["label"], scenario.certifying)
        return [(record, crafted[record["id"]]) for record in records]

    def _answers(self, seen: System) -> dict[str, str]:
        """By id, what an attacked system is already known to answer on the clean audio."""
        if self.scenario.crafted_on or seen.digital.randomized:
            return {}
        known = self._baselines.get(seen.added, {}).items()
        return {name: own.decisions[0].answer for name, own in known if isinstance(own.decisions, list)}

    def _proof(self, clip: Batch, label: str, terms: Certifying) -> Record:
        """The columns of a clip's certificate. Budgets that call for the same draws share it."""
        system, budget = self.system, self.scenario.attack.budget
        needed = terms.needed_radius(clip, budget)
        key = system.added, clip.ids, clip.seeds, terms.schedule_for(system, clip, budget)
        if key not in self._certificates:
            self._certificates[key] = certify(system, self.task_for(system), clip, terms, budget)
        return self._certificates[key].facts(clip, label, needed)

    def _clean(self, system: System, examples: Examples) -> dict[str, Baseline]:
        """Computed once for each system and utterance, however many attacks follow."""
        known = self._baselines.setdefault(system.added, {})
        unjudged = examples.without(known)
        if unjudged:
            bare = self._clean(system.bare, unjudged) if any(system.added) else None
            known |= evaluation.baselines(system, self.task_for(system.unarmed), unjudged, self.scenario, bare)
        return known
