"""The job that fits one waveform for all utterances, before any is attacked with it."""

import time
from dataclasses import replace
from pathlib import Path

import torch

from asr_sr_bench.attacks.fitted import FitState, Fitted
from asr_sr_bench.attacks.objective import Ledger
from asr_sr_bench.common.files import atomic
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.work import searching
from asr_sr_bench.pipeline.crafting import goal_for
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.results.store import Store, Tables
from asr_sr_bench.studies.artifacts import Artifact
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.jobs.failures import describe_failure

FITS = "fits"
_SAVE_SECONDS = 20.0  # of fitting that a kill may cost


class _Progress:
    """A fit's latest state, and the file from which a later run takes it up."""

    def __init__(self, path: Path) -> None:
        self.path, self._saved = path, time.monotonic()
        self.state: FitState | None = torch.load(path, "cpu", weights_only=True) if path.exists() else None

    def keep(self, state: FitState) -> None:
        self.state = state
        if time.monotonic() - self._saved >= _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if self.state:
            with atomic(self.path) as partial, partial.open("wb") as file:
                torch.save(self.state, file)
        self._saved = time.monotonic()


class FitJob(Job):
    """Fits the waveform of one cell, and of all that share its craft key: on its target, or on its surrogates."""

    def __init__(self, store: Store, planned: GridCell) -> None:
        assert isinstance(planned.attack, Fitted)
        self.store, self.planned, self.attack, self.utterances = store, planned, planned.attack, planned.fitting
        self.artifact = Artifact(store, planned.waveform_path, FITS, lambda _: planned.craft_key)
        self.modules = [subject.fitting_module or subject.module for subject in planned.seen]
        self.added = planned.defended.system.added if planned.sees_defenses else ((),)
        scenario = replace(planned.scenario, attack=self.attack, max_queries=None)
        systems = [replace(module.system, added=self.added) for module in self.modules]
        looks = self.attack.fitting_looks / len(self.utterances)
        self.works = [searching(scenario, system, self.utterances, looks) for system in systems]

    @property
    def title(self) -> str:
        return f"fitting {self.planned.cell.label('attack')}"

    def share(self) -> Share:
        self.store.get(FITS)
        return [] if self.artifact.find() else [self]

    def run(self, examples: Examples, device: torch.device) -> Tables:
        try:
            return self._fit(examples)
        except OSError:
            raise
        except Exception as failure:
            return {FITS: {self.planned.craft_key: {"error": describe_failure(self.store, self.planned.cell, failure)}}}

    def _fit(self, examples: Examples) -> Tables:
        aim, members = self.planned.aim, []
        for module in self.modules:
            module.install(self.added)
            seen, task = self.planned.scenario.seen_of(module)
            members.append((seen, goal_for(seen, task, examples, aim)))
        (system, goal), *allies = members
        speakers = [utterance.speaker or utterance.id for utterance in examples.utterances]
        audio = examples.audio.reseeded(aim.seed, "fit")
        around = self.attack.canvas(audio) if self.planned.scenario.approximate else None
        objective = replace(self.attack.objective(system, goal, Ledger()), allies=allies, around=around)
        progress = _Progress((self.store.out / self.artifact.path).with_suffix(".progress"))
        try:
            waveform, facts = self.attack.fit(objective, audio, speakers, progress.state, progress.keep)
        except BaseException:
            progress.save()
            raise
        progress.path.unlink(missing_ok=True)
        facts["waveform"] = self.artifact.path
        if system.guesses_a_gradient:
            facts["guessed_gradient"] = 1.0
        return self.artifact.write(waveform, {"facts": facts, "digest": audio_digest(waveform)})
