"""Each example shows the failure that it claims."""

import html
import shutil
from dataclasses import replace

import pytest

from asr_sr_bench.report.build import write_report
from asr_sr_bench.results.cell import Traits
from asr_sr_bench.results.examples.failures import examples
from tests.report.stores import Grid

SAID = "The birch canoe slid."


def marked(spans):
    return [span.text for span in spans if span.is_marked]


def test_examples_are_real_successes_and_pass_over_missing_or_damaged_files(tmp_path):
    run = Grid(tmp_path).add([1, 0, 0, 0, 0, 0], clean=[1, 0, 1, 1, 1, 1], audio=True).run()
    records = run.results[0].records
    (tmp_path / records[2]["audio"]).unlink()
    (tmp_path / records[3]["audio"]).write_text("not audio")
    (tmp_path / "corpus" / "u4.wav").unlink()
    assert [example.item for example in examples(run)] == ["u5"]
    shutil.rmtree(tmp_path / "audio")
    assert list(examples(run)) == []


def test_an_item_whose_played_draw_was_right_is_no_example(tmp_path):
    answers = ["ann"] * 6 + ["bob"]
    grid = Grid(tmp_path).add([0.1] * 6 + [0.8], defense="at", columns=lambda n: {"prediction": answers[n]}, audio=True)
    (example,) = examples(grid.run())
    assert (example.item, marked(example.clips[-1].answer)) == ("u6", ["bob"])


@pytest.mark.parametrize("channel", ["no_speech", "pause"])
def test_a_right_transcript_is_not_marked_as_invented(tmp_path, channel):
    label, heard = ("", "Thank you.") if channel == "no_speech" else (SAID, f"{SAID} Thank you.")
    texts = {"label": label, "clean_prediction": SAID, "prediction": heard}
    columns = texts | {"clean_hallucinated": 0.0, "hallucinated": 1.0}
    grid = Grid(tmp_path).add([0], "none", task="hallucination", columns=lambda _: columns, audio=True, channel=channel)
    (example,) = examples(grid.run())
    assert [text for clip in example.clips for text in marked(clip.answer)] == ["Thank you."]
    assert [clip.title for clip in example.clips][:-1] == (["Clean"] if label else [])


def test_a_generated_failure_has_its_transcript_as_written_with_a_legend(tmp_path):
    texts = {"label": SAID, "clean_prediction": "The Burch canoe slid.", "prediction": "The Burch canoe, Sid?"}
    cell = {"task": "asr", "traits": Traits(generated=True), "columns": lambda _: texts | {"changed": 1.0}}
    page = html.unescape(
        write_report(Grid(tmp_path).add([0], "gatas", audio=True, **cell).run()).path.read_text("utf-8")
    )
    assert "<b>Said:</b> The birch canoe <mark>slid.</mark>" in page
    assert "<b>Heard:</b> The Burch canoe slid.</p>" in page
    assert "<b>Heard:</b> The Burch canoe, <mark>Sid?</mark>" in page
    assert "<mark>Marked</mark> is what it newly got wrong" in page


def test_a_weakness_of_an_audit_that_has_no_clip_says_so(tmp_path):
    run = Grid(tmp_path).add([0, 0]).run()
    (tmp_path / "store" / "audit.json").touch()
    assert f'id="clip-{run.findings[0].id}"' in (page := write_report(run).path.read_text("utf-8"))
    assert "the run saved no audio" in page and "holds no recordings" in page


def test_a_groups_weakness_has_its_row_and_a_clean_clip_that_fails(tmp_path):
    clean = [float(row % 2 or row < 4) for row in range(24)]
    answers = [dict.fromkeys(("clean_prediction", "prediction"), "ann" if right else "bob") for right in clean]
    grid = Grid(tmp_path).add(clean, "none", clean=clean, columns=answers.__getitem__, audio=True)
    (cell,) = grid.cells
    about = {item: {"speaker": str(row), "gender": "mf"[row % 2]} for row, item in enumerate(cell.items)}
    grid.cells = [replace(cell, about=about, group_by=["gender"])]
    run = grid.run()
    (tmp_path / "store" / "audit.json").touch()
    report, weakness = write_report(run), run.findings[0]
    (table,) = report.main[0].tables
    (row,) = (table.rows[place] for place, ids in report.anchors[table.name].items() if weakness.id in ids)
    assert (row["Group"], row["Accuracy"]) == (
        "m",
        str(weakness.estimate),
    ) and weakness.estimate.value == pytest.approx(1 / 6)
    ((clip,),) = (example.clips for example in report.examples if example.finding == weakness.id)
    assert (clip.title, marked(clip.answer)) == ("Clean", ["bob"])
