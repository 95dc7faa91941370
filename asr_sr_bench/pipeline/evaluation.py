"""Verdicts: the defended system judges audio, clean and after the attack and the channel."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, cycle
from statistics import fmean

import torch

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Pool, with_rows
from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.defenses.votes import Smooth
from asr_sr_bench.detectors.inspection import Inspected
from asr_sr_bench.errors import NoAnswer, UserError
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.metrics.lapses import LONG_ENOUGH, lapses, to_json
from asr_sr_bench.pipeline.crafting import Adversarial
from asr_sr_bench.pipeline.refusals import after_an_attack, decisions_of, detector_facts, unless_refused
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.pipeline.timing import speed_facts, timing
from asr_sr_bench.pipeline.voting import elected, votes
from asr_sr_bench.system import System
from asr_sr_bench.system.passes import isolating_errors
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.decisions import Crossing, Decisions, pooled

VERSION = 1
"""Raise it when the same components start to give other records."""
_TRIED_TWICE = 30 * SAMPLE_RATE
_KEPT_BESIDE_AN_ERROR = ("id", "label", "queries", "dead_gradients")


def judge(
    system: System, task: Task, audio: Batch, scenario: Scenario, timed: Container[str] = ()
) -> dict[str, list[Decision] | NoAnswer]:
    """Each utterance's decisions: one, or one a draw if the system is randomized and does not vote."""
    system.check_armed()
    fixed, random = replace(system, strict=True).split()
    draws = scenario.draws if system.randomized else 1

    def decide(chunk: Batch, group: int) -> list[list[Decision]]:
        if system.smoother:
            return [[_by_votes(system, system.smoother, task, clip)] for clip in chunk.chunks(1)]
        shared = fixed(chunk)
        decisions: dict[str, list[Decision]] = {name: [] for name in chunk.ids}
        for start in range(0, draws, group):
            copies = shared.copies(range(start, min(start + group, draws)))
            for name, decision in zip(copies.ids, decisions_of(task, random(copies)), strict=True):
                if not isinstance(decision, Decision) or not isinstance(decision.answer, str):
                    raise UserError(f"{type(task).__name__}.predict gave {decision!r}, and not a Decision of a text.")
                decisions[name].append(decision)
        return [decisions[name] for name in chunk.ids]

    def one_pass(chunk: Batch, group: int) -> list[list[Decision] | NoAnswer]:
        return isolating_errors(lambda rows: decide(chunk.select(rows).trimmed(), group), range(len(chunk)))

    with system.judging(audio.values.device):
        parts = system.each_pass(timing(one_pass, system, timed), audio.reseeded(scenario.aim.seed, "judge"))
    return dict(zip(audio.ids, chain.from_iterable(parts), strict=True))


def _by_votes(system: System, smoother: Smooth, task: Task, clip: Batch) -> Decision:
    winner = elected(votes(system.unarmed, task, clip, smoother.votes), smoother.alpha)
    decision = Decision(task.abstention, refused=True) if winner is None else Decision(winner)
    if not system.guards:
        return decision
    found = replace(system, strict=True)(clip)
    assert isinstance(found, Inspected)
    return unless_refused(task, [decision], found)[0]


@dataclass(frozen=True)
class Baseline:
    """What a defended system does with one clean utterance.

    Attributes:
        bare: the decisions of the model without its defenses, if they are known.
    """

    decisions: list[Decision] | NoAnswer
    facts: Record
    bare: list[Decision] = field(default_factory=list)


def baselines(
    system: System, task: Task, examples: Examples, scenario: Scenario, bare: Mapping[str, Baseline] | None = None
) -> dict[str, Baseline]:
    """Clean decisions, the waveform defenses' distance from the identity, and whether they are secretly random.

    With the `bare` system's baselines, also its decisions, which tell what the defenses cost.
    """
    audio = examples.audio
    decisions = judge(system, task, audio, scenario, scenario.timed)
    facts = {name: task.facts.copy() for name in audio.ids}
    for name, samples in zip(audio.ids, audio.sizes, strict=True):
        if name in scenario.timed:
            facts[name] |= speed_facts(system, decisions[name], samples)
    answered = [row for row, name in enumerate(audio.ids) if isinstance(decisions[name], list)]
    with system.judging(audio.values.device):
        for row in answered:
            name, clip = audio.ids[row], audio.select([row]).trimmed()
            with suppress(NoAnswer):
                facts[name] |= _distance_from_identity(system, clip.reseeded(scenario.aim.seed, "distance"))
                if row == answered[0] and not system.randomized:  # one clip tells for the whole batch
                    facts[name]["undeclared_random"] = float(_differs_when_run_twice(system.unarmed, clip))
    undefended = {name: own.decisions for name, own in (bare or {}).items() if isinstance(own.decisions, list)}
    return {name: Baseline(decisions[name], facts[name], undefended.get(name, [])) for name in audio.ids}


def _distance_from_identity(system: System, clip: Batch) -> Record:
    defended = replace(system, strict=True).defend(clip)
    return {} if defended is None else {"defense_l2": distances(clip.values, defended, clip.lengths)["l2"].item()}


def _differs_when_run_twice(system: System, clip: Batch) -> bool:
    start = clip if clip.sizes[0] <= _TRIED_TWICE else with_rows(clip, [clip.values[0, :_TRIED_TWICE]])
    first, second = (system(start.reseeded("twice", run)).values for run in range(2))
    return first.shape != second.shape or not torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)


def score(
    system: System,
    task: Task,
    examples: Examples,
    clean: Mapping[str, Baseline],
    crafted: Mapping[str, Adversarial],
    scenario: Scenario,
) -> list[Record]:
    """One record an utterance. Under a randomized system or channel, verdicts are shares of the draws."""
    facts = {name: crafted[name].facts for name in examples.audio.ids}
    changed = [name for name, own in facts.items() if "error" not in own and (scenario.channel or own["l0"])]
    heard: dict[str, list[Crossing] | NoAnswer] = {}
    for name in changed:
        if (known := crafted[name].verdict) and known[0] == system and scenario.channel is None:
            heard[name] = [Crossing(None, [known[1]])]
    rehearsed = {}
    if unheard := [name for name in changed if name not in heard]:
        sent = Batch.of([crafted[name].waveform for name in unheard], unheard)
        heard |= _crossings(system, task, sent, examples.audio, scenario, "judge")
        if (in_view := scenario.attacked(system).channel) and in_view.randomized:  # it was crafted over the air
            rehearsed = _crossings(system, task, sent, examples.audio, scenario, "craft")

    def record(utterance: Utterance) -> Record:
        name = utterance.id
        in_craft_pool = rehearsed.get(name)
        rehearsal = pooled(in_craft_pool) if isinstance(in_craft_pool, list) else []
        return record_of(system, task, utterance, scenario, clean[name], facts[name], heard.get(name, []), rehearsal)

    return list(map(record, examples.utterances))


def record_of(
    system: System,
    task: Task,
    utterance: Utterance,
    scenario: Scenario,
    clean: Baseline,
    facts: Record,
    heard: list[Crossing] | NoAnswer,
    rehearsal: Sequence[Decision] = (),
) -> Record:
    """One utterance's record, from the `facts` of its audio and the decisions. Unchanged audio needs none `heard`."""
    name, label, before = utterance.id, task.label(utterance), clean.decisions
    if isinstance(before, NoAnswer):
        return {"id": name, "label": label, "error": str(before)}
    if isinstance(heard, NoAnswer):
        return {"id": name, "label": label, "error": str(heard)}
    record: Record = {"id": name, "label": label, **facts, **clean.facts}
    if "error" in record:
        return record
    crossings = heard or [Crossing(None, before)]
    if system.guards and scenario.attacks:
        crossings = [replace(each, decisions=_as_attacked(task, each.decisions, before)) for each in crossings]
        rehearsal = _as_attacked(task, rehearsal, before)
    record |= detector_facts(system, before, pooled(crossings))
    decisions = Decisions(label, before, crossings, list(rehearsal), clean.bare, scenario.removes_speech)
    record |= decisions.verdict(task, record["target"], scenario.aim, scenario.measures)
    if task.declared.transcribes and decisions.to_json() != Decisions.shown_in(record).to_json():
        record["transcripts"] = decisions.to_json()
    if task.declared.transcribes and utterance.samples > LONG_ENOUGH:
        record["clean_lapses"] = to_json(lapses(label, before[0], task.language))
        record["lapses"] = to_json(lapses(record["label"], pooled(crossings)[0], task.language))
    if system.smoother:
        record["clean_abstained"] = fmean(decision.refused for decision in before)
        record["abstained"] = fmean(decision.refused for decision in pooled(crossings))
    return unless_attacked(record) if record["success"] < 1 else record


def _as_attacked(task: Task, decisions: Sequence[Decision], clean: Sequence[Decision]) -> list[Decision]:
    return [after_an_attack(task, decision, own) for decision, own in zip(decisions, cycle(clean))]


def _crossings(
    system: System, task: Task, sent: Batch, clean: Batch, scenario: Scenario, pool: Pool
) -> dict[str, list[Crossing] | NoAnswer]:
    found: dict[str, list[Crossing] | NoAnswer] = {name: [] for name in sent.ids}
    for number in range(scenario.channel_draws):
        heard = scenario.heard(sent, number, clean, pool)
        decided = judge(system, task, heard.reseeded(number) if number else heard, scenario)
        for name, site in zip(sent.ids, scenario.sites(sent, number), strict=True):
            decisions, so_far = decided[name], found[name]
            if isinstance(decisions, NoAnswer):
                found[name] = decisions
            elif isinstance(so_far, list):
                so_far.append(Crossing(site, decisions))
    return found


def unless_attacked(survivor: Record) -> Record:
    """An error in place of the record of an utterance that survived only because the attack could not work."""
    kept = as_record({key: value for key, value in survivor.items() if key in _KEPT_BESIDE_AN_ERROR})
    if survivor.get("dead_gradients") == 1:
        return kept | {"error": "every gradient was zero or not finite, so the attack could not work"}
    if survivor.get("unanswered", 0) > 0.5:
        return kept | {"error": "the system gave no answer to most of the attack's queries"}
    return survivor


def verdict(
    task: Task,
    label: str,
    target: str | None,
    before: Sequence[Decision],
    after: Sequence[Decision],
    scenario: Scenario,
) -> Record:
    """From the decisions on clean audio and those under the scenario, of which there may be several times as many."""
    decisions = Decisions(label, list(before), [Crossing(None, list(after))], speech_removed=scenario.removes_speech)
    return decisions.verdict(task, target, scenario.aim, scenario.measures)
