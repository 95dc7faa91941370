"""ASDF through bench.py."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest
import soundfile
import transformers

from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench
from asr_sr_bench.errors import UserError
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.results.sections import read_sections
from tests.asdf.tiny_bert import tiny_bert

LINES = ["The knight rides to the old town.", "Dogs bark.", "Cats purr.", "A knight sings.", "Birds fly up."]
PARTS = [
    *("voice.bytes.type=tests.asdf.parts:Bytes", "wandb.mode=disabled", "trainer.enable_progress_bar=false"),
    *(f"model.{name}.type=tests.asdf.parts:Reader" for name in ("good", "poor", "worse")),
    *("model.poor.deaf=knight town purr", "model.worse.deaf=knight purr bark"),
]
RESULT = "result/bytes/good_poor/num_iteration_2/text_batch_size_global"


class Bench:
    def __init__(self, folder):
        self.out, self.texts, self.log = folder / "out", folder / "texts.txt", folder / "log"
        self.texts.write_text("\n".join(LINES))

    def arguments(self, *more):
        own = [f"texts={self.texts}", f"out={self.out}", "tts=bytes", "models=[good,poor]", "mutator=none"]
        return ["preset=asdf", *PARTS, *own, *more]

    def __call__(self, *more):
        self.log.write_text("")
        return bench(self.arguments(*more))

    def work(self, kind):
        """The texts that the last run spoke or heard, each with its rank."""
        lines = (line.split("\t") for line in self.log.read_text().splitlines())
        return [(text, rank) for rank, done, text in lines if done == kind]

    def rows(self, name="utterances.csv"):
        with (self.out / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def cases(self, model):
        return [row["case"] for row in self.rows() if row["model"] == model]

    def json(self, name):
        return json.loads((self.out / name).read_text())


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("ASDF_TEST_LOG", str(tmp_path / "log"))
    return Bench(tmp_path)


@pytest.fixture
def only_tables(monkeypatch):
    for module in ("crossasr_files", "summary"):
        monkeypatch.setattr(f"asr_sr_bench.asdf.{module}.draw_phonemes", lambda counts, path: None)
    monkeypatch.setattr("asr_sr_bench.studies.runner._try_report", lambda run: None)


def test_two_rounds_give_the_figures_and_files_worked_out_by_hand(run, capsys):
    run.texts.write_text("\n".join([LINES[0], "Dogs bark.", "Old cats purr."]))
    assert run("mutator=deletion", "asdf.target=poor") == 0
    printed = capsys.readouterr().out
    assert "The ten metrics" in printed and "non_adaptive" not in printed
    new = ["Knight to the old town.", "The knight rides to the town.", "Old purr."]
    assert [text for text, _ in run.work("speak")] == [LINES[0], "Dogs bark.", "Old cats purr.", *new]
    results = run.json(f"{RESULT}/without-estimator.json")
    assert results["number_of_failed_test_cases_per_asr"] == {"good": [0, 0], "poor": [2, 5]}
    assert (results["number_of_processed_texts"], results["number_of_failed_text"]) == ([3, 6], [2, 5])
    assert list(results["failed_test_cases_analysis"].values()) == [3, 2, 2, 0.667, 0.333, 3, 3, 3, 1.0, 0.5, 6]
    assert run.json(f"{RESULT}/indeterminable.json")["number_of_indeterminable_test_cases_all"] == [0, 0]
    origin = {"is_mutated": True, "original_sentence": LINES[0], "error_words": ["knight", "town"]}
    assert run.json(f"{RESULT}/all_test_cases.json")["2"][0] == {
        "cases": {"good": 2, "poor": 1},
        "transcriptions": {"good": "knight to the old town", "poor": "to the old"},
        "text": {"id": "m_1_1", "text": new[0], **origin},
    }
    comparison = (run.out / RESULT / "asr_comparison.csv").read_text().splitlines()
    assert comparison[:3] + comparison[-1:] == ["good,poor", "0,2", "0,5", "6,0,5,5,12,1"]
    assert "total_corpus_cases: 6\n" in (run.out / RESULT / "failed_test_cases_analysis.txt").read_text()
    assert (run.out / RESULT / "phoneme_graph.pdf").read_bytes().startswith(b"%PDF")
    for name, content in {
        "case/bytes/poor/1.txt": "1",
        "case/bytes/poor/2.txt": "2",
        "data/transcription/bytes/poor/3.txt": "OLD CATS",
        "failed_test_cases/bytes/poor/m_3_1.txt": "Old purr.",
    }.items():
        assert (run.out / name).read_text() == content
    for name in ("data/audio/bytes/3.wav", "failed_test_cases/bytes/poor/3.wav"):
        assert bytes(soundfile.read(run.out / name, dtype="int16")[0][1:].tolist()) == b"Old cats purr."
    (metrics,) = run.rows("asdf_metrics.csv")
    assert (float(metrics["rate_gain"]), float(metrics["count_gain"])) == pytest.approx((0.5, 1.5))
    assert [float(row["success_rate"]) for row in run.rows("results.csv")] == pytest.approx([0, 0, 2 / 3, 1])
    figures, phonemes = read_sections(run.out)
    assert [row["As a rate"] for row in figures.tables["Gain in failed texts"]] == ["+50.0%", "+50.0%", "+22.3%"]
    assert all((run.out / path).read_bytes().startswith(b"\x89PNG") for path in phonemes.figures.values())


@pytest.mark.usefixtures("only_tables")
class TestRuns:
    def test_all_reports_each_transformation_as_it_is_alone(self, run, tmp_path):
        (tmp_path / "examples.txt").write_text("The town sleeps at night.")
        bert = tiny_bert(tmp_path / "bert", transformers.BertForMaskedLM)
        resources = [f"asdf.language_model={bert}", f"asdf.examples={tmp_path / 'examples.txt'}", "limit=2"]
        assert run("mutator=all", *resources) == 0
        assert set(Counter(run.work("speak")).values()) == {1}
        together = {row["transformation"]: row for row in run.rows("asdf_metrics.csv")}
        counts = {name: int(row["total_transformed_text"]) for name, row in together.items()}
        assert counts == {"homophone": 1, "augmenter": 1, "deletion": 2, "plurality": 1, "tense": 1}
        assert together["plurality"]["total_transformed_failed_text"] == "0"
        assert run.json(f"{RESULT}/deletion/without-estimator.json")["number_of_processed_texts"] == [2, 4]
        assert run("mutator=augmenter", *resources) == 0
        assert (run.rows("asdf_metrics.csv"), run.work("hear")) == ([together["augmenter"]], [])

    def test_indeterminable_cases_are_neither_failed_nor_passed(self, run):
        assert run("models=[poor,worse]", "limit=3") == 0
        assert run.cases("worse") == ["indeterminable", "failed", "indeterminable"]
        assert [(row["n"], row["success_rate"]) for row in run.rows("results.csv")] == [("1", "0.0"), ("1", "1.0")]

    def test_the_cache_goes_by_content_and_not_by_line(self, run):
        run("asdf.target=poor")
        run.texts.write_text("Birds fly up.\nFish swim.")
        run("asdf.target=poor")
        assert (run.work("speak"), len(run.work("hear"))) == ([("Fish swim.", "0")], 2)
        assert run.cases("poor") == ["successful"] * 2
        assert sorted(path.name for path in (run.out / "data/audio/bytes").iterdir()) == ["1.wav", "2.wav"]
        assert not list((run.out / "failed_test_cases").rglob("*.*"))
        for path in (run.out / "audio").rglob("*.wav"):
            path.write_bytes(b"damaged")
        changes = {"seed=1": (2, 0), "model.poor.deaf=fly": (0, 2), "voice.bytes.gain=2": (2, 4)}
        for change, work in (changes | {"asdf.recompute=true": (2, 4)}).items():
            run(change)
            assert (len(run.work("speak")), len(run.work("hear"))) == work

    def test_without_saved_audio_a_rerun_still_does_nothing(self, run):
        assert run("save_audio=false") == run("save_audio=false") == 0
        assert (run.log.read_text(), list(run.out.rglob("*.wav"))) == ("", [])

    def test_cached_work_is_charged_its_recorded_time(self, run):
        run()
        for path in run.out.glob("store/speech/*/*.json"):
            records = json.loads(path.read_text())
            path.write_text(json.dumps({item: record | {"seconds": 100} for item, record in records.items()}))
        run("asdf.time_budget=150", "asdf.estimator=tests.asdf.parts:Longest")
        assert [row["id"] for row in run.rows() if row["model"] == "good"] == ["1", "2", "4", "5"]
        assert (run.out / RESULT / "with-estimator-tests.asdf.parts-Longest.json").exists()

    def test_no_text_is_spoken_after_the_budget_is_spent(self, run, capsys):
        run("asdf.time_budget=1e-9", "asdf.iterations=1")
        assert len(run.work("speak")) == 1
        assert "asdf.time_budget): 4." in capsys.readouterr().out

    def test_a_crash_shifts_no_result_and_is_tried_again(self, run, monkeypatch):
        monkeypatch.setenv("ASDF_TEST_FAULT", "crash purr")
        assert run("models=[good,poor,worse]") == 1
        assert run.cases("good") == ["successful", "successful", "error", "successful", "successful"]
        assert run.cases("poor") == ["failed", "successful", "indeterminable", "failed", "successful"]
        assert not (run.out / "case/bytes/good/3.txt").exists()
        monkeypatch.delenv("ASDF_TEST_FAULT")
        assert run("models=[good,poor,worse]") == 0
        assert (run.work("hear"), run.cases("poor")[2]) == ([("Cats purr.", "0")], "failed")

    @pytest.mark.parametrize(("command", "error"), [("false", "status 1"), ("tail -f", "no answer within")])
    def test_a_program_that_crashes_or_hangs_is_an_error(self, run, command, error):
        program = [f"model.command.command={command}", f"model.command.timeout={0.2 if 'tail' in command else 30}"]
        assert run("models=[good,poor,command]", "limit=2", *program) == 1
        rows = [row for row in run.rows() if row["model"] == "command"]
        assert [(row["success"], error in row["error"]) for row in rows] == [("", True)] * 2
        assert run.cases("poor") == ["failed", "successful"]

    def test_an_empty_transcript_is_a_failed_case_without_terms_unless_a_retry_mends_it(self, run, monkeypatch):
        monkeypatch.setenv("ASDF_TEST_FAULT", "silent_once Dogs")
        assert (run("limit=2"), run.cases("good")[1], run.cases("poor")[1]) == (0, "failed", "successful")
        assert [row["terms"] for row in run.rows() if row["model"] == "good"] == ["", ""]
        assert (run("limit=2", "asdf.retries=1"), run.cases("good")[1]) == (0, "successful")

    def test_odd_lines_are_set_aside_or_recorded_and_stay_text(self, run):
        run.texts.write_text("It is.\n???\nAn unspeakable word.\n=SUM(dogs)")
        assert run() == 1
        rows = {row["id"]: row for row in run.rows()}
        assert (rows["1"]["set_aside"], rows["2"]["set_aside"]) == ("it has no content words", "it has no words")
        assert "The voice failed" in rows["3"]["error"]
        assert rows["4"]["label"] == "'=SUM(dogs)"
        assert run.rows("asdf_metrics.csv")[0]["total_corpus_text"] == "1"

    def test_their_config_runs(self, run, tmp_path):
        config = {"tts": "bytes", "asrs": ["good", "poor"], "output_dir": str(tmp_path), "corpus_fpath": "texts.txt"}
        (tmp_path / "config.json").write_text(json.dumps(config | {"text_batch_size": 2, "estimator": "tfidf"}))
        assert bench([f"config={tmp_path / 'config.json'}", *PARTS]) == 0
        folder = tmp_path / "result/bytes/good_poor/num_iteration_5/text_batch_size_2"
        results = json.loads((folder / "with-estimator-tfidf.json").read_text())
        assert results["number_of_processed_texts"] == [2, 4, 5, 5, 5]
        first = json.loads((folder / "all_test_cases.json").read_text())["1"][0]
        assert (first["filename"], first["ground_truth"]) == ("1", LINES[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["models=[good]"], "two or more recognisers"),
        (["models=[good,twin]", "model.twin.type=tests.asdf.parts:Reader"], "cannot disagree"),
        (["mutator=plural"], "homophone, augmenter, deletion, plurality, tense, all, none"),
        (["tts=rv", "models=[wit]"], "espeak, gtts, kokoro, piper"),
        (["tts=rv", "models=[wit]"], "command, endpoint, pocketsphinx, seq2seq, wav2vec2, whisper"),
        (["asdf.target=worse"], "one of: good, poor"),
        (["asdf.estimator=builtins:dict"], "needs fit"),
        (["defenses=[qt]"], "Remove defenses="),
        (["targeted=true"], "Remove targeted="),
        (["measures=tests.generation.parts:BLAH"], "Remove measures="),
        (["texts=null"], "Set texts="),
    ],
)
def test_mistakes_are_refused_before_any_work(run, capsys, arguments, message):
    assert run(*arguments) == 2
    assert message in capsys.readouterr().err
    assert not run.out.exists()


def test_a_dry_run_writes_nothing(run, capsys):
    assert (run("dry_run=true"), run.out.exists()) == (0, False)
    assert "5 corpus texts, 0 of them" in capsys.readouterr().out


def options_of(tmp_path, config, *arguments):
    (tmp_path / "config.json").write_text(json.dumps(config, indent="\t"))
    return load_options(BenchOptions, [f"config={tmp_path / 'config.json'}", *arguments])


def test_their_config_maps_to_our_options_and_the_command_line_wins(tmp_path):
    config = {"tts": "google", "asrs": ["wit"], "output_dir": "a/${b}/", "corpus_fpath": "c.txt", "seed": 2021}
    config |= {"estimator": "", "mutator": "tense", "max_num_retry": 2, "recompute": True, "text_batch_size": None}
    options = options_of(tmp_path, config, "models=[whisper,wav2vec2]")
    assert (options.texts, options.out, options.seed) == (Path("a/${b}/c.txt"), Path("a/${b}"), 2021)
    assert (options.tts, options.voice, options.mutator) == ("google", {"google": {"type": "gtts"}}, "tense")
    assert options.models == ["whisper", "wav2vec2"]
    asdf = options.asdf
    assert (asdf.iterations, asdf.time_budget, asdf.batch_size, asdf.estimator) == (5, 3600, None, None)
    assert (asdf.retries, asdf.recompute) == (2, True)


def test_our_own_json_is_left_alone_and_a_slip_in_theirs_is_named(tmp_path):
    assert options_of(tmp_path, {"seed": 3, "tts": "espeak"}).mutator is None
    with pytest.raises(UserError, match='Did you mean "num_iteration"'):
        options_of(tmp_path, {"asrs": [], "num_iterations": 2})
    with pytest.raises(UserError, match="single value"):
        options_of(tmp_path, {"output_dir": ["a"]})
