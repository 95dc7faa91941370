"""A grid's job: one cell's attack and verdict on one fixed batch of utterances."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.batch import Batch
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.loading import audio_digest, load_batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.jobs import Job, Output, Share
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.lightning_modules.work import Work, searching
from asr_sr_bench.metrics.masking import masking_measures
from asr_sr_bench.pipeline.crafting import Adversarial
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.pipeline.voting import CHOOSING_DRAWS
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.store import Cell, Entry, Store
from asr_sr_bench.studies.artifacts import Artifact, audio_path, save_heard
from asr_sr_bench.studies.jobs.failures import describe_failure
from asr_sr_bench.studies.jobs.fitting import Fit
from asr_sr_bench.studies.test_sets import item_key
from asr_sr_bench.system import System


@dataclass(frozen=True)
class GridCell:
    """A cell, with what its jobs need.

    Attributes:
        craft_key: the same for all the cells that judge the same adversarial audio.
        heard_key: where only a channel acts, the same for all the cells that hear the same audio.
        fit: the waveform that its attack has to find first, if it is of that kind.
        masking: whether the noise is measured against the masking threshold.
    """

    cell: Cell
    craft_key: str
    defenses: InstallDefenses
    scenario: Scenario
    heard_key: str = ""
    fit: Fit | None = None
    masking: bool = False


@dataclass(frozen=True)
class Grid:
    """What the jobs of one model share.

    Attributes:
        shared: the craft keys of audio that an earlier model's jobs will have saved.
        recent: the audio of the share in hand, which may not be in the store yet, by craft key and utterance.
    """

    module: SystemModule
    store: Store
    save_audio: bool
    shared: frozenset[str] = frozenset()
    recent: dict[tuple[str, str], Adversarial] = field(default_factory=dict)

    def shares(self, cells: Sequence[GridCell], batches: Sequence[Sequence[Utterance]]) -> Iterator[Share]:
        """For each attack's audio and each batch, what the store still lacks.

        Attacks with EOT come last: the quick results are then seen early, and their PESQ overlaps the slow attacks.
        """
        keys = {utterance.id: item_key(utterance) for batch in batches for utterance in batch}
        judged: set[tuple[object, str]] = set()
        proved: set[tuple[object, str, int]] = set()
        by_audio = group(cells, lambda planned: planned.craft_key)
        for craft_key, sharing in sorted(by_audio.items(), key=lambda item: self._needs_eot(item[1][0])):
            distinct = [same[0] for same in group(sharing, lambda planned: planned.cell.key).values()]
            pending, spoiled = self._pending([planned.cell for planned in distinct])
            crafted = set(self.store.get(f"crafts/{craft_key}")) if self.save_audio else set()
            crafted |= set(keys.values()) if self.save_audio and craft_key in self.shared else set()
            for batch in batches:
                share: list[Job] = []
                for planned, items in zip(distinct, pending, strict=True):
                    lacking = [utterance for utterance in batch if keys[utterance.id] in items]
                    unjudged = [u for u in lacking if (planned.defenses, u.id) not in judged]
                    works = self._works(planned, lacking, unjudged, [u for u in lacking if keys[u.id] not in crafted])
                    works += self._proving(planned, lacking, proved)
                    judged.update((planned.defenses, utterance.id) for utterance in lacking)
                    crafted.update(keys[utterance.id] for utterance in lacking)
                    share += [GridJob(self, planned, lacking, spoiled, works, first=not share)] if lacking else []
                yield share

    def _system(self, planned: GridCell) -> System:
        return replace(self.module.system, added=planned.defenses.chains)

    def _needs_eot(self, planned: GridCell) -> bool:
        return planned.scenario.attacked(self._system(planned)).randomized

    def _works(
        self,
        planned: GridCell,
        utterances: Sequence[Utterance],
        unjudged: Sequence[Utterance],
        uncrafted: Sequence[Utterance],
    ) -> list[Work]:
        scenario, attack = planned.scenario, planned.scenario.attack
        system = self._system(planned)
        draws, attacks = scenario.draws if system.randomized else 1, not isinstance(attack, NoAttack)
        draws = system.smoother.votes if system.smoother else draws
        crossings = scenario.channel_draws * (2 if scenario.attacked(system).channel else 1) if scenario.channel else 0
        works = [
            Work(system, unjudged, decisions=draws, repeats=2 / max(len(unjudged), 1)),
            Work(system, utterances, draws * (crossings or attacks), channel=scenario.channel, crossings=crossings),
        ]
        for own in [] if scenario.exposes else [other.system for other in scenario.crafted_on] or [system]:
            work = searching(scenario, own, uncrafted, attack.looks)
            works.append(replace(work, repeats=2 if attacks else 1, listened=attacks))
        return [work for work in works if work.utterances]

    def _proving(
        self, planned: GridCell, utterances: Sequence[Utterance], proved: set[tuple[object, str, int]]
    ) -> list[Work]:
        """The draws of each certificate that is not in `proved`, which gains it."""
        system, terms = self._system(planned), planned.scenario.certifying
        if terms is None or system.smoother is None:
            return []
        works = []
        for utterance in utterances:
            needed = terms.needed_radius(load_batch([utterance]), planned.scenario.attack.budget)
            draws = terms.draws_for(needed, system.smoother.sigma)
            if (planned.defenses, utterance.id, draws) not in proved:
                proved.add((planned.defenses, utterance.id, draws))
                works.append(Work(system, [utterance], decisions=CHOOSING_DRAWS + draws))
        return works

    def _pending(self, cells: Sequence[Cell]) -> tuple[list[set[str]], set[str]]:
        """Each cell's items to do, and those with wrong results. All of them judge a clip that is crafted again."""
        pending = [self.store.pending(cell) for cell in cells]
        spoiled = {item for cell in cells for item in self.store.outdated(cell)}
        again = {item for cell in cells if cell.traits.direct for item in self.store.outdated(cell)}
        again |= {item for cell in cells if self.save_audio for item in self.store.lost_audio(cell)}
        return [own | (again & cell.items.keys()) for own, cell in zip(pending, cells, strict=True)], spoiled


class GridJob(Job):
    def __init__(
        self,
        grid: Grid,
        planned: GridCell,
        utterances: Sequence[Utterance],
        spoiled: set[str],
        works: Sequence[Work],
        first: bool,
    ) -> None:
        """Args:
        spoiled: the items whose audio from an earlier release is not to be used, since their results were wrong.
        first: of its share.
        """
        self.grid, self.planned, self.utterances, self.spoiled = grid, planned, utterances, spoiled
        self.works, self.first = works, first

    @property
    def title(self) -> str:
        cell = self.planned.cell
        return " | ".join([cell.label("attack"), cell.label("defense"), cell.mode, *cell.setting])

    def run(self, examples: Examples, device: torch.device) -> Output:
        if self.first:
            self.grid.recent.clear()
        self.planned.defenses.install(self.grid.module)
        fit, cell = self.planned.fit, self.planned.cell
        if fit and (error := fit.error()):
            return Output({cell.table: {item_key(u): {"id": u.id, "error": error} for u in self.utterances}})
        found = {utterance.id: self._crafted_earlier(utterance) for utterance in self.utterances}
        ready = {name: replace(audio, waveform=audio.waveform.to(device)) for name, audio in found.items() if audio}
        output = Output({self._crafts: {}, self.planned.cell.table: {}})
        self._evaluate(examples, ready, output)
        return output

    def _evaluate(self, examples: Examples, ready: Mapping[str, Adversarial], output: Output) -> None:
        """Fill in `output`. If the batch fails, each utterance is tried alone, so that its mates keep their results."""
        module, cell, tables = self.grid.module, self.planned.cell, output.tables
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
                self._evaluate(examples.select([row]), ready, output)
            return
        for utterance, record in zip(examples.utterances, outcome.records, strict=True):
            crafted, artifact = outcome.crafted[utterance.id], self._artifact(utterance)
            self.grid.recent[self.planned.craft_key, utterance.id] = crafted
            if artifact and utterance.id not in ready and "error" not in crafted.facts:
                entry: Entry = {"facts": crafted.facts, "digest": audio_digest(crafted.waveform)}
                tables[self._crafts] |= artifact.write(crafted.waveform, entry)[self._crafts]
            path = artifact.path if artifact and "error" not in record else None
            if crafted.heard is not None and self.grid.save_audio and "error" not in record:
                path = save_heard(self.grid.store, f"{cell.channel}-{self.planned.heard_key}", utterance, crafted.heard)
            if "error" not in record:
                record |= self._further_facts(examples.audio.select([examples.utterances.index(utterance)]), crafted)
            tables[cell.table][item_key(utterance)] = stored = {**record, "audio": path}
            if crafted.listening:
                output.awaited.extend((crafted.listening, own) for own in (stored, crafted.facts))

    def _further_facts(self, clean: Batch, crafted: Adversarial) -> Record:
        facts = self.planned.fit.facts() if self.planned.fit else {}
        if self.planned.masking:
            (before,) = self.planned.scenario.attack.canvas(clean).rows()
            facts |= masking_measures(before, crafted.waveform - before)
        return facts

    @property
    def _crafts(self) -> str:
        return f"crafts/{self.planned.craft_key}"

    def _artifact(self, utterance: Utterance) -> Artifact | None:
        if not self.grid.save_audio or isinstance(self.planned.scenario.attack, NoAttack):
            return None
        path, item = audio_path(f"{self.planned.cell.attack}-{self.planned.craft_key}", utterance), item_key(utterance)
        return Artifact(self.grid.store, path, self._crafts, lambda _: item)

    def _crafted_earlier(self, utterance: Utterance) -> Adversarial | None:
        recent, item = self.grid.recent.get((self.planned.craft_key, utterance.id)), item_key(utterance)
        if recent or (item in self.spoiled and self.grid.store.predates_scoring(self._crafts, item)):
            return recent
        artifact = self._artifact(utterance)
        found = artifact.find() if artifact else None
        return Adversarial(found[0], found[1]["facts"]) if found else None
