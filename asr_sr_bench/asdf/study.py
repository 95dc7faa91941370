"""A finished or running ASDF test, and its records as cells of the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from asr_sr_bench.asdf.cases import CORPUS, Case, Text, Verdict
from asr_sr_bench.asdf.schedule import Iteration, Schedule
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.records import Record
from asr_sr_bench.results.cell import Traits
from asr_sr_bench.results.store import Cell, Store

_NOTE = "success is a failed case; n and success_rate leave out indeterminable cases"


@dataclass(frozen=True)
class Study:
    """What is tested and how, with the verdicts so far.

    Attributes:
        recognisers: the parameters of each, by a name that can be a folder's.
        params: the options that bear on every cell.
        set_aside: the corpus texts that are not tested, each with the reason.
        iterations: those that are done so far.
    """

    voice: str
    recognisers: Mapping[str, Mapping[str, Any]]
    transformations: Sequence[str] = ()
    schedule: Schedule = field(default_factory=Schedule)
    estimator: str | None = None
    target: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    set_aside: Mapping[Text, str] = field(default_factory=dict)
    iterations: list[Iteration] = field(default_factory=list)

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for iteration in self.iterations for verdict in iteration.verdicts]


def store_cells(study: Study, store: Store) -> list[Cell]:
    """One cell for each recogniser and round or transformation, stored and made the latest grid.

    A case depends on what the other recognisers said, and changes when an error of theirs is mended. So each record's
    key is a digest of the record itself.
    """
    cells, verdicts = [], study.verdicts
    for name, params in study.recognisers.items():
        for transformation in (CORPUS, *study.transformations):
            own = [verdict for verdict in verdicts if verdict.text.transformation == transformation]
            entries = [(_record(verdict, name), verdict.transcribed.audio) for verdict in own]
            if transformation == CORPUS:
                entries += [({**_about(text), "set_aside": reason}, None) for text, reason in study.set_aside.items()]
            records = {digest(record): record for record, _ in entries}
            sources = {digest(record): str(store.out.resolve() / audio) if audio else "" for record, audio in entries}
            attack = "asdf" if transformation == CORPUS else f"asdf_{transformation}"
            key, traits = digest("asdf", name, transformation), Traits(note=_NOTE, transformation=transformation)
            cell = Cell(
                name, "asr", attack, "none", "non_adaptive", {**params, **study.params}, key, sources, (), traits
            )
            stored = store.get(cell.table)
            store.put(cell.table, {item: record for item, record in records.items() if item not in stored})
            cells.append(cell)
    store.write_grid(cells)
    return cells


def _about(text: Text) -> Record:
    return {
        "id": text.id,
        "label": text.text,
        "transformation": text.transformation,
        "original_text": text.original,
        "original_terms": " ".join(text.original_terms) or None,
    }


def _record(verdict: Verdict, recogniser: str) -> Record:
    answer, case = verdict.transcribed.answers[recogniser], verdict.cases.get(recogniser)
    if answer.error is not None:
        return {**_about(verdict.text), "case": "error", "error": answer.error}
    return {
        **_about(verdict.text),
        "prediction": answer.transcript,
        "case": "untested" if case is None else case.name.lower(),
        "success": float(case is Case.FAILED) if verdict.determinable else None,
        "terms": " ".join(verdict.missed.get(recogniser, ())) or None,
        "audio": verdict.transcribed.audio if case is Case.FAILED else None,
    }
