"""A smoothed system's decisions, and the radius within which each is proved to hold (Cohen et al., 2019)."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from asr_sr_bench.attacks.budget import L2, Budget, LInf
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.defenses.base import WAVEFORM
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.metrics.statistics import sign_test
from asr_sr_bench.pipeline.distances import Distances, is_bounded
from asr_sr_bench.pipeline.draws import Schedule
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Task

CHOOSING_DRAWS = 100
VERSION = 3
"""Raise it when the same terms start to give other certificates."""


@dataclass(frozen=True)
class Certifying:
    """The terms on which decisions are proved. For example, `Certifying(draws=10_000)` gives each clip so many votes.

    Attributes:
        draws: for each clip. They limit the radius: 1,000 allow 2.46 σ. None draws until the budget is settled.
        alpha: the chance that one clip's certificate is wrong.
        epsilon: the budget to certify where the attack has none.
    """

    draws: int | None = None
    alpha: float = 0.001
    epsilon: float = 0.002

    def needed_radius(self, clip: Batch, budget: Budget | None = None) -> float:
        """The L2 radius that covers the budget on one clip."""
        if isinstance(budget, L2):
            return budget.radius(clip).item()
        ball = budget if isinstance(budget, LInf) else LInf(self.epsilon)
        return ball.radius(clip).item() * math.sqrt(clip.sizes[0])

    def schedule_for(self, system: System, clip: Batch, budget: Budget | None = None) -> Schedule:
        """The draws for one clip. Their goal is the radius that the budget takes where the noise is added."""
        assert system.smoother is not None
        if self.draws is not None:
            return Schedule.fixed(self.draws, system.smoother.sigma, self.alpha)
        goal = Distances.around(clip, system).at_noise(self.needed_radius(clip, budget))
        return Schedule.until_settled(goal, system.smoother.sigma, self.alpha)


@dataclass(frozen=True)
class Certificate:
    """What the votes on one clip prove.

    Attributes:
        decision: the smoothed system's, or None if it cannot be proved.
        radius: in L2, around the waveform.
        draws: how many votes were taken for it.
        largest_radius: what all the draws allowed would have proved, if they had agreed.
        stopped_early: the drawing ended once the budget was settled, so more draws might prove a larger radius.
    """

    decision: str | None
    radius: float
    draws: int
    largest_radius: float
    stopped_early: bool

    def facts(self, clip: Batch, label: str, needed: float) -> Record:
        """The clip's columns, where the budget takes the radius `needed`. A wrong decision is never certified."""
        samples, right = clip.sizes[0], self.decision == label
        level = clip.values.norm().item()
        return {
            "radius": self.radius,
            "stopped_early": float(self.stopped_early),
            "certified_prediction": self.decision,
            "certified": float(right and self.radius >= needed),
            "certified_epsilon": self.radius / math.sqrt(samples) if right else None,
            "certified_snr_db": 20 * math.log10(level / self.radius) if right and level else None,
            "certified_seconds": samples / SAMPLE_RATE,
            "certificate_draws": self.draws,
            "unprovable": float(right and self.largest_radius < needed),
        }


def uncertifiable(system: System) -> str | None:
    """Why its votes prove nothing, if so. Whatever acts before the noise could magnify a perturbation."""
    smoother = system.smoother
    if smoother is None:
        return "it has no smooth defense"
    if system.guards:
        return "a detector may refuse a clip, which the votes do not cover"
    if len(system.added) > 1:
        return "its defenses are averaged, so the noise is not on every path"
    stages = [WAVEFORM, *system.model.stages]
    for stage in stages[: stages.index(smoother.stage) + 1]:
        if stage != WAVEFORM and not is_bounded(system.model.stages[stage]):
            return f'the stage "{stage}" comes before the noise, and is not known to lengthen no perturbation'
        first = next((defense for defense in system.defenses if defense.stage == stage), smoother)
        if first is not smoother:
            return f"{type(first).__name__} comes before the noise; put it behind"
    return None


def votes(system: System, task: Task, clip: Batch, draws: int, first: int = 0) -> Counter[str]:
    """Those of the draws from `first` up to `draws` on one clip, inside `system.judging`.

    A draw that has no answer votes for nobody.
    """
    fixed, random = replace(system, strict=True).split()
    shared, failures = fixed(clip), []

    def count(copies: Batch) -> list[str]:
        try:
            return [decision.answer for decision in task.predict(random(copies))]
        except NoAnswer as failure:
            if len(copies) > 1:
                return [decision for copy in copies.chunks(1) for decision in count(copy)]
            failures.append(str(failure))
            return []

    def count_in_groups(_: Batch, rows: int) -> Counter[str]:
        groups = (range(start, min(start + rows, draws)) for start in range(first, draws, rows))
        return Counter(decision for group in groups for decision in count(shared.copies(group)))

    (found,) = system.each_pass(count_in_groups, clip)
    if not found:
        raise NoAnswer(failures[0])
    return found


def elected(counts: Mapping[str, int], alpha: float) -> str | None:
    """The leader, if a two-sided binomial test puts it ahead of the runner-up.

    >>> elected({"ann": 70, "bob": 30}, 0.001), elected({"ann": 60, "bob": 40}, 0.001)
    ('ann', None)
    """
    first, second = [*sorted(counts.values(), reverse=True), 0][:2]
    return max(counts, key=counts.__getitem__) if sign_test(first, second) <= alpha else None


def certify(system: System, task: Task, clip: Batch, terms: Certifying, budget: Budget | None = None) -> Certificate:
    """One set of draws chooses the decision, and fresh ones bound its share, stage by stage."""
    assert system.smoother is not None and uncertifiable(system) is None
    schedule = terms.schedule_for(system, clip, budget)
    stage, agreeing, drawn = schedule.stages[0], 0, 0
    with system.judging(clip.values.device):
        try:
            ((decision, _),) = votes(system, task, clip.reseeded("choose"), CHOOSING_DRAWS).most_common(1)
            for stage in schedule.stages:
                agreeing += votes(system, task, clip.reseeded("count"), stage.draws, first=drawn)[decision]
                drawn = stage.draws
                if schedule.settles(agreeing, stage):
                    break
        except NoAnswer:
            agreeing = 0
    distances = Distances.around(clip, system)
    radius = distances.at_waveform(schedule.radius(agreeing, stage))
    largest_radius = distances.at_waveform(schedule.largest_radius)
    stopped_early = stage != schedule.stages[-1]
    return Certificate(decision if radius else None, radius, stage.draws, largest_radius, stopped_early)
