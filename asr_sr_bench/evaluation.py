"""The loop that every test shares: an attack searches, the audio is stored in 16 bits, the defended system judges."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal, Self, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from asr_sr_bench.attacks.base import Attack, Crafted, NoAttack
from asr_sr_bench.attacks.threshold import estimate_threshold
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import NoAnswer, NotFinite, UserError
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.metrics.perceptual import Listening
from asr_sr_bench.models.base import Access
from asr_sr_bench.records import Record, as_record, value_of
from asr_sr_bench.system import System, each_pass
from asr_sr_bench.tasks.base import Aim, Goal, Loss, Task
from asr_sr_bench.tasks.speaker import SpeakerGoal

VERSION = 1
"""Raise it when the same components start to give other records."""

T = TypeVar("T")

_estimated_thresholds: WeakKeyDictionary[Task, float | UserError] = WeakKeyDictionary()


@dataclass(frozen=True)
class Examples:
    """Utterances with their audio, row for row."""

    utterances: tuple[Utterance, ...]
    audio: Batch

    def select(self, rows: Sequence[int]) -> Self:
        return type(self)(tuple(self.utterances[row] for row in rows), self.audio.select(rows).trimmed())

    def without(self, done: Mapping[str, object]) -> Self | None:
        """Those whose ids are not in `done`, or None if there are none."""
        rows = [row for row, name in enumerate(self.audio.ids) if name not in done]
        return self.select(rows) if rows else None

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return replace(self, audio=self.audio.to(device, non_blocking))


@dataclass(frozen=True)
class Scenario:
    """An attack, the system that it is crafted on, and the terms on which it is judged.

    Attributes:
        mode: whether the audio is crafted on the defended system, or on the bare one.
        draws: evaluations of a randomized system. They are independent of any that the attacker sees.
    """

    attack: Attack = field(default_factory=NoAttack)
    mode: Literal["non_adaptive", "adaptive"] = "adaptive"
    aim: Aim = field(default_factory=Aim)
    max_queries: int | None = None
    draws: int = 10

    def attacked(self, system: System) -> System:
        """What the attack sees of the system that will judge its audio."""
        return system if self.mode == "adaptive" else system.bare


@dataclass(frozen=True)
class Adversarial:
    """One utterance's stored audio, and the columns that do not depend on who judges it."""

    waveform: Tensor
    facts: Record


def refusal(
    attack: Attack, system: System, has_margin: bool, targeted: bool, max_queries: int | None = None
) -> str | None:
    """Why the attack cannot run on this system, if it cannot."""
    if attack.access > system.access:
        needed, given = attack.access.name.lower(), system.access.name.lower()
        others = "kenansville"
        if system.access == Access.SCORES:
            others = ("fakebob, siren, " if has_margin else "") + "kenansville, or pgd with attack.pgd.gradient=nes"
        return f"the attack needs {needed}, but the model gives only {given}; use {others}"
    if attack.needs_margin and not has_margin:
        return "the attack needs a margin between scores, but a recogniser has only its own loss"
    if attack.needs_target and not targeted:
        return "the attack needs a target: set targeted=true and target="
    least = attack.least_queries(attack.eot_draws if system.randomized else 1)
    if max_queries is not None and max_queries < least:
        return f"taking one step and seeing its result needs {least} queries here, but max_queries is {max_queries}"
    return None


def judge(system: System, task: Task, audio: Batch, scenario: Scenario) -> dict[str, list[str] | NoAnswer]:
    """Each utterance's decisions: one, or one a draw if the system is randomized."""
    fixed, random = replace(system, strict=True).split()
    draws = scenario.draws if system.randomized else 1

    def decide(chunk: Batch, group: int) -> dict[str, list[str]]:
        shared = fixed(chunk)
        decisions: dict[str, list[str]] = {name: [] for name in chunk.ids}
        for start in range(0, draws, group):
            copies = shared.copies(range(start, min(start + group, draws)))
            for name, decision in zip(copies.ids, task.predict(random(copies)), strict=True):
                decisions[name].append(decision)
        return decisions

    def one_pass(chunk: Batch, group: int) -> dict[str, list[str] | NoAnswer]:
        return _isolating_errors(lambda some: decide(chunk.select(some).trimmed(), group), chunk.ids)

    with system.judging(audio.values.device):
        parts = each_pass(one_pass, audio.reseeded(scenario.aim.seed, "judge"), system.rows_per_pass(audio))
    return {name: found for part in parts for name, found in part.items()}


def craft(system: System, task: Task, examples: Examples, scenario: Scenario) -> dict[str, Adversarial]:
    """Run the attack on `system`. An utterance on which it could not run has an `error` among its facts."""
    found = _isolating_errors(lambda rows: _craft(system, task, examples.select(rows), scenario), examples.audio.ids)
    return {
        name: Adversarial(clean, {"error": str(item)}) if isinstance(item := found[name], NoAnswer) else item
        for name, clean in zip(examples.audio.ids, examples.audio.rows(), strict=True)
    }


def _craft(system: System, task: Task, examples: Examples, scenario: Scenario) -> dict[str, Adversarial | NoAnswer]:
    audio = examples.audio.reseeded(scenario.aim.seed)
    with system.judging(audio.values.device):
        heard = _ask(system, audio.reseeded("aim"), lambda out: zip(out.rows(), task.predict(out), strict=True))
        clean = Batch.of([output for output, _ in heard], audio.ids)
        goal = task.goal(examples.utterances, clean, [prediction for _, prediction in heard], scenario.aim)
        believed = _seen_from_outside(goal, system) if scenario.attack.access == Access.SCORES else goal
        crafted = scenario.attack(system, believed, audio, scenario.max_queries)
        if not crafted.stepped:
            return dict.fromkeys(audio.ids, NoAnswer(f"max_queries={scenario.max_queries} allowed the attack no step"))
        pairs = [] if isinstance(scenario.attack, NoAttack) else zip(audio.rows(), crafted.audio.rows(), strict=True)
        listening = [Listening(before.cpu().numpy(), after.cpu().numpy()) for before, after in pairs]
        sizes = distances(audio.values, crafted.audio.values, audio.lengths)
        columns = {name: column.tolist() for name, column in sizes.items()} | _self_checks(system, goal, crafted)
    found: dict[str, Adversarial | NoAnswer] = {}
    for row, (name, waveform) in enumerate(zip(audio.ids, crafted.audio.rows(), strict=True)):
        facts: Record = {"target": goal.target(name), "queries": crafted.ledger.queries[name]}
        facts |= as_record({key: own[row] if math.isfinite(own[row]) else None for key, own in columns.items()})
        facts |= as_record(listening[row].result()) if listening else {}
        found[name] = Adversarial(waveform, facts | believed.facts | crafted.ledger.summary(name))
    for name in crafted.ledger.not_finite():
        found[name] = NotFinite(f"the system gave NaN or an infinity while {name} was under attack")
    return found


def _seen_from_outside(goal: Goal, system: System) -> Goal:
    """An attacker who sees only scores does not know the threshold, and estimates it: once for each system."""
    if not isinstance(goal, SpeakerGoal) or goal.task.probes is None:
        return goal
    task = goal.task

    def ask(audio: Batch) -> tuple[Tensor, Tensor]:
        output = Batch.of(_ask(system, audio, Batch.rows), audio.ids)
        return task.scores(output).amax(dim=1), task.logits(output).argmax(dim=1) > 0

    if task not in _estimated_thresholds:
        try:
            _estimated_thresholds[task], _ = estimate_threshold(ask, goal.task.probes.reseeded("threshold"))
        except UserError as error:
            _estimated_thresholds[task] = error
    estimate = _estimated_thresholds[task]
    if isinstance(estimate, UserError):
        raise estimate
    return replace(goal, believed_threshold=estimate)


def _ask(system: System, audio: Batch, read: Callable[[Batch], Iterable[T]]) -> list[T]:
    """What `read` makes of the system's output, one entry a row. These queries are ours, and are not counted."""
    strict = replace(system, strict=True)
    parts = each_pass(lambda chunk, _: list(read(strict(chunk))), audio, system.rows_per_pass(audio))
    return [entry for part in parts for entry in part]


def _self_checks(system: System, goal: Goal, crafted: Crafted) -> dict[str, list[float]]:
    """On one draw of the attacked system: the margin, whether rounding cost a success, and whether one came late."""

    def met(audio: Batch, wanted: Sequence[bool]) -> list[bool]:
        """False, with no query, for the rows that are not wanted."""
        some = audio.reseeded("rounding").select([row for row, want in enumerate(wanted) if want])
        verdicts = iter(_ask(system, some, lambda output: goal.met(output).tolist()) if some else ())
        return [want and next(verdicts) for want in wanted]

    rounded = (crafted.audio.values != crafted.unrounded.values).any(dim=1).tolist()
    columns: dict[str, list[float]] = {}
    if goal.cheap:
        stored = Batch.of(_ask(system, crafted.audio.reseeded("rounding"), Batch.rows), crafted.audio.ids)
        succeeded, columns["margin"] = goal.met(stored).tolist(), goal.loss(stored, Loss("margin")).tolist()
    else:
        succeeded = met(crafted.audio, [changed or crafted.earlier is not None for changed in rounded])
    at_risk = [changed and not success for changed, success in zip(rounded, succeeded, strict=True)]
    columns["lost_in_rounding"] = list(map(float, met(crafted.unrounded, at_risk)))
    if crafted.earlier is not None:
        early = met(crafted.earlier, succeeded)
        columns["late_success"] = [float(now and not before) for now, before in zip(succeeded, early, strict=True)]
    return columns


def _isolating_errors(work: Callable[[Sequence[int]], Mapping[str, T]], ids: Sequence[str]) -> dict[str, T | NoAnswer]:
    """`work` on all rows or, if the system gives no answer, on each alone, so that its mates keep theirs."""
    try:
        return dict(work(range(len(ids))))
    except NoAnswer as error:
        if len(ids) == 1:
            return {ids[0]: error}
    found: dict[str, T | NoAnswer] = {}
    for row, name in enumerate(ids):
        try:
            found.update(work([row]))
        except NoAnswer as error:
            found[name] = error
    return found


@dataclass(frozen=True)
class Baseline:
    """What a defended system does with one clean utterance."""

    decisions: list[str] | NoAnswer
    facts: Record


def baselines(
    system: System, task: Task, examples: Examples, scenario: Scenario, bare: Mapping[str, Baseline] | None = None
) -> dict[str, Baseline]:
    """Clean decisions, the waveform defenses' distance from the identity, and whether they are secretly random.

    With the `bare` system's baselines, also whether that was right, which tells what the defenses cost.
    """
    audio = examples.audio
    decisions = judge(system, task, audio, scenario)
    facts: list[Record] = [task.facts.copy() for _ in audio.ids]
    for own, utterance in zip(facts, examples.utterances, strict=True):
        if bare and isinstance(undefended := bare[utterance.id].decisions, list):
            own["bare_correct"] = fmean(task.correct(task.label(utterance), decision) for decision in undefended)
    answered = [row for row, name in enumerate(audio.ids) if isinstance(decisions[name], list)]
    with system.judging(audio.values.device):
        for row in answered:
            clip = audio.select([row]).trimmed()
            with suppress(NoAnswer):
                facts[row] |= _distance_from_identity(system, clip.reseeded(scenario.aim.seed, "distance"))
                if row == answered[0] and not system.randomized:  # one clip tells for the whole batch
                    differs = float(_differs_when_run_twice(system, clip))
                    for each in answered:
                        facts[each]["undeclared_random"] = differs
    return {name: Baseline(decisions[name], row) for name, row in zip(audio.ids, facts, strict=True)}


def _distance_from_identity(system: System, clip: Batch) -> Record:
    defended = replace(system, strict=True).defend(clip)
    return {} if defended is None else {"defense_l2": distances(clip.values, defended, clip.lengths)["l2"].item()}


def _differs_when_run_twice(system: System, clip: Batch) -> bool:
    first, second = (system(clip.reseeded("twice", run)).values for run in range(2))
    return first.shape != second.shape or not torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)


def score(
    system: System,
    task: Task,
    utterances: Sequence[Utterance],
    clean: Mapping[str, Baseline],
    crafted: Mapping[str, Adversarial],
    scenario: Scenario,
) -> list[Record]:
    """One record an utterance. Under a randomized system, verdicts are shares of the draws."""
    changed = [u.id for u in utterances if "error" not in (facts := crafted[u.id].facts) and facts["l0"]]
    verdicts = (
        judge(system, task, Batch.of([crafted[i].waveform for i in changed], changed), scenario) if changed else {}
    )
    records = []
    for utterance in utterances:
        label, facts, before = task.label(utterance), crafted[utterance.id].facts, clean[utterance.id].decisions
        after = verdicts.get(utterance.id, before)
        record: Record = {"id": utterance.id, "label": label, **facts, **clean[utterance.id].facts}
        if isinstance(before, NoAnswer) or isinstance(after, NoAnswer):
            record = {"id": utterance.id, "label": label, "error": str(after if isinstance(before, list) else before)}
        elif "error" not in facts:
            draws = [
                _verdict(task, label, facts["target"], *pair, scenario.aim) for pair in zip(before, after, strict=True)
            ]
            record |= {"clean_prediction": before[0], "prediction": after[0]}
            record |= as_record({key: fmean(value_of(draw, key) for draw in draws) for key in draws[0]})
            if record["success"] < 1:
                record = unless_attacked(record)
        records.append(record)
    return records


def unless_attacked(survivor: Record) -> Record:
    """An error in place of the record of an utterance that survived only because the attack could not work."""
    kept = as_record(
        {key: value for key, value in survivor.items() if key in ("id", "label", "queries", "dead_gradients")}
    )
    if survivor.get("dead_gradients") == 1:
        return kept | {"error": "every gradient was zero or not finite, so the attack could not work"}
    if survivor.get("unanswered", 0) > 0.5:
        return kept | {"error": "the system gave no answer to most of the attack's queries"}
    return survivor


def _verdict(task: Task, label: str, target: str | None, clean: str, prediction: str, aim: Aim) -> Record:
    success = task.misled(label, clean, prediction, aim) if target is None else task.correct(target, prediction)
    return {
        "clean_correct": task.correct(label, clean),
        "correct": task.correct(label, prediction),
        "success": success,
        **task.measures(label, clean, prediction),
    }
