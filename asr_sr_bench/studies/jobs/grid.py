"""A grid's job: one cell's attack and verdict on one fixed batch of utterances."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from asr_sr_bench.audio.tape import LONGEST_CLIP
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.loading import audio_digest, load_batch
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.jobs import Job, Output, Share
from asr_sr_bench.lightning_modules.work import Work, searching
from asr_sr_bench.metrics.masking import masking_measures
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.pipeline.crafting import Adversarial
from asr_sr_bench.pipeline.evaluation import Baseline
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.pipeline.voting import CHOOSING_DRAWS
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.store import Cell, Store
from asr_sr_bench.session.session import placement_of
from asr_sr_bench.studies.artifacts import Artifact, audio_path, item_key, save_heard
from asr_sr_bench.studies.grid.cells import GridCell
from asr_sr_bench.studies.jobs.failures import describe_failure
from asr_sr_bench.studies.jobs.fitting import FITS
from asr_sr_bench.studies.jobs.recordings import RecordingJob, recording_works

_CPU_BATCH, _GPU_BATCH = 8, 32
"""Neither bounds memory: a system takes a batch in as many passes as it needs."""


def grid_shares(store: Store, cells: Sequence[GridCell], transferred: Collection[str]) -> Iterator[Share]:
    """For each attack's audio and each batch of one subject, what the store still lacks.

    Attacks with EOT come last: the quick results are then seen early, and their PESQ overlaps the slow attacks.

    Args:
        transferred: the craft keys of audio that an earlier subject's jobs will have saved.
    """
    utterances, options = cells[0].subject.utterances, cells[0].spec.options
    keys = {utterance.id: item_key(utterance) for utterance in utterances}
    batches = batches_of(cells[0].spec, utterances)
    counted: set[object] = set()
    for added, shared in cells[0].subject.module.shared.items():
        counted.update((added, clip.id) for batch in batches for clip in batch if clip.id in shared.expected)
    recent: dict[str, Adversarial] = {}
    baselines: dict[object, Baseline] = {}
    for sharing in sorted(group(cells, lambda planned: planned.craft_key).values(), key=_needs_eot):
        craft_key = sharing[0].craft_key
        distinct = [same[0] for same in group(sharing, lambda planned: planned.cell.key).values()]
        pending, spoiled = _pending(store, [planned.cell for planned in distinct], options.save_audio)
        crafted: set[str] = set()
        if options.save_audio:
            crafted.update(store.get(f"crafts/{craft_key}"), keys.values() if craft_key in transferred else ())
        for batch in batches:
            share: list[Job] = []
            for planned, items in zip(distinct, pending, strict=True):
                if lacking := [utterance for utterance in batch if keys[utterance.id] in items]:
                    works = _works(planned, lacking, [u for u in lacking if keys[u.id] not in crafted], counted)
                    crafted.update(keys[utterance.id] for utterance in lacking)
                    share.append(GridJob(store, planned, spoiled, recent, not share, lacking, works))
            yield share
        for recording in (utterance for utterance in utterances if utterance.samples > LONGEST_CLIP):
            unjudged = [own for own, items in zip(distinct, pending, strict=True) if keys[recording.id] in items]
            yield [
                RecordingJob(store, own, recording, baselines, recording_works(own, recording, counted))
                for own in unjudged
            ]


def batches_of(spec: GridSpec, utterances: Sequence[Utterance]) -> list[list[Utterance]]:
    """The fixed batches in which a grid works on these utterances. A long recording is in none."""
    default_size = _CPU_BATCH if placement_of(spec.options).device.type == "cpu" else _GPU_BATCH
    clips = [utterance for utterance in utterances if utterance.samples <= LONGEST_CLIP]
    return by_length(clips, spec.options.batch_size or default_size)


def _needs_eot(sharing: Sequence[GridCell]) -> bool:
    return sharing[0].scenario.attacked(sharing[0].defended.system).randomized


def _pending(store: Store, cells: Sequence[Cell], save_audio: bool) -> tuple[list[set[str]], set[str]]:
    """Each cell's items to do, and those with wrong results. All of them judge a clip that is crafted again."""
    pending = [store.pending(cell) for cell in cells]
    spoiled = {item for cell in cells for item in store.outdated(cell)}
    again = {item for cell in cells if cell.traits.direct for item in store.outdated(cell)}
    again |= {item for cell in cells if save_audio for item in store.lost_audio(cell)}
    return [own | (again & cell.items.keys()) for own, cell in zip(pending, cells, strict=True)], spoiled


def _listened_to(cell: Cell, utterances: Sequence[Utterance]) -> list[Utterance]:
    return [utterance for utterance in utterances if item_key(utterance) in cell.perceptual_sample]


def _works(
    planned: GridCell, utterances: Sequence[Utterance], uncrafted: Sequence[Utterance], counted: set[object]
) -> list[Work]:
    """What a job will ask. `counted` holds the clean verdicts and certificates of earlier jobs, and gains its own."""
    scenario, system, attacks = planned.scenario, planned.defended.system.rehearsal, planned.attacks
    draws = scenario.draws if system.randomized else 1
    if system.smoother:
        draws = system.smoother.votes
    crossings = 0
    if scenario.channel:
        crossings = scenario.channel_draws * (2 if scenario.attacked(system).channel else 1)
    unjudged = [utterance for utterance in utterances if (system.added, utterance.id) not in counted]
    counted.update((system.added, utterance.id) for utterance in unjudged)
    works = [
        Work(system, unjudged, decisions=draws, repeats=2 / max(len(unjudged), 1)),
        Work(system, utterances, draws * (crossings or attacks), channel=scenario.channel, crossings=crossings),
    ]
    if system.guards and system.added not in counted:
        counted.add(system.added)
        works.append(Work(system, planned.defended.development, scores=1))
    if not scenario.exposes:
        for own in [other.system for other in scenario.crafted_on] or [system]:
            work = searching(scenario, own, uncrafted, scenario.attack.looks)
            task = planned.subject.task
            # The self-checks ask about one more waveform than the verdict does.
            repeats = task.goal_reads_output() + (attacks and scenario.checks_itself(task.has_margin))
            works.append(replace(work, repeats=repeats, listened=_listened_to(planned.cell, uncrafted)))
    if scenario.certifying and system.smoother:
        for utterance in utterances:
            schedule = scenario.certifying.schedule_for(system, load_batch([utterance]), scenario.attack.budget)
            if (system.added, utterance.id, schedule) not in counted:
                counted.add((system.added, utterance.id, schedule))
                works.append(Work(system, [utterance], decisions=CHOOSING_DRAWS + schedule.usual_draws))
    return [work for work in works if work.utterances]


@dataclass(eq=False)
class GridJob(Job):
    """The utterances of one batch that one cell lacks.

    Attributes:
        spoiled: the items whose audio from an earlier release is not to be used, since their results were wrong.
        recent: the audio of the share in hand, which may not be in the store yet, by utterance.
        first: of its share.
    """

    store: Store
    planned: GridCell
    spoiled: set[str]
    recent: dict[str, Adversarial]
    first: bool
    utterances: Sequence[Utterance]
    works: Sequence[Work]

    @property
    def title(self) -> str:
        cell = self.planned.cell
        return " | ".join([cell.label("attack"), cell.label("defense"), cell.mode, *cell.setting])

    def run(self, examples: Examples, device: torch.device) -> Output:
        module = self.planned.subject.module
        if self.first:
            self.recent.clear()
        if self.planned.fitting and (error := self.store.get(FITS).get(self.planned.craft_key, {}).get("error")):
            return Output({self.planned.cell.table: _failed(examples, error)})
        module.install(self.planned.defended.system.added)
        module.scenario = self.planned.scenario
        found = {utterance.id: self._crafted_earlier(utterance) for utterance in self.utterances}
        ready = {name: replace(audio, waveform=audio.waveform.to(device)) for name, audio in found.items() if audio}
        output = Output({self._crafts: {}, self.planned.cell.table: {}})
        self._evaluate(examples, ready, output)
        return output

    def _evaluate(self, examples: Examples, ready: Mapping[str, Adversarial], output: Output) -> None:
        """Fill in `output`. If the batch fails, each utterance is tried alone, so that its mates keep their results."""
        cell, tables = self.planned.cell, output.tables
        sample = [utterance.id for utterance in _listened_to(cell, examples.utterances)]
        try:
            outcomes = self.planned.subject.module.evaluate(examples, ready, sample)
        except OSError:
            raise
        except Exception as failure:
            if len(examples.audio) == 1 or isinstance(failure, UserError):
                tables[cell.table] |= _failed(examples, describe_failure(self.store, cell, failure))
                return
            outcomes = []  # retried outside the handler, whose traceback holds the failed batch's memory
        if not outcomes:
            for row in range(len(examples.audio)):
                self._evaluate(examples.select([row]), ready, output)
        for row, (record, crafted) in enumerate(outcomes):
            utterance = examples.utterances[row]
            self.recent[utterance.id], artifact = crafted, self._artifact(utterance)
            if artifact and utterance.id not in ready and "error" not in crafted.facts:
                entry = {"facts": crafted.facts, "digest": audio_digest(crafted.waveform)}
                tables[self._crafts] |= artifact.write(crafted.waveform, entry)[self._crafts]
            if "error" in record:
                record["audio"] = None
            else:
                record |= self._further_facts(examples.audio.select([row]), crafted)
                record["audio"] = self._heard(utterance, crafted) or (artifact.path if artifact else None)
            tables[cell.table][item_key(utterance)] = record
            if crafted.listening:
                output.awaited.extend((crafted.listening, own) for own in (record, crafted.facts))

    def _further_facts(self, clean: Batch, crafted: Adversarial) -> Record:
        facts: Record = {}
        if self.planned.fitting:
            facts |= self.store.known(FITS)[self.planned.craft_key]["facts"]
        if self.planned.measures_masking:
            (before,) = self.planned.scenario.attack.canvas(clean).rows()
            facts |= masking_measures(before, crafted.waveform - before)
        return facts

    def _heard(self, utterance: Utterance, crafted: Adversarial) -> str | None:
        """Where only a channel acts, save what it made of the utterance, and return the path."""
        if crafted.heard is None or self.planned.line is None or not self.planned.spec.options.save_audio:
            return None
        return save_heard(self.store, self.planned.line.folder(self.planned.aim), utterance, crafted.heard)

    @property
    def _crafts(self) -> str:
        return f"crafts/{self.planned.craft_key}"

    def _artifact(self, utterance: Utterance) -> Artifact | None:
        if not self.planned.spec.options.save_audio or not self.planned.attacks:
            return None
        path, item = audio_path(f"{self.planned.cell.attack}-{self.planned.craft_key}", utterance), item_key(utterance)
        return Artifact(self.store, path, self._crafts, lambda _: item)

    def _crafted_earlier(self, utterance: Utterance) -> Adversarial | None:
        recent, item = self.recent.get(utterance.id), item_key(utterance)
        if recent or (item in self.spoiled and self.store.predates_scoring(self._crafts, item)):
            return recent
        artifact = self._artifact(utterance)
        found = artifact.find() if artifact else None
        return Adversarial(found[0], found[1]["facts"]) if found else None


def _failed(examples: Examples, error: str) -> dict[str, Record]:
    return {item_key(utterance): {"id": utterance.id, "error": error} for utterance in examples.utterances}
