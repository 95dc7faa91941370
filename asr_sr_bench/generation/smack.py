"""An untargeted adaptation of SMACK (Yu et al., 2023): a search over the prosody of a sentence.

The original's genome drives an expressive voice, each row weighing 32 styles. Here each of the 32 columns is a fixed
mix of duration, pitch and energy, which is applied to the reference, so that any voice will do.

The quality term is the run's predictor of naturalness, in place of NISQA. The signs in the published code favour the
worst parents, so this version makes fitness positive, centres its probes, and keeps the best clip that it scored.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from rapidfuzz.distance import Levenshtein
from scipy.special import expit, softmax
from torch import Tensor

from asr_sr_bench.attacks.objective import QueriesSpent
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.generation import phonetics
from asr_sr_bench.generation.base import Brief, Found, Generator, Oracle
from asr_sr_bench.generation.objectives import Candidate
from asr_sr_bench.generation.prosody import restyle
from asr_sr_bench.metrics.text import normalise

_STYLES = 32
_ROWS = (20, 640)
_WORST = -1001.0
_ELITE_SHARE = 0.1
_PROBE_SIGMA, _STEP = 0.1, 0.01
_GAIN = 8.0  # puts the initial genomes at about half of each control's range


def fitness(sentence: str, transcript: str | None, naturalness: float) -> float:
    """A score that rises as the transcript leaves the sentence and the clip gets more natural. None is no answer."""
    if transcript is None or not normalise(transcript):
        return _WORST + 0.05 * naturalness
    said, heard = normalise(sentence), normalise(transcript)
    similarity, distance = phonetics.compare(sentence, transcript)
    spelling = Levenshtein.distance(said, heard) / ((len(said) + len(heard)) / 2)
    return 10 * spelling - 0.1 * similarity + 0.0001 * distance + 0.05 * naturalness


def parent_shares(scores: np.ndarray) -> np.ndarray:
    """Probabilities that rise with fitness, whatever its sign. One worst case does not flatten the others."""
    answered = scores > _WORST / 2
    lowest = scores[answered].min() if answered.any() else 0.0
    shifted = np.where(answered, scores - lowest + 1e-3, 1e-9)
    return shifted / shifted.sum()


@dataclass(frozen=True, kw_only=True)
class Smack(Generator):
    """A genetic stage, then steps along an estimated gradient. It never stops early, and keeps the best clip scored.

    Attributes:
        steps, probes: of the gradient stage.
        stretch, semitones, decibels: the most by which duration (a factor), pitch and energy change, either way.
    """

    population: Annotated[int, Field(ge=2)] = 20
    generations: PositiveInt = 10
    steps: NonNegativeInt = 5
    probes: Annotated[int, Field(ge=2)] = 20
    stretch: Annotated[float, Field(ge=1)] = 2.0
    semitones: NonNegativeFloat = 6.0
    decibels: NonNegativeFloat = 12.0

    needs_naturalness = True

    def search(self, brief: Brief) -> Found:
        random = np.random.default_rng(derive_seed(brief.seed, "smack"))
        styles = random.standard_normal((_STYLES, 3))
        styles -= styles.mean(axis=0)
        ranges = np.log([self.stretch, 2 ** (self.semitones / 12), 10 ** (self.decibels / 20)])

        def render(genome: np.ndarray) -> Tensor:
            return restyle(brief.reference, *np.exp(ranges * np.tanh(_GAIN * genome @ styles)).T)

        scorer = _Scorer(brief, Oracle(brief, render))
        with suppress(QueriesSpent):
            self._breed(scorer, random)
            if scorer.best is not None:
                self._climb(scorer.best.genome, scorer, random)
        return scorer.oracle.found(scorer.best, trace={"best_fitness": scorer.history})

    def _breed(self, scorer: "_Scorer", random: np.random.Generator) -> None:
        lengths = random.integers(*_ROWS, size=self.population, endpoint=True)
        members = [0.25 * softmax(random.standard_normal((rows, _STYLES)), axis=1) for rows in lengths]
        before: list[float] = []
        for generation in range(self.generations):
            scores = np.array([scorer(member) for member in members])
            shares = parent_shares(scores)
            elite = np.argsort(-scores, kind="stable")[: math.ceil(_ELITE_SHARE * self.population)]
            carried = []
            for index in elite:
                gained = abs(scores[index] - before[index]) if index < len(before) else math.inf
                resize = generation >= 1 and random.random() < expit(-0.9 * shares[index] + 1e-4 / (gained + 1e-3))
                carried.append(_resized(members[index], generation, random) if resize else members[index])
            parents = (random.choice(len(members), 2, replace=False, p=shares) for _ in members[len(elite) :])
            members = carried + [_child(members[one], members[other], random) for one, other in parents]
            before = scores[elite].tolist()

    def _climb(self, genome: np.ndarray, scorer: "_Scorer", random: np.random.Generator) -> None:
        for _ in range(self.steps):
            directions = random.standard_normal((self.probes, *genome.shape))
            scores = np.array([scorer(genome + _PROBE_SIGMA * direction) for direction in directions])
            genome = genome + _STEP * np.sign(np.tensordot(scores - scores.mean(), directions, axes=1))


class _Scorer:
    """The fitness of a genome. It keeps the `best` candidate, and in `history` the best fitness after each call."""

    def __init__(self, brief: Brief, oracle: Oracle) -> None:
        self._text, self.oracle = brief.text, oracle
        self.best: Candidate | None = None
        self.history: list[float | None] = []
        self._highest: float | None = None

    def __call__(self, genome: np.ndarray) -> float:
        candidate = self.oracle.ask(genome)
        score = fitness(self._text, candidate.transcript, self.oracle.naturalness(genome))
        if candidate.transcript is not None and (self._highest is None or score > self._highest):
            self.best, self._highest = candidate, score
        self.history.append(self._highest)
        return score


def _child(one: np.ndarray, other: np.ndarray, random: np.random.Generator) -> np.ndarray:
    cut = random.integers(1, min(one.size, other.size))
    values = np.concatenate([one.ravel()[:cut], other.ravel()[cut:]])
    mutated = random.random(len(values)) < 0.5
    return (values * (1 + 0.8 * mutated * random.standard_normal(len(values)))).reshape(-1, _STYLES)


def _resized(genome: np.ndarray, generation: int, random: np.random.Generator) -> np.ndarray:
    count = math.ceil(0.05 * math.exp(-generation / 20) * len(genome))
    places = random.choice(len(genome), count, replace=False)
    if random.random() < 0.5 and count < len(genome):
        return np.delete(genome, places, axis=0)
    return np.insert(genome, places, random.normal(genome.mean(), genome.std(), (count, _STYLES)), axis=0)
