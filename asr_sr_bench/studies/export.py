"""`export=FOLDER`: the audio that a recogniser would hear in a grid, as files for a vendor to transcribe."""

import codecs
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from torch import Tensor

from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.tape import LONGEST_CLIP, Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.loading import load_batch, load_tape
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.store import Store
from asr_sr_bench.session.session import is_rank_zero, placement_of, say
from asr_sr_bench.studies.grid.exported import Condition, conditions
from asr_sr_bench.studies.jobs.grid import batches_of
from asr_sr_bench.studies.plans.grid import GridPlan

_MANIFEST = "manifest.csv"
_ONE_TIME = 946_728_000
"""Every file is dated 1 January 2000, since the order of writing would tell the conditions apart."""


def export_audio(options: BenchOptions, folder: Path) -> None:
    """Write each test utterance in each condition, and a manifest. The grid is planned as for `models=transcripts`."""
    spec = GridSpec.of(_for_transcripts(options))
    plan = GridPlan(spec, Store(options.out))
    for reason in dict.fromkeys(plan.left_out):
        say(f"Cannot apply: {reason}.")
    for path, problem in plan.checker.skipped.items():
        say(f"Skipped {path}, which {problem}.")
    subject, wanted = plan.planned[0].subject, [own for planned in plan.planned for own in conditions(planned)]
    wanted = list({frozenset(condition.ids.values()): condition for condition in wanted}.values())
    names = sorted({name for condition in wanted for name in condition.ids.values()})
    _require_own_folder(folder, options.data.root, names)
    if options.dry_run or not is_rank_zero():
        say(f"{len(names)} files would be exported to {folder}.")
        return
    minutes = 0.0
    for name, audio in _heard(spec, subject.utterances, wanted):
        write_wav(folder / f"{name}.wav", audio)
        os.utime(folder / f"{name}.wav", (_ONE_TIME, _ONE_TIME))
        minutes += len(audio) / SAMPLE_RATE / 60
    write_csv(folder / _MANIFEST, [{"id": name, "path": f"{name}.wav"} for name in names])
    say(
        f"Exported {len(names)} files, {minutes:.1f} minutes of audio, to {folder}. When the transcripts are back, run "
        "this command with models=transcripts model.transcripts.source=FILE in place of export=."
    )


def _for_transcripts(options: BenchOptions) -> BenchOptions:
    """The options with stored transcripts as the only model, since no other plays a part in an export."""
    require(options.data.root, "export= writes the audio of a corpus. Name it with data.root=.")
    require(
        not options.changed("texts", "mutator", "audit.minutes", "gate.baseline", "gate.require"),
        "export= only writes audio, so it does not go with texts=, an audit or a gate. Give those when you score it.",
    )
    require(
        not options.changed("attacks", "defenses", "crafted_on"),
        "export= writes clean audio and that of channels=. A stored transcript cannot be attacked or defended, so set "
        "attacks=none and leave out defenses= and crafted_on=.",
    )
    return options.model_copy(update={"models": ["transcripts"], "model": {}, "attacks": ["none"]})


def _require_own_folder(folder: Path, corpus: Path | None, names: Collection[str]) -> None:
    """Whatever lies in the folder goes to the vendor, and audio that lies in the corpus would join it."""
    if corpus and folder.resolve().is_relative_to(corpus.expanduser().resolve()):
        raise UserError(f"export={folder} lies inside data.root. Choose a folder outside the corpus.")
    require(folder.is_dir() or not folder.exists(), f"export={folder} is a file. Name a new or an empty folder.")
    present = {path.name for path in folder.glob("[!.]*")}
    ours = present & {f"{name}.wav" for name in names}
    others = present - ours
    if ours and _MANIFEST in others and _lists_only_audio(folder / _MANIFEST):
        others.remove(_MANIFEST)
    if others:
        raise UserError(
            f"export={folder} holds {min(others)}, which this export would not write. Name an empty folder."
        )


def _lists_only_audio(manifest: Path) -> bool:
    """Whether the manifest is still as it was exported, with no transcripts that a vendor has added."""
    return manifest.read_bytes().partition(b"\n")[0].strip().removeprefix(codecs.BOM_UTF8) == b"id,path"


def _heard(
    spec: GridSpec, utterances: Sequence[Utterance], wanted: Sequence[Condition]
) -> Iterator[tuple[str, Tensor | Tape]]:
    """Each exported id with its audio, made in a direct run's batches and on its device, which affect rounding."""
    for clips in batches_of(spec, utterances):
        yield from _heard_clips(load_batch(clips).to(placement_of(spec.options).device), wanted)
    for recording in (utterance for utterance in utterances if utterance.samples > LONGEST_CLIP):
        tape = load_tape(recording)
        for condition in (own for own in wanted if recording.id in own.ids):
            yield condition.ids[recording.id], condition.scenario.heard_along(tape, recording.id, condition.number)


def _heard_clips(clean: Batch, wanted: Sequence[Condition]) -> Iterator[tuple[str, Tensor]]:
    for condition in wanted:
        rows = [row for row, name in enumerate(clean.ids) if name in condition.ids]
        if rows:
            sent = clean.select(rows).trimmed()
            heard = condition.scenario.heard(sent, condition.number, sent)
            yield from zip((condition.ids[name] for name in sent.ids), heard.rows(), strict=True)
