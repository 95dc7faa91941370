"""What the training of speaker models and of recognisers shares: the batch's makeup, AWP and the optimizer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from pytorch_lightning.utilities import rank_zero_warn
from torch import Tensor, nn

from asr_sr_bench.audio.pcm import clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Chain, Draw
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.models.base import Model
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.pipeline.spoiling import Spoiler
from asr_sr_bench.tasks.base import Goal

INSTALLED = "installed"
"""The submodule that holds the added defenses while a Trainer runs."""

_AWP_WARM_UP = 0.05  # of the steps

Adversary = Callable[[Goal, Batch], Batch]
Losses = Callable[[], dict[str, Tensor]]
"""One pass over a batch that is ready. It gives "loss", and any other curves."""


@dataclass(frozen=True)
class Recipe:
    """How a module is trained, as in `SpeakerModule(model, recipe=Recipe(learning_rate=1e-3))`.

    Attributes:
        noise: each clean example gains a copy with uniform noise; each batch draws its level between 0 and this.
        augment: a waveform defense, channels or a choice of such, to make those copies. It is not part of the model.
        trades: TRADES' β (Zhang et al., 2019), for a speaker model; 0 trains on the adversarial examples' labels.
        awp: the size of the adversarial weight perturbation (Wu et al., 2020), as a share of each tensor's norm.
    """

    learning_rate: float = 3e-3
    schedule: Literal["one_cycle", "constant"] = "one_cycle"
    noise: float = 0.002
    augment: Defense | Chain | Spoiler | None = None
    seed: int = 0
    trades: float = 0.0
    awp: float = 0.0


def _learning(*modules: nn.Module) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]


class TrainingModule(SystemModule):
    """A model that can be trained as well as tested.

    Attributes:
        adversary: installed for adversarial training; it turns clean audio into adversarial audio.
        adversarial_share: of each batch that it replaces, rounded up.
        examiner: installed to attack in validation, in the adversary's place.
        seen, hashes: of the audio that trained or chose the model, as in its checkpoint. A test leaves it out.
    """

    def __init__(self, model: Model, defenses: Sequence[Defense], recipe: Recipe) -> None:
        super().__init__(model, defenses)
        self.recipe = recipe
        self.adversary: Adversary | None = None
        self.examiner: Adversary | None = None
        self.adversarial_share = 0.5
        self.seen: dict[str, str] = {}
        self.hashes: dict[str, str] = {}
        self._unperturbed: dict[nn.Parameter, Tensor] = {}

    def _losses(self, examples: Examples, audio: Batch) -> Losses:
        """Make the batch's adversarial examples and copies."""
        raise NotImplementedError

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
        self.hashes |= {u.digest: u.spectral_hash for u in utterances if u.spectral_hash}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"seen": self.seen, "sketches": self.hashes}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Installed defenses take their weights from it if it has them. It may have been saved with others, or none."""
        self.seen |= checkpoint.get("seen", {})
        self.hashes |= checkpoint.get("sketches", {})
        stored, prefix = checkpoint["state_dict"], f"{INSTALLED}."
        installed = {name: value for name, value in self.state_dict().items() if name.startswith(prefix)}
        for name in [name for name in stored if name.startswith(prefix) and name not in installed]:
            del stored[name]
        stored.update(installed | stored)

    def training_step(self, examples: Examples, batch_idx: int) -> Tensor:
        self._remember(examples.utterances)
        losses = self._losses(examples, examples.audio.reseeded(self.recipe.seed, "train", self.current_epoch))
        if self.recipe.awp and self.global_step >= _AWP_WARM_UP * self.trainer.estimated_stepping_batches:
            self._perturb_weights(losses)
        found = losses()
        curves = {f"train/{name}": value for name, value in found.items()}
        self.log_dict(
            curves, on_step=False, on_epoch=True, prog_bar=True, sync_dist=True, batch_size=len(examples.audio)
        )
        # DDP waits for a gradient of every parameter, and a defense may give none to some of its own.
        return found["loss"] + sum(0 * parameter.sum() for parameter in _learning(*self.system.defenses))

    def _attacked(self, audio: Batch) -> int:
        """How many of the first rows. Batches come shuffled, so they are a random share."""
        return math.ceil(self.adversarial_share * len(audio))

    def _mixed(self, goal: Goal, audio: Batch) -> Batch:
        """The adversarial share, then the rest, then the rest's copies."""
        attacked = self._attacked(audio) if self.adversary else 0
        parts = [self.adversary(goal, audio.select(slice(attacked)))] if self.adversary else []
        if attacked < len(audio):
            clean = audio.select(slice(attacked, None))
            parts += [clean, *self._copies(clean)]
        return Batch.joined(parts)

    def _copies(self, clean: Batch) -> list[Batch]:
        copy = clean.reseeded("copy")
        if isinstance(self.recipe.augment, Spoiler):
            return [self.recipe.augment(copy, "craft")]
        if isinstance(self.recipe.augment, Chain):
            return [self.recipe.augment(copy, Draw("craft"))]
        if self.recipe.augment is not None:
            return [self.recipe.augment(copy)]
        if not self.recipe.noise:
            return []
        level = self.recipe.noise * torch.rand((), generator=copy.generators("level")[0], device=self.device)
        return [copy.with_values(clip(copy.values + level * copy.uniform("noise")))]

    def _perturb_weights(self, losses: Losses) -> None:
        """Move each matrix up the loss, until the backward pass is over. Running statistics stay as they were."""
        weights = [parameter for parameter in _learning(self) if parameter.dim() > 1]
        statistics = {buffer: buffer.clone() for buffer in self.buffers()}
        gradients = torch.autograd.grad(losses()["loss"], weights, materialize_grads=True)
        with torch.no_grad():
            for buffer, before in statistics.items():
                buffer.copy_(before)
            for weight, gradient in zip(weights, gradients, strict=True):
                self._unperturbed[weight] = weight.clone()
                weight.add_(self.recipe.awp * weight.norm() * gradient / gradient.norm().clamp_min(1e-30))
        torch.clear_autocast_cache()  # it holds half-precision copies of the weights as they were

    @torch.no_grad()
    def on_after_backward(self) -> None:
        while self._unperturbed:
            weight, before = self._unperturbed.popitem()
            weight.copy_(before)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for defense in self.system.defenses if self.global_step == 0 else ():
            gradients = [parameter.grad for parameter in _learning(defense)]
            if gradients and not any(gradient is not None and gradient.any() for gradient in gradients):
                rank_zero_warn(
                    f"No gradient reaches the weights of {type(defense).__name__}, so they are not trained. Make its "
                    "forward differentiable, or freeze it with requires_grad_(False)."
                )

    def _to_validate(self, examples: Examples) -> Batch:
        if self.trainer.state.fn == "fit":
            self._remember(examples.utterances)
        return examples.audio.reseeded(self.recipe.seed, "validation")

    def _optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, lr=self.recipe.learning_rate)

    def configure_optimizers(self) -> Any:
        parameters = dict.fromkeys([*self.model.parameters(), *_learning(self)])
        optimizer = self._optimizer(list(parameters))
        if self.recipe.schedule == "constant":
            return optimizer
        steps = int(self.trainer.estimated_stepping_batches)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.recipe.learning_rate, total_steps=steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}
