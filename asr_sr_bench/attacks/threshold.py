"""A black-box attacker's estimate of the score above which a system accepts."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from asr_sr_bench.attacks.budget import LInf
from asr_sr_bench.attacks.fakebob import Descent
from asr_sr_bench.attacks.nes import NES
from asr_sr_bench.attacks.objective import Ledger, QueriesSpent
from asr_sr_bench.audio.pcm import FULL_SCALE
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer, NotFinite, require

Ask = Callable[[Batch], tuple[Tensor, Tensor]]

_FIRST_RADIUS = 0.002
_LEAST_STEP = 1 / FULL_SCALE
_STEPS_A_RADIUS = 50
_BISECTIONS = 20


@dataclass(frozen=True)
class Estimate:
    """What queries told of a system's threshold.

    Attributes:
        score: the lowest accepted score or, if nothing was accepted, the highest rejected one.
        found: whether both verdicts were seen. Otherwise `score` is only a bound, from which an attack has to climb.
    """

    score: float
    found: bool


class _Bracket:
    """The highest rejected and the lowest accepted score seen in any query, with their audio."""

    def __init__(self, ask: Ask, max_queries: int) -> None:
        self._ask, self.ledger = ask, Ledger(max_queries)
        self.low, self.high = -math.inf, math.inf
        self.rejected: Batch | None = None
        self.accepted: Batch | None = None

    def scores(self, audio: Batch) -> Tensor:
        charged = self.ledger.charge(replace(audio, ids=("",) * len(audio)), 1)  # one budget for all utterances
        scores, accepted = self._ask(replace(charged, ids=audio.ids))
        for row, (score, passed) in enumerate(zip(scores.tolist(), accepted.tolist(), strict=True)):
            if passed and score < self.high:
                self.high, self.accepted = score, audio.select([row])
            elif not passed and score > self.low:
                self.low, self.rejected = score, audio.select([row])
        return scores.double()

    def cross(self, audio: Batch, sign: float) -> None:
        """Lower `sign` times the top score until the verdict flips, in a ball that doubles while that helps."""
        point, radius = audio.values, _FIRST_RADIUS
        before = None
        while before != (self.low, self.high):
            before = self.low, self.high
            run = Descent(audio, radius / 2, _LEAST_STEP)
            run.point = point
            for _ in range(_STEPS_A_RADIUS):
                here = audio.with_values(run.point).reseeded(self.ledger.queries.total())
                gradient, nearby = NES(sigma=radius / 2).estimate(lambda probes: sign * self.scores(probes), here)
                run.descend(gradient.nan_to_num_(0.0, 0.0, 0.0), nearby, LInf(radius))
                self.scores(audio.with_values(run.point))
                if self.rejected and self.accepted:
                    return
            point, radius = run.point, min(2 * radius, 1.0)

    def narrow(self, rejected: Batch, accepted: Batch) -> None:
        """Bisect the line from one to the other, in length as in content."""
        pair, low, high = Batch.of(rejected.rows() + accepted.rows()), 0.0, 1.0
        for _ in range(_BISECTIONS):
            share = (low + high) / 2
            length = pair.lengths[0].double().lerp(pair.lengths[1].double(), share).round().long()
            blend = rejected.with_values(pair.values[0].lerp(pair.values[1], share)[None, : int(length)], length[None])
            low, high = (low, share) if self.scores(blend).item() >= self.high else (share, high)


@torch.no_grad()
def estimate_threshold(ask: Ask, audio: Batch, max_queries: int = 20_000) -> Estimate:
    """Find the score above which a system accepts, or come as near to it as the queries allow.

    If the utterances all get the same verdict, FAKEBOB's update moves the one nearest the threshold across it.
    A bisection between a rejected and an accepted waveform then closes in.

    Args:
        ask: each row's top score and whether it was accepted, both (batch,). It gets up to 50 rows at a time.
        audio: a few utterances; any of them may be accepted already.
    """
    require(len(audio) > 0, "estimating the threshold needs at least one utterance: add imposters to the corpus")
    bracket = _Bracket(ask, max_queries)
    bracket.scores(audio)
    with suppress(QueriesSpent, NoAnswer):
        if bracket.rejected and not bracket.accepted:
            bracket.cross(bracket.rejected, sign=-1.0)
        elif bracket.accepted and not bracket.rejected:
            bracket.cross(bracket.accepted, sign=1.0)
        if bracket.rejected and bracket.accepted:
            bracket.narrow(bracket.rejected, bracket.accepted)
    if bracket.accepted:
        return Estimate(bracket.high, found=bool(bracket.rejected))
    if bracket.rejected:
        return Estimate(bracket.low, found=False)
    raise NotFinite("the scores of the utterances that were to find the threshold are not finite")
