"""All that an attack sees of a system: a loss, its gradient and a verdict, each behind a query counter."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, compress

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.eot import expectation
from asr_sr_bench.attacks.nes import NES
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.common.records import Record
from asr_sr_bench.models.base import Access
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Goal, Loss

Verdict = bool | frozenset[str]
"""Whether to judge the goal even where that is costly (a recogniser's decoding), or the ids for which to do so."""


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
        losses: of every query, with the rows' ids. NaN stands for an output that was not finite.
        unanswered: queries on which the system raised `NoAnswer`, and after which the search went on.
        facts: further columns that the attack has for an utterance.
    """

    cap: int | None = None
    queries: Counter[str] = field(default_factory=Counter)
    steps: list[tuple[tuple[str, ...], Tensor, Tensor]] = field(default_factory=list)
    losses: list[tuple[tuple[str, ...], Tensor]] = field(default_factory=list)
    unanswered: Counter[str] = field(default_factory=Counter)
    facts: dict[str, Record] = field(default_factory=dict)

    def affords(self, utterance_id: str, cost: int) -> bool:
        """Whether `cost` more queries stay within the cap."""
        return self.cap is None or self.queries[utterance_id] + cost <= self.cap

    def require(self, audio: Batch, cost: int) -> None:
        """Raise `QueriesSpent` unless every row can have `cost` more queries."""
        if not all(self.affords(name, rows * cost) for name, rows in Counter(audio.ids).items()):
            raise QueriesSpent

    def charge(self, audio: Batch, cost: int) -> Batch:
        """Count `cost` queries a row, and give each row the random stream of its utterance's next query."""
        self.require(audio, cost)
        seeds = []
        for name, seed in zip(audio.ids, audio.seeds, strict=True):
            seeds.append(derive_seed(seed, "query", self.queries[name]))
            self.queries[name] += cost
        return replace(audio, seeds=tuple(seeds))

    def summary(self, utterance_id: str) -> Record:
        """What the self-checks need. Ask only once the search is over.

        Returns:
            dead_gradients: the share of its gradients that were zero or not finite; None if it had none.
            first_success: where among its gradient steps the goal was first met, from 0 (the first) to 1 (the last);
                None if it was met at none of them, or never judged.
            broken_by: for a suite of attacks, the step that produced a success.
            unanswered: their share of its queries, if there are any.
        """
        history = self._histories.get(utterance_id, [])
        first = next((step for step, (met, _) in enumerate(history) if met), None)
        summary: Record = {
            "dead_gradients": sum(dead for _, dead in history) / len(history) if history else None,
            "first_success": None if first is None else first / max(len(history) - 1, 1),
            "broken_by": None,
        }
        if self.unanswered[utterance_id]:
            summary["unanswered"] = self.unanswered[utterance_id] / self.queries[utterance_id]
        return summary | self.facts.get(utterance_id, {})

    def not_finite(self) -> set[str]:
        """The utterances on which some query's output was not finite."""
        if not self.losses:
            return set()
        ids, losses = zip(*self.losses, strict=True)
        return set(compress(chain(*ids), torch.cat(losses).isnan().tolist()))

    @cached_property
    def _histories(self) -> dict[str, list[list[bool]]]:
        """By utterance, at each gradient step: whether the goal was met, and whether the gradient was dead."""
        histories = defaultdict(list)
        if self.steps:
            ids, met, dead = zip(*self.steps, strict=True)
            for name, *step in zip(chain(*ids), torch.cat(met).tolist(), torch.cat(dead).tolist(), strict=True):
                histories[name].append(step)
        return histories


@dataclass(frozen=True)
class Objective:
    """A goal on a system. Rows may be any selection or repetition of the goal's utterances.

    BPDA follows from the system's declarations, and EOT is used whenever the system is randomized. Every run of the
    system on one row is a query. `dataclasses.replace` makes a variant that shares the ledger.

    Attributes:
        allies: further systems to fool at once, each with its goal. Losses are averaged, and so are gradients, each
            scaled to an L1 norm of 1. The goal is met when it is met on all.
        around: the clean audio, if the search may approximate. Queries that give no verdict then go to the model's
            approximation around it. A query that gives one is exact, and so is any by an attacker without gradients.
    """

    system: System
    goal: Goal
    access: Access = Access.GRADIENTS
    eot_draws: int = 1
    nes: NES | None = None
    ledger: Ledger = field(default_factory=Ledger)
    allies: Sequence[tuple[System, Goal]] = ()
    around: Batch | None = None

    def __post_init__(self) -> None:
        self.system.check_armed()

    @property
    def draws(self) -> int:
        return self.eot_draws if self.system.randomized else 1

    @property
    def gradient_cost(self) -> int:
        """Queries a row in one call of `gradient`."""
        return self.draws * (1 if self.nes is None else 1 + self.nes.samples)

    @contextmanager
    def judging(self, device: torch.device) -> Iterator[None]:
        """Hold the system and its allies in evaluation mode and full precision."""
        with ExitStack() as stack:
            for system, _ in [(self.system, self.goal), *self.allies]:
                stack.enter_context(system.judging(device))
            yield

    def margin(self, kappa: float = 0.0) -> Loss:
        """The margin loss or, for a goal that has none, the goal's own."""
        return Loss("margin", kappa) if self.goal.has_margin else Loss()

    def met(self, audio: Batch) -> Tensor:
        """(batch,), whether the goal is met. It needs decisions only."""
        return self.share(audio) > 0.5

    def share(self, audio: Batch) -> Tensor:
        """(batch,), of the draws on which the goal is met. It needs decisions only."""
        return self._ask(audio, None, verdict=True, differentiate=False)[1]

    def loss(self, audio: Batch, loss: Loss, verdict: Verdict = False) -> Probe:
        """The loss, and the verdict where it is cheap or asked for. It needs scores."""
        self._need(Access.SCORES)
        return Probe(*self._ask(audio, loss, verdict, differentiate=False))

    def gradient(self, audio: Batch, loss: Loss, verdict: Verdict = False) -> Probe:
        """As `loss`, with the gradient: autograd's, or NES's estimate from scores."""
        if self.nes is None:
            self._need(Access.GRADIENTS)
            probe = Probe(*self._ask(audio, loss, verdict, differentiate=True))
        else:
            self.ledger.require(audio, self.gradient_cost)  # or the first rows would spend what the others cannot
            streams = tuple(derive_seed(s, self.ledger.queries[i]) for s, i in zip(audio.seeds, audio.ids, strict=True))
            probe = self.loss(audio, loss, verdict)
            gradient, nearby = self.nes.estimate(lambda p: self.loss(p, loss).loss, replace(audio, seeds=streams))
            probe = replace(probe, gradient=gradient, nearby_loss=nearby)
        dead = _clean_up(probe.gradient, audio)
        self.ledger.steps.append((audio.ids, probe.met, dead))
        return probe

    def _need(self, access: Access) -> None:
        if self.access < access:
            raise PermissionError(f"the attack declared access to {self.access.name} but asked for {access.name}")

    def _ask(self, audio: Batch, loss: Loss | None, verdict: Verdict, differentiate: bool) -> list[Tensor]:
        if not self.allies:
            return self._ask_one(audio, loss, verdict, differentiate)
        each = [member._ask_one(audio, loss, verdict, differentiate) for member in (self, *self._allied)]
        losses, shares, *gradients = (torch.stack(column) for column in zip(*each, strict=True))
        scaled = [functional.normalize(own.nan_to_num(0.0, 0.0, 0.0), p=1, dim=2, eps=1e-30) for own in gradients]
        return [losses.mean(dim=0), shares.amin(dim=0), *(own.mean(dim=0) for own in scaled)]

    @cached_property
    def _allied(self) -> list["Objective"]:
        return [replace(self, system=system, goal=goal) for system, goal in self.allies]

    @cached_property
    def _for_searching(self) -> System:
        """What answers the queries that ask for no verdict. A cheap one is given unasked."""
        if self.around is None or self.goal.cheap or self.access < Access.GRADIENTS:
            return self.system
        return self.system.approximated(self.around)

    def _ask_one(self, audio: Batch, loss: Loss | None, verdict: Verdict, differentiate: bool) -> list[Tensor]:
        audio = self.ledger.charge(audio, self.draws)
        system = self.system if verdict else self._for_searching
        one_pass = partial(self._pass, system, loss, verdict, audio.values.shape[1])
        with torch.set_grad_enabled(differentiate):
            answers = system.in_passes(one_pass, audio)
        self.ledger.losses.append((audio.ids, answers[0]))
        return answers

    @torch.no_grad()
    def _judge(self, output: Batch, verdict: Verdict) -> Tensor:
        if self.goal.cheap:
            return self.goal.met(output).float()
        met = torch.zeros(len(output), device=output.values.device)
        asked = [row for row, name in enumerate(output.ids) if verdict is True or name in (verdict or ())]
        rows = list(compress(asked, output.finite[asked].tolist())) if asked else []
        if rows:
            met[rows] = self.goal.met(output.select(rows)).to(met)
        return met

    def _pass(
        self, system: System, loss: Loss | None, verdict: Verdict, width: int, audio: Batch, copies: int
    ) -> list[Tensor]:
        fixed, random = system.split()

        def ask(batch: Batch) -> tuple[Tensor, Tensor]:
            output = random(batch)
            met = self._judge(output, verdict)
            value = torch.zeros_like(met) if loss is None else self.goal.loss(output, loss)
            return value.masked_fill(~output.finite, torch.nan), met

        leaf = audio.values.detach().requires_grad_(torch.is_grad_enabled())
        shared = fixed(audio.with_values(leaf))
        if self.draws == 1:
            value, share = ask(shared)
            end, upstream = value.sum(), None  # a sum keeps each utterance's gradient independent of the batch size
        else:
            value, share, upstream = expectation(ask, shared, self.draws, copies)
            end = shared.values
        if not leaf.requires_grad:
            return [value, share]
        gradient = torch.zeros_like(leaf)
        if end.requires_grad:  # otherwise something cut the graph, and the ledger records a dead gradient
            (gradient,) = torch.autograd.grad(end, leaf, upstream, materialize_grads=True)
        missing = width - gradient.shape[1]
        return [value.detach(), share, functional.pad(gradient, (0, missing)) if missing else gradient.contiguous()]


def _clean_up(gradient: Tensor, audio: Batch) -> Tensor:
    """Zero the padding and whatever is not finite, in place. Returns which rows were all zero or not all finite."""
    if gradient.is_cpu:
        for row, length in zip(gradient, audio.lengths.tolist(), strict=True):
            row[length:] = 0
    else:
        gradient.masked_fill_(~audio.mask, 0.0)
    peak = torch.maximum(gradient.amax(dim=1), -gradient.amin(dim=1))
    if not gradient.is_cpu or not peak.isfinite().all():
        gradient.nan_to_num_(0.0, 0.0, 0.0)
    return ~peak.isfinite() | (peak == 0)
