"""A generator's job: one method makes one test case from one sentence."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import derive_seed, digest
from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.text import Sentence
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.generation.base import Brief, Found, Generator
from asr_sr_bench.generation.journal import Journal
from asr_sr_bench.generation.judging import Heard, Judge, hear
from asr_sr_bench.generation.objectives import pesq
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.metrics.words import content_words, lost_words
from asr_sr_bench.models.base import Recogniser, RecogniserError
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.crafting import craft
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.store import Cell, Store, Tables
from asr_sr_bench.studies.artifacts import Artifact
from asr_sr_bench.studies.jobs.failures import describe_failure
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.transcription import TranscriptionTask
from asr_sr_bench.voices.base import Voice

_ATTACK_FACTS = ("queries", "dead_gradients", "unanswered")


@dataclass(frozen=True)
class Line:
    """A sentence to be tested. `key` is its item in the store, and changes with the text and the voice."""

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
    """One way of making test cases for one recogniser, with what its search has besides the answers.

    Attributes:
        search_key: covers all that can change a candidate or its transcript, and so not the cap on queries.
        craft_key: covers all that can change the audio that is chosen, and so not how it is judged.
    """

    cell: Cell
    searcher: Generator | Attack
    search_key: str
    craft_key: str
    aim: Aim
    max_queries: int | None
    sketch: bool
    guide: Recogniser | None
    gradients: bool

    @property
    def folder(self) -> str:
        return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', self.cell.attack)[:60]}-{self.craft_key}"


@dataclass(frozen=True)
class Generation:
    """What the jobs of one recogniser share.

    Attributes:
        clean: the reference of the last job's line with its transcript, by the line's key.
    """

    model: Recogniser
    methods: Sequence[Method]
    voice: Voice
    judge: Judge
    store: Store
    clean: dict[str, Heard] = field(default_factory=dict)

    def shares(self, lines: Sequence[Line]) -> Iterator[Share]:
        """For each sentence, the methods that the store still lacks."""
        distinct = [same[0] for same in group(self.methods, lambda method: method.cell.key).values()]
        pending = [(method, self._pending(method.cell)) for method in distinct]
        for line in lines:
            yield [GenerationJob(self, method, line) for method, items in pending if line.key in items]

    def _pending(self, cell: Cell) -> set[str]:
        """A test case is its two clips, so one that has lost either is made again."""
        pending = self.store.pending(cell)
        for item, reference in cell.items.items():
            test = self.store.known(cell.table).get(item, {}).get("audio")
            if test and not all((self.store.out / path).exists() for path in (reference, test)):
                pending.add(item)
        return pending


class GenerationJob(Job):
    def __init__(self, shared: Generation, method: Method, line: Line) -> None:
        self.shared, self.method, self.line = shared, method, line
        self.store, self.task, self.device = shared.store, TranscriptionTask(shared.model), torch.device("cpu")

    @property
    def title(self) -> str:
        return f"line {self.line.sentence.id} | {self.method.cell.label('attack')}"

    def run(self, examples: Examples, device: torch.device) -> Tables:
        self.device, cell, sentence = device, self.method.cell, self.line.sentence
        try:
            record = self._test()
        except Exception as failure:
            record = {"error": describe_failure(self.store, cell, failure), "source": None}
        return {cell.table: {self.line.key: {"id": sentence.id, "label": sentence.text, **record}}}

    def _test(self) -> Record:
        line, text = self.line, self.line.sentence.text
        if not content_words(text):
            return _set_aside("it has no content words") | {"source": None}
        try:
            reference = self._reference()
        except UserError as error:
            return _set_aside(f"the voice cannot speak it: {error}") | {"source": None}
        if pesq(reference, reference) is None:
            return _set_aside("PESQ is undefined for its reference audio, which is too short or silent")
        if line.key not in self.shared.clean:
            self.shared.clean.clear()
            self.shared.clean[line.key] = Heard(reference, self._hear(reference))
        clean = self.shared.clean[line.key]
        misheard = lost_words(text, clean.text)
        if misheard == content_words(text):
            reason = "every content word is misheard before any edit"
            return _set_aside(reason) | {"clean_prediction": clean.text, "clean_correct": 0.0}
        path = line.file(f"audio/{self.method.folder}")
        facts = self._craft(clean, misheard, path)
        saved = read_audio(self.store.out / path)
        verdict = self.shared.judge(self.task, text, clean, Heard(saved, self._hear(saved)), self.device)
        # An ordinary attack's steps are not transcribed, so all that is known is that its last one did it.
        verdict["queries_to_first"] = facts["queries"] if verdict["success"] else None
        verdict["queries_to_thresholds"] = facts["queries"] if verdict["thresholds_met"] else None
        record = verdict | facts | {"audio": path, "set_aside": None}
        return record if verdict["changed"] else evaluation.unless_attacked(record)

    def _hear(self, audio: Tensor) -> str:
        return hear(self.shared.model, audio, f"line {self.line.sentence.id}", self.device)

    def _reference(self) -> Tensor:
        """The sentence's plain speech. It is made once, so that all methods share it even if the voice is a service."""
        artifact = Artifact(self.store, self.line.reference, f"references/{self.line.key}", str)
        found = artifact.find()
        if found:
            return found[0]
        reference = self.shared.voice.speak(self.line.sentence.text)
        self.store.put_all(artifact.write(reference, {}))
        return reference

    def _craft(self, clean: Heard, misheard: frozenset[str], path: str) -> Record:
        """Leave the test case at `path`, unless an earlier run did, and return what it cost."""
        method, line, start = self.method, self.line, audio_digest(clean.audio)
        artifact = Artifact(self.store, path, f"crafts/{method.craft_key}", lambda end: digest(line.key, start, end))
        earlier = artifact.find()
        if earlier and line.key not in self.store.outdated(method.cell):
            return as_record(earlier[1])
        if isinstance(method.searcher, Generator):
            found = self._generate(method.searcher, clean, misheard)
        else:
            found = self._attack(method.searcher, clean.audio)
        facts = found.facts
        if found.trace:
            facts = facts | {"search": line.file(f"searches/{method.folder}", ".json")}
            write_text(self.store.out / facts["search"], json.dumps(found.trace, ensure_ascii=False))
        self.store.put_all(artifact.write(found.audio, dict(facts)))  # at once, since judging it may fail
        return facts

    def _generate(self, generator: Generator, clean: Heard, misheard: frozenset[str]) -> Found:
        method, shared, text, guide = self.method, self.shared, self.line.sentence.text, self.method.guide
        reference, tested = clean.audio.to(self.device), content_words(text) - misheard
        journal = Journal(self.store, f"journals/{digest(method.search_key, self.line.key, audio_digest(clean.audio))}")
        brief = Brief(
            text,
            clean.audio,
            shared.voice,
            hear=self._hear,
            naturalness=shared.judge.predictor.score,
            seed=derive_seed(method.aim.seed, text),
            thresholds=shared.judge.thresholds,
            max_queries=method.max_queries,
            journal=journal,
            sketch=shared.model.sketcher(reference) if method.sketch else None,
            guide=None if guide is None else partial(hear, guide, name="guide", device=self.device),
            misheard=misheard,
            margins=shared.model.word_margins(reference, clean.text, tested) if method.gradients else None,
            guide_margins=guide.word_margins(reference, clean.text, tested) if method.gradients and guide else None,
        )
        try:
            found = generator.search(brief)
        finally:
            journal.flush()
        return Found(found.audio, found.facts | {"seconds": round(journal.seconds, 3)}, found.trace)

    def _attack(self, attack: Attack, reference: Tensor) -> Found:
        name, started = self.line.sentence.id, time.monotonic()
        utterance = Utterance(name, self.store.out / self.line.reference, text=self.line.sentence.text)
        examples = Examples((utterance,), Batch.of([reference], [name])).to(self.device)
        scenario = Scenario(attack, aim=self.method.aim, max_queries=self.method.max_queries)
        crafted = craft(System(self.shared.model), self.task, examples, scenario)[name]
        if "error" in crafted.facts:
            raise RecogniserError(crafted.facts["error"])
        facts = as_record({column: value for column, value in crafted.facts.items() if column in _ATTACK_FACTS})
        return Found(crafted.waveform.cpu(), facts | {"syntheses": 0, "seconds": round(time.monotonic() - started, 3)})


def _set_aside(reason: str) -> Record:
    empty = dict.fromkeys(("success", "changed", "thresholds_met", "set_overlap", "queries_to_first", "confirmed"))
    return as_record(empty) | {"set_aside": reason}
