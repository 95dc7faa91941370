"""`gatas_fast` where the recogniser and the voice have gradients: a descent in the voice's embedding.

A genome is an offset to the embedding. Each step lowers the recogniser's margins on the words that are to be lost, and
pulls back towards the reference's sound. It raises the guide's margins, to cancel what any listener would mishear.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.objective import QueriesSpent
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.common.records import Row
from asr_sr_bench.generation.base import Brief, Found, Oracle
from asr_sr_bench.generation.disturbance import Disturbance, damage
from asr_sr_bench.generation.objectives import Candidate
from asr_sr_bench.generation.sounds import content_sounds, gaps
from asr_sr_bench.metrics.words import content_words
from asr_sr_bench.voices.base import Latent, LatentVoice

_STEP, _MOMENTUM = 0.04, 0.8  # the step's RMS, in deviations of the embedding
_SURVEY = 5  # steps against all words, before the weakest are chosen
_HELD_AT = -1.0  # the margin at which a lost word is kept, since a lower one is likelier to be mispronounced
_HELD_WEIGHT, _BYSTANDER_WEIGHT, _GUIDE_WEIGHT = 0.5, 0.3, 1.4
_GUIDE_FADES_FROM = 50  # steps, after which its weight falls, since it can stall a word
_LEAST_PULL = 0.3  # towards the reference's sound. It grows to 1, the push's own size, at PESQ's threshold
_HANDICAP, _RETREAT = 2.0, 0.5  # of a word that the guide doubts: in nats, and the share of its offset that stays
_PROBES, _CHANNEL_RIDGE, _ROW_RIDGE = 8, 0.03, 0.5


def descend(brief: Brief, queries: int, patience: int) -> Found:
    """The clip that loses the most words, of those that the guide vouches for if there are any."""
    latent = cast(LatentVoice, brief.voice).encode(brief.text)
    oracle = Oracle(brief, lambda offset: latent.decode(latent.embedding + offset), queries)
    descent = _Descent(brief, latent, oracle)
    with suppress(QueriesSpent):
        descent.run(patience)
    best = descent.best or min(oracle.failures, key=lambda entry: entry.point, default=None)

    def by_token(offset: np.ndarray) -> Row:
        return {"moved": np.sqrt(np.bincount(latent.owners, np.square(offset).sum(axis=1))).round(3).tolist()}

    return oracle.found(best, trace={"tokens": list(latent.tokens), "front": oracle.front(by_token)})


class Whitening:
    """Turns a gradient into the step that gains most for its change in sound.

    A few directions of the embedding change the sound thousands of times more than most. A plain gradient points along
    those, and ruins PESQ before it costs a word. Random projections of the sound's Jacobian tell which they are.
    """

    @torch.enable_grad()
    def __init__(self, sound: Callable[[Tensor], Tensor], embedding: Tensor, seed: int) -> None:
        point = embedding.clone().requires_grad_()
        heard = sound(point)
        probes = torch.randn(_PROBES, *heard.shape, generator=torch.Generator().manual_seed(seed))
        slopes = torch.stack([torch.autograd.grad(heard, point, probe, retain_graph=True)[0] for probe in probes])
        by_row, directions = slopes.square().mean(dim=(0, 2)), functional.normalize(slopes.flatten(0, 1), dim=1)
        by_channel = directions.T @ directions
        self._rows = 1 / (by_row / by_row[by_row > 0].median() + _ROW_RIDGE)
        self._channels = (by_channel / by_channel.diag().mean() + _CHANNEL_RIDGE * torch.eye(len(by_channel))).inverse()

    def __call__(self, gradient: Tensor) -> Tensor:
        """The (rows, width) step for a gradient. All such steps change the sound about as much."""
        step = self._rows[:, None] * gradient @ self._channels
        return step / (step * gradient).sum().clamp(min=1e-30).sqrt()


class _Descent:
    """The search by gradients.

    Attributes:
        best: the failure that loses the most words, and that the guide vouches for if there is one.
        _lost: the words that the last natural clip lost.
        _doubts: how often the guide has doubted each word.
    """

    def __init__(self, brief: Brief, latent: Latent, oracle: Oracle) -> None:
        assert latent.decode_with_gradients
        self._brief, self._oracle, self._speak = brief, oracle, latent.decode_with_gradients
        self._embedding, self._rows = torch.from_numpy(latent.embedding), _rows_of_words(brief, latent)
        self._disturbance = disturbance = Disturbance(self._speak(self._embedding))
        seed = derive_seed(brief.seed, "probes")
        self._whiten = Whitening(lambda point: disturbance.loudness(self._speak(point)), self._embedding, seed)
        tested = len(content_words(brief.text) - brief.misheard)
        self._needed = max(1, tested - math.floor(brief.thresholds.max_overlap * tested))
        self._offset, self._velocity = torch.zeros_like(self._embedding), torch.zeros_like(self._embedding)
        self._lost: frozenset[str] = frozenset()
        self._doubts: Counter[str] = Counter()
        self._steps = 0
        self.best: Candidate | None = None

    def run(self, patience: int) -> None:
        oracle, thresholds = self._oracle, self._brief.thresholds
        spent, give_up_at = 0.0, math.inf
        while not (self.best and thresholds.met(self.best.overlap, self.best.pesq)):
            if self.best is None and oracle.queries >= give_up_at:
                return
            self._step(spent)
            genome = self._offset.numpy().copy()
            score = oracle.pesq(genome)
            spent = min(2.0, damage(score) / damage(thresholds.min_pesq))
            if thresholds.natural(score) and thresholds.met(self._try(genome).overlap, score):
                give_up_at = min(give_up_at, oracle.queries + patience)

    @torch.enable_grad()
    def _step(self, spent: float) -> None:
        """Move the offset once. `spent` is the share of the allowed damage that the clip has."""
        self._steps += 1
        point = (self._embedding + self._offset).requires_grad_()
        audio = self._speak(point)
        (push,) = torch.autograd.grad(self._loss(audio), point, retain_graph=True)
        (pull,) = torch.autograd.grad(self._disturbance(audio), point)
        direction = self._whiten(push) + (_LEAST_PULL + (1 - _LEAST_PULL) * spent**2) * self._whiten(pull)
        self._velocity = _MOMENTUM * self._velocity + direction.nan_to_num(0, 0, 0)
        length = _STEP * self._embedding.std() * math.sqrt(self._offset.numel())
        self._offset -= length * (self._velocity / self._velocity.norm().clamp(min=1e-30))

    def _loss(self, audio: Tensor) -> Tensor:
        margins = self._oracle.margins(audio)
        aims = margins if self._steps <= _SURVEY else self._weakest(margins)[: self._needed]
        weights = {word: _HELD_WEIGHT if word in self._lost else 1.0 for word in aims}
        distances = {word: (margins[word] - _HELD_AT).abs() if word in self._lost else margins[word] for word in aims}
        terms = [weights[word] * distances[word] for word in aims]
        guides = self._brief.guide_margins(audio) if self._brief.guide_margins else {}
        guard = _GUIDE_WEIGHT * min(1.0, _GUIDE_FADES_FROM / self._steps)
        terms += [-guard * weights.get(word, _BYSTANDER_WEIGHT) * margin for word, margin in guides.items()]
        return torch.stack(terms).sum()

    def _weakest(self, margins: Mapping[str, Tensor]) -> list[str]:
        return sorted(margins, key=lambda w: (w not in self._lost, margins[w].item() + _HANDICAP * self._doubts[w]))

    def _try(self, genome: np.ndarray) -> Candidate:
        """The guide is asked only about a clip that would be the best. Where it doubts a word, the search backs off."""
        to_beat = self.best.overlap if self.best else 1.0
        found = self._oracle.ask(genome)
        if found.overlap < to_beat:
            found = self._oracle.ask(genome, in_full=True)
        self._lost = found.lost
        if found.overlap >= to_beat:
            return found
        doubted = self._oracle.doubted(found)
        if not doubted:
            self.best = found
        self._lost -= doubted
        self._doubts.update(doubted)
        rows = sorted({row for word in doubted for row in self._rows.get(word, ())})
        self._offset[rows] *= _RETREAT
        self._velocity[rows] = 0
        return found


def _rows_of_words(brief: Brief, latent: Latent) -> dict[str, list[int]]:
    """The embedding's rows for each content word and the gaps beside it."""
    sounds = content_sounds(brief.text, cast(LatentVoice, brief.voice), latent.tokens)
    rows: dict[str, list[int]] = {}
    for sound in (*sounds, *gaps(sounds, latent.tokens)):
        rows.setdefault(sound.word, []).extend(np.flatnonzero(np.isin(latent.owners, sound.tokens)).tolist())
    return rows
