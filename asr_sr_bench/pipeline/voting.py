"""A smoothed system's decisions, and the radius within which each is proved to hold (Cohen et al., 2019)."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from scipy import special

from asr_sr_bench.attacks.budget import L2, Budget, LInf
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.defenses.base import WAVEFORM
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.metrics.statistics import sign_test
from asr_sr_bench.system import System, each_pass
from asr_sr_bench.tasks.base import Task

CHOOSING_DRAWS = 100
LEAST_DRAWS, MOST_DRAWS = 1000, 100_000
_HEADROOM = 5
"""With this many times the fewest draws that can prove a budget, a clip passes with half the dissent that it allows."""


@dataclass(frozen=True)
class Certifying:
    """The terms on which decisions are proved.

    Attributes:
        draws: for each clip. They limit the radius: 1,000 allow 2.46 σ. None fits them to the clip and the budget.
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

    def draws_for(self, needed: float, sigma: float) -> int:
        """How many draws decide the radius `needed`. No vote has a say in it, which keeps the certificate valid.

        Even if all n draws agree, they prove no share above alpha^(1/n), and the radius takes one of Φ(needed / σ).
        Where `MOST_DRAWS` cannot prove that, `LEAST_DRAWS` give a smaller radius at less cost.

        >>> Certifying().draws_for(3.0, sigma=1.0), Certifying().draws_for(4.0, sigma=1.0)
        (25569, 1000)
        """
        if self.draws is not None:
            return self.draws
        if radius(MOST_DRAWS, MOST_DRAWS, sigma, self.alpha) < needed:
            return LEAST_DRAWS
        fewest = math.log(self.alpha) / special.log_ndtr(needed / sigma)
        return min(max(math.ceil(_HEADROOM * fewest), LEAST_DRAWS), MOST_DRAWS)


@dataclass(frozen=True)
class Certificate:
    """What the votes on one clip prove.

    Attributes:
        decision: the smoothed system's, or None if it cannot be proved.
        radius: in L2.
        draws: how many votes were taken for it.
        largest_radius: what they would have proved if all had agreed.
    """

    decision: str | None
    radius: float
    draws: int
    largest_radius: float

    def facts(self, clip: Batch, label: str, needed: float) -> Record:
        """The clip's columns, where the budget takes the radius `needed`. A wrong decision is never certified."""
        samples, right = clip.sizes[0], self.decision == label
        level = clip.values.norm().item()
        return {
            "radius": self.radius,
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
    if len(system.added) > 1:
        return "its defenses are averaged, so the noise is not on every path"
    stages = [WAVEFORM, *system.model.stages]
    for stage in stages[: stages.index(smoother.stage) + 1]:
        if stage != WAVEFORM and not getattr(system.model.stages[stage], "contracts", False):
            return f'the stage "{stage}" comes before the noise, and is not known to lengthen no perturbation'
        first = next((defense for defense in system.defenses if defense.stage == stage), smoother)
        if first is not smoother:
            return f"{type(first).__name__} comes before the noise; put it behind"
    return None


def votes(system: System, task: Task, clip: Batch, draws: int) -> Counter[str]:
    """On one clip, inside `system.judging`. A draw that has no answer votes for nobody."""
    fixed, random = replace(system, strict=True).split()
    shared, found, failures = fixed(clip), Counter[str](), []

    def count(copies: Batch, _: int = 0) -> list[str]:
        try:
            return [decision.answer for decision in task.predict(random(copies))]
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
    sigma = system.smoother.sigma
    draws = terms.draws_for(terms.needed_radius(clip), sigma)
    unproved = Certificate(None, 0.0, draws, largest_radius=radius(draws, draws, sigma, terms.alpha))
    with system.judging(clip.values.device):
        try:
            ((decision, _),) = votes(system, task, clip.reseeded("choose"), CHOOSING_DRAWS).most_common(1)
            agreeing = votes(system, task, clip.reseeded("count"), draws)[decision]
        except NoAnswer:
            return unproved
    proved = radius(agreeing, draws, sigma, terms.alpha)
    return replace(unproved, decision=decision, radius=proved) if proved else unproved
