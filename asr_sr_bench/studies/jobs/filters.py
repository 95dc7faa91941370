"""The jobs that fit a filter attack's filters, before any spoof is attacked with them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from asr_sr_bench.attacks.filters import FilterAttack
from asr_sr_bench.attacks.objective import Ledger
from asr_sr_bench.common.files import atomic
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.work import searching
from asr_sr_bench.pipeline.crafting import goal_for
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.results.store import Store, Tables
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.jobs.failures import describe_failure


def filter_shares(store: Store, cells: Sequence[GridCell]) -> list[Share]:
    """One for each filter of these cells. It is empty if the filter is fitted already."""
    jobs = {
        planned.filter_path(name): FilterJob(store, planned, name, spoofs)
        for planned in cells
        for name, spoofs in planned.filters.items()
    }
    return [[] if _is_fitted(path) else [job] for path, job in jobs.items()]


def _is_fitted(path: Path) -> bool:
    return path.exists() and "taps" in torch.load(path, "cpu", weights_only=True)


class FilterJob(Job):
    """Fits the filter of one group of spoofs, for all the cells that share a craft key."""

    def __init__(self, store: Store, planned: GridCell, group: tuple[str, ...], spoofs: Sequence[Utterance]) -> None:
        assert isinstance(planned.attack, FilterAttack)
        self.store, self.planned, self.attack, self.utterances = store, planned, planned.attack, spoofs
        self.path = planned.filter_path(group)
        self.added = planned.defended.system.added if planned.sees_defenses else ((),)
        self.scenario = replace(planned.scenario, attack=self.attack, max_queries=None)
        systems = [replace(subject.module.system, added=self.added).rehearsal for subject in planned.seen]
        self.works = [searching(self.scenario, system, spoofs, self.attack.epochs) for system in systems]

    @property
    def title(self) -> str:
        return f"fitting {self.planned.cell.label('attack')}"

    def run(self, examples: Examples, device: torch.device) -> Tables:
        try:
            fitted = self._fit(examples)
        except OSError:
            raise
        except Exception as failure:
            fitted = {"error": describe_failure(self.store, self.planned.cell, failure)}
        with atomic(self.path) as partial, partial.open("wb") as file:
            torch.save(fitted, file)
        return {}

    def _fit(self, examples: Examples) -> dict[str, Any]:
        members = []
        for subject in self.planned.seen:
            subject.module.install(self.added)
            seen, task = self.scenario.seen_of(subject.module)
            members.append((seen, goal_for(seen, task, examples, self.planned.aim)))
        (system, goal), *allies = members
        objective = replace(self.attack.objective(system, goal, Ledger()), allies=allies)
        taps, facts = self.attack.fit(objective, examples.audio.reseeded(self.planned.aim.seed, "fit"))
        if system.guesses_a_gradient:
            facts["guessed_gradient"] = 1.0
        return {"taps": taps.cpu(), "facts": facts}
