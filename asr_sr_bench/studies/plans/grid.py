"""Attacks, channels and defenses on a corpus: all the cells, and the rounds of jobs that fill them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from torch import nn

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.tape import LONGEST_CLIP, LONGEST_RECORDING
from asr_sr_bench.data.check import Checker
from asr_sr_bench.detectors.base import DetectorModel, InputGuard
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.jobs import Share
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.options.selection import NO_DEFENSE, Combination
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.pipeline.probing import Part
from asr_sr_bench.pipeline.refusals import clips_wanted
from asr_sr_bench.pipeline.scenario import refusal
from asr_sr_bench.pipeline.voting import uncertifiable
from asr_sr_bench.plugins.components import Spec
from asr_sr_bench.results.store import Store
from asr_sr_bench.session.corpus import language_of, read_utterances, report_checks
from asr_sr_bench.session.models import LoadedModel, in_language, load_model, stated_language, transcribes
from asr_sr_bench.studies.grid.axes import Defended, Line, attackers_of
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.grid.choosing import choose
from asr_sr_bench.studies.grid.detecting import development_of, set_development, with_its_window
from asr_sr_bench.studies.grid.exported import match_transcripts
from asr_sr_bench.studies.grid.routes import aim_of, in_each_mode, needs_clips, unusable, with_controls
from asr_sr_bench.studies.grid.sampler import Sampler
from asr_sr_bench.studies.grid.spoofs import Spoofing
from asr_sr_bench.studies.grid.subject import Subject
from asr_sr_bench.studies.jobs.fitting import FitJob, filter_shares
from asr_sr_bench.studies.jobs.grid import grid_shares
from asr_sr_bench.studies.jobs.shortcuts import ShortcutJob
from asr_sr_bench.studies.plans.lists import Lists
from asr_sr_bench.studies.runner import Plan, Runner
from asr_sr_bench.studies.vetting import Vetted
from asr_sr_bench.tasks.base import Aim, Task
from asr_sr_bench.tasks.catalog import default_task
from asr_sr_bench.tasks.speaker import SpeakerTask

MAX_CELLS = 20_000


class GridPlan(Plan):
    """Each model becomes a `Subject` with its utterances, and each way of attacking a subject a `GridCell`."""

    exact_works = True

    def __init__(self, spec: GridSpec, store: Store, like: "GridPlan | None" = None) -> None:
        """Checks everything that can be checked before the work starts, the cheapest first.

        `like` is a plan of the same models and corpus, which are then not loaded or probed again.
        """
        super().__init__(store)
        require(
            spec.size <= MAX_CELLS,
            f"The grid has {spec.size} cells, and the limit is {MAX_CELLS}. Split it into several runs.",
        )
        self._spec, options = spec, spec.options
        self._attackers = attackers_of(spec.attacks)
        self._defenses = [(mix, mix.build()) for mix in spec.defenses]
        self._layers = [layer for _, chains in self._defenses for chain in chains for layer in chain]
        self._guards = [layer for layer in self._layers if isinstance(layer, InputGuard)]
        self._lines = [Line.of(mix) for mix in spec.channels]
        self._subjects: dict[tuple[int, type[Task], int], Subject] = {}
        self._lists: dict[Subject, Lists] = {}
        self._for_jobs: dict[Subject, list[GridCell]] = {}
        self._checks: dict[Subject, list[ShortcutJob]] = {}
        sampler = like._sampler if like else self._load()
        spare = {
            "to fit attacks on": max((attacker.fits for attacker in self._attackers), default=0),
            "to set the detectors' thresholds": clips_wanted(self._guards),
        }
        self._sampler: Sampler = replace(sampler, options=options, spare=spare, spoofing=Spoofing(spec.attacks))
        if like:
            self.vetter = like.vetter
        aims = [Aim(options.targeted, options.target, options.wer_threshold, seed) for seed in options.seeds]
        targets = [self._subject(loaded, spec.task, aim, loaded.name) for loaded in self.models for aim in aims]
        planned = [(subject, self._origins(subject)) for subject in targets if subject]
        self._introduce_speakers()
        for subject, origins in planned:
            self._plan(subject, origins)
        self.vetter.notes += match_transcripts(self.planned)
        reasons = "".join(f"\n  {line}" for line in dict.fromkeys(self.vetter.notes + self.left_out))
        require(self.cells, f"No cell of this grid can run:{reasons}")
        require(
            not options.certify or any("certificate.draws" in cell.params for cell in self.cells),
            "certify=true, but no cell can be certified. That takes a model from train.py preset=certified or "
            f"defenses=smooth, and no channel.{reasons}",
        )

    @property
    def planned(self) -> list[GridCell]:
        """The cells that jobs fill."""
        return [planned for cells in self._for_jobs.values() for planned in cells]

    @property
    def checker(self) -> Checker:
        return self._sampler.checker

    @property
    def models(self) -> Sequence[LoadedModel]:
        """The models under test."""
        return self._sampler.models[: len(self._spec.models)]

    @property
    def meets_spoofs(self) -> bool:
        """Whether the task of any of its models tells spoofs from genuine speech."""
        return any(subject.meets_spoofs for subject in self._subjects.values())

    @property
    def corpus_size(self) -> int:
        """The most utterances, or trials, that could be tested."""
        trials = [len(subject.trials.judged) for subject in self._lists if subject.trials]
        return max([len(self._sampler.corpus), *trials])

    @property
    def provable(self) -> bool:
        """Whether any of its systems can be certified."""
        subjects = self._subjects.values()
        return any(uncertifiable(each.system) is None for subject in subjects for each in self._systems(subject))

    def works(self) -> list[Work]:
        return [work for _, shares in self._rounds() for share in shares for job in share for work in job.works]

    def references(self) -> set[str]:
        return {u.text for subject in self._subjects.values() for u in subject.utterances if u.text}

    def run(self, runner: Runner) -> None:
        report_checks(self.checker, self._spec.options)
        for parts, shares in self._rounds():
            runner.run(parts, shares)

    def _rounds(self) -> Iterator[tuple[list[nn.Module], Iterable[Share]]]:
        """Jobs that all ranks finish before any goes on, with the modules that they use."""
        for subject, lists in self._lists.items():
            yield [subject.module, *self._layers], lists.embedding()
            yield [subject.module, *self._layers], lists.scoring()
        for subject, checks in self._checks.items():
            yield [subject.module, *self._layers], [job.share() for job in checks]
        transferred: set[str] = set()
        for subject, cells in self._for_jobs.items():
            surrogates = {surrogate.module: None for planned in cells for surrogate in planned.surrogates}
            parts: list[nn.Module] = [subject.module, *surrogates]
            fitted = {planned.craft_key: planned for planned in cells if planned.fitting}
            if fits := [FitJob(self.store, planned) for planned in fitted.values()]:
                yield [*parts, *(module for fit in fits for module in fit.modules)], [fit.share() for fit in fits]
            if filters := filter_shares(self.store, cells):
                yield parts, filters
            yield parts, grid_shares(self.store, cells, frozenset(transferred))
            transferred |= {planned.craft_key for planned in cells if planned.surrogates}

    def _load(self) -> Sampler:
        """Read the corpus, and load the models under test and then any others to craft on."""
        spec, language = self._spec, self._spec.language
        corpus = read_utterances(spec.options)
        if any(map(transcribes, spec.models)):
            language = language or language_of(corpus) or stated_language(spec.models)
        tested = {model.name for model in spec.models}
        others = {model.name: model for model in itertools.chain(*spec.crafted_on) if model.name not in tested}
        models = [load_model(in_language(model, language)) for model in (*spec.models, *others.values())]
        least = max(loaded.model.min_samples for loaded in models)
        takes_silence = bool(spec.task and not spec.task.needs_speech)
        only_transcribes = all((spec.task or default_task(loaded.model)).declared.transcribes for loaded in models)
        most = LONGEST_RECORDING if only_transcribes else LONGEST_CLIP
        checker = Checker(least, spec.options.data.skip_bad, most / SAMPLE_RATE, takes_silence)
        return Sampler(spec.options, corpus, language, models, checker)

    def _subject(self, loaded: LoadedModel, wanted: type[Task] | None, aim: Aim, role: str) -> Subject | None:
        task = wanted or default_task(loaded.model)
        if reason := task.unfit(loaded.model):
            self.left_out.append(f"{role}, task {task.declared.name}: {reason}")
            return None
        key = id(loaded), task, aim.seed
        if key not in self._subjects:
            subject = self._subjects[key] = choose(self._sampler, loaded, task, aim)
            if self._guards:
                set_development(subject, self._sampler, self._guards)
            model = self._vet(subject, loaded.name, loaded.model, loaded.spec)
            subject.vetted = [model, *(self._vet(subject, type(own).__name__, own, None) for own in loaded.own)]
            if subject.trials:
                self._lists[subject] = Lists(self._spec, subject, _bare(subject), self.store)
        return self._subjects[key]

    def _vet(self, subject: Subject, name: str, part: Part, spec: Spec | None) -> Vetted:
        vetted = self.vetter.vet_part(name, part, spec, subject.loaded, subject.utterances)
        for module in filter(None, (subject.module, subject.fitting_module)):
            module.quirks[part] = vetted.findings.quirks
        if isinstance(part, DetectorModel):
            vetted = with_its_window(vetted, name, part, subject.utterances)
        return vetted

    def _origins(self, target: Subject) -> list[list[Subject]]:
        """Each entry of `crafted_on`, then the ensemble of those that are single models other than the target."""
        origins, models = [], {loaded.name: loaded for loaded in self._sampler.models}
        for entry in self._spec.crafted_on:
            found = [self._subject(models[m.name], target.task, target.aim, f"crafted on {m.name}") for m in entry]
            able = [each for each in found if each and self._knows_speakers(each, target)]
            if len(able) == len(entry):
                origins.append(able)
        others = [origin[0] for origin in origins if len(origin) == 1 and origin[0] is not target]
        if len(others) > 1 and others not in origins:
            origins.append(others)
        return origins

    def _knows_speakers(self, surrogate: Subject, target: Subject) -> bool:
        if not issubclass(target.task, SpeakerTask) or target.task.enrolls:
            return True
        if unknown := len(set(target.loaded.speakers) - set(surrogate.loaded.speakers)):
            self.left_out.append(f"crafted on {surrogate.name}: it does not know {unknown} of {target.name}'s speakers")
        return not unknown

    def _introduce_speakers(self) -> None:
        """Every system hears the same audio, so a channel has to keep clear of the speakers of all."""
        for subject in self._subjects.values():
            recordings = [*subject.utterances, *(subject.trials.utterances if subject.trials else ())]
            speakers = {utterance.id: utterance.speaker for utterance in recordings}
            for channel in (channel for line in self._lines if line for channel in line.chain.channels):
                channel.meet(speakers, subject.enrolled)

    def _systems(self, subject: Subject) -> Iterator[Defended]:
        for mix, chains in self._defenses:
            try:
                system = replace(subject.module.system, added=chains)
            except UserError as error:
                self.left_out.append(f"{subject.name}, defense {mix.name}: {error}")
                continue
            if system.guards and (reason := needs_clips(subject.utterances)):
                self.left_out.append(f"{subject.name}, defense {mix.name}: {reason}")
                continue
            if self._spec.options.certify and (reason := uncertifiable(system)):
                self.left_out.append(f"{subject.name}, defense {mix.name}, its certificate: {reason}")
            layers = zip(mix.specs, itertools.chain(*chains), strict=True)
            vetted = [self._vet(subject, spec.name, layer, spec) for spec, layer in layers]
            yield Defended(mix, system, vetted, development_of(subject, mix, system))

    def _routes(self, subject: Subject, origins: list[list[Subject]]) -> list[GridCell]:
        lines, asked = [], []
        for line in self._lines:
            if line and (reason := unusable(line, subject)):
                self.left_out.append(f"{subject.name}, channel {line.mix.name}: {reason}")
            else:
                lines.append(line)
        for attacker, line in itertools.product(self._attackers, lines):
            route = GridCell(self._spec, subject, _bare(subject), attacker, aim_of(attacker.attack, subject), line)
            for found in in_each_mode(route, origins):
                if isinstance(found, str):
                    self.left_out.append(found)
                else:
                    asked.append(found)
        return with_controls(asked)

    def _planned_checks(self, subject: Subject, systems: Sequence[Defended]) -> dict[Defended, str]:
        """The key of the check for shortcuts, for each system that gets one."""
        clips, keys = self._spec.options.spoofing.check_clips, {}
        for defended in systems:
            if job := ShortcutJob.of(self.store, subject, defended, clips):
                self._checks.setdefault(subject, []).append(job)
                keys[defended] = job.key
        return keys

    def _plan(self, subject: Subject, origins: list[list[Subject]]) -> None:
        systems, routes = list(self._systems(subject)), self._routes(subject, origins)
        checks = self._planned_checks(subject, systems)
        for _, own in itertools.groupby(routes, lambda route: (id(route.attacker), id(route.line))):
            for defended, route in itertools.product(systems, list(own)):
                planned = replace(route, defended=defended)
                if reason := _refusal(planned):
                    self.left_out.append(reason)
                    continue
                cell, is_read_off_a_list = planned.cell, False
                if subject in self._lists:
                    cell, is_read_off_a_list = self._lists[subject].joined(planned)
                if key := checks.get(defended):
                    cell = replace(cell, traits=replace(cell.traits, checks=key))
                self.cells.append(cell)
                if not is_read_off_a_list:
                    self._for_jobs.setdefault(subject, []).append(planned)


def _bare(subject: Subject) -> Defended:
    return Defended(Combination(NO_DEFENSE, ((),)), subject.module.system, [])


def _refusal(planned: GridCell) -> str | None:
    """Why the attack cannot run on what it sees of this defended system, if it cannot."""
    subject, scenario = planned.subject, planned.scenario
    seen = scenario.attacked(planned.surrogates[0].module.system if planned.surrogates else planned.defended.system)
    reason = refusal(planned.attack, seen, subject.task.has_margin, planned.aim.targeted, scenario.max_queries)
    where = f"{subject.name}, attack {planned.attacker.spec.name}, defense {planned.defended.mix.name}"
    return reason and f"{where}, {planned.mode}: {reason}"
