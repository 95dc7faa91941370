"""A worked example: two recognisers that follow scripts, on ten sentences about drugs that six speakers each say."""

from collections import Counter
from dataclasses import replace
from typing import ClassVar

import jiwer
import numpy as np
import pytest
import soundfile

from asr_sr_bench.commands.main import bench
from asr_sr_bench.decision import Decision
from asr_sr_bench.measures.key_terms import KEY_TERMS
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.report.build import write_report
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.chapters.contents import main_chapters
from asr_sr_bench.results.combine import combine
from asr_sr_bench.results.examples.terms import term_examples
from asr_sr_bench.results.gate import GateSpec, judge_gate
from asr_sr_bench.results.limits import Limit
from asr_sr_bench.results.run import load_run
from asr_sr_bench.tasks.decisions import Crossing, Decisions
from tests.offsets import QUIET, table
from tests.report.stores import Grid

SPEAKERS = 6
SCRIPT = [
    # what was said, what the fluent model hears, and what the careful one does
    ("stop the warfarin now", "stop the war foreign now", "stop a warfarin no"),
    ("warfarin thins the blood", "worrying thins the blood", "warfarin things a blood"),
    ("take warfarin at night", "take warfarin at night", "bake warfarin night"),
    ("check her blood pressure", "check her blood pleasure", "check for blood pressure"),
    ("start the aspirin today", "start the warfarin today", "star a aspirin today"),
    ("give fifty of these", "give fifteen of these", "live fifty off these"),
    ("wait for three days", "wait for three days", "weight or three day"),
    ("he is feeling well", "he is feeling well", "he is failing aspirin"),
    ("call us again soon", "call us again", "all of us again soon"),
    ("thank you for calling", "thank you for calling", "thanks for falling"),
]
# The references have warfarin 3 times, and blood pressure and aspirin once each. The fluent model misses warfarin
# twice, blood pressure and aspirin, and writes one false warfarin. The careful one misses none, and adds an aspirin.
TERMS = "warfarin\nBlood Pressure\naspirin\nheparin\n"


class Scripted(Recogniser):
    version = "fixed"
    heard: ClassVar[list] = []

    def __init__(self, column: int = 1):
        super().__init__()
        self.column = column

    def decode(self, encoded):
        self.heard.extend(encoded.ids)
        return [SCRIPT[length // 100 - 20][self.column] for length in encoded.sizes]


def command(
    folder,
    out,
    *more,
    models=("fluent", "careful"),
):
    options = [f"data.root={folder / 'calls.csv'}", f"models=[{','.join(models)}]", "attacks=none", "save_report=false"]
    for name in models:
        options += [f"model.{name}.type={__name__}:Scripted", f"model.{name}.column={1 + (name == 'careful')}"]
    assert bench([*options, f"out={folder / out}", *QUIET, *more]) == 0
    return {row["model"]: row for row in table(folder / out / "results.csv")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("terms"), np.random.default_rng(0)
    lines = ["path,text,speaker,ward"]
    for speaker in range(SPEAKERS):
        for place, (text, _, _) in enumerate(SCRIPT):
            soundfile.write(folder / f"{speaker}-{place}.wav", generator.normal(0, 0.1, 2000 + 100 * place), 16000)
            lines.append(f"{speaker}-{place}.wav,{text},s{speaker},{'north' if place < 3 else 'south'}")
    (folder / "calls.csv").write_text("\n".join(lines))
    (folder / "terms.txt").write_text(TERMS)
    (folder / "one.txt").write_text("warfarin")
    command(folder, "both", f"key_terms={folder / 'terms.txt'}", "group_by=ward")
    return folder


def of(model, path):
    return [row for row in table(path) if row["model"] == model and row["mode"] == "adaptive"]


@pytest.mark.parametrize(("model", "rates"), [("fluent", [4 / 5, 1 / 5, 1 / 2, 1 / 2]), ("careful", [0, 1 / 5, 0, 0])])
def test_the_rates_are_those_of_the_worked_example(folder, model, rates):
    (row,) = of(model, folder / "both/results.csv")
    names = ("key_term_error_rate", "false_key_term_rate", "number_error_rate", "false_number_rate")
    for side in ("clean", "adversarial"):
        assert [float(row[f"{side}_{name}"]) for name in names] == pytest.approx(rates)


@pytest.mark.parametrize(("model", "column"), [("fluent", 1), ("careful", 2)])
def test_the_kinds_of_error_and_the_confusions_are_jiwers(folder, model, column):
    theirs = jiwer.process_words(*([line[place] for line in SCRIPT] * SPEAKERS for place in (0, column)))
    expected = [theirs.substitutions, theirs.deletions, theirs.insertions]
    (row,) = of(model, folder / "both/results.csv")
    rates = [float(row[f"clean_{kind}_rate"]) for kind in ("substitution", "deletion", "insertion")]
    assert [40 * SPEAKERS * rate for rate in rates] == pytest.approx(expected)
    assert sum(rates) == pytest.approx(float(row["clean_wer"]))
    kinds = Counter()
    for line in of(model, folder / "both/confusions.csv"):
        kinds[bool(line["reference"]), bool(line["heard"])] += int(line["count"])
    assert [kinds[True, True], kinds[True, False], kinds[False, True]] == expected


def test_terms_are_counted_one_by_one_and_by_group(folder):
    rows = of("fluent", folder / "both/term_errors.csv")
    assert [(row["term"], row["occurrences"], row["missed"], row["false"]) for row in rows] == [
        ("warfarin", "18", "12", "6"),
        ("Blood Pressure", "6", "6", "0"),
        ("aspirin", "6", "6", "0"),
    ]
    assert rows[1]["heard_as"] == "“blood pleasure” (6)"
    north, south = of("fluent", folder / "both/groups.csv")
    assert [float(row["clean_key_term_error_rate"]) for row in (north, south)] == pytest.approx([2 / 3, 1])
    assert (north["clean_number_error_rate"], south["clean_number_error_rate"]) == ("", "0.5")


def test_the_report_names_a_model_for_words_and_another_for_terms_and_plays_the_worst(folder):
    report = write_report(load_run(folder / "both"))
    summary, page = " ".join(report.run.summary), report.path.read_text()
    assert "On clean audio, use fluent" in summary
    assert "For key terms on clean audio, use careful: it misses 0% of the key terms." in summary
    assert "The references have 3 of the 4 terms. None has “heparin”." in page
    first = report.examples[0]
    assert first.title == "On clean audio, fluent missed “warfarin” in 12 of 18 places."
    assert [span.text for span in (*first.truth, *first.clips[-1].answer) if span.is_marked] == [
        "warfarin",
        "war foreign",
    ]
    assert "The commonest confusions of careful" in page


def test_a_long_text_gives_the_words_round_its_term_and_every_draw_counts(tmp_path):
    said = "so " * 500 + "warfarin " + "on " * 500
    heard = [said.replace("warfarin", "worrying"), said, said, said]
    draws = Decisions(said, [Decision(said)], [Crossing(None, [Decision(text)]) for text in heard])
    columns = {"label": said, "clean_prediction": said, "prediction": heard[0], "transcripts": draws.to_json()}
    columns |= {"words": 1001, "clean_word_errors": 0, "word_errors": 0.25}
    Grid(tmp_path).add([0], "none", task="asr", channel="room", columns=lambda _: columns).run()
    run = load_run(tmp_path, key_terms=["warfarin"])
    assert run.results[0].row["adversarial_key_term_error_rate"] == 0.25
    (example,) = term_examples(run)
    assert example.facts == ["at word 501 of 1,001"]
    assert example.remarks == {"Heard": "… " + "so " * 12 + "worrying " + "on " * 12 + "…"}


def test_a_term_that_is_written_where_nobody_spoke_is_false(tmp_path):
    def columns(place):
        said, words = [("take warfarin", 2), ("", 0)][place]
        heard = {"clean_prediction": "take warfarin", "prediction": "take warfarin"}
        return {"label": said, "words": words, "clean_word_errors": 2 - words, "word_errors": 2 - words, **heard}

    Grid(tmp_path).add([1, 0], "none", task="asr", columns=columns).run()
    row = load_run(tmp_path, key_terms=["warfarin"]).results[0].row
    assert (row["clean_key_term_error_rate"], row["clean_false_key_term_rate"]) == (0, 1)


def test_no_term_reaches_an_anonymous_run(folder):
    run = Anonymiser({}).run(load_run(folder / "both"), folder / "nowhere")
    chapters = main_chapters(run)
    assert "80.0%" in str(next(chapter for chapter in chapters if chapter.name == "key_terms"))
    assert "warfarin" not in f"{chapters} {run.results} {run.findings}"


def test_other_terms_ask_no_model_about_the_corpus_again(folder):
    command(folder, "again", models=["fluent"])
    Scripted.heard.clear()
    assert bench([f"out={folder / 'again'}", f"key_terms={folder / 'terms.txt'}", "save_report=false", *QUIET]) == 0
    assert float(table(folder / "again/results.csv")[0]["clean_key_term_error_rate"]) == pytest.approx(4 / 5)
    assert not Scripted.heard
    rows = command(folder, "again", f"key_terms={folder / 'one.txt'}", models=["fluent"])
    assert float(rows["fluent"]["clean_key_term_error_rate"]) == pytest.approx(2 / 3)
    assert len(set(Scripted.heard)) <= 4  # the probe's clips, of 60
    assert "clean_key_term_error_rate" not in command(folder, "again", models=["fluent"])["fluent"]
    assert not (folder / "again/term_errors.csv").exists()


def test_the_gate_fails_a_model_with_a_better_wer_that_loses_the_terms(folder):
    """The baseline was run without any terms."""
    command(folder, "old", models=["careful"])
    command(folder, "new", f"key_terms={folder / 'terms.txt'}", models=["fluent"])
    gate = GateSpec(folder / "old", 0.0, [Limit.of("clean_key_term_error_rate<=0.5")])
    outcomes = {check.name: check.outcome for check in judge_gate(gate, load_run(folder / "new")).checks}
    assert outcomes == {
        "clean_key_term_error_rate <= 0.5": "failed",
        "clean WER is no worse": "passed",
        "clean key-term error rate is no worse": "failed",
        "clean false key-term rate is no worse": "passed",
        "clean number error rate is no worse": "failed",
        "clean false number rate is no worse": "failed",
    }
    run = load_run(folder / "new")
    other_task = replace(run.results[0], cell=replace(run.results[0].cell, key_terms=(), key="first"))
    checks = judge_gate(gate, replace(run, results=[other_task, *run.results])).checks
    assert ("clean key-term error rate is no worse", "failed") in [(check.name, check.outcome) for check in checks]


def test_runs_meet_on_key_terms_only_if_they_have_the_same(folder):
    command(folder, "other", f"key_terms={folder / 'one.txt'}", models=["fluent"])
    for terms, met in (((), 2), (["warfarin"], 3)):
        run, _ = combine({"a": folder / "both", "b": folder / "other"}, folder / "ab", key_terms=terms)
        assert [len(choice.figures) for choice in run.choices if choice.measure == KEY_TERMS] == [met]
