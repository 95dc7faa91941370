"""Installing defenses."""

import multiprocessing
from collections.abc import Sequence

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import nn

from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.lightning_modules.training import INSTALLED


def system_module(module: LightningModule) -> SystemModule:
    if not isinstance(module, SystemModule):
        raise TypeError(f"expected a SpeakerModule or a RecogniserModule, got {type(module).__name__}")
    return module


def require_only_one(trainer: Trainer, kind: type[Callback], way_out: str) -> None:
    """A module has one place for what such a callback installs, so the last of several would replace the others."""
    count = sum(isinstance(callback, kind) for callback in trainer.callbacks)  # type: ignore[attr-defined]
    require(count == 1, f"The Trainer has {count} {kind.__name__} callbacks, but takes only one. {way_out}")


class InstallDefenses(Callback):
    """Puts defenses in front of the model for as long as the Trainer runs, in training or in testing.

    `InstallDefenses([a, b])` applies both in sequence; `InstallDefenses([a], [b])` averages the two systems' scores.
    Meanwhile their weights are part of the module's state, and `fit` trains those that require gradients.
    """

    def __init__(self, *chains: Sequence[Defense]) -> None:
        self.chains = tuple(tuple(chain) for chain in chains) or ((),)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Early enough for a checkpoint to be restored into them, and for DDP and the optimizer to find them."""
        require_only_one(trainer, InstallDefenses, "InstallDefenses([a, b]) applies two defenses in sequence.")
        defenses = [defense for chain in self.chains for defense in chain]
        # With its type in its name, a defense never takes the weights that a checkpoint holds for another kind.
        layers = nn.ModuleDict({f"{place}_{type(defense).__name__}": defense for place, defense in enumerate(defenses)})
        learning = stage == "fit" and any(parameter.requires_grad for parameter in layers.parameters())
        require(
            not (learning and trainer.world_size > 1 and multiprocessing.parent_process()),
            "Spawned processes cannot hand the trained weights of installed defenses back. Use strategy='ddp', or "
            "make the defenses part of the module: SpeakerModule(model, defenses).",
        )
        pl_module.add_module(INSTALLED, layers)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        system_module(pl_module).install(self.chains)

    on_test_start = on_fit_start

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        system_module(pl_module).install(((),))
        delattr(pl_module, INSTALLED)
