"""Adversarial training (AdvT)."""

from pytorch_lightning import Callback, LightningModule, Trainer

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.scenario import refusal


class AdversarialTraining(Callback):
    """Has a share of each batch replaced by untargeted examples against the current weights.

    The attack runs on the unwrapped module in evaluation mode, through its defenses, with BPDA and EOT as they declare.
    """

    def __init__(self, attack: Attack, share: float = 0.5) -> None:
        self.attack, self.share = attack, share

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not isinstance(pl_module, SpeakerModule):
            raise TypeError(f"adversarial training needs a SpeakerModule, got {type(pl_module).__name__}")
        reason = refusal(self.attack, pl_module.system, has_margin=True, targeted=False)
        require(reason is None, f"{type(self.attack).__name__} cannot make training examples: {reason}.")
        pl_module.adversary = lambda goal, audio: self.attack(pl_module.system, goal, audio).audio
        pl_module.adversarial_share = self.share

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(pl_module, SpeakerModule):
            pl_module.adversary = None
