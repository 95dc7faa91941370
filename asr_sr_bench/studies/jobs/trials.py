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
from asr_sr_bench.studies.jobs.failures import describe_failure
from asr_sr_bench.studies.trial_sets import TrialSet
from asr_sr_bench.system import System, in_passes
from asr_sr_bench.tasks.trials import Embeddings, TrialEnrollment

PRIORS = {"min_dcf": 0.01, "min_dcf_05": 0.05}
_FILES_A_JOB = 64


@dataclass(frozen=True, eq=False)
class Embedded:
    """A list's files as one system embeds them, with no attack: an artifact.

    Attributes:
        scenario: its seed, and the channel that the test sides cross, if any.
        folder, saved: where the channel's audio goes, and the ids for which it does.
    """

    store: Store
    key: str
    system: System
    scenario: Scenario
    utterances: Sequence[Utterance]
    folder: str = ""
    saved: Collection[str] = ()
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
            yield [EmbeddingJob(self, lacking)] if lacking else []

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


class EmbeddingJob(Job):
    title = "embedding"

    def __init__(self, embedded: Embedded, utterances: Sequence[Utterance]) -> None:
        self.embedded, self.utterances = embedded, utterances
        self.works = [Work(embedded.system, utterances, scores=1, channel=embedded.scenario.channel, crossings=1)]

    def run(self, examples: Examples, device: torch.device) -> Tables:
        embedded = self.embedded
        heard = embedded.scenario.heard(examples.audio)
        for utterance, waveform in zip(examples.utterances, heard.rows(), strict=True):
            if utterance.id in embedded.saved:
                save_heard(embedded.store, embedded.folder, utterance, waveform)
        entries = self._embed(heard)
        return {self.embedded.table: {self.embedded.item(u): entries[u.id] for u in examples.utterances}}

    def _embed(self, audio: Batch) -> dict[str, Entry]:
        system, scenario = replace(self.embedded.system, strict=True), self.embedded.scenario
        try:
            with system.judging(audio.values.device):
                heard = audio.reseeded(scenario.aim.seed, "embedding")
                (values,) = in_passes(lambda chunk, _: [system(chunk).values], heard, system.rows_per_pass(heard))
        except OSError:
            raise
        except Exception as failure:  # its batch-mates keep their embeddings
            if len(audio) == 1:
                return {audio.ids[0]: {"error": f"{type(failure).__name__}: {failure}"}}
            return {name: entry for row in audio.chunks(1) for name, entry in self._embed(row).items()}
        rows = zip(audio.ids, values.float().cpu().numpy(), strict=True)
        return {name: {"chains": len(row), "values": base64.b64encode(row.tobytes()).decode()} for name, row in rows}


@dataclass(frozen=True, eq=False)
class ScoredList:
    """The whole list under one system and channel.

    Attributes:
        key: of its figures in the store.
        path: of its score file, in the run folder.
        cells: those without an attack, whose records are read off the same scores.
    """

    key: str
    path: str
    module: SystemModule
    enrollment: TrialEnrollment
    trials: TrialSet
    clean: Embedded
    heard: Embedded
    cells: list[Cell] = field(default_factory=list)

    def share(self) -> Share:
        store = self.clean.store
        figures = store.get(LISTS).get(self.key)
        whole = figures and "list_far_n" in figures and not figures["list_errors"] and (store.out / self.path).exists()
        return [] if whole and not any(map(store.pending, self.cells)) else [ListJob(self)]


class ListJob(Job):
    title = "scoring the list"

    def __init__(self, scored: ScoredList) -> None:
        self.scored = scored

    def run(self, examples: Examples, device: torch.device) -> Tables:
        scored, store = self.scored, self.scored.clean.store
        try:
            return self._score(device)
        except UserError as failure:
            errors = {cell: {"error": describe_failure(store, cell, failure)} for cell in scored.cells}
            ids = [item.id for item in scored.enrollment.items]
            return {
                c.table: {k: {"id": i} | error for k, i in zip(c.items, ids, strict=True)}
                for c, error in errors.items()
            }

    def _score(self, device: torch.device) -> Tables:
        scored, system = self.scored, self.scored.clean.system
        trials, scores_of = scored.trials, scored.enrollment.scores
        scores = scores_of(system, trials.whole, device, scored.heard.read(device))
        self._write_scores(scored.clean.store.out / scored.path, scores)
        judged = scores_of(system, trials.judged, device, scored.heard.read(device))
        threshold = scored.module.task_for(system).facts["threshold"]
        records = self._records(judged, threshold, device) if scored.cells else []
        tables: Tables = {}
        for cell in scored.cells:
            pending = scored.clean.store.pending(cell)
            tables[cell.table] = {
                item: record for item, record in zip(cell.items, records, strict=True) if item in pending
            }
        figures = _of_curve(scores, trials) | _at_threshold(judged, trials.judged, threshold)
        figures |= {"scores": scored.path, "judged": _judged_among_whole(trials)}
        if figures["list_errors"]:
            figures["list_error"] = self._first_failure()
        return tables | {LISTS: {scored.key: figures}}

    def _first_failure(self) -> str:
        scored = self.scored
        for utterance in scored.trials.whole.utterances:
            if error := scored.clean.error(utterance) or scored.heard.error(utterance):
                return f"{utterance.id}: {error}"
        return "a score that is not finite"

    def _write_scores(self, path: Path, scores: np.ndarray) -> None:
        """Kaldi's `enroll test score`, line for line with the list, and beside it what its compute-eer reads."""
        whole, good = self.scored.trials.whole, np.isfinite(scores)
        enrollments, tests = (
            ["_".join(side.name.split()) for side in sides] for sides in (whole.enrollments, whole.tests)
        )
        columns = [column[good].tolist() for column in (whole.claims, whole.tried, whole.targets, scores)]
        write_text(path, "".join(f"{enrollments[a]} {tests[b]} {s:.9g}\n" for a, b, _, s in zip(*columns, strict=True)))
        labelled = (
            f"{s:.9g} {'target' if target else 'nontarget'}\n" for _, _, target, s in zip(*columns, strict=True)
        )
        write_text(path.with_suffix(".labelled"), "".join(labelled))

    def _records(self, heard: np.ndarray, threshold: float, device: torch.device) -> list[Record]:
        scored, trials, system = self.scored, self.scored.trials, self.scored.clean.system
        task, scenario = scored.module.task_for(system), scored.heard.scenario
        clean = heard if scored.heard is scored.clean else scored.enrollment.scores(system, trials.judged, device)
        records: list[Record] = []

        def cause(trial: int) -> str:
            sides = (
                trials.judged.enrollments[trials.judged.claims[trial]],
                trials.judged.tests[trials.judged.tried[trial]],
            )
            errors = (each.error(u) for side in sides for u in side.utterances for each in (scored.clean, scored.heard))
            return next(filter(None, errors), "its score is not finite")

        for trial, item in zip(trials.chosen, scored.enrollment.items, strict=True):
            assert item.claim is not None
            record: Record = {"id": item.id, "label": task.label(item)}
            pair = float(clean[trial]), float(heard[trial])
            if np.isnan(pair).any():
                records.append(record | {"error": cause(trial)})
                continue
            before, after = (Decision(item.claim.speaker if score > threshold else REJECT, score) for score in pair)
            (test,) = trials.judged.tests[trials.judged.tried[trial]].utterances
            record |= {
                "queries": 0,
                "audio": audio_path(scored.heard.folder, test) if test.id in scored.heard.saved else None,
            }
            records.append(
                record | task.facts | evaluation.verdict(task, record["label"], None, [before], [after], scenario)
            )
        return records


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


def _of_curve(scores: np.ndarray, trials: TrialSet) -> Row:
    good = np.isfinite(scores)
    targets, figures = trials.whole.targets[good], {"trials": int(good.sum()), "list_errors": int((~good).sum())}
    if mostly_errors(*figures.values()) or targets.all() or not targets.any():
        return figures

    def measures(curve: Curve) -> list[float]:
        return [curve.eer, *map(curve.min_dcf, PRIORS.values())]

    claimed, true = (column[good] for column in trials.whole.speakers)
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
