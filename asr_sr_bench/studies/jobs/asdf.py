"""ASDF's job: one text, spoken once and given to every recogniser."""

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

import torch
from torch import Tensor

from asr_sr_bench.asdf.cases import Answer, Text, Transcribed
from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.evaluation_mode import judging
from asr_sr_bench.common.hashing import derive_seed, digest
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.lightning_modules.jobs import Job
from asr_sr_bench.metrics.text import normalise
from asr_sr_bench.models.base import Recogniser, RecogniserError
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.results.store import Store, Tables
from asr_sr_bench.studies.artifacts import Artifact
from asr_sr_bench.voices.base import Voice


@dataclass(frozen=True)
class Speech:
    """A spoken text. Its transcripts are stored by the `digest` of its samples."""

    digest: str
    seconds: float

    @property
    def path(self) -> str:
        return f"audio/asdf/{self.digest}.wav"


@dataclass(frozen=True)
class Engines:
    """The voice and the recognisers, with what the store has of their work. Errors are never stored.

    Attributes:
        tables: of each recogniser's transcripts, by name.
        retries: how many more times to ask a recogniser that gave no words.
    """

    store: Store
    voice: Voice
    speech_table: str
    recognisers: Mapping[str, Recogniser]
    tables: Mapping[str, str]
    retries: int
    save_audio: bool

    def stored_speech(self, text: Text) -> Speech | None:
        entry = self.store.known(self.speech_table).get(digest(text.text))
        return Speech(**entry) if entry else None

    def saved_waveform(self, text: Text, speech: Speech) -> Tensor | None:
        """The saved audio of a text, or None unless its file is still what was spoken."""
        found = Artifact(self.store, speech.path, self.speech_table, lambda _: digest(text.text)).find()
        return found[0] if found else None

    def stored_answers(self, speech: Speech | None) -> dict[str, Answer]:
        items = [self.item(speech, wordless) for wordless in (True, False)] if speech else []
        known = {name: self.store.known(table) for name, table in self.tables.items()}
        return {name: Answer(**table[item]) for name, table in known.items() for item in items if item in table}

    def item(self, speech: Speech, wordless: bool) -> str:
        """A transcript without words holds only for as many tries as it got."""
        return f"{speech.digest}-{self.retries}" if wordless else speech.digest

    def clear(self) -> None:
        for table in (self.speech_table, *self.tables.values()):
            with suppress(FileNotFoundError):
                shutil.rmtree(self.store.out / "store" / table)


@dataclass
class Round:
    """One pass over some texts.

    Attributes:
        seconds: what is left of the budget. A rank passes over its remaining texts once its share is spent.
        transcribed: this rank's results, by spoken text.
    """

    seconds: float
    spent: float = 0.0
    transcribed: dict[str, Transcribed] = field(default_factory=dict)


class AsdfJob(Job):
    """Speaks one text and gives it to every recogniser. A fault of the voice or of a recogniser becomes an answer."""

    def __init__(self, engines: Engines, round: Round, text: Text) -> None:
        self.engines, self.round, self.text = engines, round, text

    @property
    def title(self) -> str:
        return f"asdf | {self.text.transformation} | {self.text.id}"

    def run(self, examples: Examples, device: torch.device) -> Tables:
        tables: Tables = {}
        ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
        if self.round.spent < self.round.seconds / ranks:
            self.round.transcribed[self.text.text] = transcribed = self._transcribe(tables, device)
            self.round.spent += transcribed.seconds
        return tables

    def _transcribe(self, tables: Tables, device: torch.device) -> Transcribed:
        engines, started = self.engines, time.perf_counter()
        speech = engines.stored_speech(self.text)
        waveform = engines.saved_waveform(self.text, speech) if speech else None
        answers = engines.stored_answers(speech)
        unheard = len(answers) < len(engines.recognisers)
        if speech is None or (waveform is None and (unheard or engines.save_audio)):
            try:
                waveform = self._speak()
            except Exception as error:
                failed = Answer(error=masked(f"The voice failed: {_describe(error)}"))
                return Transcribed(dict.fromkeys(engines.recognisers, failed) | answers, time.perf_counter() - started)
            if speech is None or speech.digest != audio_digest(waveform):
                speech = Speech(audio_digest(waveform), time.perf_counter() - started)
                tables[engines.speech_table] = {digest(self.text.text): asdict(speech)}
            answers = engines.stored_answers(speech)
            if engines.save_audio:
                write_wav(engines.store.out / speech.path, waveform)
        for name in [name for name in engines.recognisers if name not in answers]:
            assert waveform is not None
            answers[name] = answer = self._ask(name, waveform.to(device), derive_seed(speech.digest))
            if answer.error is None:
                item = engines.item(speech, wordless=not normalise(answer.transcript))
                tables[engines.tables[name]] = {item: {"transcript": answer.transcript, "seconds": answer.seconds}}
        in_order = {name: answers[name] for name in engines.recognisers}
        return Transcribed(in_order, speech.seconds, speech.path if engines.save_audio else None)

    def _speak(self) -> Tensor:
        waveform = self.engines.voice.speak(self.text.text).detach().float().cpu()
        require(waveform.isfinite().all() and quantize(waveform).any(), "its audio is silent or not finite")
        return quantize(waveform)

    def _ask(self, name: str, waveform: Tensor, seed: int) -> Answer:
        recogniser, started = self.engines.recognisers[name], time.perf_counter()
        for _ in range(1 + self.engines.retries):
            # A new batch is a copy, so a recogniser that works in place cannot change what the next one hears.
            audio = Batch.of([waveform], [f"text {self.text.id}"])
            try:
                with judging(recogniser, waveform.device):
                    (transcript,) = recogniser.transcribe(replace(audio, seeds=(seed,)))
                answer = Answer(transcript)
            except Exception as error:
                answer = Answer(error=masked(f"{name}: {_describe(error)}"))
            if normalise(answer.transcript):
                break
        return replace(answer, seconds=time.perf_counter() - started)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, UserError | RecogniserError) else f"{type(error).__name__}: {error}"
