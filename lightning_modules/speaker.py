"""Speaker models as LightningModules."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch, lengths_of
from asr_sr_bench.checkpoints.checkpoint import load_checkpoint
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.copies import Screen
from asr_sr_bench.decision import Decision
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.training import Losses, Recipe, TrainingModule
from asr_sr_bench.metrics.records import R1, Ratio
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Goal, Loss
from asr_sr_bench.tasks.enrollment import Enrollment
from asr_sr_bench.tasks.speaker import SpeakerGoal, SpeakerTask
from asr_sr_bench.tasks.trained_speakers import TrainedSpeakersTask
from asr_sr_bench.tasks.trials import TrialEnrollment


def _divergence(clean: Tensor, other: Tensor) -> Tensor:
    """KL(clean ‖ other), from logits along the second dimension."""
    clean, other = clean.log_softmax(dim=1), other.log_softmax(dim=1)
    return functional.kl_div(other, clean, reduction="none", log_target=True).sum(dim=1)


@dataclass(frozen=True)
class _Diverge(Goal):
    """TRADES' goal: scores as unlike these, by utterance, as they can be. It is never done."""

    task: SpeakerTask
    clean: dict[str, Tensor]

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        return -_divergence(torch.stack([self.clean[name] for name in output.ids]), self.task.logits(output))

    def met(self, output: Batch) -> Tensor:
        return torch.zeros_like(output.lengths, dtype=torch.bool)


class SpeakerModule(TrainingModule):
    """Any `SpeakerModel`. It trains, and by default is tested, as a classifier of its own speakers (`csi_ne`).

    Attributes:
        enrollment: makes the test one of `csi_e`, `sv`, `osi` or `trials` instead.
    """

    def __init__(
        self,
        model: SpeakerModel,
        defenses: Sequence[Defense] = (),
        recipe: Recipe | None = None,
        enrollment: Enrollment | TrialEnrollment | None = None,
    ) -> None:
        super().__init__(model, defenses, recipe or Recipe())
        self.task, self.enrollment = TrainedSpeakersTask.of(model), enrollment
        self._enrolled: dict[object, SpeakerTask] = {}
        self._templates: Tensor | None = None
        self.clean_accuracy, self.adversarial_accuracy, self.r1 = Ratio("clean_correct"), Ratio("correct"), R1()

    @classmethod
    def load(cls, path: str | Path, trust_code: bool = False) -> Self:
        """From the model.ckpt that train.py wrote, with the defenses and the record of the audio that trained it."""
        checkpoint = load_checkpoint(Path(path), trust_code=trust_code)
        if checkpoint is None:
            raise UserError(f"{path} is not a checkpoint that train.py wrote.")
        module = cls(checkpoint.model, checkpoint.layers).eval()
        module.seen, module.hashes = checkpoint.seen, checkpoint.hashes
        return module

    def task_for(self, system: System) -> SpeakerTask:
        if self.enrollment is None:
            return self.task
        if system.added not in self._enrolled:
            if self._templates is None or self.enrollment.through_defense:
                self._templates = self.enrollment.templates(system, self.device)
            self._enrolled[system.added] = self.enrollment.build(system, self.device, self._templates)
        return self._enrolled[system.added]

    def on_test_start(self) -> None:
        super().on_test_start()
        self._enrolled, self._templates = {}, None
        self._screen = Screen("trained the model", self.seen, self.hashes, self.task.speakers)
        self._admitted: list[bool] = []

    def test_step(self, examples: Examples, batch_idx: int) -> dict[str, list[Record]]:
        admitted = [self._screen.admits(utterance) for utterance in examples.utterances]
        self._admitted += admitted
        if all(admitted):
            return super().test_step(examples, batch_idx)
        rows = [row for row, kept in enumerate(admitted) if kept]
        return super().test_step(examples.select(rows), batch_idx) if rows else {"records": []}

    def on_test_epoch_end(self) -> None:
        if not self.seen:
            return
        for note in self._screen.notes():
            warnings.warn(note, stacklevel=1)
        counts = torch.tensor([self._admitted.count(True), self._admitted.count(False)], device=self.device)
        tested, left_out = self.trainer.strategy.reduce(counts, reduce_op="sum").tolist()
        require(tested or not left_out, f"All {left_out} test utterances trained the model. Test it on other audio.")
        self.log("left_out", float(left_out))

    def forward(self, audio: Batch) -> Tensor:
        """(batch, speakers) logits, through all defenses."""
        return self.task.scores(self.system(audio))

    def _goal(self, examples: Examples) -> SpeakerGoal:
        labels = {u.id: self.task.speakers.index(self.task.label(u)) for u in examples.utterances}
        return SpeakerGoal(self.task, labels, targeted=False)

    def _losses(self, examples: Examples, audio: Batch) -> Losses:
        goal = self._goal(examples)
        others = self._unlike(audio.select(slice(self._attacked(audio)))) if self.recipe.trades else None
        labelled = self._mixed(goal, audio) if others is None else Batch.joined([audio, *self._copies(audio)])
        every = labelled if others is None else Batch.joined([labelled, others])
        labels = torch.tensor([[goal.decisions[name]] for name in labelled.ids], device=self.device)

        def losses() -> dict[str, Tensor]:
            logits, unlike = self._members_logits(every).tensor_split([len(labelled)])
            loss = functional.cross_entropy(logits, labels.expand(-1, logits.shape[2]))
            if len(unlike):
                loss = loss + self.recipe.trades * _divergence(logits[: len(unlike)], unlike).mean()
            return {"loss": loss, "accuracy": (logits.argmax(dim=1) == labels).float().mean()}

        return losses

    def _members_logits(self, audio: Batch) -> Tensor:
        """(batch, speakers, members), since each member of an ensemble has to be right by itself."""
        if getattr(self.model, "trains_members", False):
            return self.task.each_score(self.system(audio)).mT
        return self(audio)[:, :, None]

    def _unlike(self, audio: Batch) -> Batch:
        """What TRADES holds to the clean audio's scores: the adversary's worst, or else another draw of the noise."""
        if self.adversary is None:
            return audio.reseeded("again")
        with self.system.judging(self.device):
            clean = dict(zip(audio.ids, self.task.logits(self.system(audio)), strict=True))
        return self.adversary(_Diverge(self.task, clean), audio).reseeded("again")

    def _copies(self, clean: Batch) -> list[Batch]:
        """A tail beyond the crop is cut."""
        width = clean.values.shape[1]
        return [
            copy.with_values(copy.values[:, :width], lengths_of([min(n, width) for n in copy.sizes], self.device))
            for copy in super()._copies(clean)
        ]

    def validation_step(self, examples: Examples, batch_idx: int) -> None:
        audio, scenario = self._to_validate(examples), replace(self.scenario, draws=1)
        before = after = evaluation.judge(self.system, self.task, audio, scenario)
        if attack := self.examiner or self.adversary:
            after = evaluation.judge(self.system, self.task, attack(self._goal(examples), audio), scenario)
        right = {utterance.id: [Decision(str(utterance.speaker))] for utterance in examples.utterances}
        records = [{"clean_correct": before[name] == own, "correct": after[name] == own} for name, own in right.items()]
        for metric in (self.clean_accuracy, self.adversarial_accuracy, self.r1):
            metric.update(records)

    def on_validation_epoch_end(self) -> None:
        """`validation/score` chooses the weights: clean accuracy, or R1 under adversarial training."""
        self.log_dict({"validation/clean_accuracy": self.clean_accuracy, "validation/score": self.r1}, prog_bar=True)
        if self.adversary:
            self.log("validation/adversarial_accuracy", self.adversarial_accuracy)
