"""A corpus as a LightningDataModule."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.data.splits import assign_splits, by_length
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.lightning_modules.loaders import Crops, Draws, Epochs, VariedCrops, whole_utterances
from asr_sr_bench.models.base import Model
from asr_sr_bench.pipeline.scenario import Examples


class CorpusDataModule(LightningDataModule):
    """Random crops for training; whole utterances, grouped by length, for validation and test.

    It shares its batches out among ranks itself, so give the Trainer `use_distributed_sampler=False`.
    """

    def __init__(
        self,
        utterances: Sequence[Utterance],
        batch_size: int = 32,
        crop_seconds: float = 2.0,
        seed: int = 0,
        workers: int = 0,
        splice: int = 1,
    ) -> None:
        """`utterances` have been checked and given their splits; `from_root` does both.

        With `splice`, each crop is that many pieces of one speaker's training utterances.
        """
        super().__init__()
        self.utterances, self.batch_size, self.seed, self.workers = list(utterances), batch_size, seed, workers
        self.crop_samples, self.splice = round(crop_seconds * SAMPLE_RATE), splice
        self.allow_zero_length_dataloader_with_multiple_devices = True

    @classmethod
    def from_root(cls, root: str | Path, batch_size: int = 32, crop_seconds: float = 2.0, seed: int = 0) -> Self:
        """From LibriSpeech's layout, a folder per speaker, a manifest or a Kaldi data folder."""
        checker = Checker(Model.min_samples, skip_bad=False)
        utterances = checker.check(assign_splits(read_corpus(Path(root)), seed))
        checker.finish()
        return cls(utterances, batch_size, crop_seconds, seed)

    @property
    def speakers(self) -> list[str]:
        """Of the training split, sorted as strings."""
        return sorted({utterance.speaker for utterance in self.split("train") if utterance.speaker is not None})

    def split(self, name: str) -> list[Utterance]:
        return [utterance for utterance in self.utterances if utterance.split == name]

    def _place(self) -> tuple[int, int]:
        return (0, 1) if self.trainer is None else (self.trainer.global_rank, self.trainer.world_size)

    def train_dataloader(self) -> DataLoader[Examples]:
        utterances = self.split("train")
        crops = Crops(utterances, self.crop_samples, self.splice, self.seed, self.workers)
        epochs = Epochs(utterances, self.batch_size, self.seed, *self._place())
        return DataLoader(crops, batch_size=None, sampler=epochs, num_workers=self.workers)

    def val_dataloader(self) -> DataLoader[Examples]:
        return self._whole("validation")

    def test_dataloader(self) -> DataLoader[Examples]:
        return self._whole("test")

    def _whole(self, split: str) -> DataLoader[Examples]:
        # Dealt out one by one, so that no rank is left without a batch while the others wait for its metrics.
        rank, ranks = self._place()
        batches = by_length(self.split(split)[rank::ranks], self.batch_size)
        return whole_utterances(batches, self.workers)


class HardeningDataModule(CorpusDataModule):
    """For a training that needs no labels: crops at varied speeds, tones and levels, in epochs of a fixed length."""

    val_dataloader = LightningDataModule.val_dataloader  # which tells Lightning that there is none

    def train_dataloader(self) -> DataLoader[Examples]:
        utterances = self.split("train")
        crops = VariedCrops(utterances, self.crop_samples, 1, self.seed, self.workers)
        draws = Draws(utterances, self.batch_size, self.seed, *self._place())
        return DataLoader(crops, batch_size=None, sampler=draws, num_workers=self.workers)
