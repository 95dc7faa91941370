"""An exponential moving average of the weights."""

from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor


class WeightAverage(Callback):
    """Validation sees the average, and the fit ends with it. Running statistics are averaged too.

    The decay starts low, or a short training would keep much of its random start. List this after any callback that
    reads the validated weights. Lightning's own puts the trained weights back before such a callback sees them.
    """

    def __init__(self, decay: float = 0.995) -> None:
        self.decay, self.steps = decay, 0
        self.average: dict[str, Tensor] = {}

    @staticmethod
    def _weights(module: LightningModule) -> dict[str, Tensor]:
        """Those that are tied appear once."""
        state = module.state_dict().items()
        floats = {t.data_ptr(): (name, t) for name, t in state if isinstance(t, Tensor) and t.is_floating_point()}
        return dict(floats.values())

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        weights = self._weights(pl_module).items()
        self.average = {name: self.average.get(name, own).to(own.device, copy=True) for name, own in weights}

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if trainer.global_step > self.steps:  # not while gradients accumulate
            decay = min(self.decay, (1 + self.steps) / (10 + self.steps))
            for name, weight in self._weights(pl_module).items():
                self.average[name].lerp_(weight, 1 - decay)
            self.steps = trainer.global_step

    @torch.no_grad()
    def _swap(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for name, weight in self._weights(pl_module).items() if self.average and not trainer.sanity_checking else ():
            self.average[name], average = weight.clone(), self.average[name]
            weight.copy_(average)

    on_validation_start = on_validation_end = _swap

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._swap(trainer, pl_module)
        self.average = {}

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "average": self.average}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.steps, self.average = state_dict["steps"], state_dict["average"]
