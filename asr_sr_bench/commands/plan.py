"""The grid: which cells there are, which cannot apply and why, and the key of each."""

import itertools
from dataclasses import dataclass, field, replace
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
from asr_sr_bench.commands.vetting import Vetted, Vetter, source_mark
from asr_sr_bench.components import Spec
from asr_sr_bench.data.check import Checker
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.evaluation import Trial, refusal
from asr_sr_bench.hashing import digest
from asr_sr_bench.models.base import Access
from asr_sr_bench.probing import Part
from asr_sr_bench.results.store import Cell, Record, Store
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim

MAX_CELLS = 20_000
_AS_GOOD_AS_UNBOUNDED = 0.5


@dataclass
class Plan:
    """Attributes:
    refused: what cannot apply, each with its reason.
    notes: what the probes of the user's own parts found.
    to_store: records by table, which later runs need to know the same parts again.
    """

    checker: Checker
    exams: list[tuple[Exam, list[Job]]] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    to_store: dict[str, dict[str, Record]] = field(default_factory=dict)

    @property
    def cells(self) -> list[Cell]:
        return [job.cell for _, jobs in self.exams for job in jobs]


@dataclass(frozen=True)
class _Target:
    """A defended system, with what the probes found in the bare one's parts and in the added ones."""

    mix: Combination
    installer: InstallDefenses
    system: System
    bare: list[Vetted]
    added: list[Vetted]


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
    vetter = Vetter(Store(options.out))
    plan = Plan(examiner.checker, notes=vetter.notes, to_store=vetter.to_store)
    for subject in subjects:
        task, reason = task_of(subject, options.task)
        if reason:
            plan.refused.append(f"{subject.name}, task {task}: {reason}")
            continue
        exam, fitting = examiner.exam(subject, task), []
        bare = [_vet(vetter, exam, subject.name, subject.model, subject.spec)]
        bare += [_vet(vetter, exam, type(layer).__name__, layer, None) for layer in subject.own]
        for mix, installer in defenses:
            try:
                system = replace(exam.module.system, added=installer.chains)
            except UserError as error:
                plan.refused.append(f"{subject.name}, defense {mix.name}: {error}")
                continue
            layers = zip(mix.specs, itertools.chain(*installer.chains), strict=True)
            added = [_vet(vetter, exam, spec.name, layer, spec) for spec, layer in layers]
            fitting.append(_Target(mix, installer, system, bare, added))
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
            mark = source_mark(spec)
            for target, mode in itertools.product(fitting, own_modes):
                attacked = target.system if mode == "adaptive" else target.system.bare
                if reason := refusal(attack, attacked, task != "asr", options.targeted, options.max_queries):
                    plan.refused.append(
                        f"{subject.name}, attack {spec.name}, defense {target.mix.name}, {mode}: {reason}"
                    )
                    continue
                job, released_key = _job(options, exam, spec, attack, mark, target, mode)
                jobs.append(job if mark else vetter.keep_released_key(job, released_key, exam))
        if jobs:
            plan.exams.append((exam, jobs))
    plan.refused = list(dict.fromkeys(plan.refused))
    require(plan.exams, "No cell of this grid can run:" + "".join(f"\n  {line}" for line in plan.notes + plan.refused))
    return plan


def _vet(vetter: Vetter, exam: Exam, name: str, part: Part, spec: Spec | None) -> Vetted:
    vetted = vetter.vet_part(name, part, spec, exam.subject, exam.utterances)
    exam.module.quirks[part] = vetted.findings.quirks
    return vetted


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
    options: BenchOptions, exam: Exam, spec: Spec, attack: Attack, mark: str | None, target: _Target, mode: str
) -> tuple[Job, str]:
    """With the key that its cell has when no part has a mark."""
    mix, system, parts = target.mix, target.system, target.bare + target.added
    adaptive = mode == "adaptive" and bool(mix.specs) and not isinstance(attack, NoAttack)
    aim = Aim(options.targeted, options.target, options.wer_threshold, options.seed)
    terms: dict[str, Any] = {"seed": options.seed, "targeted": options.targeted, "max_queries": options.max_queries}
    terms |= {"target": options.target} if options.targeted else {}
    terms |= {"wer_threshold": options.wer_threshold} if exam.task == "asr" else {}
    attacked = mix.identity if adaptive else None
    crafting = [evaluation.VERSION, exam.subject.identity, exam.identity, spec.identity, attacked, terms]
    marks = [mark, *(part.mark for part in (parts if adaptive else target.bare))]
    craft_key = digest(*crafting, *filter(None, marks))
    draws = {"judge_draws": options.judge_draws} if system.randomized else {}
    specs = [part for part in (exam.subject.spec, spec, *mix.specs) if part]
    cell = Cell(
        exam.subject.name,
        exam.task,
        spec.name,
        mix.name,
        mode,
        params={name: value for part in specs for name, value in part.options.items()} | terms | draws,
        key=digest(craft_key, mix.identity, draws, *filter(None, (part.mark for part in target.added))),
        items=exam.items,
        swept=list(dict.fromkeys(f"{part.kind}.{part.name}.{name}" for part in specs for name in part.swept)),
        traits=_traits(attack, system, exam.task, parts, direct=adaptive or not mix.specs),
    )
    trial = Trial(attack, adaptive, aim, options.max_queries, options.judge_draws)
    return Job(cell, craft_key, target.installer, trial), digest(digest(*crafting), mix.identity, draws)


def _traits(attack: Attack, system: System, task: str, parts: list[Vetted], direct: bool) -> dict[str, Any]:
    """`direct`: the audio was crafted on the system that judges it. `watched`: each step's verdict is recorded."""
    budget = attack.budget
    epsilon, snr_db = getattr(budget, "epsilon", None), getattr(budget, "snr_db", None)
    bounded = isinstance(budget, LInf | L2)
    uses_gradient = direct and attack.access == Access.GRADIENTS
    flags = [flag for part in parts for flag in part.findings.flags if flag != "wrong_gradient" or uses_gradient]
    notes = [*(defense.note for defense in system.defenses), *(note for part in parts for note in part.findings.notes)]
    return {
        "access": attack.access.name.lower(),
        "budget": None if not bounded else f"SNR {snr_db:g} dB" if epsilon is None else f"ε = {epsilon:g}",
        "epsilon": epsilon,
        "snr_db": snr_db,
        "unbounded": not isinstance(attack, NoAttack) and (not bounded or (epsilon or 0) >= _AS_GOOD_AS_UNBOUNDED),
        "direct": direct,
        "watched": attack.converges and task != "asr",
        "randomized": system.randomized,
        "note": "; ".join(dict.fromkeys(filter(None, notes))),
        "findings": flags,
    }
