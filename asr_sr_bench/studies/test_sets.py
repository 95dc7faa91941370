"""For each model: its task, and the utterances that it is tested on."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.languages import ENGLISH, language_code
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.copies import Screen, admitted
from asr_sr_bench.data.roles import Roles, order_speakers
from asr_sr_bench.data.splits import assign_splits, shuffled, spread, spread_both
from asr_sr_bench.data.trials import Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.metrics.text import SCORING
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.options.specs import TestSetSpec
from asr_sr_bench.plugins.fingerprints import code_digest
from asr_sr_bench.session.corpus import require_speakers
from asr_sr_bench.session.models import LoadedModel
from asr_sr_bench.session.session import say
from asr_sr_bench.studies.enrolling import Cast, caveats, deal_roles
from asr_sr_bench.studies.trial_sets import TrialSet, choose_trials
from asr_sr_bench.tasks.base import Aim, Task
from asr_sr_bench.tasks.catalog import TASKS
from asr_sr_bench.tasks.enrollment import Enrollment
from asr_sr_bench.tasks.speaker import SpeakerTask
from asr_sr_bench.tasks.trials import Embeddings, TrialEnrollment, TrialsTask

_DURATION_EDGES = (2, 4, 8, 16)
_DURATIONS = ("00-02 s", "02-04 s", "04-08 s", "08-16 s", "16 s or more")
_LONGEST_VALUE = 200


def item_key(utterance: Utterance) -> str:
    """An utterance's key in the store. It changes with the audio and with the labels."""
    return digest(utterance.id, utterance.digest, utterance.speaker, utterance.text)


@dataclass(frozen=True)
class Fitting:
    """The utterances on which an attack may fit one waveform for all, and the module whose task labels them."""

    module: SystemModule
    utterances: list[Utterance]
    note: str


@dataclass(frozen=True)
class TestSet:
    """One model's task, and the utterances that it is tested on.

    Attributes:
        identity: all about the task that can change a result, the test utterances aside.
        terms: what cells record of that among their parameters.
        enrolled: the speakers whom a babble must not hold.
        embeddings: for a trial list, where the plan puts those of each system's clean audio, by its added defenses.
        defended_terms: the options that change a result only where a defense is added.
        caveats: what makes its figures mean less, each as a clause.
        own_code: the fingerprint of a user's own task.
    """

    loaded: LoadedModel
    task: type[Task]
    module: SystemModule
    utterances: list[Utterance]
    identity: list[Any]
    terms: dict[str, Any] = field(default_factory=dict)
    enrolled: Collection[str] = ()
    fitting: Fitting | None = None
    trials: TrialSet | None = None
    embeddings: dict[object, Callable[[], Embeddings]] = field(default_factory=dict)
    defended_terms: dict[str, Any] = field(default_factory=dict)
    caveats: Sequence[str] = ()
    own_code: str | None = None

    @cached_property
    def items(self) -> dict[str, str]:
        return {item_key(utterance): utterance.source for utterance in self.utterances}

    @cached_property
    def about(self) -> dict[str, dict[str, str]]:
        return {item_key(utterance): _about(utterance) for utterance in self.utterances}


def _about(utterance: Utterance) -> dict[str, str]:
    known = {name: getattr(utterance, name) for name in ("speaker", "gender", "session", "language")}
    known["duration"] = _DURATIONS[bisect_right(_DURATION_EDGES, utterance.samples / SAMPLE_RATE)]
    known["claimed_speaker"] = utterance.claim and utterance.claim.speaker
    own = {name: value for name, value in known.items() if value}
    return {name: value[:_LONGEST_VALUE] for name, value in utterance.columns if name.casefold() not in own} | own


def _enrolling(loaded: LoadedModel, enrollment: Enrollment | TrialEnrollment) -> SpeakerModule:
    assert isinstance(loaded.model, SpeakerModel)
    return SpeakerModule(loaded.model, loaded.own, enrollment=enrollment)


def _held_out(corpus: list[Utterance]) -> list[Utterance]:
    return [u for u in corpus if u.split == "test"] or [u for u in corpus if u.split is None]


class TestSets:
    """Chooses utterances that none of the models has trained on, so that all are tested on the same ones."""

    def __init__(self, spec: TestSetSpec, corpus: list[Utterance], models: Sequence[LoadedModel], fitting: int) -> None:
        """`fitting` is how many other utterances an attack wants to fit a waveform on."""
        self.spec, self.corpus, self.models, self.fitting = spec, corpus, models, fitting
        least = max(loaded.model.min_samples for loaded in models)
        self.checker = Checker(least, spec.data.skip_bad, takes_silence=bool(spec.task and not spec.task.needs_speech))
        self._said: set[str] = set()

    def again(self, task: type[Task] | None, limit: int | None) -> "TestSets":
        """For another task or limit. No file is checked, and no note given, a second time."""
        other = TestSets(replace(self.spec, task=task, limit=limit), self.corpus, self.models, self.fitting)
        other.checker, other._said = self.checker, self._said
        return other

    def choose(self, loaded: LoadedModel, task: type[Task], aim: Aim) -> TestSet:
        name = task.declared.name
        require(
            self.spec.enrollment.far is None or (issubclass(task, SpeakerTask) and task.rejects),
            f"enrollment.far sets a threshold, and task={name} has none. Use task=sv, task=osi or task=trials.",
        )
        require(
            not self.spec.options.cut_seconds or task.takes_cuts,
            f"cut_seconds does not apply to task={name}. Use max_seconds, or a manifest with a column end.",
        )
        task.check_aim(loaded.model, aim)
        if issubclass(task, TrialsTask):
            chosen = self._tried(loaded, task, aim)
        elif issubclass(task, SpeakerTask) and task.enrolls:
            chosen = self._enrolled(loaded, task, aim)
        elif issubclass(task, SpeakerTask) and task.tests_trained_speakers:
            chosen = self._of_trained_speakers(loaded, task)
        else:
            chosen = self._labelled(loaded, task)
        self._say_once([f"Warning: {caveat}." for caveat in chosen.caveats])
        return chosen if name in TASKS else self._with_own_code(chosen)

    def _with_own_code(self, chosen: TestSet) -> TestSet:
        """A user's task may take its labels from any column, and an utterance's key covers only a few."""
        code = code_digest(chosen.task)
        columns = [[u.id, u.columns, u.gender, u.session, u.language] for u in self.corpus]
        return replace(chosen, own_code=code, identity=[*chosen.identity, code, SCORING, digest(columns)])

    def _of_trained_speakers(self, loaded: LoadedModel, task: type[SpeakerTask]) -> TestSet:
        require_speakers(self.corpus)
        known, pool = task.of(loaded.model), _held_out(self._divided())
        if {utterance.id for utterance in self.corpus} & set(loaded.seen.values()):
            pool = [utterance for utterance in pool if utterance.speaker in known.speakers]  # train.py speakers=N
        chosen = self._plain(loaded, known, pool)
        for utterance in pool:
            known.label(utterance)  # refuses an imposter, even one whom the limit leaves out
        if not loaded.seen and not any(utterance.split for utterance in self.corpus):
            caveat = "the model does not say what it was trained on, so these clips may have trained it"
            chosen = replace(chosen, caveats=[caveat])
        return self._with_fitting(chosen, [u for u in self.corpus if u.speaker in known.speakers])

    def _labelled(self, loaded: LoadedModel, task: type[Task]) -> TestSet:
        """For a task whose labels come with the clips, such as their texts."""
        stated = getattr(loaded.model, "settled_params", {}).get("language")
        language = self.spec.language or language_code(stated or ENGLISH)
        pool = _held_out(self._divided())
        spare = self._spared(pool) if self.fitting else []
        taken = {utterance.id for utterance in spare}
        chosen = self._plain(loaded, task.of(loaded.model, language), [u for u in pool if u.id not in taken])
        if task.declared.transcribes:
            spare = [utterance for utterance in spare if utterance.text]
            if wordless := sum(not utterance.text for utterance in chosen.utterances):
                self._say_once([f"{wordless} clips have no transcript, and are taken to hold no speech."])
        if language != ENGLISH:
            chosen = replace(chosen, identity=[*chosen.identity, language], terms={"language": language})
        return self._with_fitting(chosen, spare)

    def _spared(self, pool: list[Utterance]) -> list[Utterance]:
        """Those of speakers who are not to be tested. If there are none, half of the speakers are set aside."""
        tested = {utterance.speaker for utterance in pool}
        others = [utterance for utterance in self.corpus if utterance.speaker not in {*tested, None}]
        if others:
            return others
        speakers = order_speakers(pool, self.spec.data.seed)
        self._say_once(["Half of the corpus is set aside for attacks to fit on, and is in no cell's test."])
        if len(speakers) < 2:
            return shuffled(pool, self.spec.data.seed, "fit")[: len(pool) // 2]
        spared = set(speakers[: len(speakers) // 2])
        return [utterance for utterance in pool if utterance.speaker in spared]

    def _with_fitting(
        self, chosen: TestSet, candidates: Sequence[Utterance], module: SystemModule | None = None
    ) -> TestSet:
        """Only candidates that are no copy of a tested clip, and from other sessions where there are any."""
        if not self.fitting:
            return chosen
        tested, longest = (
            Screen.of(chosen.utterances, "is tested"),
            (self.spec.options.max_seconds or float("inf")) * SAMPLE_RATE,
        )
        sessions, ids = {(u.speaker, u.session) for u in chosen.utterances}, {u.id for u in chosen.utterances}
        untested = [utterance for utterance in candidates if utterance.id not in ids]
        elsewhere = [utterance for utterance in untested if (utterance.speaker, utterance.session) not in sessions]
        covering = {u.speaker for u in elsewhere} == {u.speaker for u in untested}

        def usable(utterances: list[Utterance]) -> list[Utterance]:
            return admitted([u for u in self.checker.check(utterances) if u.samples <= longest], [tested])

        found = spread(elsewhere if covering else untested, self.fitting, self.spec.data.seed, usable)
        self.checker.finish()
        shares_speakers = {u.speaker for u in found} & {u.speaker for u in chosen.utterances}
        whose = (
            f"the tested speakers' other {'sessions' if covering else 'utterances'}"
            if shares_speakers
            else "other speakers"
        )
        return replace(chosen, fitting=Fitting(module or chosen.module, found, f"fitted on {whose}"))

    @property
    def _background(self) -> set[str]:
        return {name for other in self.models for name in getattr(other.model, "speakers", ())}

    @property
    def _threshold_terms(self) -> list[Any]:
        wanted = self.spec.enrollment
        return [wanted.threshold, wanted.far, wanted.threshold_known]

    @property
    def _defended_terms(self) -> dict[str, Any]:
        return {"enrollment.through_defense": self.spec.enrollment.through_defense}

    @cached_property
    def _trials(self) -> TrialSet:
        screens = self._training_screens()
        found = choose_trials(self.spec, self.corpus, self._background, self.checker, screens)
        self._say_once([*found.notes, *(note for screen in screens for note in screen.notes())])
        return found

    def _tried(self, loaded: LoadedModel, task: type[TrialsTask], aim: Aim) -> TestSet:
        found, wanted = self._trials, self.spec.enrollment
        embeddings: dict[object, Callable[[], Embeddings]] = {}

        def module(judged: Trials, items: Sequence[Utterance]) -> SpeakerModule:
            terms = wanted.threshold, wanted.far, wanted.through_defense, aim.seed, wanted.threshold_known
            enrollment = TrialEnrollment(
                task, judged, items, found.development, lambda s: embeddings[s.added](), *terms
            )
            return _enrolling(loaded, enrollment)

        items = [found.judged.item(trial) for trial in found.chosen]
        identity = [task.declared.name, task.version, found.identity, *self._threshold_terms]
        speakers = {str(utterance.speaker) for utterance in found.utterances}
        chosen = TestSet(
            loaded, task, module(found.judged, items), items, identity, {}, speakers, None, found, embeddings
        )
        chosen = replace(chosen, defended_terms=self._defended_terms, caveats=found.caveats)
        if not self.fitting or found.development is None:
            return chosen
        spare = [
            found.development.item(trial)
            for trial in found.development.sample(self.fitting, found.kinds, self.spec.data.seed)
        ]
        return self._with_fitting(chosen, spare, module(found.development, spare))

    def _divided(self) -> list[Utterance]:
        data = self.spec.data
        if self.spec.options.test_on == "test_split":
            return assign_splits(self.corpus, data.seed, data.test_share, data.validation_share)
        return self.corpus

    def _say_once(self, notes: Sequence[str]) -> None:
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                say(note)

    def _training_screens(self) -> list[Screen]:
        trained = [loaded for loaded in self.models if loaded.seen]
        return [Screen(f"trained {s.name}", s.seen, s.hashes, getattr(s.model, "speakers", ())) for s in trained]

    def _plain(self, loaded: LoadedModel, task: Task, pool: list[Utterance]) -> TestSet:
        utterances, _ = self._spread(pool)
        for utterance in utterances:
            label = task.label(utterance)  # refuses a clip that has none
            require(isinstance(label, str), f"The label of {utterance.path} is {label!r}, but has to be a text.")
        module = SystemModule(loaded.model, loaded.own, task)
        return TestSet(loaded, type(task), module, utterances, [task.declared.name, task.version])

    def _spread(
        self, pool: Sequence[Utterance], strangers: Sequence[Utterance] = (), more: Sequence[Screen] = ()
    ) -> tuple[list[Utterance], list[Utterance]]:
        """The utterances to test of each pool, which share the limit equally."""
        screens = [*self._training_screens(), *more]
        spec, longest = self.spec, (self.spec.options.max_seconds or float("inf")) * SAMPLE_RATE

        def usable(utterances: list[Utterance]) -> list[Utterance]:
            checked = self.checker.check(utterances)
            whole = admitted([u for u in checked if u.samples <= longest], screens)  # a cut clip would pass as new
            seconds = spec.options.cut_seconds
            return self.checker.check([u.cut(seconds) for u in whole]) if seconds else whole

        chosen = spread_both(pool, strangers, spec.limit, spec.data.seed, usable)
        self.checker.finish()
        self._say_once([note for screen in screens for note in screen.notes()])
        require(
            any(chosen),
            f"No utterance of {spec.data.root} is left to test: each one trained a model of this grid, enrolled a "
            "speaker, set the threshold, is marked for training, or is longer than max_seconds.",
        )
        return chosen

    def _enrolled(self, loaded: LoadedModel, task: type[SpeakerTask], aim: Aim) -> TestSet:
        require_speakers(self.corpus)
        wanted = self.spec.enrollment
        in_play, testable, doubts = self._in_play()
        roles = deal_roles(self.spec, task, in_play, self._background, self.checker)
        screens = [Screen.of(roles.enroll, "enrolled a speaker")]
        if task.rejects and wanted.threshold is None:
            roles = self._calibrating_on_new_audio(roles)
            screens.append(Screen.of(roles.calibrate, "set the threshold"))
        cast, seed = Cast.of(task, roles, wanted), self.spec.data.seed
        pool = roles.test if wanted.threshold is None else roles.test + roles.calibrate
        own, strangers = cast.pools([utterance for utterance in pool if utterance.id in testable])
        utterances = cast.items(*self._spread(own, strangers, screens), seed)
        spare = cast.items(*cast.pools(roles.calibrate), seed)
        names = ", ".join(cast.enrolled)
        self._say_once([f"{loaded.name}: {len(cast.enrolled)} enrolled ({names}), {len(roles.imposters)} imposters."])
        terms = wanted.threshold, wanted.through_defense, aim.seed, wanted.threshold_known
        enrollment = Enrollment(task, roles, *terms, items=[*utterances, *spare], far=wanted.far)
        module = _enrolling(loaded, enrollment)
        # Enrolling now, on the CPU, refuses a clip without speech before any work starts.
        enrollment.templates(module.system)
        # Under a given threshold, `calibrate` still supplies the audio with which an attacker looks for it.
        used = [[item_key(u) for u in part] for part in (roles.enroll, roles.calibrate if task.rejects else [])]
        identity = [task.declared.name, task.version, roles.enrolled, digest(used), *self._threshold_terms]
        chosen = TestSet(
            loaded, task, module, utterances, identity, enrolled=cast.enrolled, defended_terms=self._defended_terms
        )
        return self._with_fitting(replace(chosen, caveats=doubts + caveats(cast, roles, wanted)), spare)

    def _in_play(self) -> tuple[list[Utterance], set[str], list[str]]:
        """The utterances that may take a role, the ids of those that may be tested, and any caveat."""
        if any(utterance.role not in (None, "background") for utterance in self.corpus):
            in_play = [u for u in self.corpus if u.role or not u.split]
            return in_play, {u.id for u in in_play if u.split in (None, "test")}, []
        corpus = self._divided()
        testable, doubts = _held_out(corpus), []
        if not testable:
            doubts.append("the corpus marks no test split, so its training and validation utterances are tested")
            testable = corpus
        speakers = {utterance.speaker for utterance in testable}
        return [u for u in corpus if u.speaker in speakers or u.role], {u.id for u in testable}, doubts

    def _calibrating_on_new_audio(self, roles: Roles) -> Roles:
        """A copy of an enrollment or training clip scores too well, which would raise the threshold and cut the EER."""
        screens = [*self._training_screens(), Screen.of(roles.enroll, "enrolled a speaker")]
        kept = admitted(roles.calibrate, screens)
        if len(kept) < len(roles.calibrate):
            self._say_once([f"In calibration: {note}" for screen in screens for note in screen.notes()])
        return replace(roles, calibrate=kept)
