"""Speed figures from stored times, and which models no other beats on both accuracy and speed."""

import pytest

from asr_sr_bench.report.build import write_report
from asr_sr_bench.results.speed import speed_columns
from tests.report.stores import Grid

MODELS = {"quick": (3, 0.1), "exact": (1, 1.0), "neither": (5, 0.5), "close": (3, 0.11), "vendor": (0, None)}
"""The word errors in ten words, and the seconds for a clip of 5 s."""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    grid = Grid(tmp_path_factory.mktemp("speed"))
    for model, (errors, seconds) in MODELS.items():
        columns = {"words": 10, "clean_word_errors": errors, "word_errors": errors}
        columns |= {"latency": seconds, "audio_seconds": 5.0, "timed_on": "an abacus"}
        grid.add([0] * 12, "none", model=model, task="asr", columns=lambda _, own=columns: own)
    return grid.run()


def test_rtfx_divides_the_sums_and_one_devices_times_are_never_mixed_with_anothers():
    clips = [{"latency": seconds, "audio_seconds": 101.0, "timed_on": "new"} for seconds in range(1, 102)]
    found = speed_columns([{"latency": 900.0, "audio_seconds": 1.0, "timed_on": "old"}, *clips])
    assert found == {"rtfx": 101 / 51, "latency_p50": 51, "latency_p95": 96, "timed_n": 101, "timed_on": "new"}


def test_the_unbeaten_are_named_and_a_narrow_defeat_could_be_chance(run):
    (trade_off,) = run.trade_offs
    assert trade_off.beaten_by == {"close": "quick", "neither": "quick"}
    (finding,) = (finding for finding in run.findings if finding.kind == "speed")
    assert finding.brief == (
        "On clean audio, no other model beats exact or quick on both WER and speed. "
        "The lead over close could be chance."
    )
    assert not finding.is_sure
    assert "no speed for vendor" in finding.caveats[0]


def test_the_report_plots_wer_against_speed_and_names_the_device(run):
    report = write_report(run)
    (picture,) = report.pictures["speed"]
    points = {point.name: (round(point.x, 1), point.y) for point in picture.chart.points}
    assert points == {"exact": (5, 0.1), "quick": (50, 0.3), "close": (45.5, 0.3), "neither": (10, 0.5)}
    assert "an abacus" in report.path.read_text("utf-8")
