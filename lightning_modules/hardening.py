"""Hardening by a frozen teacher (FARE; Schlarmann et al., 2024, arXiv:2402.12336), which needs no labels."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from asr_sr_bench.batch import Batch, lengths_of
from asr_sr_bench.common.bfloat16 import bfloat16_where_fast
from asr_sr_bench.common.evaluation_mode import frozen
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.lightning_modules.lessons import Lesson, Method
from asr_sr_bench.lightning_modules.training import Losses, Recipe, TrainingModule
from asr_sr_bench.models.base import Model
from asr_sr_bench.pipeline.probing import is_users_own
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.system import System

_ATTACKED_WEIGHT = 1.5  # of a row in the loss; a spoiled one has 1
_OFFSETS = 1000


def _imitated(model: Model, features: Batch) -> Batch:
    """A CPU takes products in bfloat16 where that is faster, unless the model is a user's, which may not bear it."""
    device = features.values.device
    is_safe = device.type == "cpu" and not is_users_own(model)
    with bfloat16_where_fast(device) if is_safe else nullcontext():
        output = model.imitated(features)
    return output.with_values(output.values.float())


class HardeningModule(TrainingModule):
    """A model that learns to give, on clean, spoiled and attacked audio, what `teacher` gives on the clean audio.

    The teacher is no submodule, so it is in no checkpoint and DDP leaves it alone.

    Example:
        module = HardeningModule(copy.deepcopy(model), model, Recipe(1e-4, augment=Chain([Noise(5)])))
    """

    def __init__(self, model: Model, teacher: Model, recipe: Recipe, defenses: Sequence[Defense] = ()) -> None:
        super().__init__(model, defenses, recipe)
        self.own.requires_grad_(False)
        self._method = Method.of(model)
        self.teacher = System(teacher, tuple(defenses), encoder=partial(_imitated, teacher))

    @property
    def system(self) -> System:
        return replace(super().system, encoder=partial(_imitated, self.model))

    def on_fit_start(self) -> None:
        """BatchNorm keeps its statistics and dropout stays off, so that the model starts as the teacher's equal."""
        super().on_fit_start()
        self.teacher.model.to(self.device)
        self.eval()
        for layer in self.model.modules():
            if isinstance(layer, nn.RNNBase):  # cuDNN differentiates these in training mode only
                layer.training, layer.dropout = True, 0.0

    def _losses(self, examples: Examples, audio: Batch) -> Losses:
        with frozen(self.teacher.model), torch.no_grad():
            lesson = Lesson.of(self.model, self.teacher(audio))
        clean, attacked, spoiled = self._roles(audio)
        parts = [audio.select(clean)] if clean else []
        if attacked and self.adversary:
            parts.append(self.adversary(lesson, audio.select(attacked)))
        if spoiled:
            parts.append(self._without_tails(audio.select(spoiled)))
        heard = Batch.joined(parts)

        def losses() -> dict[str, Tensor]:
            of_rows = self._method.losses(lesson, self.system(heard))
            of_clean, of_attacked, of_spoiled = of_rows.split([len(clean), len(attacked), len(spoiled)])
            total = self._method.clean_weight * of_clean.sum() + _ATTACKED_WEIGHT * of_attacked.sum() + of_spoiled.sum()
            return {"loss": total / len(heard)}

        return losses

    def _roles(self, audio: Batch) -> tuple[list[int], list[int], list[int]]:
        """The rows that stay clean, are attacked and are spoiled. The shares hold on average for a batch of one too."""
        attacked_share = self.adversarial_share if self.adversary else 0.0
        if self.adversary and self.recipe.augment is None:
            attacked_share = 1.0
        offset = derive_seed(audio.seeds[0], "roles") % _OFFSETS / _OFFSETS
        clean, attacked, spoiled = [], [], []
        for row in range(len(audio)):
            place = (row + offset) / len(audio)
            if place < self._method.clean_share:
                clean.append(row)
            elif place < self._method.clean_share + attacked_share:
                attacked.append(row)
            else:
                spoiled.append(row)
        return clean, attacked, spoiled

    def _without_tails(self, audio: Batch) -> Batch:
        """Spoiled, and cut where the clean audio ends."""
        (spoiled,) = self._copies(audio) or [audio]
        sizes = list(map(min, spoiled.sizes, audio.sizes))
        return spoiled.with_values(spoiled.values[:, : max(sizes)], lengths_of(sizes, self.device)).masked()

    def _optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        """Steps are short, so that on a CPU a plain Adam would take much of each. A mixed precision refuses a fused."""
        fused = self.device.type == "cpu" and self.trainer.precision == "32-true"
        return torch.optim.Adam(parameters, lr=self.recipe.learning_rate, fused=fused or None)
