"""Texts through the Trainer, one a step, with their audio and transcripts cached by content."""

import shutil
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from asr_sr_bench.asdf.cases import Answer, Hearing, Text
from asr_sr_bench.audio.io import AudioError, read_audio, write_wav
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.hashing import digest
from asr_sr_bench.lightning_modules.panel import PanelModule, Sitting
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.results.store import Record, Store


@dataclass(frozen=True)
class Cache:
    """Speech by its text, and transcripts by their audio, each with its seconds. Errors are never cached.

    Attributes:
        voice: a digest of all that can change the voice's audio.
        recognisers: the same for each recogniser's transcripts, by name.
        retries: a transcript without words holds only for as many tries as it got.
    """

    store: Store
    voice: str
    recognisers: Mapping[str, str]
    retries: int = 0

    @property
    def speech_table(self) -> str:
        return f"speech/{self.voice}"

    @property
    def transcript_tables(self) -> dict[str, str]:
        return {name: f"transcripts/{key}" for name, key in self.recognisers.items()}

    def count_done(self, texts: Sequence[Text]) -> int:
        """How many of these texts every recogniser has answered."""
        speech, tables = self.store.get(self.speech_table), [*map(self.store.get, self.transcript_tables.values())]
        spoken = [speech[key]["digest"] for text in texts if (key := digest(text.text)) in speech]
        return sum(all(audio in table or self.wordless(audio) in table for table in tables) for audio in spoken)

    def wordless(self, audio: str) -> str:
        return f"{audio}-{self.retries}"

    def read(self, audio: str) -> Tensor | None:
        """None unless the saved file is still what was transcribed."""
        try:
            waveform = read_audio(self.store.out / _path(audio))
        except AudioError:
            return None
        return waveform if audio_digest(waveform) == audio else None

    def clear(self) -> None:
        for table in (self.speech_table, *self.transcript_tables.values()):
            self.store.forget(table)
            with suppress(FileNotFoundError):
                shutil.rmtree(self.store.out / "store" / table)


class TextsDataModule(LightningDataModule):
    """Deals texts out among the ranks in turn, none of them twice. A batch is an index into `own`."""

    def __init__(self, texts: Sequence[Text]) -> None:
        super().__init__()
        self.texts = texts
        self.own: Sequence[Text] = ()
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def test_dataloader(self) -> DataLoader[int]:
        rank, ranks = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        self.own = self.texts[rank::ranks]
        places: Any = range(len(self.own))
        return DataLoader(places, batch_size=None)

    def describe(self, batch_index: int) -> str:
        text = self.own[batch_index]
        return f"asdf | {text.transformation} | {text.id}"


class CacheHearings(Callback):
    """Before each step it installs what the cache has of the text; after it, it stores what is new.

    Attributes:
        seconds: what is left of the budget. A rank passes over its remaining texts once its share is spent.
        hearings: this rank's, by spoken text.
    """

    def __init__(self, data: TextsDataModule, cache: Cache, seconds: float, save_audio: bool) -> None:
        self.data, self.cache, self.seconds, self.save_audio = data, cache, seconds, save_audio
        self.hearings: dict[str, Hearing] = {}
        self._spent = 0.0
        self._tables: dict[str, ChainMap[str, Record]] = {}
        self._sitting: Sitting | None = None
        self._on_disk = False

    def on_test_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        assert isinstance(pl_module, PanelModule)
        pl_module.sitting = self._sitting = None
        if self._spent >= self.seconds / trainer.world_size:
            return
        sitting = self._sitting = Sitting(self.data.own[batch_idx])
        if speech := self._table(self.cache.speech_table).get(digest(sitting.text.text)):
            sitting.digest, sitting.speech_seconds = speech["digest"], speech["seconds"]
            sitting.waveform = self.cache.read(speech["digest"])
            for name, table in self.cache.transcript_tables.items():
                known, audio = self._table(table), speech["digest"]
                if record := known.get(audio) or known.get(self.cache.wordless(audio)):
                    sitting.answers[name] = Answer(**record)
        self._on_disk = sitting.waveform is not None
        if len(sitting.answers) < len(self.cache.recognisers) or (self.save_audio and not self._on_disk):
            pl_module.sitting = sitting

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if (sitting := self._sitting) is None:
            return
        if sitting.error is None:
            hearing = self._keep(sitting)
        else:
            answers = {name: sitting.answers.get(name, Answer(error=sitting.error)) for name in self.cache.recognisers}
            hearing = Hearing(answers, sitting.speech_seconds)
        self.hearings[sitting.text.text] = hearing
        self._spent += hearing.seconds

    def _keep(self, sitting: Sitting) -> Hearing:
        """The hearing as the cache now has it, which is what a rerun will find."""
        audio, answers = str(sitting.digest), {}
        if self.save_audio and not self._on_disk and sitting.waveform is not None:
            write_wav(self.cache.store.out / _path(audio), sitting.waveform)
        for name, table in self.cache.transcript_tables.items():
            answers[name] = answer = sitting.answers[name]
            if answer.error is None:
                record = {"transcript": answer.transcript, "seconds": answer.seconds}
                item = audio if normalise(answer.transcript) else self.cache.wordless(audio)
                answers[name] = Answer(**self._first(table, item, record))
        spoken = {"digest": audio, "seconds": sitting.speech_seconds}
        speech = self._first(self.cache.speech_table, digest(sitting.text.text), spoken)
        return Hearing(answers, speech["seconds"], _path(audio) if self.save_audio else None)

    def _first(self, table: str, item: str, record: Record) -> Record:
        """The record that the table holds for `item`, which becomes `record` if it held none."""
        if item not in self._table(table):
            self.cache.store.put(table, {item: record})
        return self._table(table).setdefault(item, record)

    def _table(self, table: str) -> ChainMap[str, Record]:
        """Read once: listing a table's files for every text would take time in the square of the corpus."""
        if table not in self._tables:
            self._tables[table] = ChainMap({}, self.cache.store.get(table))
        return self._tables[table]


def _path(audio: str) -> str:
    return f"audio/asdf/{audio}.wav"
