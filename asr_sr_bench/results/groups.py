"""A cell's results by group of utterances, with gaps between groups. All intervals resample speakers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.errors import require
from asr_sr_bench.measures import SIDES, Measure
from asr_sr_bench.metrics.gaps import gaps, rate_intervals, rates
from asr_sr_bench.metrics.statistics import LEAST_UNITS
from asr_sr_bench.plugins.components import unknown
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.grouping import declared, group
from asr_sr_bench.results.rates import worst_counts
from asr_sr_bench.results.summary import CellResult

LEAST_SPEAKERS = LEAST_UNITS
MOST_GROUPS = 2000
_MOST_GAPS = 50
UNKNOWN = "(not given)"


def regrouped(cells: Sequence[Cell], group_by: Sequence[str]) -> list[Cell]:
    """Refuses a name that the corpus does not have."""
    every = [facts for about in {id(cell.about): cell.about for cell in cells}.values() for facts in about.values()]
    require(
        every or not group_by,
        "This run does not hold its corpus's columns. Add group_by= to the command that made it; no result is "
        "computed again.",
    )
    known, names = {name.casefold(): name for facts in every for name in facts}, []
    for name in dict.fromkeys(name.strip() for name in group_by):
        if name.casefold() not in known:
            raise unknown("column for group_by", name, known.values())
        names.append(known[name.casefold()])
        count = len({facts.get(names[-1]) for facts in every})
        require(count <= MOST_GROUPS, f"group_by={name} makes {count} groups, and the limit is {MOST_GROUPS}.")
    return [replace(cell, group_by=list(dict.fromkeys(names))) for cell in cells]


def group_rows(result: CellResult) -> list[Row]:
    if not result.cell.group_by or not result.has_figures:
        return []
    judged = {item: record for item, record in result.by_item.items() if record.get("success") is not None}
    return [row for column in result.cell.group_by for row in _by_column(result, column, judged)]


def _by_column(result: CellResult, column: str, judged: Mapping[str, Record]) -> list[Row]:
    """Each group's gap is to all the other groups together, on the measure that the task ranks by."""
    task, about, columns = declared(result), result.cell.about, result.cell.columns
    values = {item: about.get(item, {}).get(column, UNKNOWN) for item in result.by_item}
    # Names that differ only by case are one group. A speaker's is an identifier, and stays as it is.
    groups = group(values, lambda item: values[item] if column == "speaker" else values[item].casefold())
    rows = []
    for _, items in sorted(groups.items()):
        name, own = values[items[0]], {item: judged[item] for item in items if item in judged}
        speakers = _speakers(own)
        row: Row = {**columns, "group_by": column, "group": name, "n": len(own), "speakers": len(speakers)}
        row["errors"], enough = len(items) - len(own), len(speakers) >= LEAST_SPEAKERS
        if len(own) >= row["errors"]:
            for measure in task.all:
                row |= _measured(measure, _sums(measure, own, speakers), enough)
        others = {item: record for item, record in judged.items() if item not in own and values[item] != UNKNOWN}
        if own and others and name != UNKNOWN and len(groups) <= _MOST_GAPS and len(own) >= row["errors"]:
            row |= _gap(task.ranks_by, own, others)
        rows.append(row | {"note": None if enough else _too_small(len(speakers))})
    return rows


def _too_small(speakers: int) -> str:
    if not speakers:
        return "no interval: its speakers are not known"
    return f"too small for an interval: {speakers} of the {LEAST_SPEAKERS} speakers that one needs"


def _speakers(records: Mapping[str, Record]) -> list[str]:
    return sorted({record["speaker"] for record in records.values() if "speaker" in record})


def _sums(measure: Measure, records: Mapping[str, Record], speakers: Sequence[str]) -> np.ndarray:
    """(classes, 3, speakers): clean errors, errors, and what they are out of. Unknown speakers come last, as one."""
    places, tries = {name: place for place, name in enumerate(speakers)}, {item: [r] for item, r in records.items()}
    before, after = (worst_counts(measure, tries, side) for side in SIDES)
    sums = np.zeros((1 + measure.balanced, 3, len(speakers) + any("speaker" not in r for r in records.values())))
    for item in filter(before.__contains__, after):
        count, place = after[item], places.get(records[item].get("speaker", ""), -1)
        sums[int(count.imposter), :, place] += before[item].errors, count.errors, count.size
    return sums


def _measured(measure: Measure, sums: np.ndarray, enough: bool) -> Row:
    if not sums[:, 2].any(axis=1).all():
        return {}
    row: Row = {}
    figures = rates(sums.sum(axis=2))
    bounds = rate_intervals(sums) if enough else None
    for place, side in enumerate(SIDES):
        name, turned = measure.column(side), measure.higher_is_better
        row[name] = float(1 - figures[place] if turned else figures[place])
        if bounds:
            low, high = bounds[place]
            row[f"{name}_low"], row[f"{name}_high"] = (1 - high, 1 - low) if turned else (low, high)
    return row


def _gap(measure: Measure, own: Mapping[str, Record], others: Mapping[str, Record]) -> Row:
    speakers = _speakers({**own, **others})
    if not all("speaker" in record for record in (*own.values(), *others.values())):
        return {}
    first, second = _sums(measure, own, speakers), _sums(measure, others, speakers)
    enough = min(len(_speakers(own)), len(_speakers(others))) >= LEAST_SPEAKERS
    if not all(sums[:, 2].any(axis=1).all() for sums in (first, second)):
        return {}
    row: Row = {}
    for name, (value, bounds) in zip(("clean_gap", "gap", "gap_change"), gaps(first, second, enough), strict=True):
        if value is not None:
            row[name] = value
        if bounds:
            row[f"{name}_low"], row[f"{name}_high"] = bounds
    return row
