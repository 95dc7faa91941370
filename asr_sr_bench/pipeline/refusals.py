"""Detectors in the pipeline: their thresholds, and what a refusal means for a decision and for an attack."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.loading import as_clip, load_batch
from asr_sr_bench.data.splits import by_length, spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.detectors.base import InputGuard
from asr_sr_bench.detectors.inspection import Alarm, Inspected
from asr_sr_bench.errors import NoAnswer, UserError
from asr_sr_bench.system import System
from asr_sr_bench.system.passes import isolating_errors
from asr_sr_bench.tasks.base import Task

CLIPS_FOR_A_UNIT = 8
"""Under a given threshold, clean clips only tell attacks how widely the scores spread."""
_CLIPS, _FALSE_ALARMS, _BATCH = 100, 5, 16


def clips_wanted(guards: Iterable[InputGuard]) -> int:
    """How many development clips set these detectors: 100, or enough for 5 false alarms. 0 if none needs any."""
    needy = [guard for guard in guards if guard.threshold is None or guard.fits]
    return max((max(_CLIPS, math.ceil(_FALSE_ALARMS / guard.false_alarms)) for guard in needy), default=0)


@dataclass
class Alarms:
    """Sets the detectors of one model's systems, each system once.

    Example:
        module.alarms = Alarms(clean_utterances_that_are_not_tested)

    Attributes:
        development: clean, genuine utterances.
    """

    development: Sequence[Utterance] = ()
    seed: int = 0
    known: dict[object, tuple[Alarm, ...]] = field(default_factory=dict)

    def clips_for(self, system: System) -> list[Utterance]:
        return spread(self.development, clips_wanted(system.guards) or CLIPS_FOR_A_UNIT, 0, list)

    def armed(self, system: System, device: torch.device | str) -> System:
        """The system with its detectors at work."""
        if not system.guards:
            return system
        if system.added not in self.known:
            self.known[system.added] = self._set(system.digital, device)
        return replace(system, alarms=self.known[system.added])

    def _set(self, system: System, device: torch.device | str) -> tuple[Alarm, ...]:
        found: list[list[float] | NoAnswer] = []
        with system.judging(device):
            for group in by_length(list(map(as_clip, self.clips_for(system))), _BATCH):
                audio = load_batch(group).to(device).reseeded(self.seed, "alarm")
                found += isolating_errors(partial(_measure, system, audio), range(len(audio)))
        errors = [own for own in found if isinstance(own, NoAnswer)]
        if errors and clips_wanted(system.guards):
            raise UserError(f"The detector's threshold cannot be set: {errors[0]}.")
        rows = [own for own in found if not isinstance(own, NoAnswer)]
        return tuple(Alarm.of(guard, [row[place] for row in rows]) for place, guard in enumerate(system.guards))


def _measure(system: System, audio: Batch, rows: Sequence[int]) -> list[list[float]]:
    """For each of these rows, what each detector measures."""
    strict = replace(system, strict=True)
    columns = system.in_passes(lambda chunk, _: strict.measured(chunk), audio.select(rows).trimmed())
    return torch.stack(columns, dim=1).tolist()


def decisions_of(task: Task, output: Batch) -> list[Decision]:
    """The task's decision for each row, or its abstention where a detector refuses the clip."""
    if not isinstance(output, Inspected):
        return task.predict(output)
    return unless_refused(task, task.predict(output.output), output)


def unless_refused(task: Task, decisions: Sequence[Decision], found: Inspected) -> list[Decision]:
    """The model's decisions, after the detectors have had their say."""
    judged = []
    for decision, refused, score in zip(decisions, found.refused.tolist(), found.detector_scores.tolist(), strict=True):
        if refused:
            judged.append(Decision(task.abstention, decision.score, refused=True, detector_score=score))
        else:
            judged.append(replace(decision, detector_score=score))
    return judged


def after_an_attack(task: Task, decision: Decision, clean: Decision) -> Decision:
    """How a decision on an attacker's audio is scored.

    Where the task can reject, a refusal is that answer. Elsewhere it leaves the attacker with nothing, and the item
    counts as its clean audio does (Tramèr, 2022, arXiv:2107.11630).
    """
    if task.abstention or not decision.refused:
        return decision
    return replace(clean, refused=True, thwarted=True, detector_score=decision.detector_score)


def detector_facts(system: System, clean: Sequence[Decision], heard: Sequence[Decision]) -> Record:
    """The first detector's threshold and its mean scores over these draws, and what it takes to deploy them all."""

    def mean(decisions: Sequence[Decision]) -> float:
        return fmean(decision.detector_score or 0.0 for decision in decisions)

    if not system.guards:
        return {}
    settings = [{"threshold": a.threshold, "mean": a.mean, "deviation": a.deviation} for a in system.alarms]
    return {
        "clean_detector_score": mean(clean),
        "detector_score": mean(heard),
        "detector_threshold": system.alarms[0].threshold,
        "detector_settings": json.dumps(settings),
    }
