"""Tables in a terminal of any width."""

import pytest

from asr_sr_bench.report.terminal import print_sections
from asr_sr_bench.results.sections import Section


@pytest.mark.parametrize("width", [30, 60, 80, 200])
def test_no_word_is_broken_and_no_figure_lost(width, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(width))
    row = {"Attack": "pgd_momentum epsilon=0.002", "Mode": "non_adaptive", "Channel": "noise+packet_loss"}
    row |= {"Success": "12.5% (3.5 to 36.0)", "Note": "judged by convolution with 20 rooms and no loudspeaker"}
    print_sections([Section("Title", "", {"Caption": [row]})])
    words = capsys.readouterr().out.replace(";", "").split()
    assert set(" ".join(row.values()).split()) <= set(words)


@pytest.mark.parametrize(("second", "times"), [("simulated", 1), ("simulated too", 2)])
def test_a_note_of_every_row_is_said_once(second, times, capsys):
    print_sections([Section("Title", "", {"Caption": [{"n": 1, "Note": "simulated"}, {"n": 2, "Note": second}]})])
    assert capsys.readouterr().out.count("simulated") == times
