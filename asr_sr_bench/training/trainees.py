"""What differs from one kind of training to another: the data, the module and the result."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.checkpoints.checkpoint import Checkpoint, named_files
from asr_sr_bench.common.evaluation_mode import frozen
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import assign_splits, by_length
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.training import Recipe, TrainingModule
from asr_sr_bench.options.selection import Combination
from asr_sr_bench.options.training_spec import TrainingSpec
from asr_sr_bench.pipeline.spoiling import Spoiler
from asr_sr_bench.session.corpus import read_utterances, require_speakers
from asr_sr_bench.session.models import CHECKPOINT
from asr_sr_bench.session.session import Session, say


def _bona_fide(corpus: list[Utterance]) -> list[Utterance]:
    """A spoof must never be learned as its speaker's voice."""
    kept = [utterance for utterance in corpus if utterance.spoof is None]
    require(kept, "Every utterance of the corpus is a spoof, so none is left to train on.")
    if len(kept) < len(corpus):
        say(f"Left out {len(corpus) - len(kept)} spoofed utterances.")
    return kept


class Trainee(ABC):
    """A model that is ready to be trained, with its checked and divided utterances.

    Attributes:
        result: the name of what the training leaves in its folder.
        measure: what its validation counts, in words.
        trainer_settings: defaults for the Trainer.
        descends: whether it is trained by gradient descent.
        validates: whether a validation split chooses its weights.
        slid_back: whether a guard held back some of the training, whose state is then kept for another tolerance.
        origin: identifies the weights that it starts from, unless they follow from the seed.
        layers, files: the defenses that become part of it, and the files that its parts are built from.
        unheard: how many of the corpus's speakers are left out whole, for a test.
        heard: the utterances that are not kept for a test.
        seen, hashes: the ids and the spectral hashes of those, by the digest of their audio.
    """

    result: ClassVar[str]
    trainer_settings: ClassVar[dict[str, Any]] = {}
    measure = "accuracy"
    model: Any
    descends = validates = True
    slid_back = False
    origin = ""
    unheard = 0

    def __init__(self, spec: TrainingSpec) -> None:
        self.spec, self.options = spec, spec.options
        self.checker = Checker(1, self.options.data.skip_bad)
        self.files: dict[str, bytes] = {}
        self.utterances = self._prepare(_bona_fide(read_utterances(self.options)))
        (self.layers,) = Combination("", (spec.defenses,)).build()
        self.heard = [utterance for utterance in self.utterances if utterance.split != "test"]
        self.seen, self.hashes = {u.digest: u.id for u in self.heard}, {u.digest: u.spectral_hash for u in self.heard}

    @abstractmethod
    def _prepare(self, corpus: list[Utterance]) -> list[Utterance]:
        """Set `model`, and return the utterances with their splits."""

    @abstractmethod
    def module(self, recipe: Recipe) -> TrainingModule: ...

    def data(self) -> CorpusDataModule:
        options = self.options
        assert options.batch_size
        crops = options.batch_size, self.spec.crop_seconds, options.seed
        return CorpusDataModule(self.utterances, *crops, options.data.workers, options.splice or 1)

    def plan_guard(self, augment: Spoiler | None) -> None:  # noqa: B027
        """Before any work, choose what its guard will judge by, if it has one."""

    def begin(self, device: torch.device) -> float:
        """Before the epochs, on one rank. Returns the seconds that `finish` is likely to take."""
        return 0.0

    @abstractmethod
    def finish(self, session: Session, device: torch.device, path: Path) -> None:
        """After the epochs, on one rank."""

    def _free(self, corpus: list[Utterance]) -> list[Utterance]:
        free, root = [u for u in corpus if u.role in (None, "background")], self.options.data.root
        require(free, f"Every utterance of {root} is set aside for enrollment or testing, so none is left to train on.")
        return free

    def _checked(self, utterances: list[Utterance], test_share: float, validation_share: float) -> list[Utterance]:
        checked = self.checker.check(assign_splits(utterances, self.options.data.seed, test_share, validation_share))
        self.checker.finish()
        return checked

    def _of_speakers(self, utterances: list[Utterance], count: int) -> list[Utterance]:
        speakers, count = order_speakers(utterances, self.options.data.seed), self.options.speakers or count
        root = self.options.data.root
        require(count <= len(speakers), f"speakers={count}, but {root} has only {len(speakers)} to train on.")
        chosen, self.unheard = set(speakers[:count]), len(speakers) - count
        return [utterance for utterance in utterances if utterance.speaker in chosen]


class SpeakerTrainee(Trainee):
    """A speaker model that learns its speakers from random weights."""

    result = CHECKPOINT

    def _prepare(self, corpus: list[Utterance]) -> list[Utterance]:
        spec, data = self.spec, self.options.data
        assert spec.model.component
        self._component = component = spec.model.component
        enrolls = getattr(component.factory, "needs_enrollment", False)
        self.checker.min_samples = max(getattr(component.factory, "min_samples", 1), 1)
        self.files = named_files([component, *spec.defenses])
        require_speakers(corpus)
        free = self._free(corpus)
        known = len({utterance.speaker for utterance in free})
        chosen = self._of_speakers(free, max(2, known // 2) if enrolls and free == corpus else known)
        # A model that enrolls is tested on other speakers, so none of its own speakers' utterances is kept for a test.
        checked = self._checked(chosen, 0.0 if enrolls else data.test_share, data.validation_share)
        speakers = sorted({str(utterance.speaker) for utterance in checked if utterance.split == "train"})
        require(len(speakers) >= 2, f"Training needs at least two speakers, but found {len(speakers)}.")
        self.model = component.build(speakers=speakers)
        self.descends = self.model.classifier is not None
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
        Checkpoint(model, self._component, spec.defenses, self.seen, self.hashes, self.layers, self.files).save(path)
