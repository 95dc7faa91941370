"""What "In short" must not leave out, and which sweeps it advises."""

from dataclasses import replace

import pytest

from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.findings.advice import Adviser
from asr_sr_bench.results.findings.finding import Finding
from tests.report.stores import Grid, right


def test_a_defenses_cost_on_clean_audio_is_told_and_a_small_one_is_not(tmp_path):
    grid = Grid(tmp_path).add(right(0)).add(right(0), defense="ms", clean=right(19))
    for mode in ("non_adaptive", "adaptive"):
        grid.add(right(0), defense="qt", mode=mode, clean=right(10))
    run = grid.run()
    assert [sentence for sentence in run.summary if "without that defense" in sentence] == [
        "On clean audio, net with qt names the right speaker for 50% of the clips, clearly worse than 100% without "
        "that defense."
    ]
    first = next(finding for finding in run.findings if finding.system == "net with qt")
    assert dict(first.where)["mode"] == "adaptive"  # both modes leave nothing


def test_a_defenses_gain_is_told_with_its_cost(tmp_path):
    grid = Grid(tmp_path)
    for defense, accepted, rejected in (("none", 20, 0), ("guard", 1, 3)):
        rows = [{"label": "-1", "clean_far": float(row < accepted)} for row in range(20)]
        rows += [{"clean_frr": float(row < rejected)} for row in range(20)]
        correct = right(20 - accepted)[::-1] + right(20 - rejected)[::-1]
        grid.add(correct, "none", defense, task="sv", clean=correct, columns=rows.__getitem__)
    gain, cost = (sentence for sentence in grid.run().summary if "without that defense" in sentence)
    assert "net with guard accepts 5% of imposters, clearly better than 100% without" in gain
    assert "rejects 15% of true speakers, against 0% without" in cost and cost.endswith("could be chance.")


def test_a_defense_that_a_model_was_trained_with_is_named(tmp_path):
    run = Grid(tmp_path).add(right(20), "none", traits=Traits(built_in=["qt"])).run()
    assert "All figures of net include qt, which its training built into it." in run.summary[-1]


@pytest.mark.parametrize(("named", "among", "is_doubted"), [(2, 10, True), (5, 10, False), (40, 200, False)])
def test_a_model_that_may_be_at_chance_has_a_warning_with_its_place(tmp_path, named, among, is_doubted):
    """A fixed answer gets 10% of ten speakers' clips. Wilson's intervals start at 5.7%, 23.7% and 15.0%."""
    labels = [{"label": f"speaker{row % 10}"} for row in range(among)]
    run = Grid(tmp_path).add(right(1, among), "auto", clean=right(named, among), columns=labels.__getitem__).run()
    (ranking,) = run.rankings
    assert ranking.standings[0].place == 1
    for sentences in (ranking.warnings, run.summary):
        assert any("no better than a fixed answer" in sentence for sentence in sentences) == is_doubted


@pytest.mark.parametrize(
    ("channel", "name", "harsh", "mildest"),
    [("gain", "factor", 20, 4), ("noise", "snr_db", 10, 30), ("room", "rt60", "long", "short")],
)
def test_a_sweep_is_advised_only_if_it_has_a_milder_value(channel, name, harsh, mildest):
    option, adviser = f"channel.{channel}.{name}", Adviser("run", "run/config.yaml", {})
    weakness = Finding("condition", "net", "", "", is_weakness=True)
    cell = Cell("net", "csi_ne", "none", "none", "adaptive", {option: harsh}, "key", {"clip": ""}, channel=channel)
    assert f"{option}=[" in adviser.command_for(weakness, cell)
    assert adviser.command_for(weakness, replace(cell, params={option: mildest})) is None
