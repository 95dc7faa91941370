"""Key terms are counted as transcripts are read from the store, so another list needs no model."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from asr_sr_bench.common.records import Record, Row, as_record
from asr_sr_bench.errors import require
from asr_sr_bench.measures import WER
from asr_sr_bench.measures.key_terms import FALSE_KEY_TERMS, KEY_TERMS
from asr_sr_bench.metrics.key_terms import hear_terms
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.tasks.decisions import Decisions, pooled


def with_key_terms(cells: Sequence[Cell], terms: Sequence[str]) -> list[Cell]:
    """The cells, with these terms in those that score transcripts of a corpus. Without any, they stay as they are."""
    if not terms:
        return list(cells)
    shared = tuple(terms)
    return [_with(cell, shared) if _takes_terms(cell) else cell for cell in cells]


def require_transcripts(cells: Sequence[Cell], terms: Sequence[str]) -> None:
    """Refuse terms that nothing would be counted for."""
    require(
        not terms or any(map(_takes_terms, cells)),
        "key_terms needs a recogniser's transcripts of a corpus, with task=asr, and this run has none. Leave it out.",
    )


def _takes_terms(cell: Cell) -> bool:
    return WER in cell.declared.all and not (cell.traits.generated or cell.traits.transformation)


def _with(cell: Cell, terms: tuple[str, ...]) -> Cell:
    compared = tuple(dict.fromkeys((KEY_TERMS, FALSE_KEY_TERMS, *cell.declared.compared)))
    return replace(cell, key_terms=terms, described=replace(cell.declared.showing(KEY_TERMS), compared=compared))


def key_term_columns(cell: Cell, record: Record) -> Record:
    """What a stored record gains from the cell's terms. Each count is a mean over the draws."""
    if not cell.key_terms or "prediction" not in record:
        return {}
    decisions = Decisions.from_json(record["transcripts"]) if "transcripts" in record else Decisions.shown_in(record)
    columns: Row = {}
    for side, draws in enumerate((decisions.clean, pooled(decisions.crossings))):
        found = [hear_terms(cell.key_terms, decisions.label, draw.answer, cell.language) for draw in draws]
        columns[str(KEY_TERMS.columns.size)] = float(len(found[0].said))
        columns[str(KEY_TERMS.columns[side])] = fmean(len(each.missed) for each in found)
        columns[str(FALSE_KEY_TERMS.columns[side])] = fmean(len(each.false) for each in found)
    return as_record(columns)
