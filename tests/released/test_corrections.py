"""On a folder of the release, a command recomputes the results that are wrong, no others, and says which."""

import re

import pytest

from tests.released import commands, folders
from tests.released.rows import RECOMPUTED, assert_tables, run, run_afresh, sample


def announced(capsys):
    """The words of the lines that tell of recomputing."""
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Recomputing")]
    return set(re.findall(r"\w+", " ".join(lines)))


def touched(out, released):
    """The keys of the cells whose stored records differ."""
    changes = folders.stored(out).items() ^ folders.stored(released).items()
    return {path.split("/")[1] for path, _ in changes if path.startswith("cells/")}


def assert_settled_and_as_if_fresh(here, name, capsys):
    out = here / "runs" / name
    before = folders.stored(out)
    run(name)
    assert (folders.stored(out), announced(capsys)) == (before, set())
    folders.copy_filled(out, here / "corrected", here)
    run_afresh(here, name)
    assert_tables(here / "corrected", out, RECOMPUTED, free=("audio", "search"))


@pytest.mark.parametrize("name", commands.OVERLAPPING)
def test_thresholds_from_overlapping_scores_are_recomputed_under_their_keys(here, name, capsys):
    out, released = sample(here, name, "runs"), sample(here, name)
    old = folders.table(released / "results.csv")
    assert [(row["defense"], float(row["eer"]) > 0) for row in old] == [("qt", False)] * 2 + [("at", True)] * 2
    run(name)
    assert announced(capsys) & {"qt", "at", "fgsm"} == {"at", "fgsm"}
    assert folders.cells(out) == folders.cells(released)
    assert touched(out, released) == {cell["key"] for cell in folders.cells(released) if cell["defense"] == "at"}
    assert_settled_and_as_if_fresh(here, name, capsys)


@pytest.mark.parametrize(
    ("name", "file", "content", "culprit", "untouched"),
    [
        ("own_classes", "taps.txt", "-0.5 1 -0.5", "filter", "none"),
        ("own_classes", "lags.txt", "1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0", "echoes", None),
        ("own_command", "answers.txt", "999999999 other words", "command", None),
        ("own_generated", "answers.txt", "999999999 other words", "command", None),
        ("own_asdf", "answers.txt", "999999999 other words", "command", None),
    ],
    ids=["defense", "model", "program", "generated", "asdf"],
)
def test_results_of_swapped_weights_are_recomputed(here, capsys, name, file, content, culprit, untouched):
    out, released = sample(here, name, "runs"), sample(here, name)
    (here / file).write_text(f"{content}\n")
    run(name)
    assert culprit in announced(capsys)
    kept = [cell for cell in folders.cells(released) if cell["defense"] == untouched]
    assert [cell for cell in folders.cells(out) if cell["defense"] == untouched] == kept
    assert not touched(out, released) & {cell["key"] for cell in kept}
    assert_settled_and_as_if_fresh(here, name, capsys)


@pytest.mark.parametrize("name", ["own_classes", "own_command"])
def test_a_fresh_folder_keys_own_parts_by_more_than_the_release_did(here, name):
    released = sample(here, name)
    run(name)
    keys = [{cell["key"] for cell in folders.cells(folder)} for folder in (here / "runs" / name, released)]
    assert keys[0].isdisjoint(keys[1])
