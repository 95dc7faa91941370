"""The progress bar of a grid."""

from collections.abc import Callable
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import TQDMProgressBar


class NamedProgressBar(TQDMProgressBar):
    """Lightning's bar, with its time left, headed by the name of the work in hand."""

    def __init__(self, name_of_batch: Callable[[int], str]) -> None:
        super().__init__()
        self._name_of_batch = name_of_batch

    def on_test_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        super().on_test_batch_start(trainer, pl_module, batch, batch_idx, dataloader_idx)
        self.test_progress_bar.set_description(self._name_of_batch(batch_idx)[:44].ljust(44))
