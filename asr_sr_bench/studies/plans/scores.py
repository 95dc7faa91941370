"""A run on scores that were made elsewhere: no audio and no model, but the same figures, report and gate."""

from collections.abc import Sequence

import numpy as np

from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.data.labels import BONAFIDE
from asr_sr_bench.data.trials import sample_trials
from asr_sr_bench.decision import REJECT, Decision
from asr_sr_bench.measures.labels import spoof_label
from asr_sr_bench.metrics.scored import TARGETS
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.results.baseline import THRESHOLD
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.score_files import packed, write_scores
from asr_sr_bench.results.store import LISTS, Store
from asr_sr_bench.session.session import is_rank_zero
from asr_sr_bench.studies.grid.spoofs import Spoofing
from asr_sr_bench.studies.grid.trial_sets import LABELS, MOST_RECORDS
from asr_sr_bench.studies.runner import Plan, Runner
from asr_sr_bench.studies.scores.systems import ScoredSystem, ScoresSpec

_RECORDS_FOR_GROUPS = 20_000


class ScoresPlan(Plan):
    """One cell for each system of the file. Its figures are of all the rows, and a sample of those gets records."""

    def __init__(self, spec: ScoresSpec, store: Store) -> None:
        super().__init__(store)
        options = self._options = spec.options
        self._systems, self._measures, self._notes = spec.systems, spec.measures, spec.notes
        limit = options.limit or (_RECORDS_FOR_GROUPS if options.group_by else MOST_RECORDS)
        self._samples = [self._sample(system, limit) for system in self._systems]
        self.cells = list(map(self._cell, self._systems, self._samples))

    def outline(self, dry_run: bool) -> list[str]:
        return [*self._notes, *super().outline(dry_run)]

    def run(self, runner: Runner) -> None:
        if not is_rank_zero():
            return
        for system, cell, rows in zip(self._systems, self.cells, self._samples, strict=True):
            key = str(cell.traits.clean_list)
            path = f"scores/{system.name}-{key}.txt"
            if key not in self.store.get(LISTS) or not (self.store.out / path).exists():
                write_scores(self.store.out / path, system.rows.names, system.scored)
                self.store.put(LISTS, {key: system.figures() | {"scores": path, "judged": packed(system.judged)}})
            pending = self.store.pending(cell)
            lacking = ((item, row) for item, row in zip(cell.items, rows, strict=True) if item in pending)
            self.store.put(cell.table, {item: self._record(system, row) for item, row in lacking})

    def _sample(self, system: ScoredSystem, limit: int) -> list[int]:
        scored, options = system.scored, self._options
        columns = scored.among(TARGETS), system.rows.attacks, scored.true
        labels = LABELS[options.enrollment.sources]
        return sample_trials(np.flatnonzero(system.judged), *columns, limit, labels, options.data.seed)

    def _cell(self, system: ScoredSystem, rows: Sequence[int]) -> Cell:
        options, declared = self._options, system.task.declared
        params: Row = {"seed": options.seeds[0], "targeted": False}
        if system.scored.kinds:
            params |= Spoofing().terms(options)
        key = digest(system.identity, params)
        given = options.enrollment.threshold if system.is_verifier else options.spoofing.cm_threshold
        terms = {THRESHOLD: given, "enrollment.far": options.enrollment.far, "data.seed": options.data.seed}
        about = {digest(system.rows.id(row), _label(system, row)): system.rows.about(row) for row in rows}
        return Cell(
            system.name,
            declared.name,
            "none",
            "none",
            "non_adaptive",
            params,
            digest(key, [[measure.name, measure.fingerprint] for measure in self._measures]),
            dict.fromkeys(about, ""),
            traits=Traits(direct=True, note=system.note, clean_list=key, heard_list=key, terms=terms),
            about=about,
            described=declared.showing(*self._measures),
        )

    def _record(self, system: ScoredSystem, row: int) -> Record:
        score, label = float(system.scored.scores[row]), _label(system, row)
        answer = _accepted_as(system, row) if score > system.threshold else system.task.abstention
        decision = Decision(answer, score if np.isfinite(score) else None)
        verdict = evaluation.verdict(
            system.task, label, None, [decision], [decision], Scenario(measures=self._measures)
        )
        record: Record = {"id": system.rows.id(row), "label": label, "queries": 0, "audio": None}
        return record | system.task.facts | verdict


def _accepted_as(system: ScoredSystem, row: int) -> str:
    if not system.is_verifier:
        return BONAFIDE
    return "the claimed speaker" if system.rows.speakers is None else system.rows.speakers[row]


def _label(system: ScoredSystem, row: int) -> str:
    if kind := system.rows.attacks[row]:
        return spoof_label(kind)
    return _accepted_as(system, row) if system.scored.classes[row] == TARGETS.start else REJECT
