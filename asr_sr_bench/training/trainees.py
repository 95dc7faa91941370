"""What differs between training a speaker model and fine-tuning a recogniser: the data, the module and the result."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.checkpoints import fine_tuned
from asr_sr_bench.checkpoints.checkpoint import Checkpoint, named_files
from asr_sr_bench.common.evaluation_mode import frozen
from asr_sr_bench.common.languages import ENGLISH, language_code
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import assign_splits, by_length
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.recogniser import RecogniserModule
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.training import Recipe, TrainingModule
from asr_sr_bench.models.base import Access
from asr_sr_bench.options.selection import Combination
from asr_sr_bench.options.specs import ModelSpec
from asr_sr_bench.options.training_spec import TrainingSpec
from asr_sr_bench.session.corpus import language_of, read_utterances, require_speakers
from asr_sr_bench.session.models import fine_tuning_of, in_language
from asr_sr_bench.session.session import Session, say
from asr_sr_bench.tasks.transcription import TranscriptionTask


class Trainee(ABC):
    """A model that is ready to be trained, with its checked and divided utterances.

    Attributes:
        result: the name of what the training leaves in its folder.
        measure: what `validation/score` is, in words.
        trainer_settings: defaults for the Trainer.
        descends: whether it is trained by gradient descent.
        origin: identifies the weights that it starts from, unless they follow from the seed.
        layers, files: the defenses that become part of it, and the files that its parts are built from.
        heard: the utterances that are not kept for a test.
        seen, hashes: the ids and the spectral hashes of those, by the digest of their audio.
    """

    result: ClassVar[str]
    trainer_settings: ClassVar[dict[str, Any]] = {}
    measure: str
    model: Any
    descends = True
    origin = ""

    def __init__(self, spec: TrainingSpec) -> None:
        self.spec, self.options = spec, spec.options
        self.checker = Checker(getattr(spec.model.factory, "min_samples", 1), self.options.data.skip_bad)
        self.files = named_files([spec.model, *spec.defenses])
        self.utterances = self._prepare(read_utterances(self.options))
        (self.layers,) = Combination("", (spec.defenses,)).build()
        self.heard = [utterance for utterance in self.utterances if utterance.split != "test"]
        self.seen, self.hashes = {u.digest: u.id for u in self.heard}, {u.digest: u.spectral_hash for u in self.heard}

    @abstractmethod
    def _prepare(self, corpus: list[Utterance]) -> list[Utterance]:
        """Set `model`, and return the utterances with their splits."""

    @abstractmethod
    def module(self, recipe: Recipe) -> TrainingModule: ...

    @abstractmethod
    def finish(self, session: Session, device: torch.device, path: Path) -> None:
        """After the epochs, on one rank."""

    def _checked(self, utterances: list[Utterance], test_share: float) -> list[Utterance]:
        data = self.options.data
        checked = self.checker.check(assign_splits(utterances, data.seed, test_share, data.validation_share))
        self.checker.finish()
        return checked

    def _of_speakers(self, utterances: list[Utterance], count: int) -> list[Utterance]:
        speakers, count = order_speakers(utterances, self.options.data.seed), self.options.speakers or count
        root = self.options.data.root
        require(count <= len(speakers), f"speakers={count}, but {root} has only {len(speakers)} to train on.")
        chosen = set(speakers[:count])
        return [utterance for utterance in utterances if utterance.speaker in chosen]


class SpeakerTrainee(Trainee):
    result = "model.ckpt"

    def _prepare(self, corpus: list[Utterance]) -> list[Utterance]:
        spec, enrolls = self.spec, getattr(self.spec.model.factory, "needs_enrollment", False)
        require_speakers(corpus)
        free = [utterance for utterance in corpus if utterance.role in (None, "background")]
        root = self.options.data.root
        require(free, f"Every utterance of {root} is set aside for enrollment or testing, so none is left to train on.")
        known = len({utterance.speaker for utterance in free})
        chosen = self._of_speakers(free, max(2, known // 2) if enrolls and free == corpus else known)
        # A model that enrolls is tested on other speakers, so none of its own speakers' utterances is kept for a test.
        checked = self._checked(chosen, 0.0 if enrolls else self.options.data.test_share)
        speakers = sorted({str(utterance.speaker) for utterance in checked if utterance.split == "train"})
        require(len(speakers) >= 2, f"Training needs at least two speakers, but found {len(speakers)}.")
        self.model = spec.model.build(speakers=speakers)
        self.descends = self.model.classifier is not None
        self.measure = "R1 of clean and adversarial accuracy" if spec.attack else "accuracy"
        return [utterance for utterance in checked if utterance.speaker in speakers]

    def module(self, recipe: Recipe) -> TrainingModule:
        return SpeakerModule(self.model, recipe=recipe)

    def finish(self, session: Session, device: torch.device, path: Path) -> None:
        """Also fits what gradient descent does not, on all the utterances that are not kept for a test."""
        model, spec = self.model, self.spec
        labels = {speaker: index for index, speaker in enumerate(model.speakers)}

        def batches() -> Iterator[tuple[Batch, Tensor]]:
            for group in by_length(self.heard, 8):
                yield load_batch(group).to(device), torch.tensor([labels[u.speaker] for u in group], device=device)

        def progress(name: str, value: float) -> None:
            say(f"{name}: {value:.4g}")
            if session.logger is not None:
                session.logger.log_metrics({f"fit/{name}": value})

        with frozen(model), torch.no_grad():
            model.to(device).fit(batches, progress)
        Checkpoint(model, spec.model, spec.defenses, self.seen, self.hashes, self.layers, self.files).save(path)


class RecogniserTrainee(Trainee):
    result = fine_tuned.FOLDER
    measure = "word accuracy, over clean audio and any that is attacked or augmented,"
    trainer_settings: ClassVar[dict[str, Any]] = {"gradient_clip_val": 1.0}

    def _prepare(self, corpus: list[Utterance]) -> list[Utterance]:
        spec, language = self.spec, self.spec.language or language_of(corpus)
        self._component = in_language(ModelSpec(spec.model.name, spec.model, False), language).component or spec.model
        self.model = self._component.build()
        require(
            self.model.access == Access.GRADIENTS, f"{spec.model.name} gives no gradients here, so it is not tuned."
        )
        self._language = language or language_code(self._component.params.get("language") or ENGLISH)
        self.origin = self.model.fingerprint()
        speakers = {utterance.speaker for utterance in corpus}
        can_spare_some = len(speakers) >= 5 and None not in speakers and not any(u.split for u in corpus)
        if self.options.speakers or can_spare_some:  # the others are left for the test
            utterances = self._checked(self._of_speakers(corpus, len(speakers) * 4 // 5), 0.0)
        else:
            utterances = self._checked(corpus, self.options.data.test_share)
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

    def finish(self, session: Session, device: torch.device, path: Path) -> None:
        params = {name: value for name, value in self._component.params.items() if name != "source"}
        seen, hashes = self.seen, self.hashes
        if earlier := fine_tuning_of(self._component):
            seen, hashes = earlier.seen | seen, earlier.sketches | hashes
        record = fine_tuned.FineTuned(type=self._component.type, params=params, seen=seen, sketches=hashes)
        record.save(self.model, path)
