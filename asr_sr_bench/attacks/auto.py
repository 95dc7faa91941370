"""One fixed suite of attacks, scored by the worst case for each utterance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from asr_sr_bench.attacks.apgd import APGD
from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import Ball
from asr_sr_bench.attacks.fakebob import Descent
from asr_sr_bench.attacks.guarded import with_caution
from asr_sr_bench.attacks.nes import NES
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.running import Running
from asr_sr_bench.attacks.stealth import Stealth
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import LAST_STEPS
from asr_sr_bench.models.base import Access
from asr_sr_bench.tasks.base import Loss, LossKind


@dataclass(frozen=True)
class _Size:
    """How much work each step of the suite does.

    Attributes:
        eot_draws, choosing_draws: under a randomized system, for a gradient and for judging a candidate.
        short, long: APGD's steps.
        nes_samples, nes_iterations: the black-box check's.
    """

    eot_draws: int
    choosing_draws: int
    short: int
    long: int
    nes_samples: int
    nes_iterations: int


_CHEAP = _Size(eot_draws=10, choosing_draws=64, short=20, long=100, nes_samples=50, nes_iterations=100)
_COSTLY = _Size(eot_draws=4, choosing_draws=16, short=10, long=100, nes_samples=10, nes_iterations=2)
_OTHER_CAUTIONS = (0.1, 10.0)
_JUDGE_EVERY = 10
_NES_CHECK_EVERY = 4


class _Stepwise(Protocol):
    """A search that can be followed step by step, in a state of its own."""

    @property
    def steps(self) -> int: ...

    def start(self, audio: Batch) -> Any: ...

    def advance(self, objective: Objective, run: Any) -> Iterator[int]: ...


class _Worst:
    """Each utterance's worst case on the real system: the highest share of successes, then the lowest loss."""

    def __init__(self, objective: Objective, audio: Batch) -> None:
        self.objective, self._audio = objective, audio
        self._rows = {name: row for row, name in enumerate(audio.ids)}
        self._ranks = dict.fromkeys(audio.ids, (-1.0, 0.0))
        self.waveforms = audio.values.clone()
        objective.ledger.facts.update({name: {"late_success": 0.0} for name in audio.ids})

    def broken(self, name: str) -> bool:
        return self._ranks[name][0] == 1

    def standing(self) -> Batch:
        return self._audio.select([row for name, row in self._rows.items() if not self.broken(name)])

    def offer(self, step: str, candidates: Batch, late: bool = False) -> None:
        """Judge the 16-bit `candidates` of the utterances that are still standing."""
        ledger, cost = self.objective.ledger, self.objective.draws
        rows = [row for row, name in enumerate(candidates.ids) if not self.broken(name) and ledger.affords(name, cost)]
        if not rows:
            return
        candidates = candidates.select(rows)
        probe = self.objective.loss(candidates, Loss(), verdict=True)
        ranks = zip(probe.share.tolist(), (-probe.loss).tolist(), strict=True)
        for name, waveform, rank in zip(candidates.ids, candidates.values, ranks, strict=True):
            if rank > self._ranks[name]:
                self._ranks[name], self.waveforms[self._rows[name]] = rank, waveform
                if rank[0] > 0.5:
                    if "broken_by" not in ledger.facts[name]:
                        ledger.facts[name]["late_success"] = float(late)
                    ledger.facts[name]["broken_by"] = step

    def follow(
        self, name: str, objective: Objective, run: Running, steps: Iterator[int], late_from: float
    ) -> Iterator[Tensor]:
        """Drive one search, judging its best points on the way and at its end. Broken utterances leave it.

        A first success after step `late_from` counts as late.
        """
        audio, run.reserve, step = run.audio, self.objective.draws, 0
        informed = objective.goal.cheap and objective.system.added == self.objective.system.added
        # Under a randomized system, a few more steps after the first success make it hold on fresh draws too.
        every = _JUDGE_EVERY
        if informed and not self.objective.system.randomized:
            every = 1
        judged = dict.fromkeys(audio.ids, torch.inf)

        def judge(candidates: Batch, losses: Tensor, promising: Tensor) -> None:
            rows = []
            for row, (loss, wanted) in enumerate(zip(losses.tolist(), promising.tolist(), strict=True)):
                if wanted and loss != judged[candidates.ids[row]]:
                    judged[candidates.ids[row]] = loss
                    rows.append(row)
            self.offer(name, candidates.select(rows), late=step > late_from)

        for step in steps:
            if step % every == 0 and (step > 0 or every == 1):
                judge(run.audio.with_values(run.best), run.loss, (run.share == 1) | (not informed))
                run.done |= run.done.new_tensor([self.broken(utterance) for utterance in run.audio.ids])
            yield self.waveforms
        losses = run.everyone("loss")
        judge(audio.with_values(run.everyone()), losses, losses < torch.inf)
        yield self.waveforms


@dataclass(frozen=True, kw_only=True)
class Auto(Ball, Attack):
    """A suite of searches, the cheapest and likeliest first. Each runs on the utterances still standing.

    It stops as soon as the system that it is given is broken, so it is an adaptive attack: its audio says little
    about any other system. If it may approximate, two such runs come first, and the whole suite follows with exact
    gradients. Behind a detector, three more runs weigh it in other ways. Any change to the suite raises `version`.
    """

    eot_draws: int = field(default=_CHEAP.eot_draws, init=False)

    access = Access.GRADIENTS
    adaptive_only = stops_early = approximates = True
    looks = _CHEAP.short + 2 * _CHEAP.long
    version = 1

    def least_queries(self, draws: int) -> int:
        """The clean audio's verdict, two gradients, and the verdict on what they found."""
        return 2 * (draws + (_CHEAP.choosing_draws if draws > 1 else 1))

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        size = _CHEAP if objective.goal.cheap else _COSTLY
        objective = replace(objective, eot_draws=size.eot_draws)
        # Audio that a detector refuses gains the attacker nothing, so it ranks last.
        worst = _Worst(replace(with_caution(objective, math.inf), eot_draws=size.choosing_draws), audio)
        worst.offer("clean", audio)
        yield worst.waveforms
        for name, view, attack in self._gradient_steps(objective, size):
            if not (standing := worst.standing()):
                return
            # The long run on the log-odds starts where `apgd` does; the others each start somewhere new.
            run = attack.start(standing if name.startswith(("apgd_log_odds", "apgd_loss")) else standing.reseeded(name))
            late_from = LAST_STEPS * attack.steps if attack.steps > size.short else math.inf
            yield from worst.follow(name, view, run, attack.advance(view, run), late_from)
        if standing := worst.standing():
            nes = NES(size.nes_samples, self.epsilon / 2) if self.snr_db is None else NES(size.nes_samples)
            blind = replace(_aside(objective), access=Access.SCORES, eot_draws=1, nes=nes)
            descent = Descent(standing, self.budget.radius(standing) / 2, least_rate=0.0)
            steps = self._black_box(blind, descent, size.nes_iterations)
            yield from worst.follow("black_box", blind, descent, steps, LAST_STEPS * size.nes_iterations)

    def _gradient_steps(self, objective: Objective, size: _Size) -> Iterator[tuple[str, Objective, _Stepwise]]:
        system, has_margin = objective.system, objective.goal.has_margin
        approximate, objective = objective, replace(objective, around=None)
        kind: LossKind = "log_odds" if has_margin else "default"
        long = APGD(epsilon=self.epsilon, snr_db=self.snr_db, loss=kind, steps=size.long)
        long_name = "apgd_log_odds" if has_margin else "apgd_loss"
        short = replace(long, steps=size.short, step_size=0.25)
        fgsm = replace(long, steps=1, random_start=False)
        bare = replace(_aside(objective), system=system.bare) if any(system.added) else None
        views = {}
        for surrogate in system.surrogates:
            suffix = "" if surrogate == "declared" else f"/{surrogate}"
            views[suffix] = replace(objective, system=replace(system, surrogate=surrogate))
        (first, declared), *others = views.items()
        if approximate.around is not None:
            yield "approximate_short", approximate, short
            yield "approximate_long", approximate, long
        if bare:
            yield "transfer", bare, replace(short, steps=10)
        if system.guards:
            yield "stealth", declared, Stealth(epsilon=self.epsilon, snr_db=self.snr_db, loss=kind, steps=size.long)
        yield f"fgsm{first}", declared, fgsm
        for suffix, view in views.items():
            yield f"apgd_short{suffix}", view, short
        yield f"{long_name}{first}", declared, long
        if has_margin:
            yield f"apgd_margin{first}", declared, replace(long, loss="margin", step_size=0.5)
        for caution in _OTHER_CAUTIONS if system.guards else ():
            cautious = replace(short, steps=size.long // 2, random_start=False)
            yield f"apgd_caution_{caution:g}", with_caution(declared, caution), cautious
        for suffix, view in others:
            yield f"{long_name}{suffix}", view, replace(long, steps=size.long // 2)
        if bare:
            yield "transfer_fgsm", bare, fgsm
            yield "transfer_long", bare, replace(long, steps=size.long if objective.goal.cheap else 2 * size.short)

    def _black_box(self, objective: Objective, run: Descent, iterations: int) -> Iterator[int]:
        """FAKEBOB's descent. An utterance leaves when, at its present pace, its margin would outlast the iterations."""
        for step in run.steps(iterations + 1, objective.ledger, objective.gradient_cost):
            asked = run.audio.with_values(self.budget.store(run.audio, run.point))
            probe = objective.gradient(asked, objective.margin())
            run.offer(asked.values, probe)
            yield step
            if step % _NES_CHECK_EVERY == 0:
                pace = (run.checked - run.loss) / _NES_CHECK_EVERY
                run.done |= (pace <= 0) | (pace * (iterations - step) < run.loss)
                run.checked = run.loss
            run.descend(probe.gradient, probe.nearby_loss, self.budget)


def _aside(objective: Objective) -> Objective:
    """Its queries count, but its gradients say nothing about the defended system's, so they stay out of the record."""
    return replace(objective, ledger=replace(objective.ledger, steps=[]))
