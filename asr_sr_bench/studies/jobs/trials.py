"""The jobs of a trial list: embedding each file once, and scoring the whole list from those embeddings."""

import base64
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.data.trials import Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import REJECT, Decision
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.jobs import Job, Share
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.lightning_modules.work import Work
from asr_sr_bench.metrics.detection import Curve, detection_cost, resampled_curves
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.metrics.statistics import over_speakers, percentiles, speaker_interval
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.results.store import LISTS, Cell, Entry, Store, Tables
from asr_sr_bench.studies.artifacts import audio_path, save_heard
from asr_sr_bench.studies.grid.trial_sets import TrialSet
from asr_sr_bench.system import System
from asr_sr_bench.tasks.trials import Embeddings, TrialEnrollment

PRIORS = {"min_dcf": 0.01, "min_dcf_05": 0.05}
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
        """Random draws go by the id."""
        return f"{utterance.digest} {utterance.id}"

    def shares(self) -> Iterator[Share]:
        known = self.store.get(self.table)
        for batch in by_length(self.utterances, _FILES_A_JOB):
            lacking = [utterance for utterance in batch if "values" not in known.get(self.item(utterance), {})]
            work = Work(self.system, lacking, scores=1, channel=self.scenario.channel, crossings=1)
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

    def run(self, examples: Examples, device: torch.device) -> Tables:
        heard = self.scenario.heard(examples.audio)
        for utterance, waveform in zip(examples.utterances, heard.rows(), strict=True):
            if utterance.id in self.saved:
                save_heard(self.store, self.folder, utterance, waveform)
        entries = self._embed(heard)
        return {self.table: {self.item(u): entries[u.id] for u in examples.utterances}}

    def _embed(self, audio: Batch) -> dict[str, Entry]:
        system = replace(self.system, strict=True)
        try:
            with system.judging(audio.values.device):
                heard = audio.reseeded(self.scenario.aim.seed, "embedding")
                (values,) = system.in_passes(lambda chunk, _: [system(chunk).values], heard)
        except OSError:
            raise
        except Exception as failure:  # its batch-mates keep their embeddings
            if len(audio) == 1:
                return {audio.ids[0]: {"error": f"{type(failure).__name__}: {failure}"}}
            return {name: entry for row in audio.chunks(1) for name, entry in self._embed(row).items()}
        rows = zip(audio.ids, values.float().cpu().numpy(), strict=True)
        return {name: {"chains": len(row), "values": base64.b64encode(row.tobytes()).decode()} for name, row in rows}


@dataclass(eq=False)
class ScoredList(Job):
    """The whole list under one system and channel.

    Attributes:
        key: of its figures in the store.
        path: of its score file, in the run folder.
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
    cells: list[Cell] = field(default_factory=list)

    def share(self) -> Share:
        figures = self.store.get(LISTS).get(self.key, {})
        is_whole = "list_far_n" in figures and not figures["list_errors"] and (self.store.out / self.path).exists()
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
        _write_scores(self.store.out / self.path, trials.whole, scores)
        judged = self.enrollment.scores(system, trials.judged, device, self.heard.read(device))
        threshold = self.module.task_for(system).facts["threshold"]
        records = self._records(judged, threshold, device) if self.cells else []
        tables: Tables = {}
        for cell in self.cells:
            pending = self.store.pending(cell)
            tables[cell.table] = {item: own for item, own in zip(cell.items, records, strict=True) if item in pending}
        figures = _of_curve(scores, trials.whole) | _at_threshold(judged, trials.judged, threshold)
        figures |= {"scores": self.path, "judged": _judged_among_whole(trials)}
        if figures["list_errors"]:
            causes = (f"{u.id}: {error}" for u in trials.whole.utterances if (error := self._error(u)))
            figures["list_error"] = next(causes, "a score that is not finite")
        return tables | {LISTS: {self.key: figures}}

    def _error(self, utterance: Utterance) -> str | None:
        return self.clean.error(utterance) or self.heard.error(utterance)

    def _records(self, heard: np.ndarray, threshold: float, device: torch.device) -> list[Record]:
        judged, system = self.trials.judged, self.clean.system
        task, scenario = self.module.task_for(system), self.heard.scenario
        clean = heard if self.heard is self.clean else self.enrollment.scores(system, judged, device)
        records: list[Record] = []
        for trial, item in zip(self.trials.chosen, self.enrollment.items, strict=True):
            assert item.claim is not None
            label, pair = task.label(item), (float(clean[trial]), float(heard[trial]))
            (test,) = judged.tests[judged.tried[trial]].utterances
            if np.isnan(pair).any():
                causes = filter(None, map(self._error, [*judged.enrollments[judged.claims[trial]].utterances, test]))
                records.append({"id": item.id, "label": label, "error": next(causes, "its score is not finite")})
                continue
            before, after = (Decision(item.claim.speaker if score > threshold else REJECT, score) for score in pair)
            audio = audio_path(self.heard.folder, test) if test.id in self.heard.saved else None
            record: Record = {"id": item.id, "label": label, "queries": 0, "audio": audio}
            records.append(record | task.facts | evaluation.verdict(task, label, None, [before], [after], scenario))
        return records


def _write_scores(path: Path, trials: Trials, scores: np.ndarray) -> None:
    """Kaldi's `enroll test score`, line for line with the list, and beside it what its compute-eer reads."""
    enrollments = ["_".join(side.name.split()) for side in trials.enrollments]
    tests = ["_".join(side.name.split()) for side in trials.tests]
    good = np.isfinite(scores)
    columns = [column[good].tolist() for column in (trials.claims, trials.tried, trials.targets, scores)]
    write_text(path, "".join(f"{enrollments[a]} {tests[b]} {s:.9g}\n" for a, b, _, s in zip(*columns, strict=True)))
    labelled = (f"{s:.9g} {'target' if target else 'nontarget'}\n" for _, _, target, s in zip(*columns, strict=True))
    write_text(path.with_suffix(".labelled"), "".join(labelled))


def _judged_among_whole(trials: TrialSet) -> str:
    """One bit for each trial of the list, in Base64: whether it is judged at the threshold."""

    def names(own: Trials) -> list[tuple[str, str]]:
        return [(own.enrollments[a].name, own.tests[b].name) for a, b in zip(own.claims, own.tried, strict=True)]

    if trials.judged is trials.whole:
        bits = [True] * len(trials.whole)
    else:
        judged = set(names(trials.judged))
        bits = [name in judged for name in names(trials.whole)]
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def _of_curve(scores: np.ndarray, trials: Trials) -> Row:
    good = np.isfinite(scores)
    targets, figures = trials.targets[good], {"trials": int(good.sum()), "list_errors": int((~good).sum())}
    if mostly_errors(*figures.values()) or targets.all() or not targets.any():
        return figures

    def measures(curve: Curve) -> list[float]:
        return [curve.eer, *map(curve.min_dcf, PRIORS.values())]

    claimed, true = (column[good] for column in trials.speakers)
    curve = Curve.of(scores[good], targets)
    resampled = np.array([measures(each) for each in resampled_curves(scores[good], targets, claimed, true)])
    eers, *costs = resampled.T
    row: Row = {**figures, "det": curve.det(), "eer": curve.eer}
    row["eer_low"], row["eer_high"] = over_speakers(curve.eer, eers, len(targets), len(np.unique(true)))
    for (name, prior), column in zip(PRIORS.items(), costs, strict=True):
        row[name] = curve.min_dcf(prior)
        row[f"{name}_low"], row[f"{name}_high"] = percentiles(column)
    return row


def _at_threshold(scores: np.ndarray, judged: Trials, threshold: float) -> Row:
    """FAR and FRR over all the judged trials, each with its interval and its number of trials."""
    scored, wrong = np.isfinite(scores), (scores > threshold) != judged.targets
    kinds = {"list_far": scored & ~judged.targets, "list_frr": scored & judged.targets}
    if not all(own.any() for own in kinds.values()):
        return {}
    row: Row = {}
    for name, own in kinds.items():
        low, high = speaker_interval(wrong[own], *(column[own] for column in judged.speakers))
        row |= {name: float(wrong[own].mean()), f"{name}_low": low, f"{name}_high": high, f"{name}_n": int(own.sum())}
    return row | {"actual_dcf": float(detection_cost(row["list_far"], row["list_frr"], PRIORS["min_dcf"]))}
