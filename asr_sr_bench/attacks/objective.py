"""All that an attack sees of a system: a loss, its gradient and a verdict, each behind a query counter."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.eot import EOT
from asr_sr_bench.attacks.nes import NES
from asr_sr_bench.batch import Batch
from asr_sr_bench.hashing import derive_seed
from asr_sr_bench.models.base import Access
from asr_sr_bench.system import System, in_passes
from asr_sr_bench.tasks.base import Goal, Loss


class QueriesSpent(Exception):
    """An utterance has reached its cap on queries. The search ends with the audio that it last yielded."""


@dataclass(frozen=True)
class Probe:
    """The answer to one query a row. Under a randomized system, all are means over the draws.

    Attributes:
        loss: (batch,).
        share: (batch,), of the draws on which the goal was met. Zero where a costly verdict was not asked for.
        gradient: (batch, samples), finite, and zero on the padding.
        nearby_loss: (batch,), the mean loss of NES's probes.
    """

    loss: Tensor
    share: Tensor
    gradient: Tensor = field(default_factory=lambda: torch.empty(0))
    nearby_loss: Tensor = field(default_factory=lambda: torch.empty(0))

    @property
    def met(self) -> Tensor:
        """The majority's verdict."""
        return self.share > 0.5


@dataclass
class Ledger:
    """What has been asked about each utterance, shared by every variant of an objective.

    Attributes:
        steps: for each gradient asked: the rows' ids, whether each met the goal, and whether its gradient was dead.
    """

    cap: int | None = None
    queries: Counter[str] = field(default_factory=Counter)
    steps: list[tuple[tuple[str, ...], Tensor, Tensor]] = field(default_factory=list)

    def charge(self, audio: Batch, cost: int) -> Batch:
        """Count `cost` queries a row, and give each row the random stream of its utterance's next query."""
        asked = Counter(audio.ids)
        if self.cap is not None and any(self.queries[name] + rows * cost > self.cap for name, rows in asked.items()):
            raise QueriesSpent
        seeds = []
        for name, seed in zip(audio.ids, audio.seeds, strict=True):
            seeds.append(derive_seed(seed, "query", self.queries[name]))
            self.queries[name] += cost
        return replace(audio, seeds=tuple(seeds))


@dataclass(frozen=True)
class Objective:
    """A goal on a system. Rows may be any selection or repetition of the goal's utterances.

    BPDA follows from the system's declarations, and EOT is used whenever the system is randomized. Every run of the
    system on one row is a query. `dataclasses.replace` makes a variant that shares the ledger.
    """

    system: System
    goal: Goal
    access: Access = Access.GRADIENTS
    eot_draws: int = 1
    nes: NES | None = None
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def draws(self) -> int:
        return self.eot_draws if self.system.randomized else 1

    def met(self, audio: Batch) -> Tensor:
        """(batch,), whether the goal is met. It needs decisions only."""
        return self.share(audio) > 0.5

    def share(self, audio: Batch) -> Tensor:
        """(batch,), of the draws on which the goal is met. It needs decisions only."""
        return self._ask(audio, None, verdict=True, differentiate=False)[1]

    def loss(self, audio: Batch, loss: Loss, verdict: bool = False) -> Probe:
        """It needs scores. With `verdict`, the goal is judged even where that is costly (a recogniser's decoding)."""
        self._need(Access.SCORES)
        return Probe(*self._ask(audio, loss, verdict, differentiate=False))

    def gradient(self, audio: Batch, loss: Loss, verdict: bool = False) -> Probe:
        """As `loss`, with the gradient: autograd's, or NES's estimate from scores."""
        if self.nes is None:
            self._need(Access.GRADIENTS)
            probe = Probe(*self._ask(audio, loss, verdict, differentiate=True))
        else:
            streams = tuple(derive_seed(s, self.ledger.queries[i]) for s, i in zip(audio.seeds, audio.ids, strict=True))
            probe = self.loss(audio, loss, verdict)
            gradient, nearby = self.nes.estimate(lambda p: self.loss(p, loss).loss, replace(audio, seeds=streams))
            probe = replace(probe, gradient=gradient, nearby_loss=nearby)
        peak = probe.gradient.abs().amax(dim=1)
        self.ledger.steps.append((audio.ids, probe.met, ~peak.isfinite() | (peak == 0)))
        return replace(probe, gradient=probe.gradient.nan_to_num_(0.0, 0.0, 0.0).mul_(audio.mask))

    def _need(self, access: Access) -> None:
        if self.access < access:
            raise PermissionError(f"the attack declared access to {self.access.name} but asked for {access.name}")

    def _ask(self, audio: Batch, loss: Loss | None, verdict: bool, differentiate: bool) -> list[Tensor]:
        audio = self.ledger.charge(audio, self.draws)
        rows = self.system.rows_per_pass(audio)
        with torch.set_grad_enabled(differentiate):
            return in_passes(partial(self._pass, loss, verdict, audio.values.shape[1], rows), audio, rows)

    def _pass(self, loss: Loss | None, verdict: bool, width: int, rows: int, audio: Batch) -> list[Tensor]:
        fixed, random = self.system.split()

        def ask(batch: Batch) -> tuple[Tensor, Tensor]:
            output = random(batch)
            nothing = torch.zeros(len(output), device=output.values.device)
            with torch.no_grad():
                met = self.goal.met(output).float() if verdict or self.goal.cheap else nothing
            return nothing if loss is None else self.goal.loss(output, loss), met

        leaf = audio.values.detach().requires_grad_(torch.is_grad_enabled())
        shared = fixed(audio.with_values(leaf))
        if self.draws == 1:
            value, share = ask(shared)
        else:
            value, share = EOT.apply(shared.values, shared, ask, self.draws, max(1, rows // len(audio)))
        if not leaf.requires_grad:
            return [value, share]
        gradient = torch.zeros_like(leaf)
        if value.requires_grad:  # otherwise a defense cut the graph: a dead gradient, which the self-checks report
            # A sum keeps each utterance's gradient independent of the batch size.
            (gradient,) = torch.autograd.grad(value.sum(), leaf, materialize_grads=True)
        return [value.detach(), share, functional.pad(gradient, (0, width - gradient.shape[1]))]
