"""Speaker models as LightningModules."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pytorch_lightning.utilities import rank_zero_warn
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench import evaluation
from asr_sr_bench.audio.pcm import clip
from asr_sr_bench.batch import Batch, lengths_of
from asr_sr_bench.channels.base import Chain, Draw
from asr_sr_bench.checkpoint import load_checkpoint
from asr_sr_bench.data.copies import Screen
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.system import Outcome, SystemModule
from asr_sr_bench.metrics.records import R1, Ratio
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.scenario import Examples
from asr_sr_bench.system import System
from asr_sr_bench.tasks.enrollment import Enrollment
from asr_sr_bench.tasks.speaker import SpeakerGoal, SpeakerTask
from asr_sr_bench.tasks.verification import TrialEnrollment

INSTALLED = "installed"
"""The submodule that holds the added defenses while a Trainer runs."""


@dataclass(frozen=True)
class Recipe:
    """Attributes:
    noise: each clean example gains a copy with uniform noise; each batch draws its level between 0 and this.
    augment: a waveform defense, or channels, to make those copies instead. It is not part of the model.
    """

    learning_rate: float = 3e-3
    schedule: Literal["one_cycle", "constant"] = "one_cycle"
    noise: float = 0.002
    augment: Defense | Chain | None = None
    seed: int = 0


def _learning(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]


class SpeakerModule(SystemModule):
    """Any `SpeakerModel`. It trains, and by default is tested, as a classifier of its own speakers (`csi_ne`).

    Attributes:
        enrollment: makes the test one of `csi_e`, `sv`, `osi` or `trials` instead.
        adversary: installed for adversarial training; it turns clean audio into adversarial audio.
        adversarial_share: of each batch that it replaces, rounded up.
        seen, sketches: of the audio that trained or chose the model, as in its checkpoint. A test leaves it out.
    """

    def __init__(
        self,
        model: SpeakerModel,
        defenses: Sequence[Defense] = (),
        recipe: Recipe | None = None,
        enrollment: Enrollment | TrialEnrollment | None = None,
    ) -> None:
        super().__init__(model, defenses)
        self.task, self.enrollment = SpeakerTask(model, model.speakers), enrollment
        self._enrolled: dict[object, SpeakerTask] = {}
        self._templates: Tensor | None = None
        self.recipe = recipe or Recipe()
        self.adversary: Callable[[SpeakerGoal, Batch], Batch] | None = None
        self.adversarial_share = 0.5
        self.clean_accuracy, self.adversarial_accuracy, self.r1 = Ratio("clean_correct"), Ratio("correct"), R1()
        self.seen: dict[str, str] = {}
        self.sketches: dict[str, str] = {}

    @classmethod
    def load(cls, path: str | Path, trust_code: bool = False) -> Self:
        """From the model.ckpt that train.py wrote, with the defenses and the record of the audio that trained it."""
        checkpoint = load_checkpoint(Path(path), trust_code=trust_code)
        if checkpoint is None:
            raise UserError(f"{path} is not a checkpoint that train.py wrote.")
        module = cls(checkpoint.model, checkpoint.layers).eval()
        module.seen, module.sketches = checkpoint.seen, checkpoint.sketches
        return module

    def task_for(self, system: System) -> SpeakerTask:
        if self.enrollment is None:
            return self.task
        if system.added not in self._enrolled:
            if self._templates is None or self.enrollment.through_defense:
                self._templates = self.enrollment.templates(system, self.device)
            self._enrolled[system.added] = self.enrollment.build(system, self.device, self._templates)
        return self._enrolled[system.added]

    def on_fit_start(self) -> None:
        self.train()  # a loaded model comes in evaluation mode, and Lightning would leave it so
        for defense in self.system.defenses:
            if defense.state_dict() and not _learning(defense):
                defense.eval()  # so that a frozen BatchNorm keeps its statistics
        if self.recipe.augment is not None:
            self.recipe.augment.to(self.device)
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, CorpusDataModule):
            self._remember(data.split("train") + data.split("validation"))  # every rank's share

    def _remember(self, utterances: Sequence[Utterance]) -> None:
        self.seen |= {u.digest: u.id for u in utterances if u.digest}
        self.sketches |= {u.digest: u.sketch for u in utterances if u.sketch}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"seen": self.seen, "sketches": self.sketches}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Installed defenses take their weights from it if it has them. It may have been saved with others, or none."""
        self.seen |= checkpoint.get("seen", {})
        self.sketches |= checkpoint.get("sketches", {})
        stored, prefix = checkpoint["state_dict"], f"{INSTALLED}."
        installed = {name: value for name, value in self.state_dict().items() if name.startswith(prefix)}
        for name in [name for name in stored if name.startswith(prefix) and name not in installed]:
            del stored[name]
        stored.update(installed | stored)

    def on_test_start(self) -> None:
        super().on_test_start()
        self._enrolled, self._templates = {}, None
        self._screen = Screen("trained the model", self.seen, self.sketches, self.task.speakers)
        self._admitted: list[bool] = []

    def test_step(self, examples: Examples, batch_idx: int) -> dict[str, Outcome]:
        admitted = [self._screen.admits(utterance) for utterance in examples.utterances]
        self._admitted += admitted
        if all(admitted):
            return super().test_step(examples, batch_idx)
        rows = [row for row, kept in enumerate(admitted) if kept]
        return super().test_step(examples.select(rows), batch_idx) if rows else {"outcome": Outcome()}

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

    def training_step(self, examples: Examples, batch_idx: int) -> Tensor:
        self._remember(examples.utterances)
        goal, audio = self._goal(examples), examples.audio.reseeded(self.recipe.seed, "train", self.current_epoch)
        # Batches come shuffled, so the first rows are a random share.
        attacked = math.ceil(self.adversarial_share * len(audio)) if self.adversary else 0
        parts = [self.adversary(goal, audio.select(slice(attacked)))] if self.adversary else []
        if attacked < len(audio):
            clean = audio.select(slice(attacked, None))
            parts += [clean, *self._copies(clean)]
        mixed = Batch.joined(parts)
        logits = self(mixed)
        labels = torch.tensor([goal.decisions[name] for name in mixed.ids], device=self.device)
        loss = functional.cross_entropy(logits, labels)
        curves = {"train/loss": loss, "train/accuracy": (logits.argmax(dim=1) == labels).float().mean()}
        self.log_dict(curves, on_step=False, on_epoch=True, prog_bar=True, sync_dist=True, batch_size=len(mixed))
        # DDP waits for a gradient of every parameter, and a defense may give none to some of its own.
        return loss + sum(0 * parameter.sum() for parameter in _learning(*self.system.defenses))

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for defense in self.system.defenses if self.global_step == 0 else ():
            gradients = [parameter.grad for parameter in _learning(defense)]
            if gradients and not any(gradient is not None and gradient.any() for gradient in gradients):
                rank_zero_warn(
                    f"No gradient reaches the weights of {type(defense).__name__}, so they are not trained. Make its "
                    "forward differentiable, or freeze it with requires_grad_(False)."
                )

    def _copies(self, clean: Batch) -> list[Batch]:
        copy = clean.reseeded("copy")
        if isinstance(self.recipe.augment, Chain):
            heard = self.recipe.augment(copy, Draw("craft"))
            width = clean.values.shape[1]  # a tail beyond the crop is cut
            values = functional.pad(heard.values, (0, width - heard.values.shape[1]))
            return [heard.with_values(values, lengths_of([min(size, width) for size in heard.sizes], self.device))]
        if self.recipe.augment is not None:
            return [self.recipe.augment(copy)]
        if not self.recipe.noise:
            return []
        level = self.recipe.noise * torch.rand((), generator=copy.generators("level")[0], device=self.device)
        return [copy.with_values(clip(copy.values + level * copy.uniform("noise")))]

    def validation_step(self, examples: Examples, batch_idx: int) -> None:
        if self.trainer.state.fn == "fit":
            self._remember(examples.utterances)
        goal, audio = self._goal(examples), examples.audio.reseeded(self.recipe.seed, "validation")
        scenario = replace(self.scenario, draws=1)
        before = evaluation.judge(self.system, self.task, audio, scenario)
        after = (
            evaluation.judge(self.system, self.task, self.adversary(goal, audio), scenario)
            if self.adversary
            else before
        )
        records = [
            {"clean_correct": before[u.id] == [u.speaker], "correct": after[u.id] == [u.speaker]}
            for u in examples.utterances
        ]
        for metric in (self.clean_accuracy, self.adversarial_accuracy, self.r1):
            metric.update(records)

    def on_validation_epoch_end(self) -> None:
        """`validation/score` chooses the weights: clean accuracy, or R1 under adversarial training."""
        self.log_dict({"validation/clean_accuracy": self.clean_accuracy, "validation/score": self.r1}, prog_bar=True)
        if self.adversary:
            self.log("validation/adversarial_accuracy", self.adversarial_accuracy)

    def configure_optimizers(self) -> Any:
        parameters = dict.fromkeys([*self.model.parameters(), *_learning(self)])
        optimizer = torch.optim.Adam(list(parameters), lr=self.recipe.learning_rate)
        if self.recipe.schedule == "constant":
            return optimizer
        steps = int(self.trainer.estimated_stepping_batches)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.recipe.learning_rate, total_steps=steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}
