"""Running a grid through the Trainer: each test batch is one cell's share of one fixed batch of utterances."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from torch.utils.data import DataLoader

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.audio.io import AudioError, read_audio, write_wav
from asr_sr_bench.callbacks.defenses import InstallDefenses, system_module
from asr_sr_bench.callbacks.failures import describe_failure
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.evaluation import Adversarial, Examples, Record, Trial
from asr_sr_bench.hashing import digest
from asr_sr_bench.lightning_modules.loaders import whole_utterances
from asr_sr_bench.lightning_modules.system import Outcome
from asr_sr_bench.results.store import Cell, Store


def item_key(utterance: Utterance) -> str:
    """An utterance's key in the store. It changes with the audio and with the labels."""
    return digest(utterance.id, utterance.digest, utterance.speaker, utterance.text)


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).encode()[-120:].decode(errors="ignore")


@dataclass(frozen=True)
class Job:
    """Attributes:
    craft_key: the same for all the cells that judge the same adversarial audio.
    spoiled: the items whose audio in store format 1 is not to be used, since their results were wrong.
    """

    cell: Cell
    craft_key: str
    defenses: InstallDefenses
    trial: Trial
    utterances: Sequence[Utterance] = ()
    spoiled: frozenset[str] = frozenset()


class GridDataModule(LightningDataModule):
    """Deals out (attack, batch) pairs among the ranks, and leaves out what the store has already.

    Attributes:
        jobs: this rank's, one for each batch of its test loader.
    """

    def __init__(
        self, cells: Sequence[Job], batches: Sequence[Sequence[Utterance]], store: Store, workers: int, save_audio: bool
    ) -> None:
        super().__init__()
        self.cells, self.batches, self.store, self.workers = cells, batches, store, workers
        self.save_audio = save_audio
        self.jobs: list[Job] = []
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def test_dataloader(self) -> DataLoader[Examples]:
        rank, ranks = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        by_craft: dict[str, dict[str, Job]] = {}
        for job in self.cells:
            by_craft.setdefault(job.craft_key, {}).setdefault(job.cell.key, job)
        keys = {utterance.id: item_key(utterance) for batch in self.batches for utterance in batch}
        self.jobs = []
        for turn, jobs in enumerate(by_craft.values()):
            pending = self._pending(list(jobs.values()))
            # Who gets what does not depend on what is finished, so ranks agree whenever each one looks.
            for batch in self.batches[(rank + turn) % ranks :: ranks]:
                for job, items in pending:
                    if utterances := [utterance for utterance in batch if keys[utterance.id] in items]:
                        self.jobs.append(replace(job, utterances=utterances))
        return whole_utterances([job.utterances for job in self.jobs], self.workers)

    def _pending(self, jobs: Sequence[Job]) -> list[tuple[Job, set[str]]]:
        """The items to do, for cells that judge the same audio. All of them judge a clip that is crafted again."""
        pending = [self.store.pending(job.cell) for job in jobs]
        spoiled = frozenset(item for job in jobs for item in self.store.outdated(job.cell))
        again = {item for job in jobs if job.cell.traits["direct"] for item in self.store.outdated(job.cell)}
        again |= {item for job in jobs if self.save_audio for item in self.store.lost_audio(job.cell)}
        return [(replace(job, spoiled=spoiled), own | again) for job, own in zip(jobs, pending, strict=True)]

    def describe(self, batch_index: int) -> str:
        cell = self.jobs[batch_index].cell
        return f"{cell.label('attack')} | {cell.label('defense')} | {cell.mode}"


class RunGrid(Callback):
    """Before each step it installs the job's defenses, attack and any audio crafted earlier; after it, it stores."""

    def __init__(self, data: GridDataModule) -> None:
        self.data, self.store, self.save_audio = data, data.store, data.save_audio
        self._recent: dict[tuple[str, str], Adversarial] = {}

    def on_test_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        job, module = self.data.jobs[batch_idx], system_module(pl_module)
        job.defenses.install(module)
        found = {utterance.id: self._crafted(job, utterance) for utterance in job.utterances}
        module.ready = {name: replace(a, waveform=a.waveform.to(module.device)) for name, a in found.items() if a}
        module.trial, module.keep_going = job.trial, True

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        job, ready = self.data.jobs[batch_idx], system_module(pl_module).ready
        outcome: Outcome = outputs["outcome"]
        judged = [utterance for utterance in job.utterances if utterance.id not in outcome.failures]
        fresh = {item_key(u): self._keep(job, u, outcome.crafted[u.id]) for u in judged if u.id not in ready}
        self.store.put(f"crafts/{job.craft_key}", {item: entry for item, entry in fresh.items() if entry})
        self._recent = {(job.craft_key, name): adversarial for name, adversarial in outcome.crafted.items()}
        pairs = zip(judged, outcome.records, strict=True)
        records = {item_key(u): {**record, "audio": self._audio(job, u, record)} for u, record in pairs}
        for failed in (utterance for utterance in job.utterances if utterance.id in outcome.failures):
            error = describe_failure(self.store, job.cell, outcome.failures[failed.id])
            records[item_key(failed)] = {"id": failed.id, "error": error}
        self.store.put(job.cell.table, records)

    def _audio(self, job: Job, utterance: Utterance, facts: Record) -> str | None:
        """Where the adversarial audio is, relative to the run folder."""
        if not self.save_audio or isinstance(job.trial.attack, NoAttack) or "error" in facts:
            return None
        folder = f"{_file_name(job.cell.attack)}-{job.craft_key}"
        return f"audio/{folder}/{_file_name(utterance.id)}-{item_key(utterance)[:8]}.wav"

    def _keep(self, job: Job, utterance: Utterance, adversarial: Adversarial) -> Record | None:
        if (path := self._audio(job, utterance, adversarial.facts)) is None:
            return None
        write_wav(self.store.out / path, adversarial.waveform.cpu())
        return {"facts": adversarial.facts, "digest": audio_digest(adversarial.waveform)}

    def _crafted(self, job: Job, utterance: Utterance) -> Adversarial | None:
        """From the previous step, or from an earlier run's saved file if that is still what was stored."""
        if recent := self._recent.get((job.craft_key, utterance.id)):
            return recent
        table, item = f"crafts/{job.craft_key}", item_key(utterance)
        entry = (
            None if item in job.spoiled and self.store.in_format_1(table, item) else self.store.known(table).get(item)
        )
        if entry is None or (path := self._audio(job, utterance, entry["facts"])) is None:
            return None
        try:
            waveform = read_audio(self.store.out / path)
        except AudioError:
            return None
        return Adversarial(waveform, entry["facts"]) if audio_digest(waveform) == entry["digest"] else None
