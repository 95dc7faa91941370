"""One cell of a grid, and all that follows from its place on the axes: its scenario, its keys and its traits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from asr_sr_bench.attacks.base import Attack, NoAttack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.filters import FilterAttack, Filtering
from asr_sr_bench.attacks.fitted import Fitted
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.splits import spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.measures import Measure
from asr_sr_bench.models.base import Access
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.pipeline import evaluation, voting
from asr_sr_bench.pipeline.scenario import Mode, Scenario
from asr_sr_bench.pipeline.timing import timed_sample
from asr_sr_bench.results.cell import NO_CHANNEL, Cell, Traits
from asr_sr_bench.studies.artifacts import item_key
from asr_sr_bench.studies.grid.axes import Attacker, Defended, Line
from asr_sr_bench.studies.grid.spoofs import Groups
from asr_sr_bench.studies.grid.subject import Subject, marks_of
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.catalog import TASKS

ROOMS_TO_JUDGE_IN = 20
_AS_GOOD_AS_UNBOUNDED = 0.5


@dataclass(frozen=True, eq=False)
class GridCell:
    """The way from an attack to the defended system that judges it.

    Attributes:
        mode: as it was asked for.
        surrogates: in transfer mode, what the attack is crafted on.
        control: it was not asked for.
    """

    spec: GridSpec
    subject: Subject
    defended: Defended
    attacker: Attacker
    aim: Aim
    line: Line | None
    mode: str = "non_adaptive"
    surrogates: Sequence[Subject] = ()
    control: bool = False

    @property
    def attack(self) -> Attack:
        return self.attacker.attack

    @property
    def attacks(self) -> bool:
        return not isinstance(self.attack, NoAttack)

    @property
    def seen(self) -> Sequence[Subject]:
        """The models that the attack is crafted on."""
        return self.surrogates or [self.subject]

    @property
    def origin(self) -> str:
        return "+".join(surrogate.name for surrogate in self.surrogates)

    @property
    def blindness(self) -> str | None:
        """Why the attack cannot be crafted through its channel, if it cannot."""
        if self.line and self.attack.access == Access.GRADIENTS and not self.line.chain.differentiable:
            return "no gradient passes the channel; use modes=non_adaptive, or an attack that needs scores"
        return self.line.lacks("craft") if self.line else None

    @property
    def sees_defenses(self) -> bool:
        return self._sight == "adaptive" and bool(self.defended.mix.specs)

    @property
    def measures_masking(self) -> bool:
        return self.attack.psychoacoustic or (self.spec.options.masking and self.attacks)

    @cached_property
    def fitting(self) -> list[Utterance]:
        """The utterances on which the attack fits its waveform, if it is of that kind."""
        others = [u for u in self.seen[0].fitting if not self.aim.speaker or u.speaker != self.aim.speaker]
        if not others or not self.attacker.fits:
            return []
        return spread(others, self.attacker.fits, self.spec.options.data.seed, list)

    @property
    def filters(self) -> Groups:
        """The spoofs on which the attack fits each of its filters, if it is of that kind."""
        return self.seen[0].filters.get(self.attack, {}) if isinstance(self.attack, FilterAttack) else {}

    @cached_property
    def _filtered(self) -> dict[Utterance, tuple[str, ...]]:
        """The tested spoofs that have a filter, each with its group."""
        assert isinstance(self.attack, FilterAttack)
        groups = {spoof: self.attack.group(spoof) for spoof in self.subject.utterances if spoof.spoof}
        return {spoof: group for spoof, group in groups.items() if group and group in self.filters}

    def filter_path(self, group: tuple[str, ...]) -> Path:
        return self.spec.options.out / "filters" / self.craft_key / f"{digest(group)}.pt"

    @property
    def asks(self) -> bool:
        """Whether the attack queries a system, for each clip or to fit something for all."""
        return bool(self.attack.looks or self.attacker.fits or self.filters)

    @property
    def waveform_path(self) -> str:
        return f"waveforms/{self.craft_key}.wav"

    @cached_property
    def scenario(self) -> Scenario:
        """The terms on which the cell is attacked and judged. A fitted attack is set to replay what it has fitted."""
        attack, options = self.attack, self.spec.options
        if self.fitting and isinstance(attack, Fitted):
            attack = attack.replaying(options.out / self.waveform_path)
        if isinstance(attack, FilterAttack):
            files = {spoof.id: self.filter_path(group) for spoof, group in self._filtered.items()}
            attack = Filtering(attack=attack, files=files)
        channel, channel_draws = self.line.chain if self.line else None, 1
        if channel and channel.randomized:
            any_attack = any(not each.is_a(NoAttack) for each in self.spec.attacks)
            channel_draws = options.channel_draws or (ROOMS_TO_JUDGE_IN if any_attack else 1)
        certifies = options.certify and channel is None and voting.uncertifiable(self.defended.system) is None
        return Scenario(
            attack,
            self._sight,
            self.aim,
            options.max_queries,
            options.judge_draws,
            channel,
            channel_draws,
            crafted_on=[surrogate.module for surrogate in self.surrogates],
            certifying=voting.Certifying(**options.certificate.model_dump()) if certifies else None,
            measures=self._measures,
            approximate=self._approximates,
            timed=timed_sample(self.subject.utterances) if self.subject.task.declared.transcribes else frozenset(),
        )

    @cached_property
    def craft_key(self) -> str:
        """A digest of all that can change the attack's audio. Cells that share it judge the same audio."""
        attacker, (first, *allies) = self.attacker, self.seen
        parts = [evaluation.VERSION, first.loaded.identity, first.identity, attacker.spec.identity]
        parts += [self.defended.mix.identity if self.sees_defenses else None, self._attack_terms]
        parts += filter(None, [attacker.mark, *marks_of(first.vetted)])
        if self.sees_defenses:
            parts += [*marks_of(self.defended.vetted), *self.defended.guard_terms]
        if self.surrogates:
            parts.append(["transfer", [ally.whole_identity for ally in allies]])
        if self.line and (self._sight != "non_adaptive" or not self.attacks):
            parts.append(self.line.identity)
        if self.fitting:
            parts.append([item_key(utterance) for utterance in self.fitting])
        parts += ([item_key(spoof) for spoof in own] for own in self.filters.values())
        if self.sees_defenses and self.subject.defended_terms:
            parts.append(self.subject.defended_terms)
        return digest(*parts)

    @cached_property
    def cell(self) -> Cell:
        """The cell as the store knows it."""
        subject, mix = self.subject, self.defended.mix
        channels = self.line.mix.specs if self.line else ()
        parts = [part for part in (subject.loaded.spec, self.attacker.spec, *channels, *mix.specs) if part]
        options = {name: value for part in parts for name, value in part.options.items()}
        swept = [name for part in parts for name in part.swept_options]
        if len(self.spec.options.seeds) > 1:
            swept.append("seed")
        is_built_in = subject.task.declared is TASKS.get(subject.task.declared.name) and not self._measures
        return Cell(
            subject.name,
            subject.task.declared.name,
            self.attacker.spec.name,
            mix.name,
            self.mode,
            params=options | self._attack_terms | self._judging_terms | subject.terms,
            key=self._key(),
            items=self._items(),
            swept=list(dict.fromkeys(swept)),
            traits=self._traits(),
            channel=self.line.mix.name if self.line else NO_CHANNEL,
            crafted_on=self.origin,
            about=subject.about,
            described=None if is_built_in else subject.task.declared.showing(*self._measures),
        )

    @property
    def _measures(self) -> Sequence[Measure]:
        return self.defended.measures(self.spec.measures)

    @property
    def _sight(self) -> Mode:
        """What the attack in fact sees. With no defense and no channel, there is nothing to adapt to."""
        if self.surrogates and self.line and not self.blindness:
            return "transfer"
        if self.attacks and self.mode == "adaptive" and (self.defended.mix.specs or self.line):
            return "adaptive"
        return "non_adaptive"

    @property
    def _approximates(self) -> bool:
        suits = self.attack.approximates and self.attack.access == Access.GRADIENTS and not self.aim.targeted
        offered = any(subject.loaded.model.has_approximation for subject in self.seen)
        return suits and offered and not self.spec.options.exact_gradients

    @property
    def _attack_terms(self) -> dict[str, Any]:
        aim, max_queries = self.aim, self.spec.options.max_queries
        terms: dict[str, Any] = {"seed": aim.seed, "targeted": aim.targeted, "max_queries": max_queries}
        if aim.targeted:
            terms["target"] = aim.speaker or aim.target
        if aim.silence:
            terms["silence"] = True
        if self._approximates:
            terms["exact_gradients"] = False
        return terms | self.subject.task.terms(aim)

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
        if self.measures_masking:
            terms["masking"] = True
        return terms

    @property
    def _own_measures(self) -> dict[str, str]:
        """For each of a user's own, by name, a digest of all that decides its counts."""
        return {m.name: digest(m.fingerprint, m.columns, m.balanced) for m in self.spec.measures}

    def _key(self) -> str:
        """A digest of all that can change a record: the attack's audio, and how that is judged."""
        mix = self.defended.mix
        parts = [self.craft_key, mix.identity, self._judging_terms, *marks_of(self.defended.vetted)]
        parts += self.defended.guard_terms
        if self.surrogates:
            parts.append(self.subject.whole_identity)
        if self.line:
            parts.append(self.line.identity)
        if mix.specs and self.subject.defended_terms:
            parts.append(self.subject.defended_terms)
        if self.scenario.certifying:
            parts.append(["certificate", voting.VERSION])
        return digest(*parts, *self._own_measures.items())

    def _items(self) -> Mapping[str, str]:
        items, channel, target = self.subject.items, self.scenario.channel, self.aim.speaker
        if channel and channel.removes_speech and not channel.randomized:  # every utterance becomes the same clip
            return dict([next(iter(items.items()))])
        if self.filters:
            return {item_key(spoof): spoof.source for spoof in self._filtered}
        if target:
            return {item: items[item] for item, about in self.subject.about.items() if about["speaker"] != target}
        return items

    def _traits(self) -> Traits:
        attack, direct = self.attack, self._is_direct()
        epsilon, snr_db = getattr(attack.budget, "epsilon", None), getattr(attack.budget, "snr_db", None)
        budget = None
        if isinstance(attack.budget, LInf | L2):
            budget = f"SNR {snr_db:g} dB" if epsilon is None else f"ε = {epsilon:g}"
        flags = [flag for part in (*self.subject.vetted, *self.defended.vetted) for flag in part.findings.flags]
        uses_gradient = direct and attack.access == Access.GRADIENTS
        checkpoint = self.subject.loaded.checkpoint
        return Traits(
            access=attack.access.name.lower(),
            budget=budget,
            epsilon=epsilon,
            snr_db=snr_db,
            unbounded=self.attacks and (budget is None or (epsilon or 0) >= _AS_GOOD_AS_UNBOUNDED),
            direct=direct,
            watched=attack.converges and self.subject.task.has_margin,
            randomized=self.defended.system.randomized,
            note=self._note(),
            findings=[flag for flag in flags if flag != "wrong_gradient" or uses_gradient],
            control=self.control,
            perceptual_clips=self._perceptual_clips() if self.attacks else None,
            terms=self._gate_terms(),
            built_in=[spec.name for spec in checkpoint.defenses] if checkpoint else [],
        )

    def _perceptual_clips(self) -> int:
        """How many clips get PESQ and STOI: all of them, for an attack that is judged by how it sounds."""
        asked = self.spec.options.perceptual_clips
        if asked is None or self.attack.psychoacoustic:
            return len(self.subject.items)
        return asked

    def _is_direct(self) -> bool:
        """Whether the audio is crafted on the very system that judges it, with its defenses and its channel."""
        asks_nothing = self.attacks and not self.asks
        if asks_nothing or list(self.seen) != [self.subject]:
            return False
        unseen_channel = self.line and self._sight != "transfer"
        return self._sight == "adaptive" or not (self.defended.mix.specs or unseen_channel)

    def _note(self) -> str:
        subject = self.subject
        notes = [defense.note for defense in self.defended.system.defenses] + [self.defended.guard_note]
        notes += [note for part in (*subject.vetted, *self.defended.vetted) for note in part.findings.notes]
        if self.line:
            notes += [channel.note for channel in self.line.chain.channels]
        if self.attacker.fits:
            notes.append(subject.fitting_note)
        if self.filters:
            notes.append(f"its filters were fitted on {sum(map(len, self.filters.values()))} other spoofs")
        notes += subject.caveats
        if self.aim.silence or not subject.task.needs_speech:
            notes.append(getattr(subject.loaded.model, "decoding", ""))
        return "; ".join(dict.fromkeys(filter(None, notes)))

    def _gate_terms(self) -> dict[str, Any]:
        """What a gate's baseline must share with the cell, although neither its parameters nor its items show it."""
        subject, attacker = self.subject, self.attacker
        terms: dict[str, Any] = {"another version of the attack": digest(attacker.spec.version, attacker.mark)}
        if self.asks and self.attack.access > Access.DECISIONS:
            models = [each.loaded.model for each in self.seen]
            terms |= {f"another version of the loss of {type(own).__name__}": own.loss_version for own in models}
        if subject.own_code:
            terms["another version of the task"] = subject.own_code
        terms |= {f"another version of the measure {name}": code for name, code in self._own_measures.items()}
        if self.line:
            parts = zip(self.line.mix.specs, self.line.chain.channels, strict=True)
            made_of = [[spec.version, channel.fingerprint()] for spec, channel in parts]
            terms["other recordings for its channel, or another version of it"] = digest(made_of)
        if self.surrogates:
            terms["other models to craft on"] = digest([each.loaded.identity for each in self.surrogates])
        enrollment = getattr(subject.module, "enrollment", None)
        if enrollment is None:
            return terms
        terms |= {f"enrollment.{name}": value for name, value in self.spec.options.enrollment.model_dump().items()}
        if subject.trials:
            terms["another trial list, or other trials to set the threshold"] = digest(subject.trials.identity)
        else:
            roles = [[item_key(each) for each in own] for own in (enrollment.roles.enroll, enrollment.roles.calibrate)]
            terms["other recordings to enroll or to set the threshold"] = digest(roles)
        return terms
