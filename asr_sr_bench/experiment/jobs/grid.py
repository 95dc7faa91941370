"""A grid's job: one cell's attack and verdict on one fixed batch of utterances."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.evaluation import Adversarial, Examples, Scenario
from asr_sr_bench.experiment.artifacts import Artifact
from asr_sr_bench.experiment.jobs.failures import describe_failure
from asr_sr_bench.experiment.test_sets import item_key
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.store import Cell, Entry, Store, Tables


@dataclass(frozen=True)
class GridCell:
    """Attributes:
    craft_key: the same for all the cells that judge the same adversarial audio.
    """

    cell: Cell
    craft_key: str
    defenses: InstallDefenses
    scenario: Scenario


@dataclass(frozen=True)
class Grid:
    """What the jobs of one model share.

    Attributes:
        recent: the audio of the last job, by craft key and utterance.
    """

    module: SystemModule
    store: Store
    save_audio: bool
    recent: dict[tuple[str, str], Adversarial] = field(default_factory=dict)

    def shares(self, cells: Sequence[GridCell], batches: Sequence[Sequence[Utterance]]) -> Iterator[Share]:
        """For each attack's audio and each batch, what the store still lacks."""
        keys = {utterance.id: item_key(utterance) for batch in batches for utterance in batch}
        for sharing in group(cells, lambda planned: planned.craft_key).values():
            distinct = [same[0] for same in group(sharing, lambda planned: planned.cell.key).values()]
            pending, spoiled = self._pending([planned.cell for planned in distinct])
            for batch in batches:
                lacking = [[utterance for utterance in batch if keys[utterance.id] in items] for items in pending]
                pairs = zip(distinct, lacking, strict=True)
                yield [GridJob(self, planned, utterances, spoiled) for planned, utterances in pairs if utterances]

    def _pending(self, cells: Sequence[Cell]) -> tuple[list[set[str]], set[str]]:
        """Each cell's items to do, and those with wrong results. All of them judge a clip that is crafted again."""
        pending = [self.store.pending(cell) for cell in cells]
        spoiled = {item for cell in cells for item in self.store.outdated(cell)}
        again = {item for cell in cells if cell.traits.direct for item in self.store.outdated(cell)}
        again |= {item for cell in cells if self.save_audio for item in self.store.lost_audio(cell)}
        return [own | again for own in pending], spoiled


class GridJob(Job):
    def __init__(self, grid: Grid, planned: GridCell, utterances: Sequence[Utterance], spoiled: set[str]) -> None:
        """`spoiled` are the items whose audio in store format 1 is not to be used, since their results were wrong."""
        self.grid, self.planned, self.utterances, self.spoiled = grid, planned, utterances, spoiled

    @property
    def title(self) -> str:
        cell = self.planned.cell
        return f"{cell.label('attack')} | {cell.label('defense')} | {cell.mode}"

    def run(self, examples: Examples, device: torch.device) -> Tables:
        self.planned.defenses.install(self.grid.module)
        found = {utterance.id: self._crafted_earlier(utterance) for utterance in self.utterances}
        ready = {name: replace(audio, waveform=audio.waveform.to(device)) for name, audio in found.items() if audio}
        self.grid.recent.clear()
        tables: Tables = {self._crafts: {}, self.planned.cell.table: {}}
        self._evaluate(examples, ready, tables)
        return tables

    def _evaluate(self, examples: Examples, ready: Mapping[str, Adversarial], tables: Tables) -> None:
        """Fill in `tables`. If the batch fails, each utterance is tried alone, so that its mates keep their results."""
        module, cell = self.grid.module, self.planned.cell
        try:
            outcome = module.evaluate(module.system, self.planned.scenario, examples, ready)
        except OSError:
            raise
        except Exception as failure:
            if len(examples.audio) == 1 or isinstance(failure, UserError):
                error = describe_failure(self.grid.store, cell, failure)
                tables[cell.table] |= {item_key(u): {"id": u.id, "error": error} for u in examples.utterances}
                return
            outcome = None  # retried outside the handler, whose traceback holds the failed batch's memory
        if outcome is None:
            for row in range(len(examples.audio)):
                self._evaluate(examples.select([row]), ready, tables)
            return
        for utterance, record in zip(examples.utterances, outcome.records, strict=True):
            crafted, artifact = outcome.crafted[utterance.id], self._artifact(utterance)
            self.grid.recent[self.planned.craft_key, utterance.id] = crafted
            if artifact and utterance.id not in ready and "error" not in crafted.facts:
                entry: Entry = {"facts": crafted.facts, "digest": audio_digest(crafted.waveform)}
                tables[self._crafts] |= artifact.write(crafted.waveform, entry)[self._crafts]
            path = artifact.path if artifact and "error" not in record else None
            tables[cell.table][item_key(utterance)] = {**record, "audio": path}

    @property
    def _crafts(self) -> str:
        return f"crafts/{self.planned.craft_key}"

    def _artifact(self, utterance: Utterance) -> Artifact | None:
        if not self.grid.save_audio or isinstance(self.planned.scenario.attack, NoAttack):
            return None
        folder, item = f"{_file_name(self.planned.cell.attack)}-{self.planned.craft_key}", item_key(utterance)
        path = f"audio/{folder}/{_file_name(utterance.id)}-{item[:8]}.wav"
        return Artifact(self.grid.store, path, self._crafts, lambda _: item)

    def _crafted_earlier(self, utterance: Utterance) -> Adversarial | None:
        recent, item = self.grid.recent.get((self.planned.craft_key, utterance.id)), item_key(utterance)
        if recent or (item in self.spoiled and self.grid.store.in_format_1(self._crafts, item)):
            return recent
        artifact = self._artifact(utterance)
        found = artifact.find() if artifact else None
        return Adversarial(found[0], found[1]["facts"]) if found else None


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).encode()[-120:].decode(errors="ignore")
