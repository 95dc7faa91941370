"""Running test generators through the Trainer: sentences are dealt out among the ranks, and stored one by one."""

from collections.abc import Sequence
from typing import Any

from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from torch.utils.data import DataLoader, Dataset

from asr_sr_bench.callbacks.failures import describe_failure
from asr_sr_bench.lightning_modules.generation import Case, Line, Method
from asr_sr_bench.results.store import Cell, Store


class _Cases(Dataset[Case]):
    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> Case:
        return self.cases[index]


class SentenceDataModule(LightningDataModule):
    """A rank takes every method of its own sentences, and leaves out what the store has already."""

    def __init__(self, methods: Sequence[Method], lines: Sequence[Line], store: Store) -> None:
        super().__init__()
        self.methods, self.lines, self.store = methods, lines, store
        self._cases: list[Case] = []
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def test_dataloader(self) -> DataLoader[Case]:
        rank, ranks = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        distinct = {method.cell.key: method for method in reversed(self.methods)}
        pending = [(m, self._pending(m.cell)) for m in self.methods if distinct[m.cell.key] is m]
        # Who gets what does not depend on what is finished, so ranks agree whenever each one looks.
        own = self.lines[rank::ranks]
        self._cases = [Case(method, line) for line in own for method, items in pending if line.key in items]
        return DataLoader(_Cases(self._cases), batch_size=None)

    def _pending(self, cell: Cell) -> set[str]:
        """A test case is its two clips, so one that has lost either is made again."""
        pending, stored = self.store.pending(cell), self.store.known(cell.table)
        clips = {item: (cell.items[item], stored[item].get("audio", "")) for item in cell.items.keys() - pending}
        made = {item: paths for item, paths in clips.items() if all(paths)}
        return pending | {item for item, paths in made.items() if not all((self.store.out / p).exists() for p in paths)}

    def transfer_batch_to_device(self, batch: Case, device: object, dataloader_idx: int) -> Case:
        return batch

    def describe(self, batch_index: int) -> str:
        case = self._cases[batch_index]
        return f"line {case.line.sentence.id} | {case.method.cell.label('attack')}"


class StoreCases(Callback):
    """Stores each step's record, or its failure as an `error`, which the next run tries again."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        cell, sentence = batch.method.cell, batch.line.sentence
        record = outputs.get("record")
        record = record or {"error": describe_failure(self._store, cell, outputs["failure"]), "source": None}
        self._store.put(cell.table, {batch.line.key: {"id": sentence.id, "label": sentence.text, **record}})
