"""Before the work starts: probing the user's own parts, and telling whether stored results are theirs."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from asr_sr_bench.audio import espeak
from asr_sr_bench.audio.excerpt import parse_source
from asr_sr_bench.audio.io import AudioError, read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import digest, file_digest
from asr_sr_bench.data.loading import as_clip, audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.models.adapters import Adapter
from asr_sr_bench.models.base import NOT_SENT, Access, Model, fingerprint
from asr_sr_bench.pipeline.probing import CLIPS, Answer, Findings, Part, is_users_own, probe
from asr_sr_bench.plugins.components import Spec
from asr_sr_bench.plugins.fingerprints import code_digest, code_parts, imported_files, named_files
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.store import Entry, Store, Tables
from asr_sr_bench.session.models import LoadedModel

_ROUNDS = "rounds"
_SPOKEN = ("Open the door.", "Seven boats left at noon.", "Please call me back.")


@dataclass(frozen=True)
class Vetted:
    """What a part's probe found, and the `mark` that it adds to a key. A built-in part has none."""

    findings: Findings
    mark: str | None = None


class Vetter:
    """Probes the user's own parts, and gives each a mark for the keys of its results.

    Attributes:
        to_store: records by table, which the run stores once it holds its folder.
        notes: what the probes found, in sentences.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.to_store: Tables = defaultdict(dict)
        self.notes: list[str] = []
        self._vetted: dict[tuple[Part, int], Vetted] = {}
        self._rounds: dict[str, int] = {}

    def vet(self, loaded: LoadedModel) -> Vetted:
        """Probe a model on three synthetic sentences, for a study that has no recordings."""
        require(
            loaded.model.hears, f'The model "{loaded.name}" is stored transcripts, which cannot hear new sentences.'
        )
        return self.vet_part(loaded.name, loaded.model, loaded.spec, loaded, ())

    def vet_part(
        self, name: str, part: Part, spec: Spec | None, loaded: LoadedModel, utterances: Sequence[Utterance]
    ) -> Vetted:
        """Probe the model itself, or a defense in front of it. Each is probed once."""
        if (part, id(loaded)) not in self._vetted:
            self._vetted[part, id(loaded)] = self._probe(name, part, spec, loaded, utterances)
        return self._vetted[part, id(loaded)]

    def _probe(
        self, name: str, part: Part, spec: Spec | None, loaded: LoadedModel, utterances: Sequence[Utterance]
    ) -> Vetted:
        in_memory = isinstance(part, Adapter) or (spec is not None and spec.instance is not None)
        if not is_users_own(part):
            return Vetted(Findings(), code_digest(part) if in_memory else None)
        is_model, params = part is loaded.model, spec.params if spec else {}
        identity = [loaded.identity if is_model or not spec else spec.identity, part.version, fingerprint(part)]
        table = f"probes/{digest(identity)}" + ("" if utterances else "-spoken")
        earlier = self._store.known(table) | self.to_store[table]
        sources, clips = _clips(utterances, list(earlier.values())) if utterances else _spoken_clips()
        before = named_files(params)
        held = code_parts(part) if in_memory else None
        findings = probe(part, loaded.model, clips)
        # A file that the part has just written to, such as a log, is none of its inputs.
        named = [content for path, content in named_files(params).items() if before.get(path) == content]
        code = [file_digest(path) for path in imported_files(type(part))]
        code += [code_digest(part, held)] if in_memory else []
        answers = {sources[clip][0]: answer for clip, answer in findings.answers.items()}
        label = next((label for label, entry in earlier.items() if _agree(entry, answers)), None)
        if label is None:
            label = digest([[clip, a.text, [f"{n:.4g}" for n in a.numbers]] for clip, a in answers.items()])
            paths = [sources[clip][1] for clip in findings.answers]
            self.to_store[table][label] = {"paths": paths, "answers": {c: asdict(a) for c, a in answers.items()}}
        kind = "model" if is_model else "defense"
        notes = tuple(f'The {kind} "{name}" {note}.' for note in findings.notes)
        self.notes += [note for note in notes if note not in self.notes]
        mark = digest(identity, code, named, label)
        if is_model and _is_opaque(loaded, findings) and not _has_version(loaded.model):
            mark = digest(mark, self._round(name, mark))
        return Vetted(replace(findings, notes=notes), mark)

    def finish(self, run: Run) -> None:
        """End the rounds of opaque models, unless the run was cut short before a server was asked about every clip."""
        errors = (record.get("error", "") for result in run.results for record in result.records)
        if not any(NOT_SENT in error for error in errors):
            self._store.put(_ROUNDS, {mark: {"round": n, "finished": True} for mark, n in self._rounds.items()})

    def _round(self, name: str, mark: str) -> int:
        """An opaque model may be another at any time, so each run that follows a finished one has keys of its own."""
        if mark not in self._rounds:
            last = self._store.known(_ROUNDS).get(mark, {"round": 1, "finished": False})
            self._rounds[mark] = last["round"] + last["finished"]
            self.to_store[_ROUNDS][mark] = {"round": self._rounds[mark], "finished": False}
            if last["finished"]:
                self.notes.append(
                    f'The model "{name}" is asked about every clip again, since its weights are out of sight and may '
                    "have changed. To have finished results reused, give it a `version` label."
                )
        return self._rounds[mark]


def _is_opaque(loaded: LoadedModel, findings: Findings) -> bool:
    """Whether it could change unseen. Only a gradient or a file of weights shows where its answers come from."""
    model, source = loaded.model, str(loaded.spec.params.get("source")) if loaded.spec else ""
    if isinstance(model, Adapter) and source.lower().endswith((".onnx", ".pt2")):
        return False
    passes_gradients = model.access == Access.GRADIENTS and not findings.quirks.no_gradient
    return not (passes_gradients and findings.answers)


def _has_version(model: Model) -> bool:
    holders = [model, *(cls for cls in type(model).__mro__ if not cls.__module__.startswith("asr_sr_bench."))]
    return any(vars(holder).get("version") for holder in holders)


def _clips(utterances: Sequence[Utterance], earlier: list[Entry]) -> tuple[dict[str, tuple[str, str]], list[Batch]]:
    """The digests and paths of the clips to probe with, and the clips: an earlier probe's, and then the shortest."""
    utterances = list(map(as_clip, utterances))
    shortest = sorted(utterances, key=lambda utterance: (utterance.samples, utterance.id))[: 2 * CLIPS]
    names = {utterance.source: utterance.id for utterance in utterances}
    paths = [*(path for entry in earlier[:1] for path in entry["paths"]), *(u.source for u in shortest)]
    sources, clips = {}, []
    for path in dict.fromkeys(paths):
        with suppress(AudioError):
            waveform, name = read_audio(*parse_source(path)), names.get(path, path)
            sources[name] = audio_digest(waveform), path
            clips.append(replace(Batch.of([waveform], [name]), seeds=(0,)))
    return sources, clips


def _spoken_clips() -> tuple[dict[str, tuple[str, str]], list[Batch]]:
    waveforms = {f"probe {number}": espeak.speak(text) for number, text in enumerate(_SPOKEN, start=1)}
    clips = [replace(Batch.of([waveform], [name]), seeds=(0,)) for name, waveform in waveforms.items()]
    return {name: (audio_digest(waveform), "") for name, waveform in waveforms.items()}, clips


def _agree(entry: Entry, answers: dict[str, Answer]) -> bool:
    shared = [clip for clip in answers if clip in entry["answers"]]
    return bool(shared) and all(Answer(**entry["answers"][clip]).matches(answers[clip]) for clip in shared)
