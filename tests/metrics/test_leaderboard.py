import pytest

from asr_sr_bench.metrics.leaderboard import leaderboard_errors
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.summary import summarise
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.decisions import Decisions
from asr_sr_bench.tasks.transcription import TranscriptionTask


@pytest.mark.parametrize(
    ("reference", "transcript", "expected"),
    [
        ("i am sure he will not", "I'm sure he won't", (0, 6)),
        ("<5 mg", "5 mg", (0, 2)),
        ("fifty milligrams", "50 mg", (1, 2)),
        ("one hundred twenty colours", "120 colors (in all)", (0, 2)),
        ("the cause", "the because", (1, 2)),
        ("one", "1" * 5000, (1, 1)),
    ],
    ids=range(6),
)
def test_whispers_rules_are_taken_as_they_are(reference, transcript, expected):
    assert leaderboard_errors(reference, transcript) == expected


def row_of(texts, language="en"):
    task = TranscriptionTask(None, language=language)
    shown = [
        {"id": label, "label": label, "clean_prediction": clean, "prediction": heard} for label, clean, heard in texts
    ]
    records = [record | Decisions.shown_in(record).verdict(task, None, Aim()) for record in shown]
    return summarise(Cell("m", "asr", "none", "none", "adaptive", {}, "key", {}), records).row


def test_a_cell_sums_its_clips_and_leaves_out_references_that_normalise_to_nothing():
    row = row_of([("go on", "go on", "go"), ("take fifty milligrams", "Take 50 mg.", ""), ("um", "so so", "so")])
    assert (row["clean_leaderboard_wer"], row["adversarial_leaderboard_wer"]) == (1 / 5, 4 / 5)
    assert "clean_leaderboard_wer_low" not in row  # two clips are too few for an interval
    assert row["clean_wer"] == 2 / 6


def test_there_is_no_figure_outside_english_or_without_a_word():
    for row in (row_of([("ja", "ja", "nein")], "de"), row_of([("um", "so", "so")])):
        assert "clean_wer" in row and not [name for name in row if "leaderboard" in name]
