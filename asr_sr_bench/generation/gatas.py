"""GATAS as published ("Generative Testing of Automated Speech Recognition Systems", 2026) and its Waveform baseline."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from asr_sr_bench.common.extras import require_extra

require_extra("generation")

# ruff: noqa: E402
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.individual import Individual
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination
from pymoo.indicators.hv import HV
from pymoo.problems.static import StaticProblem

from asr_sr_bench.attacks.objective import QueriesSpent
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.common.records import Row
from asr_sr_bench.generation.base import Brief, Found, Generator, Oracle
from asr_sr_bench.generation.objectives import Candidate, choose
from asr_sr_bench.generation.spaces import LatentBlend, Statistics, WaveformBlend

_HYPERVOLUME_CORNER = (1.1, 1.1)


@dataclass(frozen=True, kw_only=True)
class Evolution(Generator):
    """NSGA-II with pymoo's operators, and an archive whose members take part in survival.

    Attributes:
        generations: at most; the initial population is the first.
        min_generations: before the search may stop because a candidate meets both thresholds.
        zero_anchor: put the reference into the initial population, beside the all-ones anchor.
    """

    population: Annotated[int, Field(ge=2)] = 100
    generations: PositiveInt = 100
    min_generations: NonNegativeInt = 0
    zero_anchor: bool = False

    def _evolve(self, brief: Brief, space: LatentBlend | WaveformBlend) -> Found:
        oracle, problem = Oracle(brief, space), Problem(n_var=len(space), n_obj=2, xl=0.0, xu=1.0)
        start = np.random.default_rng(derive_seed(brief.seed, "start")).random((self.population, len(space)))
        start[0] = 1.0
        if self.zero_anchor:
            start[1] = 0.0
        algorithm = NSGA2(pop_size=self.population, sampling=start)
        algorithm.setup(problem, seed=derive_seed(brief.seed, "evolution"), termination=NoTermination())
        history: list[Row] = []
        archived: list[Individual] = []
        while len(history) < self.generations and oracle.queries < oracle.budget:
            if (offspring := algorithm.ask()) is None:  # mating gave nothing but duplicates
                break
            scored: list[Candidate] = []
            with suppress(QueriesSpent):
                scored.extend(oracle.ask(individual.X.copy()) for individual in offspring)
            history.append(_progress(scored, oracle))
            met = any(brief.thresholds.met(entry.overlap, entry.pesq) for entry in oracle.archive)
            if len(scored) < len(offspring) or (met and len(history) >= self.min_generations):
                break
            algorithm.evaluator.eval(StaticProblem(problem, F=np.array([entry.point for entry in scored])), offspring)
            for individual, candidate in zip(offspring, scored, strict=True):
                individual.set("candidate", candidate)
            if dropped := [individual for individual in archived if individual not in list(algorithm.pop)]:
                algorithm.pop = Population.merge(algorithm.pop, Population.create(*dropped))
            algorithm.tell(infills=offspring)
            archived = [each for each in (*archived, *offspring) if each.get("candidate") in oracle.archive]
        points = [entry.point for entry in oracle.archive]
        front = oracle.front(lambda kappa: {"kappa": kappa.tolist()} if isinstance(space, LatentBlend) else {})
        return oracle.found(
            oracle.archive[choose(points, brief.thresholds.point)] if points else None,
            {"generations": len(history)},
            {"generations": history, "front": front},
        )


def _progress(scored: list[Candidate], oracle: Oracle) -> Row:
    points, front = np.array([entry.point for entry in scored]), np.array([entry.point for entry in oracle.archive])
    return {
        "queries": oracle.queries,
        **dict(zip(("best_set_overlap", "best_pesq_loss"), points.min(axis=0).tolist(), strict=True)),
        **dict(zip(("mean_set_overlap", "mean_pesq_loss"), points.mean(axis=0).tolist(), strict=True)),
        "archive": len(front),
        "hypervolume": float(HV(ref_point=np.array(_HYPERVOLUME_CORNER))(front)) if len(front) else 0.0,
    }


@dataclass(frozen=True, kw_only=True)
class Gatas(Evolution):
    """Evolves one weight a token, each blending the voice's text embedding with a fixed noise embedding.

    Attributes:
        noise: one mean and deviation for the whole embedding, or one for each of its channels.
        noise_draws: tries for a noise embedding that is audible.
    """

    noise: Statistics = "global"
    noise_draws: PositiveInt = 1

    needs_latent = True

    def search(self, brief: Brief) -> Found:
        return self._evolve(brief, LatentBlend.of(brief, self.noise, self.noise_draws))


@dataclass(frozen=True, kw_only=True)
class Waveform(Evolution):
    """The same search with one weight a sample, each blending the reference with Gaussian noise."""

    def search(self, brief: Brief) -> Found:
        return self._evolve(brief, WaveformBlend(brief))
