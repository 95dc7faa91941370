"""Attacks, channels and defenses on a corpus: all the cells, and the rounds of jobs that fill them."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial

from torch import nn

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.jobs import Share
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.options.selection import NO_DEFENSE, Combination
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.pipeline.probing import Part
from asr_sr_bench.pipeline.voting import uncertifiable
from asr_sr_bench.plugins.components import Spec
from asr_sr_bench.results.store import Store
from asr_sr_bench.session.corpus import language_of, read_utterances, report_checks
from asr_sr_bench.session.models import LoadedModel, in_language, load_model, stated_language, transcribes
from asr_sr_bench.studies.jobs.grid import Grid, GridCell
from asr_sr_bench.studies.plans.axes import Attacker, Defended, Line, Subject
from asr_sr_bench.studies.plans.cells import CellPlan
from asr_sr_bench.studies.plans.lists import Lists
from asr_sr_bench.studies.plans.routes import Routes
from asr_sr_bench.studies.runner import Plan, Runner
from asr_sr_bench.studies.test_sets import TestSet, TestSets
from asr_sr_bench.studies.vetting import Vetted
from asr_sr_bench.tasks.base import Aim, Task
from asr_sr_bench.tasks.catalog import default_task
from asr_sr_bench.tasks.speaker import SpeakerTask

MAX_CELLS = 20_000
ROOMS_TO_JUDGE_IN = 20


@dataclass(frozen=True)
class _Round:
    """Jobs that all ranks finish before any goes on, with the modules that they use."""

    parts: Sequence[nn.Module]
    shares: Callable[[], Iterable[Share]]


class GridPlan(Plan):
    exact_works = True

    def __init__(self, spec: GridSpec, store: Store, like: "GridPlan | None" = None) -> None:
        """Checks everything that can be checked before the work starts, the cheapest first.

        `like` is a plan of the same models and corpus, which are then not loaded or probed again.
        """
        super().__init__(store)
        self._spec = spec
        axes: list[Sized] = [spec.models, spec.attacks, spec.defenses, spec.channels, spec.aims]
        size = math.prod(map(len, axes)) * (len(spec.modes) + len(spec.crafted_on[1:]))
        require(
            size <= MAX_CELLS, f"The grid has {size} cells, and the limit is {MAX_CELLS}. Split it into several runs."
        )
        self._attackers = [Attacker.of(attack) for attack in spec.attacks]
        self._defenses = [(mix, InstallDefenses(*mix.build())) for mix in spec.defenses]
        self._lines = [Line.of(mix) for mix in spec.channels]
        self._vetted: dict[tuple[Part, int], Vetted] = {}
        self._subjects: dict[tuple[int, type[Task], int], Subject] = {}
        self._lists: dict[Subject, Lists] = {}
        self._rounds: list[_Round] = []
        self._crafted: set[str] = set()
        self._models: tuple[list[LoadedModel], list[list[LoadedModel]]]
        self._test_sets: TestSets
        if like:
            self.vetter, self._vetted, self._models = like.vetter, like._vetted, like._models
            self._test_sets = like._test_sets.again(spec.test_set.task, spec.test_set.limit)
        else:
            self._models = self._load()
        models, surrogates = self._models
        targets = [
            self._subject(loaded, spec.test_set.task, aim, loaded.name) for loaded in models for aim in spec.aims
        ]
        planned = [(subject, self._origins(subject, surrogates)) for subject in targets if subject]
        self._introduce_speakers()
        for subject, origins in planned:
            self._plan(subject, origins)
        reasons = dict.fromkeys(self.vetter.notes + self.left_out)
        require(self.cells, "No cell of this grid can run:" + "".join(f"\n  {line}" for line in reasons))
        require(
            not spec.certifying or any("certificate.draws" in cell.params for cell in self.cells),
            "certify=true, but no cell can be certified. That takes a model from train.py preset=certified or "
            "defenses=smooth, and no channel." + "".join(f"\n  {line}" for line in reasons),
        )

    @property
    def corpus_size(self) -> int:
        """The most utterances, or trials, that could be tested."""
        return max(
            [len(self._test_sets.corpus), *(len(s.test_set.trials.judged) for s in self._lists if s.test_set.trials)]
        )

    @property
    def provable(self) -> bool:
        """Whether any of its systems can be certified."""
        subjects = self._subjects.values()
        return any(uncertifiable(each.system) is None for subject in subjects for each in self._systems(subject))

    def works(self) -> list[Work]:
        return [work for each in self._all_rounds() for share in each.shares() for job in share for work in job.works]

    def run(self, runner: Runner) -> None:
        report_checks(self._test_sets.checker, runner.session.setup)
        for each in self._all_rounds():
            runner.run(each.parts, each.shares())

    def _all_rounds(self) -> Iterator[_Round]:
        for subject, lists in self._lists.items():
            parts = [subject.test_set.module, *self._layers]
            yield from (_Round(parts, lists.embedding), _Round(parts, lists.scoring))
        yield from self._rounds

    @property
    def _layers(self) -> list[nn.Module]:
        return [layer for _, installer in self._defenses for chain in installer.chains for layer in chain]

    def _load(self) -> tuple[list[LoadedModel], list[list[LoadedModel]]]:
        """The models under test, and those to craft on. One that is both is loaded once."""
        spec, wanted = self._spec, self._spec.test_set
        corpus = read_utterances(wanted.data)
        if any(map(transcribes, spec.models)):
            wanted = replace(wanted, language=wanted.language or language_of(corpus) or stated_language(spec.models))
        models = [load_model(in_language(model, wanted.language)) for model in spec.models]
        known = {loaded.name: loaded for loaded in models}
        for model in itertools.chain(*spec.crafted_on):
            if model.name not in known:
                known[model.name] = load_model(in_language(model, wanted.language))
        every = list({id(loaded): loaded for loaded in (*models, *known.values())}.values())
        self._test_sets = TestSets(wanted, corpus, every, max(attacker.fits for attacker in self._attackers))
        return models, [[known[model.name] for model in entry] for entry in spec.crafted_on]

    def _subject(self, loaded: LoadedModel, wanted: type[Task] | None, aim: Aim, role: str) -> Subject | None:
        task = wanted or default_task(loaded.model)
        if reason := task.unfit(loaded.model):
            self.left_out.append(f"{role}, task {task.declared.name}: {reason}")
            return None
        if (id(loaded), task, aim.seed) not in self._subjects:
            test_set = self._test_sets.choose(loaded, task, aim)
            vetted = [self._vet(test_set, loaded.name, loaded.model, loaded.spec)]
            vetted += [self._vet(test_set, type(defense).__name__, defense, None) for defense in loaded.own]
            bare = Defended(Combination(NO_DEFENSE, ((),)), InstallDefenses(), test_set.module.system, vetted, [])
            subject = self._subjects[id(loaded), task, aim.seed] = Subject(test_set, aim, bare)
            if test_set.trials:
                self._lists[subject] = Lists(subject, self.store, self._spec.options.save_audio, self._spec.measures)
        return self._subjects[id(loaded), task, aim.seed]

    def _vet(self, test_set: TestSet, name: str, part: Part, spec: Spec | None) -> Vetted:
        key = part, id(test_set.loaded)
        if key not in self._vetted:
            self._vetted[key] = self.vetter.vet_part(name, part, spec, test_set.loaded, test_set.utterances)
        for module in (test_set.module, *([test_set.fitting.module] if test_set.fitting else [])):
            module.quirks[part] = self._vetted[key].findings.quirks
        return self._vetted[key]

    def _origins(self, target: Subject, surrogates: list[list[LoadedModel]]) -> list[list[Subject]]:
        """Each entry of `crafted_on`, then the ensemble of those that are single models other than the target."""
        origins, test_set = [], target.test_set
        for entry in surrogates:
            found = [self._subject(each, test_set.task, target.aim, f"crafted on {each.name}") for each in entry]
            able = [each for each in found if each and self._knows_speakers(each, test_set)]
            origins += [able] if len(able) == len(entry) else []
        others = [origin[0] for origin in origins if len(origin) == 1 and origin[0] is not target]
        return origins + ([others] if len(others) > 1 and others not in origins else [])

    def _knows_speakers(self, surrogate: Subject, target: TestSet) -> bool:
        if not issubclass(target.task, SpeakerTask) or target.task.enrolls:
            return True
        loaded = surrogate.test_set.loaded
        unknown = set(getattr(target.loaded.model, "speakers", ())) - set(getattr(loaded.model, "speakers", ()))
        if unknown:
            self.left_out.append(
                f"crafted on {loaded.name}: it does not know {len(unknown)} of {target.loaded.name}'s speakers"
            )
        return not unknown

    def _introduce_speakers(self) -> None:
        """Every system hears the same audio, so a channel has to keep clear of the speakers of all."""
        for test_set in (subject.test_set for subject in self._subjects.values()):
            recordings = [*test_set.utterances, *(test_set.trials.utterances if test_set.trials else ())]
            speakers = {utterance.id: utterance.speaker for utterance in recordings}
            for channel in (channel for line in self._lines if line for channel in line.chain.channels):
                channel.meet(speakers, test_set.enrolled)

    def _systems(self, subject: Subject) -> Iterator[Defended]:
        for mix, installer in self._defenses:
            try:
                system = replace(subject.bare.system, added=installer.chains)
            except UserError as error:
                self.left_out.append(f"{subject.test_set.loaded.name}, defense {mix.name}: {error}")
                continue
            if self._spec.certifying and (reason := uncertifiable(system)):
                self.left_out.append(f"{subject.test_set.loaded.name}, defense {mix.name}, its certificate: {reason}")
            layers = zip(mix.specs, itertools.chain(*installer.chains), strict=True)
            added = [self._vet(subject.test_set, spec.name, layer, spec) for spec, layer in layers]
            yield Defended(mix, installer, system, subject.bare.bare, added)

    def _plan(self, subject: Subject, origins: list[list[Subject]]) -> None:
        spec, test_set, systems = self._spec, subject.test_set, list(self._systems(subject))
        attacked = any(not isinstance(attacker.attack, NoAttack) for attacker in self._attackers)
        channel_draws = spec.options.channel_draws or (ROOMS_TO_JUDGE_IN if attacked else 1)
        routes = Routes(subject, spec.modes, self._lines, origins, self.left_out).of(self._attackers)
        for_jobs: list[GridCell] = []
        for _, own in itertools.groupby(routes, lambda route: (id(route.attacker), id(route.line))):
            for defended, route in itertools.product(systems, list(own)):
                plan = CellPlan(spec, subject, route, defended, channel_draws)
                if reason := plan.left_out:
                    self.left_out.append(reason)
                    continue
                planned, is_read_off_a_list = plan.for_jobs(self.store), False
                if subject in self._lists:
                    planned, is_read_off_a_list = self._lists[subject].joined(planned, route, defended)
                self.cells.append(planned.cell)
                if not is_read_off_a_list:
                    for_jobs.append(planned)
        fits = {planned.fit.key: planned.fit for planned in for_jobs if planned.fit}.values()
        parts = [test_set.module, *(surrogate.test_set.module for origin in origins for surrogate in origin)]
        parts += [module for fit in fits for module in fit.modules]
        if fits:
            self._rounds.append(_Round(parts, lambda: [fit.share() for fit in fits]))
        if for_jobs:
            grid = Grid(test_set.module, self.store, spec.options.save_audio, frozenset(self._crafted))
            batches = by_length(test_set.utterances, spec.options.batch_size)
            self._crafted |= {planned.craft_key for planned in for_jobs if planned.scenario.crafted_on}
            self._rounds.append(_Round(parts, partial(grid.shares, for_jobs, batches)))
