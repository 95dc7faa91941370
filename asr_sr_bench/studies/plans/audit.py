"""An audit: the grids that apply to one model, each on as many utterances as its share of the time allows."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.spoofers import Spoofer
from asr_sr_bench.common.files import write_text
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.work import Timer, Work, duration
from asr_sr_bench.options.selection import NO_DEFENSE, combinations
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.plugins.components import Spec, specs
from asr_sr_bench.results.store import Store
from asr_sr_bench.session.session import is_rank_zero
from asr_sr_bench.studies.estimate import ranks_of, timer_for
from asr_sr_bench.studies.hardening_config import write_hardening_config
from asr_sr_bench.studies.plans.grid import GridPlan
from asr_sr_bench.studies.runner import Plan, Runner
from asr_sr_bench.tasks.hallucination import HallucinationTask

_SIZES = "store/audit.json"
_SAMPLE = 2  # utterances. A part's cost is told from so many and twice so many
_MOST = 2000
_OVERRUN = 2  # a part is left out if its least sample would take so many times its share
_NO_SPEECH = {"no_speech": {"sound": ["silence", "noise"]}}


class _Part(NamedTuple):
    """Attacks of one budget share a part, since a worst case needs them all on the same utterances."""

    name: str
    share: float
    spec: GridSpec


class AuditPlan(Plan):
    """The limits are kept in the store. The same minutes resume with them, and more minutes only ever raise them."""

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
        self._plans = [self._sized(part, self._limits[part.name], store) for part in parts if part.name in self._limits]
        self.cells = [cell for plan in self._plans for cell in plan.cells]
        self.left_out += [reason for plan in self._plans for reason in plan.left_out]
        self.group_by = ["gender"] if any("gender" in about for about in self.cells[0].about.values()) else []

    def works(self) -> list[Work]:
        return [work for plan in self._plans for work in plan.works()]

    def run(self, runner: Runner) -> None:
        if is_rank_zero():
            write_text(self._path, json.dumps({"minutes": self._minutes, "limits": self._limits}))
            write_hardening_config(self._first.models[0], self._options)
        for plan in self._plans:
            plan.run(runner)

    def _sized(self, part: _Part, limit: int, store: Store) -> GridPlan:
        return GridPlan(part.spec.with_options(limit=limit), store, like=self._first)

    def _parts(self, grid: GridSpec, clean: GridSpec) -> Iterator[_Part]:
        transcribes = self._first.cells[0].declared.transcribes
        yield _Part("clean audio", 2 if transcribes else 3, clean)
        if channels := [mix for mix in grid.channels if mix.specs]:
            yield _Part("everyday conditions", 6, replace(clean, channels=channels))
        if transcribes and grid.task is not HallucinationTask:
            sounds = combinations("no_speech", _NO_SPEECH, "channel")
            yield _Part("audio without speech", 1, replace(clean, task=HallucinationTask, channels=sounds))
        spoofers = [attack for attack in grid.attacks if attack.is_a(Spoofer)]
        if spoofers and self._first.meets_spoofs:
            yield _Part("spoofs", 1, replace(clean, attacks=spoofers))
        # On a recogniser, auto takes minutes for each clip. Elsewhere it includes PGD.
        passed_over = ["auto" if transcribes else "pgd", *(spoofer.name for spoofer in spoofers)]
        attacks = [attack for attack in grid.attacks if attack.name not in passed_over]
        proving = clean.with_options(certify=self._first.provable)
        if bounded := list(filter(_is_bounded, attacks)):
            yield _Part("attacks within a budget", 9 if transcribes else 8, replace(proving, attacks=bounded))
        if others := [attack for attack in attacks if attack not in bounded]:
            yield _Part("attacks with no budget", 2, replace(clean, attacks=others))

    def _sizes(self, parts: list[_Part]) -> dict[str, int]:
        baseline = self._options.gate.baseline
        if baseline and (theirs := baseline.expanduser() / _SIZES).exists():  # a gate compares the same utterances
            return self._as_before(parts, json.loads(theirs.read_bytes())["limits"])
        stored = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        kept = stored.get("limits", {})
        if stored.get("minutes", 0) >= self._minutes:
            return self._as_before(parts, kept)
        require(is_rank_zero(), "Start an audit with trainer.devices=, not with an outside launcher.")
        samples = {part.name: found for part in parts if (found := self._sampled(part))}
        timer = timer_for(samples[parts[0].name][1], self._options)
        seconds, limits = 60 * self._minutes * ranks_of(self._options), {}
        waiting = [part for part in parts if part.name in samples]
        while waiting:  # what one part cannot use goes to those after it
            share = seconds * waiting[0].share / sum(part.share for part in waiting)
            part = waiting.pop(0)
            limit, cost = self._affordable(timer, samples[part.name], share)
            if part.spec.options.certify:
                limit, cost = self._within_share(timer, part, limit, share)
            if cost > _OVERRUN * share and part is not parts[0] and part.name not in kept:
                self.left_out.append(_no_time(part, cost))
            else:
                limits[part.name], seconds = max(limit, kept.get(part.name, 0)), max(seconds - cost, seconds / 4)
        return limits

    def _as_before(self, parts: list[_Part], limits: dict[str, int]) -> dict[str, int]:
        self.left_out += [_no_time(part) for part in parts if part.name not in limits]
        return limits

    def _within_share(self, timer: Timer, part: _Part, limit: int, seconds: float) -> tuple[int, float]:
        """Lower a limit until its own cost fits. A certificate's draws vary too much by clip for a sample to tell."""
        while True:
            cost = timer.total(self._sized(part, limit, self._empty).works())
            if cost <= seconds or limit <= _SAMPLE:
                return limit, cost
            limit = max(int(limit * seconds / cost), _SAMPLE)

    def _sampled(self, part: _Part) -> list[list[Work]] | None:
        try:
            return [self._sized(part, n, self._empty).works() for n in (_SAMPLE, 2 * _SAMPLE)]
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


def _is_bounded(attack: Spec) -> bool:
    return isinstance(getattr(attack.build(), "budget", None), LInf | L2)


def _no_time(part: _Part, seconds: float | None = None) -> str:
    needs = f", which would take {duration(seconds)} at least" if seconds else ""
    return f"{part.name}{needs}: there was no time; raise audit.minutes"
