"""For each model: its task, and the utterances that it is tested on."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.copies import Screen, admitted
from asr_sr_bench.data.roles import Roles, order_speakers
from asr_sr_bench.data.splits import assign_splits, shuffled, spread, spread_both
from asr_sr_bench.data.trials import Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.experiment.corpus import require_speakers
from asr_sr_bench.experiment.enrolling import Cast, EnrolledTask, caveats, deal_roles
from asr_sr_bench.experiment.models import LoadedModel
from asr_sr_bench.experiment.session import say
from asr_sr_bench.experiment.specs import TestSetSpec
from asr_sr_bench.experiment.trial_sets import TrialSet, choose_trials
from asr_sr_bench.hashing import digest
from asr_sr_bench.languages import ENGLISH, language_code
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.models.base import Recogniser, SpeakerModel
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.enrollment import Enrollment
from asr_sr_bench.tasks.measures import TRANSCRIBING
from asr_sr_bench.tasks.speaker import SpeakerTask
from asr_sr_bench.tasks.verification import Embeddings, TrialEnrollment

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
    """Attributes:
    identity: all about the task that can change a result, the test utterances aside.
    terms: what cells record of that among their parameters.
    enrolled: the speakers whom a babble must not hold.
    embeddings: for a trial list, where the plan puts those of each system's clean audio, by its added defenses.
    defended_terms: the options that change a result only where a defense is added.
    """

    loaded: LoadedModel
    task: str
    module: SystemModule
    utterances: list[Utterance]
    identity: list[Any]
    terms: dict[str, Any] = field(default_factory=dict)
    enrolled: Collection[str] = ()
    fitting: Fitting | None = None
    trials: TrialSet | None = None
    embeddings: dict[object, Callable[[], Embeddings]] = field(default_factory=dict)
    defended_terms: dict[str, Any] = field(default_factory=dict)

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


def task_of(loaded: LoadedModel, wanted: str | None) -> tuple[str, str | None]:
    """The task's name, and why the model cannot do it, if it cannot."""
    model = loaded.model
    if not isinstance(model, SpeakerModel):
        task = wanted or "asr"
        return task, None if task in TRANSCRIBING else "a speech recogniser does only task=asr or task=hallucination"
    classifies = model.classifier is not None and bool(model.speakers)
    task = wanted or ("csi_ne" if classifies and not model.needs_enrollment else "csi_e")
    if task in TRANSCRIBING:
        return task, "a speaker model does not transcribe"
    return task, "it has no classifier; use csi_e, sv or osi" if task == "csi_ne" and not classifies else None


def _held_out(corpus: list[Utterance]) -> list[Utterance]:
    return [u for u in corpus if u.split == "test"] or [u for u in corpus if u.split is None]


class TestSets:
    """Chooses utterances that none of the models has trained on, so that all are tested on the same ones."""

    def __init__(self, spec: TestSetSpec, corpus: list[Utterance], models: Sequence[LoadedModel], fitting: int) -> None:
        """`fitting` is how many other utterances an attack wants to fit a waveform on."""
        self.spec, self.corpus, self.models, self.fitting = spec, corpus, models, fitting
        least = max(loaded.model.min_samples for loaded in models)
        self.checker = Checker(least, spec.data.skip_bad, takes_silence=spec.task == "hallucination")
        self._said: set[str] = set()

    def again(self, task: str | None, limit: int | None) -> "TestSets":
        """For another task or limit. No file is checked, and no note given, a second time."""
        other = TestSets(replace(self.spec, task=task, limit=limit), self.corpus, self.models, self.fitting)
        other.checker, other._said = self.checker, self._said
        return other

    def choose(self, loaded: LoadedModel, task: str, aim: Aim) -> TestSet:
        model = loaded.model
        require(
            self.spec.enrollment.far is None or task in ("sv", "osi", "trials"),
            f"enrollment.far sets a threshold, and task={task} has none. Use task=sv, task=osi or task=trials.",
        )
        require(
            not self.spec.cut_seconds or task not in (*TRANSCRIBING, "trials"),
            f"cut_seconds does not apply to task={task}. Use max_seconds, or a manifest with a column end.",
        )
        if isinstance(model, Recogniser):
            return self._transcribed(loaded, model, task, aim)
        assert isinstance(model, SpeakerModel)
        require(
            not aim.targeted or aim.target in ("random", "simplest", "hardest"),
            f'For a speaker model, target must be random, simplest or hardest, not "{aim.target}".',
        )
        if task == "trials":
            return self._tried(loaded, model, aim)
        require_speakers(self.corpus)
        if task in ("csi_e", "sv", "osi"):
            return self._enrolled(loaded, model, task, aim)  # type: ignore[arg-type]
        pool = _held_out(self._divided())
        if not loaded.seen and not any(utterance.split for utterance in self.corpus):
            self._say_once(
                [f"{loaded.name} does not say what it was trained on. Make sure that data.root holds none of that."]
            )
        if {utterance.id for utterance in self.corpus} & set(loaded.seen.values()):
            pool = [utterance for utterance in pool if utterance.speaker in model.speakers]  # train.py speakers=N
        chosen = self._plain(loaded, task, SpeakerModule(model, loaded.own), pool)
        return self._with_fitting(chosen, [u for u in self.corpus if u.speaker in model.speakers])

    def _transcribed(self, loaded: LoadedModel, model: Recogniser, task: str, aim: Aim) -> TestSet:
        from asr_sr_bench.lightning_modules.recogniser import RecogniserModule
        from asr_sr_bench.tasks.hallucination import HallucinationTask
        from asr_sr_bench.tasks.transcription import TranscriptionTask

        if aim.targeted:
            model.as_written(aim.target)  # refuses a target that the model cannot spell
        language = self.spec.language or language_code(getattr(model, "settled_params", {}).get("language") or ENGLISH)
        module = RecogniserModule(model, language, TranscriptionTask if task == "asr" else HallucinationTask)
        pool = _held_out(self._divided())
        spare = self._spared(pool) if self.fitting else []
        taken = {utterance.id for utterance in spare}
        chosen = self._plain(loaded, task, module, [utterance for utterance in pool if utterance.id not in taken])
        wordless = sum(not utterance.text for utterance in chosen.utterances)
        self._say_once([f"{wordless} clips have no transcript, and are taken to hold no speech."] * bool(wordless))
        if language != ENGLISH:
            chosen = replace(chosen, identity=[*chosen.identity, language], terms={"language": language})
        return self._with_fitting(chosen, [utterance for utterance in spare if utterance.text])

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
            (self.spec.max_seconds or float("inf")) * SAMPLE_RATE,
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

    def _tried(self, loaded: LoadedModel, model: SpeakerModel, aim: Aim) -> TestSet:
        found, wanted = self._trials, self.spec.enrollment
        embeddings: dict[object, Callable[[], Embeddings]] = {}

        def module(judged: Trials, items: Sequence[Utterance]) -> SpeakerModule:
            terms = wanted.threshold, wanted.far, wanted.through_defense, aim.seed, wanted.threshold_known
            enrollment = TrialEnrollment(judged, items, found.development, lambda s: embeddings[s.added](), *terms)
            return SpeakerModule(model, loaded.own, enrollment=enrollment)

        items = [found.judged.item(trial) for trial in found.chosen]
        identity = ["trials", SpeakerTask.version, found.identity, *self._threshold_terms]
        speakers = {str(utterance.speaker) for utterance in found.utterances}
        chosen = TestSet(
            loaded, "trials", module(found.judged, items), items, identity, {}, speakers, None, found, embeddings
        )
        chosen = replace(chosen, defended_terms=self._defended_terms)
        if not self.fitting or found.development is None:
            return chosen
        spare = [
            found.development.item(trial)
            for trial in found.development.sample(self.fitting, found.kinds, self.spec.data.seed)
        ]
        return self._with_fitting(chosen, spare, module(found.development, spare))

    def _divided(self) -> list[Utterance]:
        data = self.spec.data
        if self.spec.test_on == "test_split":
            return assign_splits(self.corpus, data.seed, data.test_share, data.validation_share)
        return self.corpus

    def _say_once(self, notes: Sequence[str]) -> None:
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                say(note)

    def _training_screens(self) -> list[Screen]:
        trained = [loaded for loaded in self.models if loaded.seen]
        return [Screen(f"trained {s.name}", s.seen, s.sketches, getattr(s.model, "speakers", ())) for s in trained]

    def _plain(self, loaded: LoadedModel, name: str, module: SystemModule, pool: list[Utterance]) -> TestSet:
        task = module.task_for(module.system)
        utterances, _ = self._spread(pool)
        for utterance in pool if name == "csi_ne" else utterances:
            task.label(utterance)  # refuses an imposter in a closed set, or a clip with no transcript
        return TestSet(loaded, name, module, utterances, [name, task.version])

    def _spread(
        self, pool: Sequence[Utterance], strangers: Sequence[Utterance] = (), more: Sequence[Screen] = ()
    ) -> tuple[list[Utterance], list[Utterance]]:
        """The utterances to test of each pool, which share the limit equally."""
        screens = [*self._training_screens(), *more]
        spec, longest = self.spec, (self.spec.max_seconds or float("inf")) * SAMPLE_RATE

        def usable(utterances: list[Utterance]) -> list[Utterance]:
            checked = self.checker.check(utterances)
            whole = admitted([u for u in checked if u.samples <= longest], screens)  # a cut clip would pass as new
            return self.checker.check([u.cut(spec.cut_seconds) for u in whole]) if spec.cut_seconds else whole

        chosen = spread_both(pool, strangers, spec.limit, spec.data.seed, usable)
        self.checker.finish()
        self._say_once([note for screen in screens for note in screen.notes()])
        require(
            any(chosen),
            f"No utterance of {spec.data.root} is left to test: each one trained a model of this grid, enrolled a "
            "speaker, set the threshold, is marked for training, or is longer than max_seconds.",
        )
        return chosen

    def _enrolled(self, loaded: LoadedModel, model: SpeakerModel, task: EnrolledTask, aim: Aim) -> TestSet:
        wanted = self.spec.enrollment
        in_play, testable = self._in_play()
        roles = deal_roles(self.spec, task, in_play, self._background, self.checker)
        screens = [Screen.of(roles.enroll, "enrolled a speaker")]
        if task != "csi_e" and wanted.threshold is None:
            roles = self._calibrating_on_new_audio(roles)
            screens.append(Screen.of(roles.calibrate, "set the threshold"))
        cast, seed = Cast.of(task, roles, wanted), self.spec.data.seed
        pool = roles.test if wanted.threshold is None else roles.test + roles.calibrate
        own, strangers = cast.pools([utterance for utterance in pool if utterance.id in testable])
        utterances = cast.items(*self._spread(own, strangers, screens), seed)
        spare = cast.items(*cast.pools(roles.calibrate), seed)
        names = ", ".join(cast.enrolled)
        self._say_once([f"{loaded.name}: {len(cast.enrolled)} enrolled ({names}), {len(roles.imposters)} imposters."])
        self._say_once(caveats(cast, roles, wanted))
        terms = wanted.threshold, wanted.through_defense, aim.seed, wanted.threshold_known
        enrollment = Enrollment(task, roles, *terms, items=[*utterances, *spare], far=wanted.far)
        module = SpeakerModule(model, loaded.own, enrollment=enrollment)
        # Enrolling now, on the CPU, refuses a clip without speech before any work starts.
        enrollment.templates(module.system)
        # Under a given threshold, `calibrate` still supplies the audio with which an attacker looks for it.
        used = [[item_key(u) for u in part] for part in (roles.enroll, [] if task == "csi_e" else roles.calibrate)]
        identity = [task, SpeakerTask.version, roles.enrolled, digest(used), *self._threshold_terms]
        chosen = TestSet(
            loaded, task, module, utterances, identity, enrolled=cast.enrolled, defended_terms=self._defended_terms
        )
        return self._with_fitting(chosen, spare)

    def _in_play(self) -> tuple[list[Utterance], set[str]]:
        """The utterances that may take a role, and the ids of those that may be tested."""
        if any(utterance.role not in (None, "background") for utterance in self.corpus):
            in_play = [u for u in self.corpus if u.role or not u.split]
            return in_play, {u.id for u in in_play if u.split in (None, "test")}
        corpus = self._divided()
        testable = _held_out(corpus)
        if not testable:
            self._say_once(["The corpus marks no test split, so its training and validation utterances are tested."])
            testable = corpus
        speakers = {utterance.speaker for utterance in testable}
        return [u for u in corpus if u.speaker in speakers or u.role], {u.id for u in testable}

    def _calibrating_on_new_audio(self, roles: Roles) -> Roles:
        """A copy of an enrollment or training clip scores too well, which would raise the threshold and cut the EER."""
        screens = [*self._training_screens(), Screen.of(roles.enroll, "enrolled a speaker")]
        kept = admitted(roles.calibrate, screens)
        if len(kept) < len(roles.calibrate):
            self._say_once([f"In calibration: {note}" for screen in screens for note in screen.notes()])
        return replace(roles, calibrate=kept)
