"""An audit: the grids that apply to one model, each on as many utterances as its share of the time allows."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.spoofers import Spoofer
from asr_sr_bench.common.files import write_text
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.system import Shared
from asr_sr_bench.lightning_modules.work import Timer, Work, duration
from asr_sr_bench.options.selection import NO_DEFENSE, combinations
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.plugins.components import Spec, specs
from asr_sr_bench.results.store import Store
from asr_sr_bench.session.session import is_rank_zero
from asr_sr_bench.studies.estimate import ranks_of, timer_for
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.hardening_config import write_hardening_config
from asr_sr_bench.studies.plans.grid import GridPlan
from asr_sr_bench.studies.runner import Plan, Runner
from asr_sr_bench.tasks.hallucination import HallucinationTask

_SIZES = "store/audit.json"
_SAMPLE = 2  # the fewest utterances of a part
_SAMPLES = (_SAMPLE, 2 * _SAMPLE)  # the limits from which a part's cost is told
_MOST = 2000
_TIMINGS = 3  # so that one slow moment of the machine does not shrink the samples
_OVERRUN = 2  # a part is left out if its least sample would take so many times its share
_NO_SPEECH = {"no_speech": {"sound": ["silence", "noise"]}}


class _Shares(NamedTuple):
    """Each part's share of the time. `special` is for audio without speech, or for spoofs."""

    clean: float
    everyday: float
    special: float
    bounded: float
    unbounded: float


_OF_A_RECOGNISER = _Shares(clean=8, everyday=31, special=2, bounded=51, unbounded=8)
_OF_OTHER_MODELS = _Shares(clean=15, everyday=30, special=5, bounded=40, unbounded=10)


class _Part(NamedTuple):
    """One grid of an audit. Attacks of one budget share one, since a worst case needs them on the same utterances.

    Attributes:
        least: the lowest limit at which it gives its figures. It goes before the user's limit.
    """

    name: str
    share: float
    spec: GridSpec
    least: int = 0


class AuditPlan(Plan):
    """An audit's parts with their limits, which are stored. The same minutes resume with them, and more raise them."""

    exact_works = makes_card = True

    def __init__(self, spec: GridSpec, store: Store) -> None:
        """`spec` has the attacks and channels to choose from. Its limit caps each part's."""
        super().__init__(store)
        self._options = options = spec.options
        require(
            len(spec.models) == len(spec.defenses) == len(options.seeds) == 1
            and not (options.crafted_on or options.targeted),
            "An audit is of one model, with at most one defense and one seed, and with no target or crafted_on.",
        )
        self._minutes, self._path = options.audit.minutes or 0, store.out / _SIZES
        self._empty = Store(store.out / "store" / "nothing")  # so that a sample costs the same, whatever is stored
        plain = combinations(NO_DEFENSE, {}, "channel")
        clean = replace(spec, attacks=specs("attack", "none"), channels=plain).with_options(certify=False)
        self._first = GridPlan(clean.with_options(limit=_SAMPLE), store)
        self.vetter = self._first.vetter
        parts = list(self._parts(spec, clean))
        self._limits = self._sizes(parts)
        self._plans: list[GridPlan] = []
        for part in parts:
            if part.name in self._limits:
                after = self._plans[0] if self._plans else None
                self._plans.append(self._sized(part, max(self._limits[part.name], part.least), store, after))
        self.cells = [cell for plan in self._plans for cell in plan.cells]
        self.left_out += [reason for plan in self._plans for reason in plan.left_out]
        self.group_by = ["gender"] if any("gender" in about for about in self.cells[0].about.values()) else []

    def works(self) -> list[Work]:
        return [work for plan in self._plans for work in plan.works()]

    def references(self) -> set[str]:
        return {text for plan in self._plans for text in plan.references()}

    def run(self, runner: Runner) -> None:
        if is_rank_zero():
            write_text(self._path, json.dumps({"minutes": self._minutes, "limits": self._limits}))
            write_hardening_config(self._first.models[0], self._options)
        for plan in self._plans:
            plan.run(runner)

    def _sized(self, part: _Part, limit: int, store: Store, after: GridPlan | None = None) -> GridPlan:
        """`after` is the plan for clean audio, whose verdicts this one need not take again."""
        plan = GridPlan(part.spec.with_options(limit=limit), store, like=self._first)
        if after and ranks_of(self._options) == 1:  # other ranks would have most of them
            _share_clean_verdicts(after, plan)
        return plan

    def _parts(self, grid: GridSpec, clean: GridSpec) -> Iterator[_Part]:
        transcribes = self._first.cells[0].declared.transcribes
        shares = _OF_A_RECOGNISER if transcribes else _OF_OTHER_MODELS
        yield _Part("clean audio", shares.clean, clean)
        if channels := [mix for mix in grid.channels if mix.specs]:
            yield _Part("everyday conditions", shares.everyday, replace(clean, channels=channels))
        if transcribes and grid.task is not HallucinationTask:
            silent = replace(clean, task=HallucinationTask, channels=combinations("no_speech", _NO_SPEECH, "channel"))
            yield _Part("audio without speech", shares.special, silent)
        spoofers = [attack for attack in grid.attacks if attack.is_a(Spoofer)]
        if spoofers and self._first.meets_spoofs:
            # A limit goes to targets, non-targets and spoofs in turn, and a kind with no record gets no figure.
            yield _Part("spoofs", shares.special, replace(clean, attacks=spoofers), least=3 * len(spoofers))
        # On a recogniser, auto takes minutes for each clip. Elsewhere it includes PGD.
        passed_over = ["auto" if transcribes else "pgd", *(spoofer.name for spoofer in spoofers)]
        attacks = [attack for attack in grid.attacks if attack.name not in passed_over]
        proving = clean.with_options(certify=self._first.provable)
        if bounded := list(filter(_is_bounded, attacks)):
            yield _Part("attacks within a budget", shares.bounded, replace(proving, attacks=bounded))
        if others := [attack for attack in attacks if attack not in bounded]:
            yield _Part("attacks with no budget", shares.unbounded, replace(clean, attacks=others))

    def _sizes(self, parts: list[_Part]) -> dict[str, int]:
        baseline = self._options.gate.baseline
        if baseline and (theirs := baseline.expanduser() / _SIZES).exists():  # a gate compares the same utterances
            return self._as_before(parts, json.loads(theirs.read_bytes())["limits"])
        stored = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        kept = stored.get("limits", {})
        if stored.get("minutes", 0) >= self._minutes:
            return self._as_before(parts, kept)
        require(is_rank_zero(), "Start an audit with trainer.devices=, not with an outside launcher.")
        return self._fitting_the_time(parts, kept)

    def _as_before(self, parts: list[_Part], limits: dict[str, int]) -> dict[str, int]:
        self.left_out += [_no_time(part) for part in parts if part.name not in limits]
        return limits

    def _fitting_the_time(self, parts: list[_Part], kept: Mapping[str, int]) -> dict[str, int]:
        """Each part's limit, which is at least the one that is `kept`. Time that a part cannot use goes to the next."""
        clean, *later = parts
        less, more = (self._sized(clean, size, self._empty) for size in _SAMPLES)
        samples = {clean.name: [less.works(), more.works()]}
        samples |= {part.name: found for part in later if (found := self._sampled(part, after=more))}
        timer = timer_for(more.works(), self._options, _TIMINGS)
        seconds = 60 * self._minutes * ranks_of(self._options)
        limits: dict[str, int] = {}
        waiting = [part for part in parts if part.name in samples]
        while waiting:
            share = seconds * waiting[0].share / sum(part.share for part in waiting)
            part = waiting.pop(0)
            limit, cost = self._affordable(timer, samples[part.name], share)
            # A sample tells neither a certificate's draws, nor the cost of clips that the clean part lacks.
            if part.spec.options.certify or limit > limits.get(clean.name, limit):
                after = self._sized(clean, limits[clean.name], self._empty)
                limit, cost = self._lowered(timer, part, limit, share, after)
            if cost > _OVERRUN * share and part is not clean and part.name not in kept:
                self.left_out.append(_no_time(part, cost))
            else:
                limits[part.name] = max(limit, kept.get(part.name, 0))
                seconds = max(seconds - cost, seconds / 4)
        return limits

    def _sampled(self, part: _Part, after: GridPlan) -> list[list[Work]] | None:
        try:
            return [self._sized(part, size, self._empty, after).works() for size in _SAMPLES]
        except UserError as error:
            self.left_out.append(f"{part.name}: {' '.join(str(error).split()).rstrip('.')}")
            return None

    def _affordable(self, timer: Timer, samples: list[list[Work]], seconds: float) -> tuple[int, float]:
        """The limit, and its cost. Some of that is fixed, such as embedding a trial list."""
        less, more = map(timer.total, samples)
        each = max((more - less) / _SAMPLE, 1e-3)
        most = min(self._options.limit or _MOST, self._first.corpus_size)
        limit = min(max(_SAMPLE + int((seconds - less) / each), _SAMPLE), most)
        return limit, less + (limit - _SAMPLE) * each

    def _lowered(self, timer: Timer, part: _Part, limit: int, seconds: float, after: GridPlan) -> tuple[int, float]:
        """The limit, lowered until its own cost fits, and that cost."""
        while True:
            cost = timer.total(self._sized(part, limit, self._empty, after).works())
            if cost <= seconds or limit <= _SAMPLE:
                return limit, cost
            limit = max(int(limit * seconds / cost), _SAMPLE)


def _share_clean_verdicts(earlier: GridPlan, later: GridPlan) -> None:
    for first, second in product(earlier.planned, later.planned):
        if _judge_of(first) == _judge_of(second):
            found = first.subject.module.shared.setdefault(first.defended.system.added, Shared({})).baselines
            ids = {utterance.id for utterance in first.subject.utterances}
            second.subject.module.shared[second.defended.system.added] = Shared(found, expected=ids)


def _judge_of(planned: GridCell) -> list[object]:
    """What may differ between the parts of an audit, and changes a decision on clean audio."""
    subject = planned.subject
    decider = subject.task.predict if subject.task.declared.transcribes else subject.identity
    return [decider, planned.defended.guard_terms]


def _is_bounded(attack: Spec) -> bool:
    return isinstance(getattr(attack.build(), "budget", None), LInf | L2)


def _no_time(part: _Part, seconds: float | None = None) -> str:
    needs = f", which would take {duration(seconds)} at least" if seconds else ""
    return f"{part.name}{needs}: there was no time; raise audit.minutes"
