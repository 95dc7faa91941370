"""From a route and a system to a cell: its parameters, its keys and its traits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.attacks.imperceptible import Imperceptible
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.splits import spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.models.base import Access
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.scenario import Mode, Scenario, refusal
from asr_sr_bench.pipeline.voting import uncertifiable
from asr_sr_bench.results.cell import NO_CHANNEL, Cell, Traits
from asr_sr_bench.results.store import Store
from asr_sr_bench.studies.jobs.fitting import Fit, waveform_path
from asr_sr_bench.studies.jobs.grid import GridCell
from asr_sr_bench.studies.plans.axes import Defended, Route, Subject
from asr_sr_bench.studies.plans.routes import blind_to, origin_name
from asr_sr_bench.studies.test_sets import TestSet, item_key

_AS_GOOD_AS_UNBOUNDED = 0.5


@dataclass(frozen=True)
class CellPlan:
    """One route to one defended system, and all that follows from the two."""

    spec: GridSpec
    subject: Subject
    route: Route
    defended: Defended
    channel_draws: int

    @cached_property
    def scenario(self) -> Scenario:
        route, options = self.route, self.spec.options
        channel = route.line.chain if route.line else None
        provable = channel is None and uncertifiable(self.defended.system) is None
        return Scenario(
            route.attacker.attack,
            self._mode,
            route.aim,
            options.max_queries,
            options.judge_draws,
            channel,
            channel_draws=self.channel_draws if channel and channel.randomized else 1,
            crafted_on=[surrogate.test_set.module for surrogate in route.surrogates],
            certifying=self.spec.certifying if provable else None,
            measures=self.spec.measures,
        )

    @property
    def left_out(self) -> str | None:
        """Why the attack cannot run on what it sees of this system, if it cannot."""
        route, scenario = self.route, self.scenario
        seen = scenario.attacked(route.surrogates[0].bare.system if route.surrogates else self.defended.system)
        reason = refusal(scenario.attack, seen, self._tested.task.has_margin, route.aim.targeted, scenario.max_queries)
        where = f"{self._tested.loaded.name}, attack {route.attacker.spec.name}, defense {self.defended.mix.name}"
        return reason and f"{where}, {route.mode}: {reason}"

    def for_jobs(self, store: Store) -> GridCell:
        """The cell, with what its jobs need. An attack that fits one waveform for all is set to replay that."""
        attack, line, scenario = self.route.attacker.attack, self.route.line, self.scenario
        cell, key, installer = self._cell(), self._craft_key, self.defended.installer
        heard_key = line.heard_key(self.route.aim) if line else ""
        if not self._fitting or not isinstance(attack, Fitted):
            return GridCell(cell, key, installer, scenario, heard_key, masking=self._measures_masking)
        modules = [each.test_set.fitting.module for each in self._seen if each.test_set.fitting]
        known_defenses = installer if self._sees_defenses else InstallDefenses()
        fit = Fit(store, key, cell, attack, scenario, modules, known_defenses, self._fitting)
        replaying = replace(scenario, attack=attack.replaying(store.out / waveform_path(key)))
        return GridCell(cell, key, installer, replaying, heard_key, fit, self._measures_masking)

    @property
    def _tested(self) -> TestSet:
        return self.subject.test_set

    @property
    def _seen(self) -> Sequence[Subject]:
        """The models that the attack is crafted on."""
        return self.route.surrogates or [self.subject]

    @property
    def _attacks(self) -> bool:
        return not isinstance(self.route.attacker.attack, NoAttack)

    @property
    def _mode(self) -> Mode:
        """What the attack in fact sees. With no defense and no channel, there is nothing to adapt to."""
        route = self.route
        if route.surrogates and route.line and not blind_to(route):
            return "transfer"
        if self._attacks and route.mode == "adaptive" and (self.defended.mix.specs or route.line):
            return "adaptive"
        return "non_adaptive"

    @property
    def _sees_defenses(self) -> bool:
        return self._mode == "adaptive" and bool(self.defended.mix.specs)

    @property
    def _measures_masking(self) -> bool:
        return isinstance(self.route.attacker.attack, Imperceptible) or (self.spec.options.masking and self._attacks)

    @cached_property
    def _fitting(self) -> list[Utterance]:
        """The utterances on which the attack fits its waveform, if it is of that kind."""
        fitting, count, target = self._seen[0].test_set.fitting, self.route.attacker.fits, self.route.aim.speaker
        if not fitting or not count:
            return []
        others = [utterance for utterance in fitting.utterances if not target or utterance.speaker != target]
        return spread(others, count, self.spec.test_set.data.seed, list) if others else []

    @cached_property
    def _attack_terms(self) -> dict[str, Any]:
        aim, max_queries = self.route.aim, self.spec.options.max_queries
        terms: dict[str, Any] = {"seed": aim.seed, "targeted": aim.targeted, "max_queries": max_queries}
        if aim.targeted:
            terms["target"] = aim.speaker or aim.target
        if aim.silence:
            terms["silence"] = True
        return terms | self._tested.task.terms(aim)

    @cached_property
    def _judging_terms(self) -> dict[str, Any]:
        scenario, system = self.scenario, self.defended.system
        terms: dict[str, Any] = {}
        if system.randomized and not system.smoother:
            terms["judge_draws"] = scenario.draws
        if scenario.certifying:
            terms |= {f"certificate.{name}": value for name, value in vars(scenario.certifying).items()}
        if scenario.channel and scenario.channel.randomized:
            terms["channel_draws"] = scenario.channel_draws
        if self._measures_masking:
            terms["masking"] = True
        return terms

    @property
    def _own_measures(self) -> dict[str, str]:
        """For each of a user's own, by name, a digest of all that decides its counts."""
        return {m.name: digest(m.fingerprint, m.columns, m.balanced) for m in self.spec.measures}

    @cached_property
    def _craft_key(self) -> str:
        """A digest of all that can change the attack's audio."""
        attacker, line, (first, *allies) = self.route.attacker, self.route.line, self._seen
        parts = [evaluation.VERSION, first.test_set.loaded.identity, first.test_set.identity, attacker.spec.identity]
        parts += [self.defended.mix.identity if self._sees_defenses else None, self._attack_terms]
        parts += filter(None, [attacker.mark, *first.bare.marks])
        if self._sees_defenses:
            parts += self.defended.added_marks
        if self.route.surrogates:
            parts.append(["transfer", [ally.identity for ally in allies]])
        if line and (self._mode != "non_adaptive" or self.scenario.exposes):
            parts.append(line.identity)
        if self._fitting:
            parts.append([item_key(utterance) for utterance in self._fitting])
        if self._sees_defenses and self._tested.defended_terms:
            parts.append(self._tested.defended_terms)
        return digest(*parts)

    def _key(self) -> str:
        """A digest of all that can change a record: the attack's audio, and how that is judged."""
        defended = self.defended
        parts = [self._craft_key, defended.mix.identity, self._judging_terms, *defended.added_marks]
        if self.route.surrogates:
            parts.append(self.subject.identity)
        if self.route.line:
            parts.append(self.route.line.identity)
        if defended.mix.specs and self._tested.defended_terms:
            parts.append(self._tested.defended_terms)
        return digest(*parts, *self._own_measures.items())

    def _cell(self) -> Cell:
        route, tested, mix = self.route, self._tested, self.defended.mix
        channels = route.line.mix.specs if route.line else ()
        parts = [part for part in (tested.loaded.spec, route.attacker.spec, *channels, *mix.specs) if part]
        options = {name: value for part in parts for name, value in part.options.items()}
        swept = [name for part in parts for name in part.swept_options]
        if len(self.spec.aims) > 1:
            swept.append("seed")
        is_built_in = not (tested.own_code or self.spec.measures)
        return Cell(
            tested.loaded.name,
            tested.task.declared.name,
            route.attacker.spec.name,
            mix.name,
            route.mode,
            params=options | self._attack_terms | self._judging_terms | tested.terms,
            key=self._key(),
            items=self._items(),
            swept=list(dict.fromkeys(swept)),
            traits=self._traits(),
            channel=route.line.mix.name if route.line else NO_CHANNEL,
            crafted_on=origin_name(route.surrogates),
            about=tested.about,
            described=None if is_built_in else tested.task.declared.showing(*self.spec.measures),
        )

    def _items(self) -> Mapping[str, str]:
        items, channel, target = self._tested.items, self.scenario.channel, self.route.aim.speaker
        if channel and channel.removes_speech and not channel.randomized:  # every utterance becomes the same clip
            return dict([next(iter(items.items()))])
        if target:
            return {item: items[item] for item, about in self._tested.about.items() if about["speaker"] != target}
        return items

    def _traits(self) -> Traits:
        attack, direct = self.route.attacker.attack, self._is_direct()
        epsilon, snr_db = getattr(attack.budget, "epsilon", None), getattr(attack.budget, "snr_db", None)
        budget = None
        if isinstance(attack.budget, LInf | L2):
            budget = f"SNR {snr_db:g} dB" if epsilon is None else f"ε = {epsilon:g}"
        flags = [flag for part in self.defended.bare + self.defended.added for flag in part.findings.flags]
        uses_gradient = direct and attack.access == Access.GRADIENTS
        return Traits(
            access=attack.access.name.lower(),
            budget=budget,
            epsilon=epsilon,
            snr_db=snr_db,
            unbounded=self._attacks and (budget is None or (epsilon or 0) >= _AS_GOOD_AS_UNBOUNDED),
            direct=direct,
            watched=attack.converges and self._tested.task.has_margin,
            randomized=self.defended.system.randomized,
            note=self._note(),
            findings=[flag for flag in flags if flag != "wrong_gradient" or uses_gradient],
            control=self.route.control,
            terms=self._gate_terms(),
        )

    def _is_direct(self) -> bool:
        """Whether the audio is crafted on the very system that judges it, with its defenses and its channel."""
        route = self.route
        asks_nothing = self._attacks and not (route.attacker.attack.looks or route.attacker.fits)
        if asks_nothing or list(self._seen) != [self.subject]:
            return False
        unseen_channel = route.line and self._mode != "transfer"
        return self._mode == "adaptive" or not (self.defended.mix.specs or unseen_channel)

    def _note(self) -> str:
        route, tested, defended = self.route, self._tested, self.defended
        notes = [defense.note for defense in defended.system.defenses]
        notes += [note for part in defended.bare + defended.added for note in part.findings.notes]
        if route.line:
            notes += [channel.note for channel in route.line.chain.channels]
        if tested.fitting and route.attacker.fits:
            notes.append(tested.fitting.note)
        notes += tested.caveats
        if route.aim.silence or not tested.task.needs_speech:
            notes.append(getattr(tested.loaded.model, "decoding", ""))
        return "; ".join(dict.fromkeys(filter(None, notes)))

    def _gate_terms(self) -> dict[str, Any]:
        """What makes the question another one, although neither the cell's parameters nor its items show it."""
        route, test_set, attacker = self.route, self._tested, self.route.attacker
        terms: dict[str, Any] = {"another version of the attack": digest(attacker.spec.version, attacker.mark)}
        if test_set.own_code:
            terms["another version of the task"] = test_set.own_code
        terms |= {f"another version of the measure {name}": code for name, code in self._own_measures.items()}
        if route.line:
            parts = zip(route.line.mix.specs, route.line.chain.channels, strict=True)
            made_of = [[spec.version, channel.fingerprint()] for spec, channel in parts]
            terms["other recordings for its channel, or another version of it"] = digest(made_of)
        if route.surrogates:
            terms["other models to craft on"] = digest([each.test_set.loaded.identity for each in route.surrogates])
        enrollment = getattr(test_set.module, "enrollment", None)
        if enrollment is None:
            return terms
        terms |= {f"enrollment.{name}": value for name, value in self.spec.test_set.enrollment.model_dump().items()}
        if test_set.trials:
            terms["another trial list, or other trials to set the threshold"] = digest(test_set.trials.identity)
        else:
            roles = [[item_key(each) for each in own] for own in (enrollment.roles.enroll, enrollment.roles.calibrate)]
            terms["other recordings to enroll or to set the threshold"] = digest(roles)
        return terms
