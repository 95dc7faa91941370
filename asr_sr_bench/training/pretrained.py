"""The trainees that start from a pretrained model: a recogniser that learns from texts, and a hardened model."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.checkpoints import fine_tuned
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.languages import ENGLISH, language_code
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import NoGain, UserError, require
from asr_sr_bench.lightning_modules.data import CorpusDataModule, HardeningDataModule
from asr_sr_bench.lightning_modules.hardening import HardeningModule
from asr_sr_bench.lightning_modules.recogniser import RecogniserModule
from asr_sr_bench.lightning_modules.training import Recipe, TrainingModule
from asr_sr_bench.metrics.text import reference_text
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.models.own_weights import network_of, separate_copy
from asr_sr_bench.pipeline.spoiling import Spoiler
from asr_sr_bench.report.terminal import print_sections
from asr_sr_bench.session.corpus import language_of
from asr_sr_bench.session.models import in_language, load_model, transcribes
from asr_sr_bench.session.session import Session, say
from asr_sr_bench.system import System
from asr_sr_bench.tasks.trained_speakers import TrainedSpeakersTask
from asr_sr_bench.tasks.transcription import TranscriptionTask
from asr_sr_bench.training.examiners import DecisionExaminer, Examiner, Ordeal
from asr_sr_bench.training.exports import export, why_not_trainable
from asr_sr_bench.training.guard import Guard
from asr_sr_bench.training.guard_report import GuardReport
from asr_sr_bench.training.setting_aside import GUARD, described, set_aside, speakers_to_hear
from asr_sr_bench.training.trainees import Trainee
from asr_sr_bench.training.trial_examiner import TrialExaminer


class PretrainedTrainee(Trainee):
    """A pretrained model, which a guard watches over unless that is turned off."""

    result = fine_tuned.FOLDER
    trainer_settings: ClassVar[dict[str, Any]] = {"gradient_clip_val": 1.0}
    guard: Guard | None = None

    def _prepare(self, corpus: list[Utterance]) -> list[Utterance]:
        spec = self.spec
        language = (spec.language or language_of(corpus)) if transcribes(spec.model) else None
        self.original = load_model(in_language(spec.model, language))
        reason = why_not_trainable(self.original)
        require(reason is None, f"{spec.model.name} cannot be trained here: {reason}.")
        self.model, self.origin = self.original.model, self.original.model.fingerprint()
        self.checker.min_samples = self.model.min_samples
        stated = self.original.spec and self.original.spec.params.get("language")
        self._language = language or language_code(stated or ENGLISH)
        is_recogniser = isinstance(self.model, Recogniser)
        return self._ready(self._divided(corpus if is_recogniser else self._free(corpus)))

    @abstractmethod
    def _ready(self, utterances: list[Utterance]) -> list[Utterance]:
        """Refuse what cannot be trained on, and return the rest."""

    @property
    def _classifies(self) -> bool:
        """Whether its job is to name the speakers that it knows."""
        return TrainedSpeakersTask.unfit(self.model) is None and not self.model.needs_enrollment

    @property
    def verifies(self) -> bool:
        """Whether it is a speaker encoder, which is judged on trials."""
        return not isinstance(self.model, Recogniser) and not self._classifies

    def _divided(self, corpus: list[Utterance]) -> list[Utterance]:
        """A classifier keeps the splits of its first training. Any other model leaves some speakers for the test."""
        options = self.options
        count = options.speakers
        if not self._classifies:
            count = count or speakers_to_hear(corpus, enrolls=not isinstance(self.model, Recogniser))
        validation_share = options.data.validation_share if self.validates or self._classifies else 0.0
        chosen = self._of_speakers(corpus, count) if count else corpus
        test_share = 0.0 if count and not self._classifies else options.data.test_share
        utterances = self._checked(chosen, test_share, validation_share)
        if not self.validates:
            utterances = [replace(u, split=GUARD) if u.split == "validation" else u for u in utterances]
        if options.guard.enabled and not any(utterance.split == GUARD for utterance in utterances):
            return set_aside(utterances, options.guard.share, options.data.seed, not self._classifies)
        return utterances

    def plan_guard(self, augment: Spoiler | None) -> None:
        options = self.options.guard
        if not options.enabled:
            return
        attacks = {}
        if self.spec.attack and isinstance(budget := self.spec.attack.build().budget, LInf | L2):
            size = f"ε = {budget.epsilon:g}" if isinstance(budget, LInf) else f"{budget.snr_db:g} dB"
            attacks[f"PGD-10 at {size}"] = PGD(**vars(budget))
        ordeal = Ordeal(augment.each() if augment else {}, attacks)
        self.guard = Guard(self._examiner(ordeal), options.tolerance, described(self.utterances))

    def _examiner(self, ordeal: Ordeal) -> Examiner:
        model, clips = self.model, [utterance for utterance in self.utterances if utterance.split == GUARD]
        common = System(model, self.original.own), clips, self.options.guard.seconds, ordeal
        if self.verifies:
            return TrialExaminer(*common)
        if isinstance(model, Recogniser):
            transcribed = [clip for clip in clips if reference_text(clip.text or "", self._language)]
            return DecisionExaminer(*common, TranscriptionTask(model, language=self._language), "text", transcribed)
        known = [clip for clip in clips if clip.speaker in model.speakers]
        return DecisionExaminer(*common, TrainedSpeakersTask.of(model), "speaker", known)

    def begin(self, device: torch.device) -> float:
        if self.guard is None:
            return 0.0
        say(f"The guard, which will check the result, first examines the original on {self.guard.subject}.")
        self.guard.examine_original(device)
        return 2.5 * self.guard.seconds  # the result is examined as long, and may have to slide back

    def finish(self, session: Session, device: torch.device, path: Path) -> None:
        path.with_name(fine_tuned.GUARD_REPORT).unlink(missing_ok=True)  # an earlier verdict is not on these weights
        if self.guard:
            report = self.guard.settle(device)
            write_text(path.with_name(fine_tuned.GUARD_REPORT), report.model_dump_json(indent=2))
            print_sections([report.chapter()])
            _log(session, report)
            self.slid_back = report.share < 1
            if not report.accepted:
                raise NoGain(
                    f"No gain: there is no new model, so keep {self.spec.model.name}. {report.verdict} A larger "
                    "guard.seconds may show a small gain without a new training. Or try other conditions, more audio, "
                    "or another learning_rate, in another out=."
                )
        export(self.model.cpu(), self.original, self.heard, path)


def _log(session: Session, report: GuardReport) -> None:
    """A condition whose name may be private goes by its number."""
    if session.logger is None:
        return
    anonymiser, figures = session.logger.anonymiser, {"guard/share": report.share, "guard/accepted": report.accepted}
    for number, change in enumerate(report.changes):
        is_public = number == 0 or anonymiser is None or anonymiser.is_public(change.condition)
        name = change.condition if is_public else f"condition_{number}"
        figure = f"guard/{name}/{change.measure}"
        figures |= {f"{figure}/before": change.before, f"{figure}/after": change.after}
    session.logger.log_metrics(figures)


class RecogniserTrainee(PretrainedTrainee):
    """A recogniser that learns from its own loss on the corpus's texts."""

    measure = "word accuracy"

    def _ready(self, utterances: list[Utterance]) -> list[Utterance]:
        task = TranscriptionTask(self.model, language=self._language)
        for utterance in utterances:
            if utterance.split != "test":
                self._check(utterance, task.label(utterance))
        return utterances

    def _check(self, utterance: Utterance, text: str) -> None:
        limit = self.model.max_loss_samples or utterance.samples
        try:
            require(utterance.samples <= limit, f"the model's loss covers {limit / SAMPLE_RATE:g} s, and it is longer.")
            self.model.as_written(text)
        except UserError as error:
            raise UserError(f"{utterance.path} cannot be trained on: {error}") from None

    def module(self, recipe: Recipe) -> TrainingModule:
        return RecogniserModule(self.model, self._language, recipe=recipe)


class HardeningTrainee(PretrainedTrainee):
    """A copy of the model, which learns from the model itself. The user's own object is left as it was."""

    validates = False

    def _ready(self, utterances: list[Utterance]) -> list[Utterance]:
        self.model = separate_copy(self.original.model)
        self._choose_weights(min(utterances, key=lambda utterance: utterance.samples))
        return utterances

    def _choose_weights(self, utterance: Utterance) -> None:
        """Those learn that its imitated output depends on, since DDP would wait for any other's gradient.

        Layers that the user froze stay so, unless all are.
        """
        network = network_of(self.model)
        weights = [weight for weight in network.parameters() if weight.is_floating_point()]
        if not any(weight.requires_grad for weight in weights):
            for weight in weights:
                weight.requires_grad_(True)
        if isinstance(self.model, Recogniser):
            self.model.freeze_fixed_parts()
        nn.ModuleList(self.model.spared_by_hardening()).requires_grad_(False)
        learning = [weight for weight in weights if weight.requires_grad]
        audio = load_batch([utterance])
        audio = audio.of([audio.values[0, : max(SAMPLE_RATE, self.model.min_samples)]])
        with torch.enable_grad():
            output = self.model.eval().imitated(self.model.features(audio)).values
        require(
            output.requires_grad,
            f"{self.spec.model.name} cannot be trained here: no gradient reaches its weights. Keep its output a "
            "tensor, and take torch.no_grad and detach out of its way.",
        )
        for weight, gradient in zip(
            learning, torch.autograd.grad(output.sum(), learning, allow_unused=True), strict=True
        ):
            weight.requires_grad_(gradient is not None)

    def data(self) -> CorpusDataModule:
        options = self.options
        assert options.batch_size
        return HardeningDataModule(
            self.utterances, options.batch_size, self.spec.crop_seconds, options.seed, options.data.workers
        )

    def module(self, recipe: Recipe) -> TrainingModule:
        return HardeningModule(self.model, self.original.model, recipe, self.original.own)
