"""The job that fits one waveform for all utterances, before any is attacked with it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from asr_sr_bench.attacks.fitted import FitState, Fitted
from asr_sr_bench.attacks.objective import Ledger
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.common.files import atomic
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.lightning_modules.work import searching
from asr_sr_bench.pipeline.crafting import goal_for
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.results.store import Cell, Store, Tables
from asr_sr_bench.studies.artifacts import Artifact
from asr_sr_bench.studies.jobs.failures import describe_failure

_TABLE = "fits"
_SAVE_SECONDS = 20.0  # of fitting that a kill may cost


@dataclass(frozen=True)
class Fit:
    """An artifact. `modules` are those that it is fitted on: the target's, or its surrogates'."""

    store: Store
    key: str
    cell: Cell
    attack: Fitted
    scenario: Scenario
    modules: Sequence[SystemModule]
    defenses: InstallDefenses
    utterances: Sequence[Utterance]

    @property
    def artifact(self) -> Artifact:
        return Artifact(self.store, waveform_path(self.key), _TABLE, lambda _: self.key)

    def share(self) -> Share:
        self.store.get(_TABLE)
        return [] if self.artifact.find() else [FitJob(self)]

    def error(self) -> str | None:
        return self.store.get(_TABLE).get(self.key, {}).get("error")

    def facts(self) -> Record:
        return self.store.known(_TABLE)[self.key]["facts"].copy()


def waveform_path(key: str) -> str:
    return f"waveforms/{key}.wav"


class _Progress:
    """A fit's latest state, and the file from which a later run takes it up."""

    def __init__(self, path: Path) -> None:
        self._path, self._saved = path, time.monotonic()
        self.state: FitState | None = torch.load(path, "cpu", weights_only=True) if path.exists() else None

    def keep(self, state: FitState) -> None:
        self.state = state
        if time.monotonic() - self._saved >= _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if self.state:
            with atomic(self._path) as partial, partial.open("wb") as file:
                torch.save(self.state, file)
        self._saved = time.monotonic()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)


class FitJob(Job):
    def __init__(self, fit: Fit) -> None:
        self.fit, self.utterances = fit, fit.utterances
        self.systems = [replace(module.system, added=fit.defenses.chains) for module in fit.modules]
        looks = fit.attack.fitting_looks / len(fit.utterances)
        scenario = replace(fit.scenario, attack=fit.attack, max_queries=None)
        self.works = [searching(scenario, system, fit.utterances, looks) for system in self.systems]

    @property
    def title(self) -> str:
        return f"fitting {self.fit.cell.label('attack')}"

    def run(self, examples: Examples, device: torch.device) -> Tables:
        try:
            return self._fit(examples)
        except OSError:
            raise
        except Exception as failure:
            return {_TABLE: {self.fit.key: {"error": describe_failure(self.fit.store, self.fit.cell, failure)}}}

    def _fit(self, examples: Examples) -> Tables:
        fit, members = self.fit, []
        for module, system in zip(fit.modules, self.systems, strict=True):
            fit.defenses.install(module)
            seen = fit.scenario.attacked(system)
            members.append((seen, goal_for(seen, module.task_for(seen.digital), examples, fit.scenario.aim)))
        (system, goal), *allies = members
        objective = replace(fit.attack.objective(system, goal, Ledger()), allies=allies)
        speakers = [utterance.speaker or utterance.id for utterance in examples.utterances]
        audio = examples.audio.reseeded(fit.scenario.aim.seed, "fit")
        progress = _Progress((fit.store.out / fit.artifact.path).with_suffix(".progress"))
        try:
            waveform, facts = fit.attack.fit(objective, audio, speakers, progress.state, progress.keep)
        except BaseException:
            progress.save()
            raise
        progress.discard()
        facts["waveform"] = fit.artifact.path
        return fit.artifact.write(waveform, {"facts": facts, "digest": audio_digest(waveform)})
