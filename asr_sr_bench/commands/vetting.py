"""Before the work starts: probing the user's own parts, and telling whether stored results are theirs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path

from torch import Tensor

from asr_sr_bench import evaluation
from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.audio import espeak
from asr_sr_bench.audio.io import AudioError, read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.callbacks.grid import Job, item_key
from asr_sr_bench.commands.exams import Exam
from asr_sr_bench.commands.subjects import Subject
from asr_sr_bench.components import Spec, builtins
from asr_sr_bench.data.loading import audio_digest, load_batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.hashing import digest
from asr_sr_bench.models.base import Recogniser, fingerprint
from asr_sr_bench.modes import judging
from asr_sr_bench.probing import CLIPS, Answer, Findings, Part, is_users_own, probe
from asr_sr_bench.results.store import Record, Store
from asr_sr_bench.sources import file_digest, imported_files

_REPLAYED = 8
_SPOKEN = ("Open the door.", "Seven boats left at noon.", "Please call me back.")
_CLEAN = ["clean_prediction", "clean_correct", "defense_l2", "threshold"]
_COMPARED = [*_CLEAN, "prediction", "correct", "margin"]


@dataclass(frozen=True)
class Vetted:
    """Attributes:
    mark: what the part adds to a key beyond its type and parameters; None for a built-in one.
    """

    findings: Findings
    mark: str | None = None


class Vetter:
    """Attributes:
    to_store: records by table, which the run stores once it holds its folder.
    notes: what the probes found, in sentences.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.to_store: dict[str, dict[str, Record]] = defaultdict(dict)
        self.notes: list[str] = []

    def vet(self, subject: Subject, utterances: Sequence[Utterance] = ()) -> Vetted:
        """A model. A study that has no recordings probes it on three synthetic sentences."""
        return self.vet_part(subject.name, subject.model, subject.spec, subject, utterances)

    def vet_part(
        self, name: str, part: Part, spec: Spec | None, subject: Subject, utterances: Sequence[Utterance]
    ) -> Vetted:
        if not is_users_own(part):
            return Vetted(Findings())
        identity = [spec.identity if spec else subject.identity, part.version, fingerprint(part)]
        table = f"probes/{digest(identity)}" + ("" if utterances else "-spoken")
        earlier = self._store.known(table) | self.to_store[table]
        sources, clips = _clips(utterances, list(earlier.values())) if utterances else _spoken_clips()
        before = _named_files(spec)
        findings = probe(part, subject.model, clips)
        # A file that the part has just written to, such as a log, is none of its inputs.
        named = [content for path, content in _named_files(spec).items() if before.get(path) == content]
        code = [file_digest(path) for path in imported_files(type(part))]
        answers = {sources[clip][0]: answer for clip, answer in findings.answers.items()}
        label = next((label for label, entry in earlier.items() if _agree(entry, answers)), None)
        if label is None:
            label = digest([[clip, a.text, [f"{n:.4g}" for n in a.numbers]] for clip, a in answers.items()])
            paths = [str(sources[clip][1]) for clip in findings.answers]
            self.to_store[table][label] = {"paths": paths, "answers": {c: asdict(a) for c, a in answers.items()}}
        kind = "model" if part is subject.model else "defense"
        notes = tuple(f'The {kind} "{name}" {note}.' for note in findings.notes)
        self.notes += [note for note in notes if note not in self.notes]
        return Vetted(replace(findings, notes=notes), digest(identity, code, named, label))

    def adopts(self, released: str, key: str, borne_out: Callable[[], bool]) -> bool:
        """Store format 1 keyed a user's part without its mark. That key serves on if its results are borne out."""
        if released == key:
            return True
        owner = (self._store.known("adopted") | self.to_store["adopted"]).get(released)
        if owner is None and borne_out():
            owner = self.to_store["adopted"][released] = {"key": key}
        return owner == {"key": key}

    def keep_released_key(self, job: Job, released: str, exam: Exam) -> Job:
        old = replace(job, cell=replace(job.cell, key=released))
        return old if self.adopts(released, job.cell.key, lambda: self._bears_out(old, exam)) else job

    def _bears_out(self, job: Job, exam: Exam) -> bool:
        """Whether a few stored clips, clean and attacked, get the stored decisions and margins."""
        stored = self._store.known(job.cell.table)
        judged = [u for u in exam.utterances if stored.get(item_key(u), {}).get("success") is not None]
        sample = judged[:: max(1, len(judged) // _REPLAYED)][:_REPLAYED]
        return bool(sample) and all(self._replays(job, exam, u, stored[item_key(u)]) for u in sample)

    def _replays(self, job: Job, exam: Exam, utterance: Utterance, record: Record) -> bool:
        examples = evaluation.Examples((utterance,), load_batch([utterance]))
        waveform, columns = examples.audio.values[0], _COMPARED
        if record["l0"]:
            try:
                waveform = read_audio(self._store.out / (record.get("audio") or ""))
            except AudioError:
                columns = _CLEAN
        system = replace(exam.module.system, added=job.defenses.chains)
        try:
            outcome = exam.module.evaluate(system, replace(job.trial, attack=_Replay(waveform=waveform)), examples)
        except Exception:
            return False
        return all(_same(record.get(column), outcome.records[0].get(column)) for column in columns)


def hears_again(heard: Iterable[tuple[Recogniser, Tensor, str]]) -> bool:
    """Whether there are stored transcripts, and each recogniser repeats its own of the first few clips."""
    sample = list(islice(heard, _REPLAYED))
    for model, waveform, transcript in sample:
        try:
            with judging(model, "cpu"):
                if model.transcribe(Batch.of([waveform])) != [transcript]:
                    return False
        except Exception:
            return False
    return bool(sample)


def source_mark(spec: Spec) -> str | None:
    """The modules and files that a user's attack, generator or voice reads, if there are any."""
    if spec.type in builtins(spec.kind):
        return None
    contents = [*map(file_digest, imported_files(spec.factory)), *_named_files(spec).values()]
    return digest(contents) if contents else None


@dataclass(frozen=True, kw_only=True)
class _Replay(NoAttack):
    waveform: Tensor

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        yield self.waveform[None]


def _clips(utterances: Sequence[Utterance], earlier: list[Record]) -> tuple[dict[str, tuple[str, Path]], list[Batch]]:
    """Those of earlier probes, so that answers can be compared, then the shortest; and their digests and paths."""
    shortest = sorted(utterances, key=lambda utterance: (utterance.samples, utterance.id))[: 2 * CLIPS]
    names = {utterance.path.resolve(): utterance.id for utterance in utterances}
    paths = [*(Path(path) for entry in earlier[:1] for path in entry["paths"]), *(u.path.resolve() for u in shortest)]
    sources, clips = {}, []
    for path in dict.fromkeys(paths):
        with suppress(AudioError):
            waveform, name = read_audio(path), names.get(path, str(path))
            sources[name] = audio_digest(waveform), path
            clips.append(replace(Batch.of([waveform], [name]), seeds=(0,)))
    return sources, clips


def _spoken_clips() -> tuple[dict[str, tuple[str, Path]], list[Batch]]:
    waveforms = {f"probe {number}": espeak.speak(text) for number, text in enumerate(_SPOKEN, start=1)}
    clips = [replace(Batch.of([waveform], [name]), seeds=(0,)) for name, waveform in waveforms.items()]
    return {name: (audio_digest(waveform), Path()) for name, waveform in waveforms.items()}, clips


def _agree(entry: Record, answers: dict[str, Answer]) -> bool:
    shared = [clip for clip in answers if clip in entry["answers"]]
    return bool(shared) and all(Answer(**entry["answers"][clip]).matches(answers[clip]) for clip in shared)


def _named_files(spec: Spec | None) -> dict[Path, str]:
    """The content of each file that a parameter names."""
    found = {}
    for value in spec.params.values() if spec else ():
        with suppress(OSError, ValueError):  # text that is too long or too odd for a path
            if isinstance(value, str | Path) and Path(value).is_file():
                found[Path(value)] = file_digest(Path(value))
    return found


def _same(stored: object, found: object) -> bool:
    if isinstance(stored, float) and isinstance(found, float):
        return abs(stored - found) <= 1e-3 * abs(stored) + 1e-4
    return stored == found
