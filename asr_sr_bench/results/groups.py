"""A cell's results by group of utterances, with gaps between groups. All intervals resample speakers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.errors import require
from asr_sr_bench.measures import SIDES, Measure
from asr_sr_bench.measures.labels import kind_of
from asr_sr_bench.metrics.gaps import gaps, rate_intervals, rates
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.metrics.statistics import LEAST_UNITS
from asr_sr_bench.plugins.components import unknown
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.rates import is_imposter
from asr_sr_bench.results.summary import CellResult

_MOST_GROUPS = 2000
_MOST_GAPS = 50
UNKNOWN = "(not given)"


def regrouped(cells: Sequence[Cell], group_by: Sequence[str]) -> list[Cell]:
    """Refuses a name that the corpus does not have."""
    corpora = {id(cell.about): cell.about for cell in cells}  # cells share theirs
    every = [facts for about in corpora.values() for facts in about.values()]
    require(
        every or not group_by,
        "This run does not hold its corpus's columns. Add group_by= to the command that made it; no result is "
        "computed again.",
    )
    known, names = {name.casefold(): name for facts in every for name in facts}, []
    for name in map(str.strip, group_by):
        if name.casefold() not in known:
            raise unknown("column for group_by", name, known.values())
        names.append(known[name.casefold()])
        count = len({facts.get(names[-1]) for facts in every})
        require(count <= _MOST_GROUPS, f"group_by={name} makes {count} groups, and the limit is {_MOST_GROUPS}.")
    return [replace(cell, group_by=list(dict.fromkeys(names))) for cell in cells]


def group_rows(result: CellResult) -> list[Row]:
    if not result.has_figures:
        return []
    return [row for column in result.cell.group_by for row in _by_column(result, column)]


def _by_column(result: CellResult, column: str) -> Iterator[Row]:
    """Each group's gap is to all the other groups together, on the measure that the task ranks by."""
    task, columns, judged = result.cell.declared, result.cell.columns, result.judged_by_item
    values = {item: result.cell.about.get(item, {}).get(column, UNKNOWN) for item in result.items}
    # Names that differ only by case are one group. A speaker's is an identifier, and stays as it is.
    keys = {item: value if column == "speaker" else value.casefold() for item, value in values.items()}
    groups = group(keys, lambda item: keys[item])
    known = {item: record for item, record in judged.items() if values[item] != UNKNOWN}
    for key, items in sorted(groups.items()):
        name, own = values[items[0]], [judged[item] for item in items if item in judged]
        speakers, errors = _speakers(own), len(items) - len(own)
        row: Row = {**columns, "group_by": column, "group": name, "n": len(own), "speakers": len(speakers)}
        row["errors"] = errors
        if not mostly_errors(len(own), errors):
            for measure in dict.fromkeys((*task.all, *task.compared)):
                row |= _measured(measure, own, speakers)
            if name != UNKNOWN and len(groups) <= _MOST_GAPS:
                others = [record for item, record in known.items() if keys[item] != key]
                row |= _gap(task.ranks_by, own, others)
        yield row | {"note": _why_no_interval(len(speakers))}


def _why_no_interval(speakers: int) -> str | None:
    if not speakers:
        return "no interval: its speakers are not known"
    if speakers < LEAST_UNITS:
        return f"too small for an interval: {speakers} of the {LEAST_UNITS} speakers that one needs"
    return None


def _speakers(records: Sequence[Record]) -> list[str]:
    return sorted({record["speaker"] for record in records if "speaker" in record})


def _sums(measure: Measure, records: Sequence[Record], speakers: Sequence[str]) -> np.ndarray | None:
    """As gaps.py takes them. Unknown speakers come last, as one. None if a class of the measure has no items."""
    places = {name: place for place, name in enumerate(speakers)}
    sums = np.zeros((1 + measure.balanced, 3, len(speakers) + any("speaker" not in record for record in records)))
    for record in records:
        before, after = (measure.errors(record, side) for side in SIDES)
        if before is not None and after is not None:
            kind, place = int(is_imposter(measure, record.get("label"))), places.get(record.get("speaker", ""), -1)
            sums[kind, :, place] += before, after, measure.size(record)
    return sums if sums[:, 2].any(axis=1).all() else None


def _measured(measure: Measure, records: Sequence[Record], speakers: Sequence[str]) -> Row:
    if measure.by_kind:
        return _of_worst_kind(measure, records)
    sums = _sums(measure, records, speakers)
    if sums is None:
        return {}
    row: Row = {}
    bounds = rate_intervals(sums) if len(speakers) >= LEAST_UNITS else None
    for place, rate in enumerate(rates(sums.sum(axis=2)).tolist()):
        name, turned = measure.column(SIDES[place]), measure.higher_is_better
        row[name] = 1 - rate if turned else rate
        if bounds:
            low, high = bounds[place]
            row[f"{name}_low"], row[f"{name}_high"] = (1 - high, 1 - low) if turned else (low, high)
    return row


def _of_worst_kind(measure: Measure, records: Sequence[Record]) -> Row:
    spoofs = group((record for record in records if kind_of(record["label"])), lambda record: kind_of(record["label"]))
    rows = [_measured(measure.of_kind(kind), own, _speakers(own)) for kind, own in spoofs.items()]
    return {name: max(row[name] for row in rows) for name in next(iter(rows), ()) if all(name in row for row in rows)}


def _gap(measure: Measure, own: list[Record], others: list[Record]) -> Row:
    speakers = _speakers(own + others)
    first, second = _sums(measure, own, speakers), _sums(measure, others, speakers)
    if first is None or second is None or not all("speaker" in record for record in own + others):
        return {}
    enough = min(len(_speakers(own)), len(_speakers(others))) >= LEAST_UNITS
    row: Row = {}
    for name, (value, bounds) in zip(("clean_gap", "gap", "gap_change"), gaps(first, second, enough), strict=True):
        if value is not None:
            row[name] = value
        if bounds:
            row[f"{name}_low"], row[f"{name}_high"] = bounds
    return row
