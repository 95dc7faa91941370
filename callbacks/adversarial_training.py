"""Adversarial training (AdvT), and the guard against its catastrophic overfitting."""

from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities import rank_zero_warn

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.training import Adversary, TrainingModule
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.pipeline.scenario import refusal

_COLLAPSE = 0.2


def _training(module: LightningModule) -> TrainingModule:
    if not isinstance(module, TrainingModule):
        raise TypeError(f"expected a SpeakerModule or a RecogniserModule, got {type(module).__name__}")
    return module


def _adversary(attack: Attack, module: TrainingModule) -> Adversary:
    return lambda goal, audio: attack(module.system, goal, audio).audio


class AdversarialTraining(Callback):
    """Has a share of each batch replaced by untargeted examples against the current weights.

    The attack runs on the unwrapped module in evaluation mode, through its defenses, with BPDA and EOT as they declare.
    """

    def __init__(self, attack: Attack, share: float = 0.5) -> None:
        self.attack, self.share = attack, share

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = _training(pl_module)
        has_margin = not isinstance(module.model, Recogniser)
        reason = refusal(self.attack, module.system, has_margin, targeted=False)
        require(reason is None, f"{type(self.attack).__name__} cannot make training examples: {reason}.")
        module.adversary, module.adversarial_share = _adversary(self.attack, module), self.share

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _training(pl_module).adversary = None


class OverfittingGuard(Callback):
    """Validates under PGD-10, and ends the fit once accuracy is 20 points below its best (Wong et al., 2020).

    A model that is trained against one or two steps can learn to beat just those, which they cannot reveal.
    """

    def __init__(self, attack: Attack) -> None:
        """`attack` gives the budget."""
        self.examiner, self.best = PGD(**vars(attack.budget)), 0.0

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _training(pl_module).examiner = _adversary(self.examiner, _training(pl_module))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        accuracy = float(trainer.callback_metrics["validation/adversarial_accuracy"])
        self.best = max(self.best, accuracy)
        if accuracy <= self.best - _COLLAPSE + 1e-9:
            trainer.should_stop = True
            rank_zero_warn(
                f"Accuracy under PGD-10 fell from {self.best:.1%} to {accuracy:.1%}, so the training ends here. Give "
                "its attack more steps."
            )

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _training(pl_module).examiner = None

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]
