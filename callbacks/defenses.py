"""Installing defenses."""

from collections.abc import Sequence

from pytorch_lightning import Callback, LightningModule, Trainer

from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.lightning_modules.system import SystemModule


def system_module(module: LightningModule) -> SystemModule:
    if not isinstance(module, SystemModule):
        raise TypeError(f"expected a SpeakerModule or a RecogniserModule, got {type(module).__name__}")
    return module


class InstallDefenses(Callback):
    """Puts defenses in front of the model for as long as the Trainer runs, in training or in testing.

    `InstallDefenses([a, b])` applies both in sequence; `InstallDefenses([a], [b])` averages the two systems' scores.
    """

    def __init__(self, *chains: Sequence[Defense]) -> None:
        self.chains = tuple(tuple(chain) for chain in chains) or ((),)

    def install(self, module: LightningModule) -> None:
        for chain in self.chains:
            for defense in chain:
                defense.to(module.device)
        system_module(module).added = self.chains

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.install(pl_module)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.install(pl_module)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        InstallDefenses().install(pl_module)
