"""GATAS's objectives and latent space, searched with few queries.

An edit to one sound is heard for only a fraction of a second, so words can be broken one at a time and the edits put
together afterwards. PESQ needs no recogniser, so only clips that are natural enough are ever asked about.
This is the search by transcripts alone; `descent` has the one by gradients.
"""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, cast

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from asr_sr_bench.attacks.objective import QueriesSpent
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.generation.base import Brief, Found, Generator, Oracle
from asr_sr_bench.generation.descent import descend
from asr_sr_bench.generation.disturbance import damage
from asr_sr_bench.generation.objectives import Candidate, choose
from asr_sr_bench.generation.sounds import Sound, content_sounds, gaps, share
from asr_sr_bench.generation.spaces import Statistics, chosen_blend, noise_embeddings
from asr_sr_bench.metrics.words import content_words
from asr_sr_bench.voices.base import LatentVoice

_FIT_TRIES = 3
_FULL_ENOUGH, _AIM = 0.3, 0.7  # of the damage that is allowed: a weaker edit would waste its query
_WEAKEST = 0.3  # of an edit's full strength
_COMBINED = 10  # the cheapest edits, of which subsets are tried
_OPTIMISM = 1.3  # a combination is tried up to this much of the allowed damage, since the sum is only an estimate
_SYNTHESES_A_QUERY = 8
_OF_THE_BLEND = ("directions", "noise", "shrink_steps")


@dataclass(frozen=True, kw_only=True)
class GatasFast(Generator):
    """Breaks words one at a time with natural edits, and puts those edits together.

    Attributes:
        queries: at most.
        goal: stop once both thresholds are met, or once one content word is lost.
        shrink_steps: bisections that weaken an edit which lost a word, one query each.
        directions: noise embeddings, from any of which a token may take its noise. GATAS has 1.
        noise: one mean and deviation for the whole embedding, or one for each of its channels.
        patience: the queries to go on for once a clip has met the goal, while the guide has vouched for none.
    """

    queries: PositiveInt = 500
    goal: Literal["thresholds", "one_word"] = "thresholds"
    shrink_steps: NonNegativeInt = 3
    directions: PositiveInt = 32
    noise: Statistics = "global"
    patience: NonNegativeInt = 60

    needs_latent = takes_guide = True
    version = 2

    @property
    def takes_gradients(self) -> bool:
        """Whether it follows gradients: not for one word, which is lost as soon without them, nor for a set blend."""
        blend_is_default = all(getattr(self, name) == getattr(GatasFast, name) for name in _OF_THE_BLEND)
        return self.goal == "thresholds" and blend_is_default

    def search(self, brief: Brief) -> Found:
        if brief.margins:
            return descend(brief, self.queries, self.patience)
        latent, noises = noise_embeddings(brief, self.noise, self.directions)
        oracle = Oracle(brief, partial(chosen_blend, latent, noises), self.queries)
        search = _Search(self, brief, oracle, latent.tokens)
        with suppress(QueriesSpent):
            search.run()
        failures = [search.vouched] if search.vouched else oracle.failures
        best = failures[choose([entry.point for entry in failures], brief.thresholds.point)] if failures else None
        front = oracle.front(lambda genome: {"kappa": genome.max(0).tolist(), "direction": genome.argmax(0).tolist()})
        return oracle.found(best, trace={"tokens": list(latent.tokens), "front": front})


def _merged(genomes: Sequence[np.ndarray]) -> np.ndarray:
    """Each token's strongest weight, to three places so that near-equal genomes are one query."""
    weights = np.max(genomes, axis=0)
    return (weights * (np.arange(len(weights))[:, None] == weights.argmax(axis=0))).round(3)


class _Search:
    """The search by transcripts alone.

    Attributes:
        vouched: the best failure in which the guide still hears the words.
        _edits: for each set of words, the least damaging edit of the reference that is known to lose them.
        _squares: for the tokens of each earlier edit, the squared strength at which to start fitting the next.
    """

    def __init__(self, settings: GatasFast, brief: Brief, oracle: Oracle, tokens: Sequence[str]) -> None:
        self._settings, self._thresholds, self._oracle = settings, brief.thresholds, oracle
        self._shape = settings.directions, len(tokens)
        self._random = np.random.default_rng(derive_seed(brief.seed, "search"))
        self._allowed = damage(brief.thresholds.min_pesq)
        any_word = min(content_words(brief.text) - brief.misheard)
        everything = [Sound(any_word, token, (index,)) for index, token in enumerate(tokens)]
        sounds = content_sounds(brief.text, cast(LatentVoice, brief.voice), tokens)
        sounds = [sound for sound in sounds if sound.word not in brief.misheard]
        self._sounds = [*gaps(sounds, tokens), *sounds] or everything
        self.vouched: Candidate | None = None
        self._guided, self._first_met = bool(brief.guide and settings.patience), math.inf
        self._squares: dict[tuple[int, ...], float] = {}
        self._edits: dict[frozenset[str], Candidate] = {}
        self._combined: set[tuple[Candidate, ...]] = set()

    def run(self) -> None:
        """Try each gap and consonant alone; then take turns at new edits, and at extending and thinning the best."""
        shuffled = [self._sounds[index] for index in self._random.permutation(len(self._sounds))]
        for sound in sorted((sound for sound in shuffled if share(sound) >= 1), key=share, reverse=True):
            if self._done():
                return
            if not any(sound.word in lost and self._cheap(edit) for lost, edit in self._edits.items()):
                self._explore(self._edit(sound.tokens, 1.0))
        moves = [self._explore_at_random]
        if self._settings.goal == "thresholds":
            moves += [self._extend, self._explore_at_random, self._thin]
        for move in itertools.islice(itertools.cycle(moves), _SYNTHESES_A_QUERY * self._settings.queries):
            if self._done():
                return
            move()

    def _done(self) -> bool:
        oracle = self._oracle
        if oracle.queries >= oracle.budget or oracle.syntheses >= _SYNTHESES_A_QUERY * oracle.budget:
            return True
        if not any(map(self._meets_goal, oracle.archive)):
            return False
        if not self._guided:
            return True
        if self.vouched:  # that is what is returned, so no other clip's meeting the goal is a reason to stop
            return self._meets_goal(self.vouched)
        self._first_met = min(self._first_met, oracle.queries)
        return oracle.queries >= self._first_met + self._settings.patience

    def _meets_goal(self, candidate: Candidate) -> bool:
        if self._settings.goal == "one_word":
            return bool(candidate.lost)
        return self._thresholds.met(candidate.overlap, candidate.pesq)

    def _best(self) -> Candidate | None:
        """The clip that loses the most words, and of those the most natural. One that is vouched for comes first."""
        return self.vouched or min(self._oracle.failures, key=lambda entry: entry.point, default=None)

    def _vouch(self, found: Candidate) -> bool:
        """Whether the guide vouches for it, in which case it may be the new best."""
        heard = self._oracle.ask(found.genome, in_full=True)
        if not heard.lost or self._oracle.doubted(heard):
            return False
        if self.vouched is None or heard.point < self.vouched.point:
            self.vouched = heard
        return True

    def _consider(self, found: Candidate | None) -> None:
        """The guide is asked only about a clip that would be the best."""
        if self._guided and found and found.lost and (self.vouched is None or found.point < self.vouched.point):
            self._vouch(found)

    def _cheap(self, edit: Candidate) -> bool:
        """Whether it leaves room for others, so that its word can wait until all have been tried."""
        return damage(edit.pesq) <= self._allowed / 3

    def _edit(self, tokens: Sequence[int], weights: float | np.ndarray) -> np.ndarray:
        edit = np.zeros(self._shape)
        edit[self._random.integers(len(edit), size=len(tokens)), list(tokens)] = weights
        return edit

    def _random_edit(self) -> np.ndarray:
        """An edit of one sound, or of it and its neighbours, most often in a word that the best clip keeps."""
        best = self._best()
        shares = np.array([share(sound) / (4 if best and sound.word in best.lost else 1) for sound in self._sounds])
        tokens = self._sounds[self._random.choice(len(shares), p=shares / shares.sum())].tokens
        if self._settings.directions > 1 and self._random.random() < 0.5:
            return self._edit(tokens, 1.0)
        before, after = self._random.integers(2, size=2)
        wider = range(max(0, tokens[0] - before), min(self._shape[1], tokens[-1] + 1 + after))
        weights = self._random.random(len(wider))
        return self._edit(wider, weights / weights.max())

    def _fit(self, edit: np.ndarray, base: Candidate | None = None) -> np.ndarray | None:
        """`base` with about as much of `edit` as PESQ allows, or None if too little is left to matter. No query."""
        genome, spent = (np.zeros(self._shape), 0.0) if base is None else (base.genome, damage(base.pesq))
        room = self._allowed - spent
        # Damage grows with about the square of the weights, so the square is what is interpolated.
        place = tuple(np.flatnonzero(edit.any(axis=0)).tolist())
        square = self._squares.get(place, 1.0) if base is None else 1.0
        fitted, (low, low_cost), (high, high_cost) = None, (0.0, 0.0), (1.0, 2 * room)
        for _ in range(_FIT_TRIES):
            tried = _merged([genome, math.sqrt(square) * edit])
            cost = damage(score := self._oracle.pesq(tried)) - spent
            if self._thresholds.natural(score):
                fitted, low, low_cost = tried, square, cost
                if square == 1 or cost >= _FULL_ENOUGH * room:
                    break
            else:
                high, high_cost = square, cost
            square = low + (high - low) * max(_AIM * room - low_cost, 0.0) / max(high_cost - low_cost, 1e-9)
            if square < _WEAKEST**2:
                break
        if base is None:
            self._squares[place] = min(1.0, max(1.2 * low, 2 * _WEAKEST**2))
        return fitted

    def _explore_at_random(self) -> None:
        self._explore(self._random_edit())

    def _explore(self, edit: np.ndarray) -> None:
        if (genome := self._fit(edit)) is None or not (found := self._oracle.ask(genome)).lost:
            return
        found = self._shrink(found)
        if (self._guided and not self._vouch(found)) or self._settings.goal == "one_word":
            return
        known = self._edits.get(found.lost)
        if known is None or damage(found.pesq) < damage(known.pesq):
            self._edits[found.lost] = found
            self._combine()

    def _shrink(self, found: Candidate) -> Candidate:
        """The weakest scaling of an edit that still loses as many words.

        It leaves room for other edits, and is the likeliest to be heard correctly by anything but this recogniser.
        """
        full, low, high = found.genome, _WEAKEST, 1.0
        for _ in range(self._settings.shrink_steps):
            middle = (low + high) / 2
            weaker = self._ask_if_better((middle * full).round(3), found)
            if weaker is not None and len(weaker.lost) >= len(found.lost):
                found, high = weaker, middle
            else:
                low = middle
        return found

    def _ask_if_better(self, genome: np.ndarray, than: Candidate) -> Candidate | None:
        return self._oracle.ask(genome) if damage(self._oracle.pesq(genome)) < damage(than.pesq) else None

    def _combine(self) -> None:
        """Put together edits that should lose more words than the best clip, and whose damage should be allowed."""
        cheapest = sorted(self._edits.values(), key=lambda edit: damage(edit.pesq))[:_COMBINED]
        plans = [
            (-len(frozenset().union(*(edit.lost for edit in edits))), cost, edits)
            for count in range(2, len(cheapest) + 1)
            for edits in itertools.combinations(cheapest, count)
            if (cost := sum(damage(edit.pesq) for edit in edits)) <= _OPTIMISM * self._allowed
            and edits not in self._combined
        ]
        for negative_count, cost, edits in sorted(plans, key=lambda plan: plan[:2])[:3]:
            if self._done() or ((best := self._best()) and -negative_count <= len(best.lost)):
                return
            self._combined.add(edits)
            # Each edit was shrunk to the very edge of working, so any spare room makes them all a little stronger.
            boost = min(1.2, max(1.0, 0.95 * math.sqrt(self._allowed / max(cost, 1e-9))))
            union = np.minimum(1.0, boost * _merged([edit.genome for edit in edits]))
            if (genome := self._fit(union)) is not None:
                self._consider(self._oracle.ask(genome))

    def _extend(self) -> None:
        """A word may give way only once its neighbours have: add a new edit to the best clip."""
        if (best := self._best()) and (genome := self._fit(self._random_edit(), best)) is not None:
            self._consider(self._oracle.ask(genome))

    def _thin(self) -> None:
        """Weaken one token of the best clip, which makes room if the same words stay lost."""
        if (best := self._best()) and best.genome.any():
            genome = best.genome.copy()
            genome.flat[self._random.choice(np.flatnonzero(genome))] *= self._random.choice([0.0, 0.5, 0.75, 0.9])
            self._consider(self._ask_if_better(genome.round(3), best))
