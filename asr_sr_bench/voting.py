"""A smoothed system's decisions, and the radius within which each is proved to hold (Cohen et al., 2019)."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from scipy import special

from asr_sr_bench.attacks.budget import L2, Budget, LInf
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import WAVEFORM
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.metrics.statistics import sign_test
from asr_sr_bench.records import Record
from asr_sr_bench.system import System, each_pass
from asr_sr_bench.tasks.base import Task

CHOOSING_DRAWS = 100


class Abstained(str):
    """What a system answers when its votes are too close."""


@dataclass(frozen=True)
class Certifying:
    """Attributes:
    draws: for each clip, fixed beforehand. They limit the radius: 1,000 allow 2.46 σ.
    alpha: the chance that one clip's certificate is wrong.
    epsilon: the budget to certify where the attack has none.
    """

    draws: int = 1000
    alpha: float = 0.001
    epsilon: float = 0.002


@dataclass(frozen=True)
class Certificate:
    """Attributes:
    decision: the smoothed system's, or None if it cannot be proved.
    radius: in L2.
    """

    decision: str | None = None
    radius: float = 0.0

    def facts(self, clip: Batch, label: str, budget: Budget, terms: Certifying) -> Record:
        """A wrong decision is certified at no budget."""
        ball = budget if isinstance(budget, LInf | L2) else LInf(terms.epsilon)
        samples, right = clip.sizes[0], self.decision == label
        needed = ball.radius(clip).item() * (math.sqrt(samples) if isinstance(ball, LInf) else 1.0)
        level = clip.values.norm().item()
        return {
            "radius": self.radius,
            "certified_prediction": self.decision,
            "certified": float(right and self.radius >= needed),
            "certified_epsilon": self.radius / math.sqrt(samples) if right else None,
            "certified_snr_db": 20 * math.log10(level / self.radius) if right and level else None,
            "certified_seconds": samples / SAMPLE_RATE,
        }


def uncertifiable(system: System) -> str | None:
    """Why its votes prove nothing, if so. Whatever acts before the noise could magnify a perturbation."""
    smoother = system.smoother
    if smoother is None:
        return "it has no smooth defense"
    if len(system.added) > 1:
        return "its defenses are averaged, so the noise is not on every path"
    stages = [WAVEFORM, *system.model.stages]
    for stage in stages[: stages.index(smoother.stage) + 1]:
        if stage != WAVEFORM and not getattr(system.model.stages[stage], "contracts", False):
            return f'the stage "{stage}" comes before the noise, and is not known to lengthen no perturbation'
        here = (defense for defense in system.defenses if defense.stage == stage)
        for defense in takewhile(lambda defense: defense is not smoother, here):
            return f"{type(defense).__name__} comes before the noise; put it behind"
    return None


def votes(system: System, task: Task, clip: Batch, draws: int) -> Counter[str]:
    """On one clip, inside `system.judging`. A draw that has no answer votes for nobody."""
    fixed, random = replace(system, strict=True).split()
    shared, found, failures = fixed(clip), Counter[str](), []

    def count(copies: Batch, _: int = 0) -> list[str]:
        try:
            return task.predict(random(copies))
        except NoAnswer as failure:
            if len(copies) > 1:
                return [decision for copy in copies.chunks(1) for decision in count(copy)]
            failures.append(str(failure))
            return []

    rows = system.rows_per_pass(clip)
    for start in range(0, draws, rows):
        for decisions in each_pass(count, shared.copies(range(start, min(start + rows, draws))), rows):
            found.update(decisions)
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


def radius(agreeing: int, draws: int, sigma: float, alpha: float) -> float:
    """From Clopper and Pearson's lower bound on the decision's share. 0 if that is no majority.

    >>> round(radius(990, 1000, 1.0, 0.001), 3)
    1.978
    """
    share = special.betaincinv(agreeing, draws - agreeing + 1, alpha) if agreeing else 0.0
    return sigma * float(special.ndtri(share)) if share > 0.5 else 0.0


def certify(system: System, task: Task, clip: Batch, terms: Certifying) -> Certificate:
    """One set of draws chooses the decision, and a fresh one bounds its share."""
    assert system.smoother is not None and uncertifiable(system) is None
    with system.judging(clip.values.device):
        try:
            ((decision, _),) = votes(system, task, clip.reseeded("choose"), CHOOSING_DRAWS).most_common(1)
            agreeing = votes(system, task, clip.reseeded("count"), terms.draws)[decision]
        except NoAnswer:
            return Certificate()
    proved = radius(agreeing, terms.draws, system.smoother.sigma, terms.alpha)
    return Certificate(str(decision), proved) if proved else Certificate()
