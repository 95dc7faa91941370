"""The jobs of a trial list: embedding each file once, and scoring the whole list from those embeddings."""

import base64
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.data.trials import Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import REJECT, Decision
from asr_sr_bench.detectors.inspection import Inspected
from asr_sr_bench.errors import NotFinite, UserError
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.metrics.scored import NON_TARGETS, SPOOFS, TARGETS, Scored
from asr_sr_bench.metrics.spoofing import Costs, Rates, rates_at_eer
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.refusals import detector_facts
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.results.list_figures import tandem_figures, verifier_figures
from asr_sr_bench.results.score_files import packed, write_scores
from asr_sr_bench.results.store import LISTS, Cell, Entry, Store, Tables
from asr_sr_bench.studies.artifacts import audio_path, save_heard
from asr_sr_bench.studies.grid.trial_sets import TrialSet
from asr_sr_bench.system import System
from asr_sr_bench.tasks.trials import Embeddings, TrialEnrollment

_FILES_A_JOB = 64


@dataclass(eq=False)
class Embedded(Job):
    """A list's files as one system embeds them, with no attack. Each job is a copy with some of the files.

    Attributes:
        scenario: its seed, and the channel that the test sides cross, if any.
        folder, saved: where the channel's audio goes, and the ids for which it does.
    """

    title = "embedding"

    store: Store
    key: str
    module: SystemModule
    system: System
    scenario: Scenario
    utterances: Sequence[Utterance]
    folder: str = ""
    saved: Collection[str] = ()
    works: Sequence[Work] = ()
    loaded: dict[str, Tensor] = field(default_factory=dict)

    @property
    def table(self) -> str:
        return f"embeddings/{self.key}"

    def item(self, utterance: Utterance) -> str:
        """An utterance's key in the table. It has the id, since random draws depend on that."""
        return f"{utterance.digest} {utterance.id}"

    def shares(self) -> Iterator[Share]:
        known = self.store.get(self.table)
        for batch in by_length(self.utterances, _FILES_A_JOB):
            lacking = [utterance for utterance in batch if "values" not in known.get(self.item(utterance), {})]
            work = Work(self.system.rehearsal, lacking, scores=1, channel=self.scenario.channel, crossings=1)
            yield [replace(self, utterances=lacking, works=[work])] if lacking else []

    def read(self, device: torch.device) -> Embeddings:
        if not self.loaded:
            entries = self.store.get(self.table)
            for utterance in self.utterances:
                entry = entries.get(self.item(utterance), {})
                if "values" in entry:
                    values = torch.frombuffer(bytearray(base64.b64decode(entry["values"])), dtype=torch.float32)
                    self.loaded[utterance.id] = values.view(entry["chains"], -1).to(device)
        return self.loaded

    def error(self, utterance: Utterance) -> str | None:
        return self.store.known(self.table).get(self.item(utterance), {}).get("error")

    def inspection(self, utterance: Utterance) -> Entry:
        """The `clearance` and the `detector_score` that it got, if a detector stands in front of the model."""
        entry = self.store.known(self.table).get(self.item(utterance), {})
        return {name: entry[name] for name in ("clearance", "detector_score") if name in entry}

    def clearances(self, trials: Trials) -> np.ndarray:
        """(trials,): how far each test side is from being refused. Enrollments are not screened."""
        tests = [self.inspection(side.utterances[0]).get("clearance", np.inf) for side in trials.tests]
        return np.array(tests)[trials.tried]

    def armed(self) -> System:
        self.module.install(self.system.added)
        return self.module.armed(self.system)

    def run(self, examples: Examples, device: torch.device) -> Tables:
        heard = self.scenario.heard(examples.audio)
        for utterance, waveform in zip(examples.utterances, heard.rows(), strict=True):
            if utterance.id in self.saved:
                save_heard(self.store, self.folder, utterance, waveform)
        entries = self._embed(heard)
        return {self.table: {self.item(u): entries[u.id] for u in examples.utterances}}

    def _embed(self, audio: Batch) -> dict[str, Entry]:
        def one_pass(chunk: Batch, _: int) -> list[Tensor]:
            output = system(chunk)
            if not isinstance(output, Inspected):
                return [output.values]
            if not output.clearances.isfinite().all():
                raise NotFinite("the detector's score is not finite")
            return [output.values, output.clearance, output.detector_scores]

        try:
            system = replace(self.armed(), strict=True)
            with system.judging(audio.values.device):
                heard = audio.reseeded(self.scenario.aim.seed, "embedding")
                values, *found = system.in_passes(one_pass, heard)
        except OSError:
            raise
        except Exception as failure:  # its batch-mates keep their embeddings
            if len(audio) == 1:
                return {audio.ids[0]: {"error": masked(f"{type(failure).__name__}: {failure}")}}
            return {name: entry for row in audio.chunks(1) for name, entry in self._embed(row).items()}
        rows = zip(audio.ids, values.float().cpu().numpy(), strict=True)
        entries = {name: {"chains": len(row), "values": base64.b64encode(row.tobytes()).decode()} for name, row in rows}
        for column, own in zip(("clearance", "detector_score"), found, strict=False):
            for name, value in zip(audio.ids, own.tolist(), strict=True):
                entries[name][column] = value
        return entries


@dataclass(eq=False)
class ScoredList(Job):
    """The whole list under one system and channel.

    Attributes:
        key: of its figures in the store.
        path: of its score file, in the run folder.
        verifier: its rates for the t-DCF, if they are not to be those at its own EER.
        cells: those without an attack, whose records are read off the same scores.
    """

    title = "scoring the list"

    store: Store
    key: str
    path: str
    module: SystemModule
    enrollment: TrialEnrollment
    trials: TrialSet
    clean: Embedded
    heard: Embedded
    costs: Costs
    verifier: Rates | None
    cells: list[Cell] = field(default_factory=list)

    def share(self) -> Share:
        figures = self.store.get(LISTS).get(self.key, {})
        is_whole = "list_frr_n" in figures and not figures["list_errors"] and (self.store.out / self.path).exists()
        return [] if is_whole and not any(map(self.store.pending, self.cells)) else [self]

    def run(self, examples: Examples, device: torch.device) -> Tables:
        try:
            return self._score(device)
        except UserError as failure:
            records = [{"id": item.id, "error": masked(str(failure))} for item in self.enrollment.items]
            return {cell.table: dict(zip(cell.items, records, strict=True)) for cell in self.cells}

    def _score(self, device: torch.device) -> Tables:
        trials, system = self.trials, self.clean.system
        scores = self.enrollment.scores(system, trials.whole, device, self.heard.read(device))
        whole = _scored(trials.whole, self._unless_refused(trials.whole, scores))
        write_scores(self.store.out / self.path, _names(trials.whole), whole)
        judged = self.enrollment.scores(system, trials.judged, device, self.heard.read(device))
        threshold = self.module.task_for(system).facts["threshold"]
        records = self._records(judged, threshold, device) if self.cells else []
        tables: Tables = {}
        for cell in self.cells:
            pending = self.store.pending(cell)
            tables[cell.table] = {item: own for item, own in zip(cell.items, records, strict=True) if item in pending}
        at_threshold = _scored(trials.judged, self._unless_refused(trials.judged, judged))
        figures = verifier_figures(whole, at_threshold, threshold, self.costs)
        figures |= {"scores": self.path, "judged": packed(_judged_among_whole(trials))}
        if system.guards and "spoofing" in figures:
            figures["spoofing"] |= self._of_tandem(replace(whole, scores=scores))
        if figures["list_errors"]:
            causes = (f"{u.id}: {error}" for u in trials.whole.utterances if (error := self._error(u)))
            figures["list_error"] = next(causes, "a score that is not finite")
        return tables | {LISTS: {self.key: figures}}

    def _unless_refused(self, trials: Trials, scores: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(scores) & (self.heard.clearances(trials) <= 0), -np.inf, scores)

    def _of_tandem(self, verifier: Scored) -> Row:
        answered = np.isfinite(verifier.scores)
        detector = replace(verifier, scores=self.heard.clearances(self.trials.whole)).select(answered)
        if not detector.has(TARGETS, NON_TARGETS, SPOOFS):
            return {}
        return tandem_figures(detector, self.verifier or rates_at_eer(verifier.select(answered)), self.costs)

    def _error(self, utterance: Utterance) -> str | None:
        return self.clean.error(utterance) or self.heard.error(utterance)

    def _records(self, heard: np.ndarray, threshold: float, device: torch.device) -> list[Record]:
        judged, system = self.trials.judged, self.clean.system
        task, scenario = self.module.task_for(system), self.heard.scenario
        clean = heard if self.heard is self.clean else self.enrollment.scores(system, judged, device)
        armed, records = self.clean.armed(), list[Record]()
        for trial, item in zip(self.trials.chosen, self.enrollment.items, strict=True):
            assert item.claim is not None
            label, pair = task.label(item), (float(clean[trial]), float(heard[trial]))
            (test,) = judged.tests[judged.tried[trial]].utterances
            if np.isnan(pair).any():
                causes = filter(None, map(self._error, [*judged.enrollments[judged.claims[trial]].utterances, test]))
                records.append({"id": item.id, "label": label, "error": next(causes, "its score is not finite")})
                continue
            sides = zip(pair, (self.clean.inspection(test), self.heard.inspection(test)), strict=True)
            before, after = (_decision(item.claim.speaker, score, threshold, found) for score, found in sides)
            audio = audio_path(self.heard.folder, test) if test.id in self.heard.saved else None
            record: Record = {"id": item.id, "label": label, "queries": 0, "audio": audio}
            record |= detector_facts(armed, [before], [after])
            records.append(record | task.facts | evaluation.verdict(task, label, None, [before], [after], scenario))
        return records


def _decision(claimed: str, score: float, threshold: float, inspection: Entry) -> Decision:
    refused = inspection.get("clearance", np.inf) <= 0
    answer = claimed if score > threshold and not refused else REJECT
    return Decision(answer, score, refused, detector_score=inspection.get("detector_score"))


def _scored(trials: Trials, scores: np.ndarray) -> Scored:
    return Scored.of(scores, trials.targets, trials.attacks, trials.speakers)


def _names(trials: Trials) -> list[tuple[str, str]]:
    sides = zip(trials.claims.tolist(), trials.tried.tolist(), strict=True)
    return [(trials.enrollments[claim].name, trials.tests[test].name) for claim, test in sides]


def _judged_among_whole(trials: TrialSet) -> np.ndarray:
    """Whether each trial of the list is judged at the threshold."""
    if trials.judged is trials.whole:
        return np.ones(len(trials.whole), bool)
    judged = set(_names(trials.judged))
    return np.array([name in judged for name in _names(trials.whole)])
