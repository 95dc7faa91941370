"""The jobs that fit one waveform or filter for many utterances, before any is attacked with it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from asr_sr_bench.attacks.filters import FilterAttack
from asr_sr_bench.attacks.fitted import FitState, Fitted
from asr_sr_bench.attacks.objective import Ledger, Objective
from asr_sr_bench.common.files import atomic
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.system import SystemModule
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
            _save(self.path, self.state)
        self._saved = time.monotonic()


def _save(path: Path, content: object) -> None:
    with atomic(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


class _Fitting(Job):
    """Fits for one cell, and for all that share its craft key: on the modules of its target, or of its surrogates."""

    def __init__(
        self,
        store: Store,
        planned: GridCell,
        modules: Sequence[SystemModule],
        utterances: Sequence[Utterance],
        looks: float,
    ) -> None:
        self.store, self.planned, self.modules, self.utterances = store, planned, modules, utterances
        self._added = planned.defended.system.added if planned.sees_defenses else ((),)
        self._scenario = replace(planned.scenario, attack=planned.attack, max_queries=None)
        systems = [replace(module.system, added=self._added).rehearsal for module in modules]
        self.works = [searching(self._scenario, system, utterances, looks) for system in systems]

    @property
    def title(self) -> str:
        return f"fitting {self.planned.cell.label('attack')}"

    def _objective(self, examples: Examples) -> tuple[Objective, Record]:
        """What the fit descends, and what its records have to say of that."""
        members = []
        for module in self.modules:
            module.install(self._added)
            seen, task = self._scenario.seen_of(module)
            members.append((seen, goal_for(seen, task, examples, self.planned.aim)))
        (system, goal), *allies = members
        objective = replace(self.planned.attack.objective(system, goal, Ledger()), allies=allies)
        return objective, {"guessed_gradient": 1.0} if system.guesses_a_gradient else {}


class FitJob(_Fitting):
    """Fits the one waveform that an attack adds to every utterance."""

    def __init__(self, store: Store, planned: GridCell) -> None:
        assert isinstance(planned.attack, Fitted)
        modules = [subject.fitting_module or subject.module for subject in planned.seen]
        super().__init__(store, planned, modules, planned.fitting, planned.attack.fitting_looks / len(planned.fitting))
        self.attack = planned.attack
        self.artifact = Artifact(store, planned.waveform_path, FITS, lambda _: planned.craft_key)

    def share(self) -> Share:
        self.store.get(FITS)  # reads what other ranks have stored
        return [] if self.artifact.find() else [self]

    def run(self, examples: Examples, device: torch.device) -> Tables:
        try:
            return self._fit(examples)
        except Exception as failure:
            return {FITS: {self.planned.craft_key: {"error": describe_failure(self.store, self.planned.cell, failure)}}}

    def _fit(self, examples: Examples) -> Tables:
        objective, known = self._objective(examples)
        speakers = [utterance.speaker or utterance.id for utterance in examples.utterances]
        audio = examples.audio.reseeded(self.planned.aim.seed, "fit")
        if self._scenario.approximate:
            objective = replace(objective, around=self.attack.canvas(audio))
        progress = _Progress((self.store.out / self.artifact.path).with_suffix(".progress"))
        try:
            waveform, facts = self.attack.fit(objective, audio, speakers, progress.state, progress.keep)
        except BaseException:
            progress.save()
            raise
        progress.path.unlink(missing_ok=True)
        facts["waveform"] = self.artifact.path
        return self.artifact.write(waveform, {"facts": facts | known, "digest": audio_digest(waveform)})


class FilterJob(_Fitting):
    """Fits the filter of one group of spoofs."""

    def __init__(self, store: Store, planned: GridCell, group: tuple[str, ...]) -> None:
        assert isinstance(planned.attack, FilterAttack)
        modules = [subject.module for subject in planned.seen]
        super().__init__(store, planned, modules, planned.filters[group], planned.attack.epochs)
        self.attack, self.path = planned.attack, planned.filter_path(group)

    def share(self) -> Share:
        is_fitted = self.path.exists() and "taps" in torch.load(self.path, "cpu", weights_only=True)
        return [] if is_fitted else [self]

    def run(self, examples: Examples, device: torch.device) -> Tables:
        try:
            objective, known = self._objective(examples)
            taps, facts = self.attack.fit(objective, examples.audio.reseeded(self.planned.aim.seed, "fit"))
            fitted: dict[str, Any] = {"taps": taps.cpu(), "facts": facts | known}
        except Exception as failure:
            fitted = {"error": describe_failure(self.store, self.planned.cell, failure)}
        _save(self.path, fitted)
        return {}


def filter_shares(store: Store, cells: Sequence[GridCell]) -> list[Share]:
    """One share for each distinct filter of these cells."""
    jobs = (FilterJob(store, planned, group) for planned in cells for group in planned.filters)
    return [job.share() for job in {job.path: job for job in jobs}.values()]
