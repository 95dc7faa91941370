"""Attacks against defenses on a corpus: which cells there are, which cannot apply and why, and the key of each."""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from asr_sr_bench import evaluation
from asr_sr_bench.attacks.base import Attack, NoAttack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.components import Spec
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.evaluation import Scenario, refusal
from asr_sr_bench.experiment.corpus import report_checks
from asr_sr_bench.experiment.jobs.grid import Grid, GridCell
from asr_sr_bench.experiment.models import load_model
from asr_sr_bench.experiment.replay import judges_again
from asr_sr_bench.experiment.runner import Plan, Runner
from asr_sr_bench.experiment.selection import Combination
from asr_sr_bench.experiment.specs import GridSpec
from asr_sr_bench.experiment.test_sets import TestSet, TestSets, task_of
from asr_sr_bench.experiment.vetting import Vetted
from asr_sr_bench.hashing import digest
from asr_sr_bench.models.base import Access
from asr_sr_bench.probing import Part
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.store import Store
from asr_sr_bench.system import System

MAX_CELLS = 20_000
_AS_GOOD_AS_UNBOUNDED = 0.5


@dataclass(frozen=True)
class _Attacker:
    spec: Spec
    attack: Attack
    mark: str | None


@dataclass(frozen=True)
class _Defended:
    """A system, with what the probes found in the bare one's parts and in the added ones."""

    mix: Combination
    installer: InstallDefenses
    system: System
    bare: list[Vetted]
    added: list[Vetted]


class GridPlan(Plan):
    def __init__(self, spec: GridSpec, store: Store) -> None:
        """Checks everything that can be checked before the work starts, the cheapest first."""
        super().__init__(store)
        self._spec = spec
        size = len(spec.models) * len(spec.attacks) * len(spec.defenses) * len(spec.modes)
        require(
            size <= MAX_CELLS, f"The grid has {size} cells, and the limit is {MAX_CELLS}. Split it into several runs."
        )
        attackers = [_Attacker(attack, _build_attack(attack), attack.source_mark) for attack in spec.attacks]
        defenses = [(mix, InstallDefenses(*mix.build())) for mix in spec.defenses]
        require(spec.test_set.data.root, "Set data.root to a folder of recordings or to a manifest file.")
        models = [load_model(model) for model in spec.models]
        self._test_sets = TestSets(spec.test_set, spec.aim, models)
        self._work: list[tuple[TestSet, list[GridCell]]] = []
        for loaded in models:
            task, reason = task_of(loaded, spec.test_set.task)
            if reason:
                self.left_out.append(f"{loaded.name}, task {task}: {reason}")
                continue
            test_set = self._test_sets.choose(loaded, task)
            systems = self._systems(test_set, defenses)
            planned = [cell for attacker in attackers for cell in self._cells(test_set, attacker, systems)]
            if planned:
                self._work.append((test_set, planned))
                self.cells += [each.cell for each in planned]
        reasons = dict.fromkeys(self.vetter.notes + self.left_out)
        require(self.cells, "No cell of this grid can run:" + "".join(f"\n  {line}" for line in reasons))

    def run(self, runner: Runner) -> None:
        report_checks(self._test_sets.checker, runner.session.setup)
        for test_set, planned in self._work:
            grid = Grid(test_set.module, self.store, self._spec.save_audio)
            runner.run([test_set.module], grid.shares(planned, by_length(test_set.utterances, self._spec.batch_size)))

    def _systems(self, test_set: TestSet, defenses: list[tuple[Combination, InstallDefenses]]) -> list[_Defended]:
        loaded, systems = test_set.loaded, []

        def vet(name: str, part: Part, spec: Spec | None) -> Vetted:
            vetted = self.vetter.vet_part(name, part, spec, loaded, test_set.utterances)
            test_set.module.quirks[part] = vetted.findings.quirks
            return vetted

        bare = [vet(loaded.name, loaded.model, loaded.spec), *(vet(type(d).__name__, d, None) for d in loaded.own)]
        for mix, installer in defenses:
            try:
                system = replace(test_set.module.system, added=installer.chains)
            except UserError as error:
                self.left_out.append(f"{loaded.name}, defense {mix.name}: {error}")
                continue
            layers = zip(mix.specs, itertools.chain(*installer.chains), strict=True)
            systems.append(_Defended(mix, installer, system, bare, [vet(s.name, layer, s) for s, layer in layers]))
        return systems

    def _cells(self, test_set: TestSet, attacker: _Attacker, systems: list[_Defended]) -> list[GridCell]:
        spec, attack, where = self._spec, attacker.attack, f"{test_set.loaded.name}, attack {attacker.spec.name}"
        refuses = partial(refusal, attack, has_margin=test_set.task != "asr", targeted=spec.aim.targeted)
        reason = refuses(test_set.module.system) or _too_long(attack, test_set)
        if reason:
            self.left_out.append(f"{where}: {reason}")
            return []
        modes = [mode for mode in spec.modes if mode == "adaptive" or not attack.adaptive_only]
        if modes != spec.modes:
            self.left_out.append(
                f"attack {attacker.spec.name}, mode non_adaptive: it is adaptive only, and covers transfer itself"
            )
        cells = []
        for defended, mode in itertools.product(systems, modes):
            reason = refuses(
                defended.system if mode == "adaptive" else defended.system.bare, max_queries=spec.max_queries
            )
            if reason:
                self.left_out.append(f"{where}, defense {defended.mix.name}, {mode}: {reason}")
            else:
                cells.append(self._cell(test_set, attacker, defended, mode))
        return cells

    def _cell(self, test_set: TestSet, attacker: _Attacker, defended: _Defended, mode: str) -> GridCell:
        spec, aim, loaded, mix = self._spec, self._spec.aim, test_set.loaded, defended.mix
        adaptive = mode == "adaptive" and bool(mix.specs) and not isinstance(attacker.attack, NoAttack)
        terms: dict[str, Any] = {"seed": aim.seed, "targeted": aim.targeted, "max_queries": spec.max_queries}
        terms |= {"target": aim.target} if aim.targeted else {}
        terms |= {"wer_threshold": aim.wer_threshold} if test_set.task == "asr" else {}
        draws = {"judge_draws": spec.judge_draws} if defended.system.randomized else {}

        attacked = mix.identity if adaptive else None
        crafting = [evaluation.VERSION, loaded.identity, test_set.identity, attacker.spec.identity, attacked, terms]
        bare_marks, added_marks = ([part.mark for part in own if part.mark] for own in (defended.bare, defended.added))
        craft_key = digest(*crafting, *filter(None, [attacker.mark]), *bare_marks, *(added_marks if adaptive else []))
        parts = [part for part in (loaded.spec, attacker.spec, *mix.specs) if part]
        cell = Cell(
            loaded.name,
            test_set.task,
            attacker.spec.name,
            mix.name,
            mode,
            params={name: value for part in parts for name, value in part.options.items()} | terms | draws,
            key=digest(craft_key, mix.identity, draws, *added_marks),
            items=test_set.items,
            swept=list(dict.fromkeys(name for part in parts for name in part.swept_options)),
            traits=_traits(attacker.attack, defended, test_set.task, direct=adaptive or not mix.specs),
        )
        scenario = Scenario(
            attacker.attack, "adaptive" if adaptive else "non_adaptive", aim, spec.max_queries, spec.judge_draws
        )
        planned = GridCell(cell, craft_key, defended.installer, scenario)
        released = replace(planned, cell=replace(cell, key=digest(digest(*crafting), mix.identity, draws)))
        borne_out = partial(judges_again, self.store, released, test_set)
        return released if not attacker.mark and self.vetter.adopts(released.cell.key, cell.key, borne_out) else planned


def _too_long(attack: Attack, test_set: TestSet) -> str | None:
    limit = getattr(test_set.loaded.model, "max_loss_samples", None)
    longest = max(test_set.utterances, key=lambda utterance: utterance.samples)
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


def _traits(attack: Attack, defended: _Defended, task: str, direct: bool) -> Traits:
    budget, findings = attack.budget, [part.findings for part in defended.bare + defended.added]
    epsilon, snr_db = getattr(budget, "epsilon", None), getattr(budget, "snr_db", None)
    bounded = isinstance(budget, LInf | L2)
    uses_gradient = direct and attack.access == Access.GRADIENTS
    notes = [defense.note for defense in defended.system.defenses] + [note for own in findings for note in own.notes]
    return Traits(
        access=attack.access.name.lower(),
        budget=None if not bounded else f"SNR {snr_db:g} dB" if epsilon is None else f"ε = {epsilon:g}",
        epsilon=epsilon,
        snr_db=snr_db,
        unbounded=not isinstance(attack, NoAttack) and (not bounded or (epsilon or 0) >= _AS_GOOD_AS_UNBOUNDED),
        direct=direct,
        watched=attack.converges and task != "asr",
        randomized=defended.system.randomized,
        note="; ".join(dict.fromkeys(filter(None, notes))),
        findings=[flag for own in findings for flag in own.flags if flag != "wrong_gradient" or uses_gradient],
    )
