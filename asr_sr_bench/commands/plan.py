"""The grid: which cells there are, which cannot apply and why, and the key of each."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from asr_sr_bench import evaluation
from asr_sr_bench.attacks.base import Attack, NoAttack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.callbacks.grid import Job
from asr_sr_bench.commands.exams import Exam, Examiner, task_of
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.selection import Combination, check_unused, combinations, named
from asr_sr_bench.commands.subjects import load_subjects
from asr_sr_bench.components import Spec
from asr_sr_bench.data.check import Checker
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.evaluation import Trial, refusal
from asr_sr_bench.hashing import digest
from asr_sr_bench.models.base import Access
from asr_sr_bench.results.store import Cell
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim

MAX_CELLS = 20_000
_AS_GOOD_AS_UNBOUNDED = 0.5


@dataclass
class Plan:
    """Attributes:
    refused: what cannot apply, each with its reason.
    """

    checker: Checker
    exams: list[tuple[Exam, list[Job]]] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    @property
    def cells(self) -> list[Cell]:
        return [job.cell for _, jobs in self.exams for job in jobs]


def make_plan(options: BenchOptions) -> Plan:
    """Check everything that can be checked before the work starts, the cheapest first."""
    for name in ("models", "attacks", "defenses", "modes"):
        require(getattr(options, name), f"{name} is empty. Name at least one; see --help.")
    attack_specs = [spec for name in dict.fromkeys(options.attacks) for spec in named("attack", name, options.attack)]
    mixes = [mix for entry in dict.fromkeys(options.defenses) for mix in combinations(entry, options.defense)]
    check_unused("attack", options.attacks, options.attack)
    check_unused("defense", options.defenses, options.defense)
    modes = list(dict.fromkeys(options.modes))
    _limit_size(len(options.models) * len(attack_specs) * len(mixes) * len(modes))
    attacks = [(spec, _build_attack(spec)) for spec in attack_specs]
    defenses = [(mix, InstallDefenses(*mix.build())) for mix in mixes]
    require(options.data.root, "Set data.root to a folder of recordings or to a manifest file.")
    subjects = load_subjects(options)
    _limit_size(len(subjects) * len(attacks) * len(defenses) * len(modes))

    examiner = Examiner(options, subjects)
    plan = Plan(examiner.checker)
    for subject in subjects:
        task, reason = task_of(subject, options.task)
        if reason:
            plan.refused.append(f"{subject.name}, task {task}: {reason}")
            continue
        exam, fitting = examiner.exam(subject, task), []
        for mix, installer in defenses:
            try:
                fitting.append((mix, installer, System(subject.model, subject.own, installer.chains)))
            except UserError as error:
                plan.refused.append(f"{subject.name}, defense {mix.name}: {error}")
        jobs = []
        for spec, attack in attacks:
            reason = refusal(attack, exam.module.system, task != "asr", options.targeted) or _too_long(attack, exam)
            if reason:
                plan.refused.append(f"{subject.name}, attack {spec.name}: {reason}")
                continue
            own_modes = [mode for mode in modes if mode == "adaptive" or not attack.adaptive_only]
            if own_modes != modes:
                plan.refused.append(
                    f"attack {spec.name}, mode non_adaptive: it is adaptive only, and covers transfer itself"
                )
            cells = itertools.product(fitting, own_modes)
            jobs += [_job(options, exam, spec, attack, *fit, mode) for fit, mode in cells]
        if jobs:
            plan.exams.append((exam, jobs))
    plan.refused = list(dict.fromkeys(plan.refused))
    require(plan.exams, "No cell of this grid can run:" + "".join(f"\n  {line}" for line in plan.refused))
    return plan


def _limit_size(cells: int) -> None:
    require(
        cells <= MAX_CELLS, f"The grid has {cells} cells, and the limit is {MAX_CELLS}. Split it into several runs."
    )


def _too_long(attack: Attack, exam: Exam) -> str | None:
    limit = getattr(exam.subject.model, "max_loss_samples", None)
    longest = max(exam.utterances, key=lambda utterance: utterance.samples)
    if attack.access == Access.DECISIONS or limit is None or longest.samples <= limit:
        return None
    seconds = f"{limit / SAMPLE_RATE:g}"
    return f"the model's loss covers {seconds} s, and {longest.path} is longer; set max_seconds={seconds}"


def _build_attack(spec: Spec) -> Attack:
    attack = spec.build()
    require(
        isinstance(attack, Attack),
        f"{spec.type} is not an attack on recordings. A test generator needs texts=FILE in place of data.root; "
        "a class of your own must subclass asr_sr_bench.attacks.base.Attack.",
    )
    return attack


def _job(
    options: BenchOptions,
    exam: Exam,
    spec: Spec,
    attack: Attack,
    mix: Combination,
    installer: InstallDefenses,
    system: System,
    mode: str,
) -> Job:
    adaptive = mode == "adaptive" and bool(mix.specs) and not isinstance(attack, NoAttack)
    aim = Aim(options.targeted, options.target, options.wer_threshold, options.seed)
    terms: dict[str, Any] = {"seed": options.seed, "targeted": options.targeted, "max_queries": options.max_queries}
    terms |= {"target": options.target} if options.targeted else {}
    terms |= {"wer_threshold": options.wer_threshold} if exam.task == "asr" else {}
    attacked = mix.identity if adaptive else None
    craft_key = digest(evaluation.VERSION, exam.subject.identity, exam.identity, spec.identity, attacked, terms)
    draws = {"judge_draws": options.judge_draws} if system.randomized else {}
    specs = [part for part in (exam.subject.spec, spec, *mix.specs) if part]
    cell = Cell(
        exam.subject.name,
        exam.task,
        spec.name,
        mix.name,
        mode,
        params={name: value for part in specs for name, value in part.options.items()} | terms | draws,
        key=digest(craft_key, mix.identity, draws),
        items=exam.items,
        swept=list(dict.fromkeys(f"{part.kind}.{part.name}.{name}" for part in specs for name in part.swept)),
        traits=_traits(attack, system, exam.task, direct=adaptive or not mix.specs),
    )
    return Job(cell, craft_key, installer, Trial(attack, adaptive, aim, options.max_queries, options.judge_draws))


def _traits(attack: Attack, system: System, task: str, direct: bool) -> dict[str, Any]:
    """`direct`: the audio was crafted on the system that judges it. `watched`: each step's verdict is recorded."""
    budget = attack.budget
    epsilon, snr_db = getattr(budget, "epsilon", None), getattr(budget, "snr_db", None)
    bounded = isinstance(budget, LInf | L2)
    return {
        "access": attack.access.name.lower(),
        "budget": None if not bounded else f"SNR {snr_db:g} dB" if epsilon is None else f"ε = {epsilon:g}",
        "epsilon": epsilon,
        "snr_db": snr_db,
        "unbounded": not isinstance(attack, NoAttack) and (not bounded or (epsilon or 0) >= _AS_GOOD_AS_UNBOUNDED),
        "direct": direct,
        "watched": bounded and task != "asr" and not attack.stops_early and getattr(attack, "steps", 1) > 1,
        "randomized": system.randomized,
        "note": "; ".join(dict.fromkeys(defense.note for defense in system.defenses if defense.note)),
    }
