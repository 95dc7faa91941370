"""For each model: its task, and the utterances that it is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.copies import Screen, admitted
from asr_sr_bench.data.roles import Roles, assign_roles
from asr_sr_bench.data.splits import assign_splits, spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.experiment.corpus import read_utterances, require_speakers
from asr_sr_bench.experiment.models import LoadedModel
from asr_sr_bench.experiment.session import say
from asr_sr_bench.experiment.specs import TestSetSpec
from asr_sr_bench.hashing import digest
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.models.base import Recogniser, SpeakerModel
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.enrollment import Enrollment
from asr_sr_bench.tasks.speaker import SpeakerTask


def item_key(utterance: Utterance) -> str:
    """An utterance's key in the store. It changes with the audio and with the labels."""
    return digest(utterance.id, utterance.digest, utterance.speaker, utterance.text)


@dataclass(frozen=True)
class TestSet:
    """Attributes:
    identity: all about the task that can change a result, the test utterances aside.
    """

    loaded: LoadedModel
    task: str
    module: SystemModule
    utterances: list[Utterance]
    identity: list[Any]

    @cached_property
    def items(self) -> dict[str, str]:
        return {item_key(utterance): str(utterance.path.resolve()) for utterance in self.utterances}


def task_of(loaded: LoadedModel, wanted: str | None) -> tuple[str, str | None]:
    """The task's name, and why the model cannot do it, if it cannot."""
    model = loaded.model
    if not isinstance(model, SpeakerModel):
        return wanted or "asr", None if wanted in (None, "asr") else "a speech recogniser does only task=asr"
    classifies = model.classifier is not None and bool(model.speakers)
    task = wanted or ("csi_ne" if classifies and not model.needs_enrollment else "csi_e")
    if task == "asr":
        return task, "a speaker model does not transcribe"
    return task, "it has no classifier; use csi_e, sv or osi" if task == "csi_ne" and not classifies else None


def _held_out(corpus: list[Utterance]) -> list[Utterance]:
    return [u for u in corpus if u.split == "test"] or [u for u in corpus if u.split is None]


class TestSets:
    """Chooses utterances that none of the models has trained on, so that all are tested on the same ones."""

    def __init__(self, spec: TestSetSpec, aim: Aim, models: Sequence[LoadedModel]) -> None:
        self.spec, self.aim, self.models, self.corpus = spec, aim, models, read_utterances(spec.data)
        self.checker = Checker(max(loaded.model.min_samples for loaded in models), spec.data.skip_bad)
        self._said: set[str] = set()

    def choose(self, loaded: LoadedModel, task: str) -> TestSet:
        model = loaded.model
        if isinstance(model, Recogniser):
            from asr_sr_bench.lightning_modules.recogniser import RecogniserModule

            if self.aim.targeted:
                model.as_written(self.aim.target)  # refuses a target that the model cannot spell
            return self._plain(loaded, task, RecogniserModule(model), _held_out(self._divided()))
        assert isinstance(model, SpeakerModel)
        require_speakers(self.corpus)
        require(
            not self.aim.targeted or self.aim.target in ("random", "simplest", "hardest"),
            f'For a speaker model, target must be random, simplest or hardest, not "{self.aim.target}".',
        )
        if task in ("csi_e", "sv", "osi"):
            return self._enrolled(loaded, model, task)  # type: ignore[arg-type]
        pool = _held_out(self._divided())
        if not loaded.seen and not any(utterance.split for utterance in self.corpus):
            say(f"{loaded.name} does not say what it was trained on. Make sure that data.root holds none of that.")
        if {utterance.id for utterance in self.corpus} & set(loaded.seen.values()):
            pool = [utterance for utterance in pool if utterance.speaker in model.speakers]  # train.py speakers=N
        return self._plain(loaded, task, SpeakerModule(model, loaded.own), pool)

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
        task, utterances = module.task_for(module.system), self._spread(pool)
        for utterance in pool if name == "csi_ne" else utterances:
            task.label(utterance)  # refuses an imposter in a closed set, or a clip with no transcript
        return TestSet(loaded, name, module, utterances, [name, task.version])

    def _spread(self, pool: list[Utterance], *more: Screen) -> list[Utterance]:
        screens = [*self._training_screens(), *more]
        spec, longest = self.spec, (self.spec.max_seconds or float("inf")) * SAMPLE_RATE

        def usable(utterances: list[Utterance]) -> list[Utterance]:
            checked = self.checker.check(utterances)
            return admitted([u for u in checked if u.samples <= longest], screens)

        chosen = spread(pool, spec.limit, spec.data.seed, usable)
        self.checker.finish()
        self._say_once([note for screen in screens for note in screen.notes()])
        require(
            chosen,
            f"No utterance of {spec.data.root} is left to test: each one trained a model of this grid, enrolled a "
            "speaker, set the threshold, is marked for training, or is longer than max_seconds.",
        )
        return chosen

    def _enrolled(self, loaded: LoadedModel, model: SpeakerModel, task: Literal["csi_e", "sv", "osi"]) -> TestSet:
        wanted = self.spec.enrollment
        require(
            task == "csi_e" or wanted.calibration_share or wanted.threshold is not None,
            "With no calibration share, give a threshold: enrollment.threshold=.",
        )
        require(
            task != "csi_e" or wanted.sources != "imposters",
            "csi_e is a closed-set task and has no imposters. Use task=osi or task=sv, or enrollment.sources=enrolled.",
        )
        in_play, testable = self._in_play()
        roles = self._roles(task, in_play)
        screens = [Screen.of(roles.enroll, "enrolled a speaker")]
        if task != "csi_e" and wanted.threshold is None:
            roles = self._calibrating_on_new_audio(roles)
            screens.append(Screen.of(roles.calibrate, "set the threshold"))
        pool = roles.test if wanted.threshold is None else roles.test + roles.calibrate
        enrolled = roles.enrolled[:1] if task == "sv" else roles.enrolled
        speakers = {"all": (*enrolled, *roles.imposters), "enrolled": enrolled, "imposters": roles.imposters}
        pool = [u for u in pool if u.id in testable and u.speaker in speakers[wanted.sources]]
        utterances = self._spread(pool, *screens)
        say(f"{loaded.name}: {len(enrolled)} enrolled ({', '.join(enrolled)}), {len(roles.imposters)} imposters.")
        same = [name for name in roles.same_session if name in enrolled]
        if wanted.sessions == "across" and same:
            say(f"Tested on the session that they enrolled from, for want of another: {', '.join(same)}.")
        enrollment = Enrollment(
            task, roles, wanted.threshold, wanted.through_defense, self.aim.seed, wanted.threshold_known
        )
        module = SpeakerModule(model, loaded.own, enrollment=enrollment)
        # Enrolling now, on the CPU, refuses a clip without speech before any work starts.
        enrollment.templates(module.system)
        # Under a given threshold, `calibrate` still supplies the audio with which an attacker looks for it.
        used = [[item_key(u) for u in part] for part in (roles.enroll, [] if task == "csi_e" else roles.calibrate)]
        identity = [task, SpeakerTask.version, roles.enrolled, digest(used), wanted.threshold, wanted.through_defense]
        if wanted.threshold_known:
            identity.append("threshold_known")
        return TestSet(loaded, task, module, utterances, identity)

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

    def _roles(self, task: Literal["csi_e", "sv", "osi"], in_play: list[Utterance]) -> Roles:
        wanted = self.spec.enrollment
        background = {name for other in self.models for name in getattr(other.model, "speakers", ())}
        candidates = [u for u in in_play if u.speaker not in background or u.role not in (None, "background")]
        checked = self.checker.check(candidates)
        self.checker.finish()
        return assign_roles(
            checked,
            task=task,
            background=background,
            seed=self.spec.data.seed,
            speakers=wanted.speakers,
            names=wanted.names,
            utterances_each=wanted.utterances,
            sessions=wanted.sessions,
            calibration_share=wanted.calibration_share,
        )

    def _calibrating_on_new_audio(self, roles: Roles) -> Roles:
        """A copy of an enrollment or training clip scores too well, which would raise the threshold and cut the EER."""
        screens = [*self._training_screens(), Screen.of(roles.enroll, "enrolled a speaker")]
        kept = admitted(roles.calibrate, screens)
        if len(kept) < len(roles.calibrate):
            self._say_once([f"In calibration: {note}" for screen in screens for note in screen.notes()])
        return replace(roles, calibrate=kept)
