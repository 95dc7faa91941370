"""Choosing the weights by validation."""

from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor


class KeepBest(Callback):
    """Ends a fit with the weights that had the highest `validation/score`, the latest on ties. It survives a resume.

    Attributes:
        figures: all that was logged at the validation of those weights.
    """

    def __init__(self) -> None:
        self.score, self.epoch = -1.0, -1
        self.weights: dict[str, Tensor] = {}
        self.figures: dict[str, float] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking and (score := float(trainer.callback_metrics["validation/score"])) >= self.score:
            self.score, self.epoch = score, trainer.current_epoch
            self.figures = {name: float(value) for name, value in trainer.callback_metrics.items()}
            self.weights = {name: tensor.cpu().clone() for name, tensor in pl_module.state_dict().items()}

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.weights:
            pl_module.load_state_dict(pl_module.state_dict() | self.weights)  # an older state holds no defenses

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "epoch": self.epoch, "weights": self.weights, "figures": self.figures}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.score, self.epoch, self.weights = state_dict["score"], state_dict["epoch"], state_dict["weights"]
        self.figures = state_dict.get("figures", {})
