"""For each model: its task, and the utterances that it is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.callbacks.grid import item_key
from asr_sr_bench.commands.corpus import read_utterances, require_speakers
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.session import say
from asr_sr_bench.commands.subjects import Subject
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.roles import assign_roles
from asr_sr_bench.data.splits import assign_splits, spread
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.hashing import digest
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.models.base import Recogniser, SpeakerModel
from asr_sr_bench.tasks.enrollment import Enrollment
from asr_sr_bench.tasks.speaker import SpeakerTask


@dataclass(frozen=True)
class Exam:
    """Attributes:
    identity: all about the task that can change a result, the test utterances aside.
    """

    subject: Subject
    task: str
    module: SystemModule
    utterances: list[Utterance]
    identity: list[Any]

    @cached_property
    def items(self) -> dict[str, str]:
        return {item_key(utterance): str(utterance.path.resolve()) for utterance in self.utterances}


def task_of(subject: Subject, wanted: str | None) -> tuple[str, str | None]:
    """The task's name, and why the model cannot do it, if it cannot."""
    model = subject.model
    if not isinstance(model, SpeakerModel):
        return wanted or "asr", None if wanted in (None, "asr") else "a speech recogniser does only task=asr"
    classifies = model.classifier is not None and bool(model.speakers)
    task = wanted or ("csi_ne" if classifies and not model.needs_enrollment else "csi_e")
    if task == "asr":
        return task, "a speaker model does not transcribe"
    return task, "it has no classifier; use csi_e, sv or osi" if task == "csi_ne" and not classifies else None


class Examiner:
    """Chooses utterances that none of the models has trained on, so that all are tested on the same ones."""

    def __init__(self, options: BenchOptions, subjects: Sequence[Subject]) -> None:
        self.options, self.subjects, self.corpus = options, subjects, read_utterances(options.data)
        self.checker = Checker(max(subject.model.min_samples for subject in subjects), options.data.skip_bad)

    def exam(self, subject: Subject, task: str) -> Exam:
        model = subject.model
        if isinstance(model, Recogniser):
            from asr_sr_bench.lightning_modules.recogniser import RecogniserModule

            return self._plain(subject, task, RecogniserModule(model), self._held_out())
        assert isinstance(model, SpeakerModel)
        require_speakers(self.corpus)
        require(
            not self.options.targeted or self.options.target in ("random", "simplest", "hardest"),
            f'For a speaker model, target must be random, simplest or hardest, not "{self.options.target}".',
        )
        if task in ("csi_e", "sv", "osi"):
            return self._enrolled(subject, model, task)  # type: ignore[arg-type]
        pool = self._held_out()
        if not subject.seen and not any(utterance.split for utterance in self.corpus):
            say(f"{subject.name} does not say what it was trained on. Make sure that data.root holds none of that.")
        if {utterance.id for utterance in self.corpus} & set(subject.seen.values()):
            pool = [utterance for utterance in pool if utterance.speaker in model.speakers]  # train.py speakers=N
        return self._plain(subject, task, SpeakerModule(model, subject.own), pool)

    def _held_out(self) -> list[Utterance]:
        data, corpus = self.options.data, self.corpus
        if self.options.test_on == "test_split":
            corpus = assign_splits(corpus, data.seed, data.test_share, data.validation_share)
        return [u for u in corpus if u.split == "test"] or [u for u in corpus if u.split is None]

    def _plain(self, subject: Subject, name: str, module: SystemModule, pool: list[Utterance]) -> Exam:
        task, utterances = module.task_for(module.system), self._choose(pool)
        for utterance in pool if name == "csi_ne" else utterances:
            task.label(utterance)  # refuses an imposter in a closed set, or a clip with no transcript
        return Exam(subject, name, module, utterances, [name, task.version])

    def _choose(self, pool: list[Utterance]) -> list[Utterance]:
        options, longest = self.options, (self.options.max_seconds or float("inf")) * SAMPLE_RATE

        def usable(utterances: list[Utterance]) -> list[Utterance]:
            checked = self.checker.check(utterances)
            return [u for u in checked if u.samples <= longest and all(u.digest not in s.seen for s in self.subjects)]

        chosen = spread(pool, options.limit, options.data.seed, usable)
        self.checker.finish()
        require(
            chosen,
            f"No utterance of {options.data.root} is left to test: each one trained a model of this grid, is marked "
            "for training, or is longer than max_seconds.",
        )
        return chosen

    def _enrolled(self, subject: Subject, model: SpeakerModel, task: Literal["csi_e", "sv", "osi"]) -> Exam:
        wanted = self.options.enrollment
        require(
            task == "csi_e" or wanted.calibration_share or wanted.threshold is not None,
            "With no calibration share, give a threshold: enrollment.threshold=.",
        )
        require(
            task != "csi_e" or wanted.sources != "imposters",
            "csi_e is a closed-set task and has no imposters. Use task=osi or task=sv, or enrollment.sources=enrolled.",
        )
        background = {name for other in self.subjects for name in getattr(other.model, "speakers", ())}
        marked = [utterance for utterance in self.corpus if utterance.role not in (None, "background")]
        in_play = self.corpus if not marked else [u for u in self.corpus if u.role or not u.split]
        checked = self.checker.check([u for u in in_play if u.speaker not in background or u in marked])
        self.checker.finish()
        roles = assign_roles(
            checked,
            task=task,
            background=background,
            seed=self.options.data.seed,
            speakers=wanted.speakers,
            names=wanted.names,
            utterances_each=wanted.utterances,
            sessions=wanted.sessions,
            calibration_share=wanted.calibration_share,
        )
        enrolled = roles.enrolled[:1] if task == "sv" else roles.enrolled
        speakers = {"all": (*enrolled, *roles.imposters), "enrolled": enrolled, "imposters": roles.imposters}
        utterances = self._choose([u for u in roles.test if u.speaker in speakers[wanted.sources]])
        say(f"{subject.name}: {len(enrolled)} enrolled ({', '.join(enrolled)}), {len(roles.imposters)} imposters.")
        if wanted.sessions == "across" and (same := [name for name in roles.same_session if name in enrolled]):
            say(f"Tested on the session that they enrolled from, for want of another: {', '.join(same)}.")
        enrollment = Enrollment(task, roles, wanted.threshold, wanted.through_defense, self.options.seed)
        module = SpeakerModule(model, subject.own, enrollment=enrollment)
        # Enrolling now, on the CPU, refuses a clip without speech before any work starts.
        enrollment.templates(module.system)
        used = [[item_key(u) for u in part] for part in (roles.enroll, [] if task == "csi_e" else roles.calibrate)]
        identity = [task, SpeakerTask.version, roles.enrolled, digest(used), wanted.threshold, wanted.through_defense]
        return Exam(subject, task, module, utterances, identity)
