"""Reports of runs with channels and no attack."""

import re

import numpy as np
import pytest
import soundfile

from asr_sr_bench.report.build import write_report
from asr_sr_bench.report.terminal import print_sections
from tests.offsets import run as bench_on
from tests.report.stores import Grid

WORD_ERRORS = {"sharp": {"none": 0, "telephone": 6}, "sturdy": {"none": 2, "telephone": 3}}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two recognisers on 12 clips of 10 words, in both modes."""
    grid = Grid(tmp_path_factory.mktemp("channels"))
    for model, errors in WORD_ERRORS.items():
        for channel in errors:
            columns = {"words": 10, "clean_word_errors": errors["none"], "word_errors": errors[channel]}
            columns |= {"snr_db": 5.2, "queries": 0}
            for mode in ("non_adaptive", "adaptive"):
                cell = {"model": model, "task": "asr", "channel": channel, "mode": mode}
                grid.add([0] * 12, "none", columns=lambda _, own=columns: own, **cell)
    return write_report(grid.run())


def shown_text(report):
    return re.sub(r"<style>.*</style>|<[^>]+>", " ", report.path.read_text("utf-8"), flags=re.DOTALL)


def test_recognisers_are_compared_under_each_condition_ending_in_which_to_use(report):
    (table,) = report.main[0].tables
    assert table.headings == ["Condition", "sharp", "sturdy", "Ahead", "Lead", "Use"]
    assert [[value.split(" (")[0] for value in row] for row in table.body] == [
        ["On clean audio", "0.0%", "20.0%", "sharp", "+20.0", "sharp"],
        ["On the telephone", "60.0%", "30.0%", "sturdy", "+30.0", "sturdy"],
    ]


def test_without_an_attack_no_view_has_its_columns_or_words_and_no_row_comes_twice(report, capsys):
    exports = " ".join(path.read_text("utf-8") for path in report.run.out.glob("tables/*.md"))
    print_sections(report.summary)
    for text in (shown_text(report), exports, capsys.readouterr().out):
        assert re.findall(r"(?i)attack|worst.case|success|adaptive|SNR|higher|nothing of robustness", text) == []
    (results,) = (chapter.tables[0] for chapter in report.appendix if chapter.name == "results")
    assert len(results.rows) == 4


def test_the_page_opens_with_which_model_to_use_and_no_warning(report):
    first = re.search(r"<main[^>]*>\s*<section[^>]*><p>(.*?)</p>", report.path.read_text("utf-8"))[1]
    assert first.startswith("On the telephone, use sturdy")
    assert 'class="warning"' not in report.path.read_text("utf-8")


def test_recorded_noises_and_rooms_are_labelled_as_recorded(offsets, tmp_path):
    generator, sources = np.random.default_rng(0), []
    for channel, decay in (("noise", 0), ("room", 0.002)):
        (tmp_path / channel).mkdir()
        for number in range(4):
            samples = generator.normal(0, 0.1, 8000) * np.exp(-decay * np.arange(8000))
            soundfile.write(tmp_path / channel / f"{channel}{number}_take.wav", samples, 16000)
        sources.append(f"channel.{channel}.source={tmp_path / channel}")
    options = ["attacks=none", "channels=[noise,room]", "channel_draws=1", "limit=2", "save_report=true"]
    bench_on(offsets, tmp_path / "out", *options, *sources)
    (conditions,) = (path.read_text("utf-8") for path in tmp_path.glob("out/tables/conditions-*.md"))
    assert "recorded noise" in conditions and "recorded rooms" in conditions
    assert not re.search("(?i)simulated|synthetic", conditions)
