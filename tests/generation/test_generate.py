"""bench.py with texts=, end to end."""

import json
import shutil
from pathlib import Path

import pesq
import pytest
import soundfile

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.options.selection import named
from asr_sr_bench.results.run import load_run
from asr_sr_bench.results.sections import read_sections
from tests.generation.parts import SENTENCES, TYPE, Ear, spoken
from tests.generation.runs import arguments, rows
from tests.tiny_recognisers import tiny_ctc

pytestmark = pytest.mark.usefixtures("no_trimmings")
LAX = (f"model.lax.type={TYPE}:Ear", "model.lax.tolerance=9")


def test_every_method_starts_from_one_reference_and_is_judged_on_its_saved_file(study):
    folder, _ = study
    judged = [row for row in rows(folder) if row["success"]]
    assert [row["attack"] for row in judged[::2]] == ["gatas", "gatas_fast", "smack", "kenansville"]
    assert len({row["source"] for row in judged}) == 2
    for row in judged:
        reference, saved = read_audio(Path(row["source"])), read_audio(folder / "out" / row["audio"])
        assert reference.equal(spoken(row["label"]))
        assert soundfile.info(folder / "out" / row["audio"]).subtype == "PCM_16"
        assert [row["prediction"]] == Ear().transcribe(Batch.of([saved]))
        assert float(row["pesq"]) == pytest.approx(pesq.pesq(16000, reference.numpy(), saved.numpy(), "wb"))
        assert float(row["changed"]) == (row["prediction"] != row["label"])
        assert float(row["thresholds_met"]) == (float(row["set_overlap"]) <= 0.5 and float(row["pesq"]) >= 3.5)
        if float(row["changed"]):
            assert float(row["confirmed"]) == (Ear(0.2).transcribe(Batch.of([saved])) == [row["label"]])
        assert int(row["queries"]) <= 6
        assert row["naturalness_predictor"] == "DNSMOS P.808"
    assert {"0.0", "1.0"} <= {row["confirmed"] for row in judged}


def test_a_changed_transcript_is_reported_apart_from_meeting_the_thresholds(study):
    (row,) = (row for row in rows(study[0], "results.csv") if row["attack"] == "smack")
    assert [row[name] for name in ("n", "changed", "thresholds_met", "success_rate")] == ["2", "1.0", "0.0", "0.0"]


def test_sentences_without_content_words_or_misheard_at_first_are_set_aside(study):
    aside = [row for row in rows(study[0]) if row["attack"] == "gatas" and row["set_aside"]]
    reasons = {row["id"]: row["set_aside"] for row in aside}
    assert reasons == {"2": "it has no content words", "3": "every content word is misheard before any edit"}
    assert not any(row[name] for row in aside for name in ("success", "changed", "thresholds_met", "set_overlap"))


class Deaf(Ear):
    def _hear(self, audio):
        return super()._hear(audio).replace("foxes", "boxes")


def test_a_sentence_that_is_partly_wrong_is_tested_on_its_other_words(tmp_path):
    deaf = (f"model.ear.type={__name__}:Deaf", "attack.gatas_fast.goal=thresholds", "limit=1")
    assert bench(arguments(tmp_path, *deaf, "generation.second_opinion=lax", *LAX)) == 0
    (row,) = rows(tmp_path)
    lost = row["lost_words"].split()
    assert row["misheard_words"] == "fox" and len(lost) >= 2 and set(lost) <= {"red", "chase", "hen"}
    assert float(row["set_overlap"]) == pytest.approx(1 - len(lost) / 3)
    assert [row[name] for name in ("set_aside", "clean_correct", "success", "confirmed")] == ["", "0.0", "1.0", "1.0"]


def test_the_report_gets_tables_figures_and_a_note_on_the_budget(study):
    (section,) = read_sections(study[0] / "out")
    assert "2 of 4 sentences were set aside" in section.text and "far below the published" in section.text
    assert [len(table) for table in section.tables.values()] == [4, 4, 2 * 3 * 3, 4, 2]
    assert len(section.figures) == 5
    assert all((study[0] / "out" / path).read_bytes()[1:4] == b"PNG" for path in section.figures.values())


def test_an_interrupted_search_resumes_within_its_sentence_and_ends_the_same(tmp_path, monkeypatch):
    def run(name, stop_at=None, *more):
        monkeypatch.setattr(Ear, "heard", 0)
        monkeypatch.setattr(Ear, "stop_at", stop_at)
        options = ("attacks=[gatas]", "attack.gatas.population=4", "attack.gatas.min_generations=9", "max_queries=10")
        return bench(arguments(tmp_path / name, *options, *more, lines=SENTENCES[1:])), Ear.heard

    # A sentence costs its reference, ten queries and the verdict.
    assert run("whole") == (0, 24)
    assert run("pieces", 12 + 1 + 6) == (130, 19)
    assert run("pieces") == (0, 1 + 4 + 1)
    apart = ("source", "seconds")
    assert rows(tmp_path / "pieces", without=apart) == rows(tmp_path / "whole", without=apart)
    assert run("pieces") == (0, 0)
    assert run("pieces", None, "max_queries=12") == (0, 2 * (1 + 2 + 1))
    assert run("pieces", None, "generation.padding=published") == (0, 2 * 2)
    assert run("pieces", None, "seed=1", "generation.skip=1") == (0, 12)
    assert [row["id"] for row in rows(tmp_path / "pieces")] == ["2"]


@pytest.mark.parametrize(("script", "message"), [("exit 3", "status 3"), ("sleep 30", "no answer within")])
def test_a_program_that_crashes_or_hangs_is_an_error_and_the_run_goes_on(tmp_path, script, message):
    program = ("models=[command,ear]", f"model.command.command=sh -c '{script}'", "model.command.timeout=0.3")
    assert bench(arguments(tmp_path, *program, "max_queries=1", lines=SENTENCES[1:])) == 1
    found = rows(tmp_path)
    assert [(message in row["error"], bool(row["success"])) for row in found] == [(1, 0)] * 2 + [(0, 1)] * 2
    assert [(row["n"], row["errors"]) for row in rows(tmp_path, "results.csv")] == [("0", "2"), ("2", "0")]


def test_the_default_guide_is_used_unless_it_is_under_test(tmp_path, monkeypatch, capsys):
    def guided(name, *more):
        assert bench(arguments(tmp_path / name, *LAX, "limit=1", *more)) == 0
        return "guide_queries" in rows(tmp_path / name)[0]

    monkeypatch.setattr("asr_sr_bench.studies.sentence_specs._USUAL_GUIDES", {None: "lax"})
    assert guided("new") and not guided("refused", "generation.guide=none")
    assert not guided("twin", "model.ear.tolerance=9", "max_queries=2") and "has no guide" in capsys.readouterr().out


def test_gradients_are_followed_where_there_are_any_unless_refused(tmp_path):
    smooth = (f"model.ear.type={TYPE}:SmoothEar", f"voice.fader.type={TYPE}:SmoothFader")

    def descends(name, *more):
        options = ("attack.gatas_fast.goal=thresholds", "max_queries=4", "limit=1", *smooth, *more)
        assert bench(arguments(tmp_path / name, *options)) == 0
        (result,) = load_run(tmp_path / name / "out").results
        followed = "gradient_queries" in result.records[0]
        assert result.cell.traits.access == ("gradients" if followed else "decisions")
        return followed

    assert (
        descends("new")
        and "followed the recogniser's gradients" in (tmp_path / "new/out/store/sections.json").read_text()
    )
    for refusal in ("attack.gatas_fast.goal=one_word", "attack.gatas_fast.directions=1", "generation.sketch=false"):
        assert not descends("new", refusal)
    assert not descends("new", "generation.gradients=false")
    assert not descends("text", f"model.ear.type={TYPE}:Ear") and not descends(
        "voice", f"voice.fader.type={TYPE}:Fader"
    )


def test_a_stored_failure_that_was_only_a_homophone_is_searched_for_again(tmp_path):
    assert bench(arguments(tmp_path, "limit=1")) == 0
    (right,) = rows(tmp_path, without=["seconds"])
    (part,) = (tmp_path / "out/store/cells").rglob("t*.json")
    wrong = {"prediction": "Read foxes chase a hen.", "lost_words": "red", "scoring": None}
    part.with_name("0.json").write_text(json.dumps({k: r | wrong for k, r in json.loads(part.read_text()).items()}))
    part.unlink()
    assert "outdated" in load_run(tmp_path / "out").results[0].row["flags"]
    assert bench(arguments(tmp_path, "limit=1")) == 0
    assert rows(tmp_path, without=["seconds"]) == [right]
    assert len(list((tmp_path / "out/store/crafts").rglob("*.json"))) == 2


def test_a_guide_is_asked_by_the_search_and_may_not_be_the_second_opinion(tmp_path, capsys):
    guide = ("generation.guide=lax", *LAX, "limit=1")
    assert bench(arguments(tmp_path, *guide, "generation.second_opinion=lax")) == 2
    assert "which no search may ask" in capsys.readouterr().err
    assert bench(arguments(tmp_path, *guide)) == 0
    assert [(row["success"], row["guide_queries"]) for row in rows(tmp_path)] == [("1.0", "1")]
    assert '"generation.sketch": true' in rows(tmp_path)[0]["params"]


def test_a_failed_second_opinion_is_tried_again_without_a_new_search(tmp_path, monkeypatch):
    (broken := tmp_path / "broken").touch()
    witness = ("generation.second_opinion=other", f"model.other.type={TYPE}:Ear", f"model.other.broken={broken}")
    options = arguments(tmp_path, *witness, "limit=1")
    assert bench(options) == 1
    assert rows(tmp_path)[0]["error"] == "the second opinion failed: out of order"
    broken.unlink()
    monkeypatch.setattr(Ear, "heard", 0)
    monkeypatch.setattr("asr_sr_bench.studies.estimate.WORTH_TIMING", 10**9)
    assert (bench(options), Ear.heard, rows(tmp_path)[0]["confirmed"]) == (0, 3, "0.0")


def test_a_users_measure_is_counted_on_the_saved_test_cases_without_a_new_search(tmp_path, monkeypatch):
    assert bench(arguments(tmp_path, "limit=1")) == 0
    monkeypatch.setattr(Ear, "heard", 0)
    monkeypatch.setattr("asr_sr_bench.studies.estimate.WORTH_TIMING", 10**9)
    measured = arguments(tmp_path, "limit=1", f"measures={TYPE}:BLAH")
    assert (bench(measured), Ear.heard) == (0, 2)
    for (row,) in (rows(tmp_path), rows(tmp_path, "results.csv")):
        assert (row["clean_blah_rate"], row["adversarial_blah_rate"]) == ("0.0", "1.0")
    assert bench([*measured, "gate.require=adversarial_blah_rate<=0.5"]) == 3


def test_pgd_runs_from_the_reference_at_its_snr(tmp_path, monkeypatch):
    source = tiny_ctc(tmp_path / "ctc")
    monkeypatch.setattr("asr_sr_bench.models.ctc.CTC.decode", lambda self, encoded: [SENTENCES[2].upper()])
    attack = ("attacks=[pgd]", "attack.pgd.snr_db=35", "attack.pgd.steps=3", "attack.pgd.keep=last")
    model = ("models=[wav2vec2]", f"model.wav2vec2.source={source}")
    assert bench(arguments(tmp_path, *attack, *model, lines=SENTENCES[2:])) == 0
    (row,) = rows(tmp_path)
    assert 35 <= float(row["snr_db"]) < 37
    assert (row["queries"], row["changed"], row["queries_to_first"]) == ("3", "0.0", "")


def test_an_attack_that_cannot_work_is_no_survival(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("asr_sr_bench.models.ctc.CTC.decode", lambda self, encoded: [SENTENCES[2].upper()])
    monkeypatch.setattr("asr_sr_bench.models.ctc.CTC.loss", lambda self, encoded, *_: 0 * encoded.values.sum((1, 2)))
    model = ("models=[wav2vec2]", f"model.wav2vec2.source={tiny_ctc(tmp_path / 'ctc')}")
    options = arguments(tmp_path, "attacks=[pgd]", "attack.pgd.steps=2", *model, lines=SENTENCES[2:])
    assert bench(options) == 1
    (row,) = rows(tmp_path)
    assert not row["success"] and "every gradient was zero" in row["error"]
    assert bench([*options, "attack.pgd.gradient=nes", "max_queries=3"]) == 2
    assert "max_queries is 3" in capsys.readouterr().err


@pytest.mark.parametrize("folder", ["reference", "gatas_fast-*"])
def test_a_deleted_clip_is_made_again(tmp_path, folder):
    options = arguments(tmp_path, "limit=1")
    assert bench(options) == 0
    (clip,) = tmp_path.glob(f"out/audio/{folder}/*.wav")
    content, before = clip.read_bytes(), rows(tmp_path, without=["seconds"])
    shutil.rmtree(clip.parent)
    assert bench(options) == 0
    assert (clip.read_bytes(), rows(tmp_path, without=["seconds"])) == (content, before)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("defenses=[qt]", "defenses does not apply"),
        ("targeted=true", "targeted does not apply"),
        ("save_audio=false", "judged from its saved file"),
        ("models=[audionet]", "no weights until it is trained"),
        ("models=[]", "Name the recogniser"),
        ("tts=espeak", "espeak has none"),
        ("tts=pipper", 'Did you mean "piper"'),
        ("attacks=[pgd]", "needs gradients"),
        ("attack.gatas_fast.queries=0", "queries should be greater than 0, got 0"),
        ("generation.skip=3", "only 3 sentences"),
        ("generation.second_opinion=ear", "is the same recogniser"),
        ("generation.second_opinion=audionet", "not a speech recogniser"),
    ],
)
def test_what_cannot_apply_is_refused_before_any_work(tmp_path, capsys, option, message):
    assert bench(arguments(tmp_path, option)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("preset", ["gatas", "gatas_methods", "gatas_published"])
def test_the_presets_name_methods_that_can_be_built(preset):
    options = load_options(BenchOptions, [f"preset={preset}"])
    built = {name: named("attack", name, options.attack)[0].build() for name in options.attacks}
    if preset == "gatas_published":
        assert (built["gatas"].population * built["gatas"].generations, options.max_queries) == (10_000, None)
    if preset != "gatas":
        assert (built["pgd"].snr_db, built["pgd"].steps) == (35, 200)
