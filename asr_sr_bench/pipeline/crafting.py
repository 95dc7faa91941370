"""An attack searches, and its audio is stored in 16 bits with what is known of it before any verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from torch import Tensor

from asr_sr_bench.attacks.guarded import GuardedGoal
from asr_sr_bench.attacks.threshold import Estimate, estimate_threshold
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import NoAnswer, NotFinite
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.metrics.perceptual import Listening
from asr_sr_bench.models.base import Access
from asr_sr_bench.pipeline.refusals import decisions_of
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.pipeline.self_checks import SelfChecks
from asr_sr_bench.system import System
from asr_sr_bench.system.passes import isolating_errors
from asr_sr_bench.tasks.base import Aim, Goal, Task
from asr_sr_bench.tasks.speaker import SpeakerGoal

_estimated_thresholds: WeakKeyDictionary[Task, Estimate] = WeakKeyDictionary()


@dataclass(frozen=True)
class Adversarial:
    """One utterance's stored audio, and the columns that do not depend on who judges it.

    Attributes:
        heard: where only a channel acts, the audio after its first draw.
        listening: the measures of `facts` that are still None, because a worker is taking them.
        verdict: a system that has already judged this very audio, with its decision. It need not hear it again.
    """

    waveform: Tensor
    facts: Record
    heard: Tensor | None = None
    listening: Listening | None = None
    verdict: tuple[System, Decision] | None = None


Attacked = tuple[System, Task]


def craft(
    system: System,
    task: Task,
    examples: Examples,
    scenario: Scenario,
    allies: Sequence[Attacked] = (),
    answers: Mapping[str, str] = {},
) -> dict[str, Adversarial]:
    """Run the attack on `system`, and on any `allies` at once. Where it could not run, the facts have an `error`.

    `answers` are those of `system` on the clean audio, by id, as far as they are known.
    """
    members, audio, crafted = [(system, task), *allies], examples.audio, {}
    found = isolating_errors(lambda rows: _craft(members, examples.select(rows), scenario, answers), range(len(audio)))
    for name, clean, own in zip(audio.ids, audio.rows(), found, strict=True):
        crafted[name] = Adversarial(clean, {"error": str(own)}) if isinstance(own, NoAnswer) else own
    return crafted


def listened(clean: Tensor, crafted: Adversarial) -> Adversarial:
    """The attack's audio with its PESQ and STOI under way, unless it has them or is longer than the clean audio."""
    if "pesq" in crafted.facts or "error" in crafted.facts or len(crafted.waveform) != len(clean):
        return crafted
    listening = Listening(clean.cpu().numpy(), crafted.waveform.cpu().numpy())
    return replace(crafted, facts=crafted.facts | {"pesq": None, "stoi": None}, listening=listening)


def goal_for(system: System, task: Task, examples: Examples, aim: Aim, answers: Mapping[str, str] = {}) -> Goal:
    """What the attacker wants of this system. `answers` are its own on the clean audio, as far as they are known."""
    goal = _task_goal(system, task, examples, aim, answers)
    if not system.guards:
        return goal

    def wants_refusal(utterance: Utterance) -> bool:
        target, label = goal.target(utterance.id), task.label(utterance)
        if target is None:
            return task.misled(label, label, task.abstention, aim)
        return task.correct(target, task.abstention)

    # Only where the task can reject is a refusal an answer.
    return GuardedGoal(goal, frozenset(u.id for u in examples.utterances if task.abstention and wants_refusal(u)))


def _task_goal(system: System, task: Task, examples: Examples, aim: Aim, answers: Mapping[str, str]) -> Goal:
    audio = examples.audio.reseeded(aim.seed).reseeded("aim")
    has_answers = aim.silence or answers.keys() >= set(audio.ids)  # silence is the goal whatever was heard
    if has_answers and not task.goal_reads_output():
        return task.goal(examples.utterances, audio, [answers.get(name, "") for name in audio.ids], aim)
    with system.judging(audio.values.device):
        heard = system.digital.ask(audio, lambda output: zip(output.rows(), decisions_of(task, output), strict=True))
        clean = Batch.of([output for output, _ in heard], audio.ids)
        return task.goal(examples.utterances, clean, [decision.answer for _, decision in heard], aim)


def _craft(
    members: Sequence[Attacked], examples: Examples, scenario: Scenario, answers: Mapping[str, str]
) -> list[Adversarial | NoAnswer]:
    (system, task), *others = members
    goal = goal_for(system, task, examples, scenario.aim, answers)
    allies = [(ally, goal_for(ally, own, examples, scenario.aim).aimed_as(goal)) for ally, own in others]
    audio = scenario.attack.canvas(examples.audio).reseeded(scenario.aim.seed)
    with system.judging(audio.values.device):
        believed = _seen_from_outside(goal, system.digital) if scenario.attack.access == Access.SCORES else goal
        crafted = scenario.attack(system, believed, audio, scenario.max_queries, allies, scenario.approximate)
        if not crafted.stepped:
            return [NoAnswer(f"max_queries={scenario.max_queries} allowed the attack no step")] * len(audio)
        longer = audio.sizes != examples.audio.sizes  # then nothing compares it with the clean audio by ear
        sizes = distances(audio.values, crafted.audio.values, audio.lengths)
        columns = {name: column.tolist() for name, column in sizes.items() if not (longer and "snr" in name)}
        checks = SelfChecks(system, task, goal)
        if scenario.checks_itself(goal.cheap):
            columns |= checks.columns(crafted, transfers=bool(scenario.crafted_on))
        if system.guesses_a_gradient and scenario.attack.access == Access.GRADIENTS:
            columns["guessed_gradient"] = [1.0] * len(audio)
    found: dict[str, Adversarial | NoAnswer] = {}
    for row, (name, waveform) in enumerate(zip(audio.ids, crafted.audio.rows(), strict=True)):
        facts: Record = {"target": goal.target(name), "queries": crafted.ledger.queries[name]}
        facts |= as_record({key: own[row] if math.isfinite(own[row]) else None for key, own in columns.items()})
        facts |= believed.facts | crafted.ledger.summary(name)
        verdict = (system, checks.decisions[name]) if name in checks.decisions else None
        found[name] = Adversarial(waveform, facts, verdict=verdict)
    for name in crafted.ledger.not_finite():
        found[name] = NotFinite(f"the system gave NaN or an infinity while {name} was under attack")
    return [found[name] for name in audio.ids]


def _seen_from_outside(goal: Goal, system: System) -> Goal:
    """An attacker who sees only scores does not know the threshold, and estimates it: once for each system."""
    if isinstance(goal, GuardedGoal):
        return replace(goal, goal=_seen_from_outside(goal.goal, system.unarmed))
    if not isinstance(goal, SpeakerGoal) or goal.task.probes is None:
        return goal
    task = goal.task

    def top_score(audio: Batch) -> tuple[Tensor, Tensor]:
        output = Batch.of(system.ask(audio, Batch.rows), audio.ids)
        return task.scores(output).amax(dim=1), task.logits(output).argmax(dim=1) > 0

    if task not in _estimated_thresholds:
        _estimated_thresholds[task] = estimate_threshold(top_score, goal.task.probes.reseeded("threshold"))
    estimate = _estimated_thresholds[task]
    return replace(goal, believed_threshold=estimate.score, threshold_found=estimate.found)


def unattacked(system: System, task: Task, examples: Examples, scenario: Scenario) -> dict[str, Adversarial]:
    """As `craft`, where only a channel acts. Distances are those of its first draw, if that keeps the length."""
    goal = goal_for(system, task, examples, scenario.aim) if scenario.aim.targeted else None
    found = {}
    for clip, heard in zip(examples.audio.chunks(1), scenario.heard(examples.audio).rows(), strict=True):
        (name,), (clean,) = clip.ids, clip.rows()
        facts: Record = {"target": goal.target(name) if goal else None, "queries": 0}
        if len(heard) == len(clean):
            sizes = {key: size.item() for key, size in distances(clip.values, heard[None], clip.lengths).items()}
            facts |= as_record({key: size if math.isfinite(size) else None for key, size in sizes.items()})
        found[name] = Adversarial(clean, facts, heard)
    return found
