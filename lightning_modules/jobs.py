"""Any study as Lightning sees it: a job is a test batch, and its records are the step's output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from pytorch_lightning import LightningModule
from torch import nn
from torch.utils.data import DataLoader

from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.lightning_modules.loaders import whole_utterances
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.metrics.perceptual import Listening
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.results.store import Tables


@dataclass(frozen=True)
class Output:
    """What a job leaves to be stored.

    Attributes:
        awaited: the records in `tables` whose PESQ and STOI are still being measured.
    """

    tables: Tables
    awaited: list[tuple[Listening, Mapping[str, object]]] = field(default_factory=list)

    def done(self) -> bool:
        return all(listening.done() for listening, _ in self.awaited)

    def completed(self) -> Tables:
        for listening, record in self.awaited:
            listening.fill(record)
        return self.tables


class Job(ABC):
    """One batch of one cell's work.

    Attributes:
        utterances: the recordings that are read for it.
        works: what it will ask of systems, as far as that is known.
    """

    utterances: Sequence[Utterance] = ()
    works: Sequence[Work] = ()

    @property
    @abstractmethod
    def title(self) -> str:
        """For the progress bar."""

    @abstractmethod
    def run(self, examples: Examples, device: torch.device) -> Tables | Output:
        """What to store. A failure of the system under test is a record too, so that other jobs go on."""


Share = Sequence[Job]
"""Jobs that use the same artifacts, and so follow each other on one rank."""


class JobModule(LightningModule):
    """Deals shares out among the ranks in turn, and runs this rank's.

    A finished share is empty and keeps its turn, so ranks agree on who gets what whenever each one looks.

    Attributes:
        parts: the modules that the jobs use, which follow this one to its device.
        jobs: this rank's, one for each batch of its test loader.
    """

    def __init__(self, parts: Iterable[nn.Module], shares: Iterable[Share], workers: int) -> None:
        super().__init__()
        self.parts, self.shares, self.workers = nn.ModuleList(parts), shares, workers
        self.jobs: list[Job] = []
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def test_dataloader(self) -> DataLoader[Examples]:
        own = islice(self.shares, self.trainer.global_rank, None, self.trainer.world_size)
        self.jobs = [job for share in own for job in share]
        return whole_utterances([job.utterances for job in self.jobs], self.workers)

    def on_test_start(self) -> None:
        for part in self.parts:
            if isinstance(part, LightningModule):
                part.on_test_start()

    def test_step(self, examples: Examples, batch_idx: int) -> dict[str, Output]:
        left = self.jobs[batch_idx].run(examples, self.device)
        return {"output": left if isinstance(left, Output) else Output(left)}
