"""The loop that every test shares: an attack searches, the audio is stored in 16 bits, the defended system judges."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from asr_sr_bench.attacks.base import Attack, Crafted, NoAttack
from asr_sr_bench.attacks.threshold import estimate_threshold
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.metrics.perceptual import Listening
from asr_sr_bench.models.base import Access, judging
from asr_sr_bench.system import System, each_pass
from asr_sr_bench.tasks.base import Aim, Goal, Loss, Task
from asr_sr_bench.tasks.speaker import SpeakerGoal

VERSION = 1
"""Raise it when the same components start to give other records."""

Record = dict[str, Any]
T = TypeVar("T")

_estimated_thresholds: WeakKeyDictionary[Task, float] = WeakKeyDictionary()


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
class Trial:
    """An attack, and the terms on which it is judged.

    Attributes:
        adaptive: whether the audio is crafted on the defended system, or on the bare one.
        draws: evaluations of a randomized system. They are independent of any that the attacker sees.
    """

    attack: Attack = field(default_factory=NoAttack)
    adaptive: bool = True
    aim: Aim = field(default_factory=Aim)
    max_queries: int | None = None
    draws: int = 10


@dataclass(frozen=True)
class Adversarial:
    """One utterance's stored audio, and the columns that do not depend on who judges it."""

    waveform: Tensor
    facts: Record


def refusal(attack: Attack, system: System, has_margin: bool, targeted: bool) -> str | None:
    """Why the attack cannot run on this system, if it cannot."""
    if attack.access > system.model.access:
        needed, given = attack.access.name.lower(), system.model.access.name.lower()
        return f"the attack needs {needed}, but the model gives only {given}"
    if attack.needs_margin and not has_margin:
        return "the attack needs a margin between scores, but a recogniser has only its own loss"
    if attack.needs_target and not targeted:
        return "the attack needs a target: set targeted=true and target="
    return None


def judge(system: System, task: Task, audio: Batch, trial: Trial) -> dict[str, list[str] | NoAnswer]:
    """Each utterance's decisions: one, or one a draw if the system is randomized."""
    fixed, random = system.split()
    draws, rows = trial.draws if system.randomized else 1, system.rows_per_pass(audio)

    def decide(chunk: Batch) -> dict[str, list[str]]:
        shared, group = fixed(chunk), max(1, rows // len(chunk))
        decisions: dict[str, list[str]] = {name: [] for name in chunk.ids}
        for start in range(0, draws, group):
            copies = shared.copies(range(start, min(start + group, draws)))
            for name, decision in zip(copies.ids, task.predict(random(copies)), strict=True):
                decisions[name].append(decision)
        return decisions

    def one_pass(chunk: Batch) -> dict[str, list[str] | NoAnswer]:
        return _isolating_errors(lambda some: decide(chunk.select(some)), chunk.ids)

    with judging(system.model, audio.values.device):
        parts = each_pass(one_pass, audio.reseeded(trial.aim.seed, "judge"), rows)
    return {name: found for part in parts for name, found in part.items()}


def craft(system: System, task: Task, examples: Examples, trial: Trial) -> dict[str, Adversarial]:
    """Run the attack on `system`. An utterance on which it gives no answer has an `error` among its facts."""
    found = _isolating_errors(lambda rows: _craft(system, task, examples.select(rows), trial), examples.audio.ids)
    return {
        name: Adversarial(clean, {"error": str(item)}) if isinstance(item := found[name], NoAnswer) else item
        for name, clean in zip(examples.audio.ids, examples.audio.rows(), strict=True)
    }


def _craft(system: System, task: Task, examples: Examples, trial: Trial) -> dict[str, Adversarial]:
    audio = examples.audio.reseeded(trial.aim.seed)
    with judging(system.model, audio.values.device):
        clean = _outputs(system, audio.reseeded("aim"))
        goal = task.goal(examples.utterances, clean, task.predict(clean), trial.aim)
        believed = _seen_from_outside(goal, system) if trial.attack.access == Access.SCORES else goal
        crafted = trial.attack(system, believed, audio, trial.max_queries)
        pairs = [] if isinstance(trial.attack, NoAttack) else zip(audio.rows(), crafted.audio.rows(), strict=True)
        listening = [Listening(before.cpu().numpy(), after.cpu().numpy()) for before, after in pairs]
        columns = distances(audio.values, crafted.audio.values, audio.lengths) | _after_rounding(system, goal, crafted)
    values = {name: column.tolist() for name, column in columns.items()}
    return {
        name: Adversarial(
            waveform,
            {"target": goal.target(name), "queries": crafted.ledger.queries[name]}
            | {key: column[row] if math.isfinite(column[row]) else None for key, column in values.items()}
            | (listening[row].result() if listening else {})
            | believed.facts
            | crafted.ledger.summary(name),
        )
        for row, (name, waveform) in enumerate(zip(audio.ids, crafted.audio.rows(), strict=True))
    }


def _seen_from_outside(goal: Goal, system: System) -> Goal:
    """An attacker who sees only scores does not know the threshold, and estimates it: once for each system."""
    if not isinstance(goal, SpeakerGoal) or goal.task.probes is None:
        return goal
    task = goal.task

    def ask(audio: Batch) -> tuple[Tensor, Tensor]:
        output = _outputs(system, audio)
        return task.scores(output).amax(dim=1), task.logits(output).argmax(dim=1) > 0

    if task not in _estimated_thresholds:
        _estimated_thresholds[task], _ = estimate_threshold(ask, goal.task.probes.reseeded("threshold"))
    return replace(goal, believed_threshold=_estimated_thresholds[task])


def _outputs(system: System, audio: Batch) -> Batch:
    rows = [row for output in each_pass(system, audio, system.rows_per_pass(audio)) for row in output.rows()]
    return replace(Batch.of(rows, audio.ids), seeds=audio.seeds)


def _after_rounding(system: System, goal: Goal, crafted: Crafted) -> dict[str, Tensor]:
    """The stored audio's margin on the attacked system, and whether rounding cost it a success on the same draw."""
    if not goal.cheap:
        return {}
    stored = _outputs(system, crafted.audio.reseeded("rounding"))
    lost = ~goal.met(stored)
    if lost.any() and not torch.equal(crafted.audio.values, crafted.unrounded.values):
        lost[lost.clone()] = goal.met(_outputs(system, crafted.unrounded.reseeded("rounding").select(lost)))
    else:
        lost = torch.zeros_like(lost)
    return {"margin": goal.loss(stored, Loss("margin")), "lost_in_rounding": lost.float()}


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
    system: System, task: Task, examples: Examples, trial: Trial, bare: Mapping[str, Baseline] | None = None
) -> dict[str, Baseline]:
    """Clean decisions, the waveform defenses' distance from the identity, and whether they are secretly random.

    With the `bare` system's baselines, also whether that was right, which tells what the defenses cost.
    """
    audio = examples.audio
    decisions = judge(system, task, audio, trial)
    facts: list[Record] = [dict(task.facts) for _ in audio.ids]
    for row, utterance in zip(facts, examples.utterances, strict=True):
        if bare and isinstance(undefended := bare[utterance.id].decisions, list):
            row["bare_correct"] = fmean(task.correct(task.label(utterance), decision) for decision in undefended)
    with judging(system.model, audio.values.device):
        if (defended := system.defend(audio.reseeded(trial.aim.seed, "distance"))) is not None:
            for row, value in zip(facts, distances(audio.values, defended, audio.lengths)["l2"].tolist(), strict=True):
                row["defense_l2"] = value
        if not system.randomized and isinstance(decisions[audio.ids[0]], list):
            first, second = (system(next(audio.chunks(1)).reseeded("twice", run)).values for run in range(2))
            same = first.shape == second.shape and torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)
            facts[0]["undeclared_random"] = float(not same)
    return {name: Baseline(decisions[name], row) for name, row in zip(audio.ids, facts, strict=True)}


def score(
    system: System,
    task: Task,
    utterances: Sequence[Utterance],
    clean: Mapping[str, Baseline],
    crafted: Mapping[str, Adversarial],
    trial: Trial,
) -> list[Record]:
    """One record an utterance. Under a randomized system, verdicts are shares of the draws."""
    changed = [u.id for u in utterances if "error" not in (facts := crafted[u.id].facts) and facts["l0"]]
    verdicts = judge(system, task, Batch.of([crafted[i].waveform for i in changed], changed), trial) if changed else {}
    records = []
    for utterance in utterances:
        label, facts, before = task.label(utterance), crafted[utterance.id].facts, clean[utterance.id].decisions
        after = verdicts.get(utterance.id, before)
        record = {"id": utterance.id, "label": label, **facts, **clean[utterance.id].facts}
        if isinstance(before, NoAnswer) or isinstance(after, NoAnswer):
            record = {"id": utterance.id, "label": label, "error": str(after if isinstance(before, list) else before)}
        elif "error" not in facts:
            draws = [
                _verdict(task, label, facts["target"], *pair, trial.aim) for pair in zip(before, after, strict=True)
            ]
            record |= {"clean_prediction": before[0], "prediction": after[0]}
            record |= {key: fmean(draw[key] for draw in draws) for key in draws[0]}
        records.append(record)
    return records


def _verdict(task: Task, label: str, target: str | None, clean: str, prediction: str, aim: Aim) -> dict[str, float]:
    success = task.misled(label, clean, prediction, aim) if target is None else task.correct(target, prediction)
    return {
        "clean_correct": task.correct(label, clean),
        "correct": task.correct(label, prediction),
        "success": success,
        **task.measures(label, clean, prediction),
    }
