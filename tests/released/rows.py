"""Holding a run to a sample: what the release wrote must be there, and anything else may be added."""

import json

import pytest

from asr_sr_bench.commands.main import bench
from tests.released import commands, folders

STORED = {"rel": 1e-6, "abs": 1e-9}
RECOMPUTED = {"rel": 0.02, "abs": 0.01}
"""Another CPU rounds otherwise, and an attack then moves a few samples the other way."""
_FREE = ("seconds", "note")
_MAY_BE_FILLED = ("first_success", "lost_in_rounding")


def sample(here, name, folder="released"):
    """A copy of the release's run folder. Under "runs" it is where its command writes."""
    folders.copy_filled(folders.sample_folder(name), here / folder / name, here)
    return here / folder / name


def run(name, *more):
    return bench([*commands.arguments(name), *more])


def _agrees(column, found, released, tolerance):
    if found == released or (not released and column in _MAY_BE_FILLED):
        return True
    if column == "flags":
        return set(released.split()) <= set(found.split())
    if column == "params":
        return json.loads(released).items() <= json.loads(found).items()
    try:
        return float(found) == pytest.approx(float(released), **tolerance)
    except ValueError:
        return False


def _is_more_cautious(column, row, released):
    """An interval from few clips or speakers may have been widened or withdrawn, and a gap without errors too."""
    if not column.endswith(("_low", "_high", "gap", "gap_change")):
        return False
    if not row.get(column) or not released:
        return not row.get(column)
    if column.endswith("_low"):
        return float(row[column]) < float(released)
    return column.endswith("_high") and float(row[column]) > float(released)


def assert_rows(found, released, tolerance=STORED, free=()):
    """`free` columns must exist, and may hold anything."""
    assert released
    for row, expected in zip(found, released, strict=True):
        expected = {column: value for column, value in expected.items() if not _is_more_cautious(column, row, value)}
        assert expected.keys() <= row.keys()
        pinned = {column: value for column, value in expected.items() if column not in (*_FREE, *free)}
        agreed = {column for column, value in pinned.items() if _agrees(column, row[column], value, tolerance)}
        assert {column: pinned[column] if column in agreed else row[column] for column in pinned} == pinned


def assert_tables(out, released, tolerance=STORED, free=(), defense=None):
    """Every CSV file at the top of the folder, or only the rows of one defense."""
    for path in released.glob("*.csv"):
        tables = [folders.table(folder / path.name) for folder in (out, released)]
        found, expected = ([row for row in rows if defense in (None, row.get("defense"))] for rows in tables)
        assert_rows(found, expected, tolerance, free)
