"""A grid's job for a recording that is too long for a batch: one cell's verdict on it, with no attack."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from asr_sr_bench.audio.tape import Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.loading import as_clip, load_tape
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.lightning_modules.jobs import Job
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.pipeline.evaluation import Baseline, record_of
from asr_sr_bench.pipeline.recordings import distances_along, judge_recording
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.pipeline.timing import speed_facts
from asr_sr_bench.results.store import Store, Tables
from asr_sr_bench.studies.artifacts import item_key, save_heard
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.jobs.failures import describe_failure
from asr_sr_bench.system import System
from asr_sr_bench.tasks.decisions import Crossing


def recording_works(planned: GridCell, recording: Utterance, counted: set[object]) -> list[Work]:
    """What its job will ask. `counted` holds the clean verdicts of earlier jobs, and gains this one."""
    scenario, system = planned.scenario, planned.defended.system
    crossings = scenario.channel_draws if scenario.channel else 0
    hearings = crossings + ((system.added, recording.id) not in counted)
    counted.add((system.added, recording.id))
    window = getattr(system.model, "window_samples", None) or recording.samples
    pieces, sample = math.ceil(recording.samples / window), as_clip(recording)
    decisions = hearings * pieces * (scenario.draws if system.randomized else 1)
    scale = recording.samples / pieces / sample.samples
    return [Work(system, [sample], decisions, channel=scenario.channel, crossings=crossings * pieces, scale=scale)]


@dataclass(eq=False)
class RecordingJob(Job):
    """Judges one long recording in one cell. It reads the recording itself, since a loader would hold all of it.

    Attributes:
        baselines: the clean verdicts that the jobs of one model share, by the added defenses and the recording's id.
    """

    store: Store
    planned: GridCell
    recording: Utterance
    baselines: dict[object, Baseline]
    works: Sequence[Work]

    @property
    def title(self) -> str:
        return " | ".join([self.recording.id, *self.planned.cell.setting])

    def run(self, examples: Examples, device: torch.device) -> Tables:
        cell = self.planned.cell
        try:
            record = self._judged(Batch.of([torch.zeros(1, device=device)], [self.recording.id]))
        except NoAnswer as error:
            record = {"id": self.recording.id, "error": str(error), "audio": None}
        except Exception as failure:
            record = {"id": self.recording.id, "error": describe_failure(self.store, cell, failure)}
        return {cell.table: {item_key(self.recording): record}}

    def _judged(self, row: Batch) -> Record:
        module, scenario = self.planned.subject.module, self.planned.scenario
        module.install(self.planned.defended.system.added)
        system, task = module.system, module.task_for(module.system)
        tape = load_tape(self.recording)
        clean = self._clean(system, row, tape)
        facts: Record = {"target": scenario.aim.target if scenario.aim.targeted else None, "queries": 0, "audio": None}
        crossings = []
        for number in range(scenario.channel_draws if scenario.channel else 0):
            heard = scenario.heard_along(tape, self.recording.id, number)
            if number == 0:
                facts |= distances_along(tape, heard) | {"audio": self._saved(heard)}
            crossed = replace(row.reseeded(number) if number else row, crossed=scenario.crossing(number))
            (site,) = scenario.sites(row, number)
            crossings.append(Crossing(site, judge_recording(system, task, crossed, heard, scenario)))
        if not scenario.channel:
            facts |= distances_along(tape, tape)
        return record_of(system, task, self.recording, scenario, clean, facts, crossings)

    def _clean(self, system: System, row: Batch, tape: Tape) -> Baseline:
        """The clean verdict, which is computed once for each system, however many channels follow."""
        key, scenario = (system.added, self.recording.id), self.planned.scenario
        if key not in self.baselines:
            task = self.planned.subject.module.task_for(system)
            is_timed = self.recording.id in scenario.timed
            decisions = judge_recording(system, task, row, tape, scenario, is_timed)
            facts = task.facts | (speed_facts(system, decisions, len(tape)) if is_timed else {})
            bare = self._clean(system.bare, row, tape).decisions if any(system.added) else None
            self.baselines[key] = Baseline(decisions, facts, bare if isinstance(bare, list) else [])
        return self.baselines[key]

    def _saved(self, heard: Tape) -> str | None:
        if self.planned.line is None or not self.planned.spec.options.save_audio:
            return None
        return save_heard(self.store, self.planned.line.folder(self.planned.aim), self.recording, heard)
