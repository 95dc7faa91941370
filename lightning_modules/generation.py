"""A recogniser as a LightningModule whose test step makes one test case from one sentence."""

import json
import re
import time
from dataclasses import dataclass
from pathlib import Path

from pytorch_lightning import LightningModule
from torch import Tensor, nn

from asr_sr_bench import evaluation
from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.audio.io import AudioError, read_audio, write_wav
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.text import Sentence
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.evaluation import Examples, Trial
from asr_sr_bench.files import write_text
from asr_sr_bench.generation.base import Brief, Found, Generator
from asr_sr_bench.generation.journal import Journal
from asr_sr_bench.generation.judging import Heard, Judge, hear
from asr_sr_bench.generation.objectives import pesq
from asr_sr_bench.generation.words import content_words
from asr_sr_bench.hashing import derive_seed, digest
from asr_sr_bench.models.base import Recogniser, RecogniserError
from asr_sr_bench.results.store import Cell, Record, Store
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.transcription import TranscriptionTask
from asr_sr_bench.voices.base import Voice

_ATTACK_FACTS = ("queries", "dead_gradients", "unanswered")


@dataclass(frozen=True)
class Line:
    """Attributes:
    key: its item in the store. It changes with the text and the voice.
    """

    sentence: Sentence
    key: str

    def file(self, folder: str, suffix: str = ".wav") -> str:
        return f"{folder}/{self.sentence.id}-{self.key[:8]}{suffix}"

    @property
    def reference(self) -> str:
        """Its clean audio, relative to the run folder."""
        return self.file("audio/reference")


@dataclass(frozen=True)
class Method:
    """Attributes:
    search_key: covers all that can change a candidate or its transcript, and so not the cap on queries.
    craft_key: covers all that can change the audio that is chosen, and so not how it is judged.
    """

    cell: Cell
    searcher: Generator | Attack
    search_key: str
    craft_key: str
    aim: Aim
    max_queries: int | None
    sketch: bool = False
    guide: Recogniser | None = None

    @property
    def folder(self) -> str:
        return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', self.cell.attack)[:60]}-{self.craft_key}"


@dataclass(frozen=True)
class Case:
    """One test batch."""

    method: Method
    line: Line


class GenerationModule(LightningModule):
    """The step returns {"record": ...}, or {"failure": exception} so that other sentences can go on."""

    def __init__(self, model: Recogniser, voice: Voice, judge: Judge, store: Store) -> None:
        super().__init__()
        self.model, self.task = model, TranscriptionTask(model)
        self.voice, self.judge, self.store = voice, judge, store
        self.judges = nn.ModuleList(filter(None, (judge.witness, judge.embedder)))  # so that they follow the device
        self.allow_zero_length_dataloader_with_multiple_devices = True
        self._clean: tuple[Line, Heard] | None = None

    def test_step(self, case: Case, batch_idx: int) -> dict[str, Record | Exception]:
        try:
            return {"record": self._test(case.method, case.line)}
        except OSError:
            raise
        except Exception as error:
            return {"failure": error}

    def _test(self, method: Method, line: Line) -> Record:
        text = line.sentence.text
        if not content_words(text):
            return _set_aside("it has no content words", source=None)
        try:
            reference = self._reference(line)
        except UserError as error:
            return _set_aside(f"the voice cannot speak it: {error}", source=None)
        if pesq(reference, reference) is None:
            return _set_aside("PESQ is undefined for its reference audio, which is too short or silent")
        if self._clean is None or self._clean[0] != line:
            self._clean = line, Heard(reference, self._hear(reference, line))
        clean = self._clean[1]
        if not self.task.correct(text, clean.text):
            return _set_aside("it is misheard before any edit", clean_prediction=clean.text, clean_correct=0.0)
        path = line.file(f"audio/{method.folder}")
        facts = self._craft(method, line, reference, self.store.out / path)
        saved = read_audio(self.store.out / path)
        verdict = self.judge(self.task, text, clean, Heard(saved, self._hear(saved, line)), self.device)
        # An ordinary attack's steps are not transcribed, so all that is known is that its last one did it.
        goals = {"queries_to_first": "success", "queries_to_thresholds": "thresholds_met"}
        unwatched = {name: facts["queries"] if verdict[goal] else None for name, goal in goals.items()}
        record = verdict | unwatched | facts | {"audio": path, "set_aside": None}
        return record if verdict["changed"] else evaluation.unless_attacked(record)

    def _hear(self, audio: Tensor, line: Line) -> str:
        return hear(self.model, audio, f"line {line.sentence.id}", self.device)

    def _reference(self, line: Line) -> Tensor:
        """Spoken once, so that every method starts from the same audio even if the voice is a service."""
        path, table = self.store.out / line.reference, f"references/{line.key}"
        if (saved := saved_audio(path)) is not None and audio_digest(saved) in self.store.get(table):
            return saved
        reference = self.voice.speak(line.sentence.text)
        write_wav(path, reference)
        self.store.put(table, {audio_digest(reference): {}})
        return reference

    def _craft(self, method: Method, line: Line, reference: Tensor, path: Path) -> Record:
        """Leave the test case at `path`, unless an earlier run did, and return what it cost."""
        start, table = audio_digest(reference), f"crafts/{method.craft_key}"
        saved = saved_audio(path)
        if saved is not None and (known := self.store.get(table).get(digest(line.key, start, audio_digest(saved)))):
            return known
        if isinstance(method.searcher, Generator):
            journal = Journal(self.store, f"journals/{digest(method.search_key, line.key, start)}")
            found = self._generate(method.searcher, method, line, reference, journal)
        else:
            found = self._attack(method.searcher, method, line, reference)
        write_wav(path, found.audio)
        facts = found.facts
        if found.trace:
            facts = facts | {"search": line.file(f"searches/{method.folder}", ".json")}
            write_text(self.store.out / facts["search"], json.dumps(found.trace, ensure_ascii=False))
        self.store.put(table, {digest(line.key, start, audio_digest(found.audio)): facts})
        return facts

    def _generate(self, generator: Generator, method: Method, line: Line, reference: Tensor, journal: Journal) -> Found:
        guide = method.guide
        brief = Brief(
            line.sentence.text,
            reference,
            self.voice,
            lambda audio: self._hear(audio, line),
            self.judge.predictor.score,
            derive_seed(method.aim.seed, line.sentence.text),
            self.judge.thresholds,
            method.max_queries,
            journal,
            self.model.sketcher(reference.to(self.device)) if method.sketch else None,
            None if guide is None else (lambda audio: hear(guide.to(self.device), audio, "guide", self.device)),
        )
        try:
            found = generator.search(brief)
        finally:
            journal.flush()
        return Found(found.audio, found.facts | {"seconds": round(journal.seconds, 3)}, found.trace)

    def _attack(self, attack: Attack, method: Method, line: Line, reference: Tensor) -> Found:
        name, started = line.sentence.id, time.monotonic()
        utterance = Utterance(name, self.store.out / line.reference, text=line.sentence.text)
        examples = Examples((utterance,), Batch.of([reference], [name])).to(self.device)
        trial = Trial(attack, aim=method.aim, max_queries=method.max_queries)
        crafted = evaluation.craft(System(self.model), self.task, examples, trial)[name]
        if "error" in crafted.facts:
            raise RecogniserError(crafted.facts["error"])
        facts = {column: crafted.facts[column] for column in _ATTACK_FACTS if column in crafted.facts}
        return Found(crafted.waveform.cpu(), facts | {"syntheses": 0, "seconds": round(time.monotonic() - started, 3)})


def _set_aside(reason: str, **columns: object) -> Record:
    empty = dict.fromkeys(("success", "changed", "thresholds_met", "set_overlap", "queries_to_first", "confirmed"))
    return {**empty, "set_aside": reason, **columns}


def saved_audio(path: Path) -> Tensor | None:
    try:
        return read_audio(path)
    except AudioError:
        return None
