"""From a route and a system to a cell: its parameters, its keys and its traits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from asr_sr_bench import evaluation
from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.attacks.imperceptible import Imperceptible
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.data.splits import spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.experiment.jobs.fitting import Fit, waveform_path
from asr_sr_bench.experiment.jobs.grid import GridCell
from asr_sr_bench.experiment.plans.axes import Defended, Route, Subject
from asr_sr_bench.experiment.plans.routes import blind_to, origin_name
from asr_sr_bench.experiment.specs import GridSpec
from asr_sr_bench.experiment.test_sets import item_key
from asr_sr_bench.hashing import digest
from asr_sr_bench.models.base import Access
from asr_sr_bench.results.cell import NO_CHANNEL, Cell, Traits
from asr_sr_bench.results.store import Store
from asr_sr_bench.scenario import Mode, Scenario
from asr_sr_bench.voting import uncertifiable

_AS_GOOD_AS_UNBOUNDED = 0.5


@dataclass(frozen=True)
class Cells:
    """Makes the cells of one model under one seed."""

    spec: GridSpec
    subject: Subject
    channel_draws: int
    store: Store

    def scenario(self, route: Route, defended: Defended) -> Scenario:
        attack, line = route.attacker.attack, route.line
        adapts = not isinstance(attack, NoAttack) and route.mode == "adaptive" and bool(defended.mix.specs or line)
        mode: Mode = "adaptive" if adapts else "non_adaptive"
        if route.surrogates and line and not blind_to(route):
            mode = "transfer"
        draws = self.channel_draws if line and line.chain.randomized else 1
        surrogates = [surrogate.test_set.module for surrogate in route.surrogates]
        terms = self.spec.options.max_queries, self.spec.options.judge_draws
        provable = not line and uncertifiable(defended.system) is None
        certifying = self.spec.certifying if provable else None
        channel = line.chain if line else None
        return Scenario(attack, mode, route.aim, *terms, channel, draws, surrogates, certifying, self.spec.measures)

    def plan(self, route: Route, defended: Defended) -> GridCell:
        test_set, attacker, line, mix = self.subject.test_set, route.attacker, route.line, defended.mix
        scenario = self.scenario(route, defended)
        terms, masking = self._terms(route), self._measures_masking(route)
        averaged = defended.system.randomized and not defended.system.smoother
        draws: dict[str, Any] = {"judge_draws": scenario.draws} if averaged else {}
        if scenario.certifying:
            draws |= {f"certificate.{name}": value for name, value in vars(scenario.certifying).items()}
        draws |= {"channel_draws": scenario.channel_draws} if line and line.chain.randomized else {}
        draws |= {"masking": True} if masking else {}

        seen, adaptive = route.surrogates or [self.subject], scenario.mode == "adaptive" and bool(mix.specs)
        crafting = [evaluation.VERSION, seen[0].test_set.loaded.identity, seen[0].test_set.identity]
        crafting += [attacker.spec.identity, mix.identity if adaptive else None, terms]
        marks = [*filter(None, [attacker.mark]), *seen[0].bare.marks, *(defended.added_marks if adaptive else [])]
        fitting = self._fitting(route, seen[0])
        extras: list[Any] = [["transfer", [each.identity for each in seen[1:]]]] if route.surrogates else []
        extras += [line.identity] if line and (scenario.mode != "non_adaptive" or scenario.exposes) else []
        extras += [[item_key(utterance) for utterance in fitting]] if fitting else []
        if adaptive and test_set.defended_terms:
            extras.append(test_set.defended_terms)
        craft_key = digest(*crafting, *marks, *extras)
        judging: list[Any] = [
            *([self.subject.identity] if route.surrogates else []),
            *([line.identity] if line else []),
        ]
        if mix.specs and test_set.defended_terms:
            judging.append(test_set.defended_terms)
        judging += self._own_measures.items()
        is_built_in = not (test_set.own_code or self.spec.measures)

        parts = [
            part
            for part in (test_set.loaded.spec, attacker.spec, *(line.mix.specs if line else ()), *mix.specs)
            if part
        ]
        swept = [name for part in parts for name in part.swept_options] + ["seed"] * (len(self.spec.aims) > 1)
        cell = Cell(
            test_set.loaded.name,
            test_set.task.declared.name,
            attacker.spec.name,
            mix.name,
            route.mode,
            params={name: value for part in parts for name, value in part.options.items()}
            | terms
            | draws
            | test_set.terms,
            key=digest(craft_key, mix.identity, draws, *defended.added_marks, *judging),
            items=self._items(route),
            swept=list(dict.fromkeys(swept)),
            traits=self._traits(route, defended, scenario),
            channel=line.mix.name if line else NO_CHANNEL,
            crafted_on=origin_name(route.surrogates),
            about=test_set.about,
            described=None if is_built_in else test_set.task.declared.showing(*self.spec.measures),
        )
        planned = GridCell(
            cell, craft_key, defended.installer, scenario, line.heard_key(route.aim) if line else "", masking=masking
        )
        if fitting and isinstance(attacker.attack, Fitted):
            modules = [each.test_set.fitting.module for each in seen if each.test_set.fitting]
            defenses = defended.installer if adaptive else InstallDefenses()
            fit = Fit(self.store, craft_key, cell, attacker.attack, scenario, modules, defenses, fitting)
            replaying = attacker.attack.replaying(self.store.out / waveform_path(craft_key))
            return replace(planned, scenario=replace(scenario, attack=replaying), fit=fit)
        return planned

    def _terms(self, route: Route) -> dict[str, Any]:
        aim = route.aim
        terms: dict[str, Any] = {
            "seed": aim.seed,
            "targeted": aim.targeted,
            "max_queries": self.spec.options.max_queries,
        }
        terms |= {"target": aim.speaker or aim.target} if aim.targeted else {}
        terms |= {"silence": True} if aim.silence else {}
        return terms | self.subject.test_set.task.terms(aim)

    @property
    def _own_measures(self) -> dict[str, str]:
        """For each of a user's own, by name, a digest of all that decides its counts."""
        return {m.name: digest(m.fingerprint, m.columns, m.balanced) for m in self.spec.measures}

    def _measures_masking(self, route: Route) -> bool:
        attack = route.attacker.attack
        return isinstance(attack, Imperceptible) or (self.spec.options.masking and not isinstance(attack, NoAttack))

    def _fitting(self, route: Route, seen: Subject) -> list[Utterance]:
        fitting = seen.test_set.fitting.utterances if seen.test_set.fitting and route.attacker.fits else []
        others = [utterance for utterance in fitting if not route.aim.speaker or utterance.speaker != route.aim.speaker]
        return spread(others, route.attacker.fits, self.spec.test_set.data.seed, list) if others else []

    def _items(self, route: Route) -> Mapping[str, str]:
        test_set, chain = self.subject.test_set, route.line and route.line.chain
        if chain and chain.removes_speech and not chain.randomized:  # every utterance becomes the same clip
            return dict([next(iter(test_set.items.items()))])
        if route.aim.speaker:
            others = (item for item, about in test_set.about.items() if about["speaker"] != route.aim.speaker)
            return {item: test_set.items[item] for item in others}
        return test_set.items

    def _traits(self, route: Route, defended: Defended, scenario: Scenario) -> Traits:
        attack, test_set = route.attacker.attack, self.subject.test_set
        budget, findings = attack.budget, [part.findings for part in defended.bare + defended.added]
        epsilon, snr_db = getattr(budget, "epsilon", None), getattr(budget, "snr_db", None)
        bounded, asks = isinstance(budget, LInf | L2), bool(attack.looks or route.attacker.fits)
        on_itself = list(route.surrogates) in ([], [self.subject]) and (asks or isinstance(attack, NoAttack))
        knows_all = scenario.mode == "adaptive" or not (
            defended.mix.specs or (route.line and scenario.mode != "transfer")
        )
        uses_gradient = on_itself and knows_all and attack.access == Access.GRADIENTS
        notes = [defense.note for defense in defended.system.defenses] + [
            note for own in findings for note in own.notes
        ]
        notes += [channel.note for channel in route.line.chain.channels] if route.line else []
        notes += [test_set.fitting.note] if test_set.fitting and route.attacker.fits else []
        notes += test_set.caveats
        if route.aim.silence or not test_set.task.needs_speech:
            notes.append(getattr(test_set.loaded.model, "decoding", ""))
        return Traits(
            access=attack.access.name.lower(),
            budget=None if not bounded else f"SNR {snr_db:g} dB" if epsilon is None else f"ε = {epsilon:g}",
            epsilon=epsilon,
            snr_db=snr_db,
            unbounded=not isinstance(attack, NoAttack) and (not bounded or (epsilon or 0) >= _AS_GOOD_AS_UNBOUNDED),
            direct=on_itself and knows_all,
            watched=attack.converges and test_set.task.has_margin,
            randomized=defended.system.randomized,
            note="; ".join(dict.fromkeys(filter(None, notes))),
            findings=[flag for own in findings for flag in own.flags if flag != "wrong_gradient" or uses_gradient],
            control=route.control,
            terms=self._gate_terms(route),
        )

    def _gate_terms(self, route: Route) -> dict[str, Any]:
        """What makes the question another one, although neither the cell's parameters nor its items show it."""
        test_set, attacker = self.subject.test_set, route.attacker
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
