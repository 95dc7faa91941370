"""The release gate, failures as a manifest, and several seeds."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import asr_sr_bench as asb
from asr_sr_bench.commands.main import bench
from asr_sr_bench.errors import UserError
from asr_sr_bench.results import gate
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.summary import CellResult
from tests.offsets import MODEL, Offset, arguments, run

FGSM = ["attacks=fgsm", "modes=adaptive"]


def simulated(generator, difficulty, worse=1.0):
    """Three cells of a recogniser that has luck of its own with each of 20 speakers, on 6 clips of each."""
    rates = np.repeat(difficulty * generator.lognormal(0, 0.3, 20) * worse, 6).clip(max=0.45)
    clean, items, results = generator.binomial(15, rates), [str(n) for n in range(120)], []
    for attack in ("pgd", "fgsm", "kenansville"):
        records = [
            {"id": item, "speaker": str(int(item) // 6), "label": "text", "clean_prediction": "a", "prediction": "b"}
            | {"words": 15, "clean_word_errors": int(before), "word_errors": int(after), "success": 0.0}
            | {"clean_correct": 0.0, "correct": 0.0}
            for item, before, after in zip(items, clean, generator.binomial(15, 2 * rates), strict=True)
        ]
        traits = Traits(budget="ε = 0.002", direct=True)
        cell = Cell("m", "asr", attack, "none", "adaptive", {}, attack, dict.fromkeys(items, "x"), traits=traits)
        results.append(CellResult(cell, records, {}, items))
    return results


def alarms(pairs, worse):
    generator = np.random.default_rng(0)
    for _ in range(pairs):
        difficulty = generator.beta(2, 14, 20)
        both = zip(simulated(generator, difficulty), simulated(generator, difficulty, worse), strict=True)
        yield not all(check.passed for check in gate._against(list(both), 0.0))


def test_equally_good_models_raise_at_most_5_percent_false_alarms_and_worse_ones_are_caught():
    assert sum(alarms(200, worse=1.0)) <= 10
    assert sum(alarms(20, worse=1.7)) >= 18


class Biased(Offset):
    def embed(self, features):
        return super().embed(features) + 60 / 32768 * self.gain


@pytest.fixture(scope="module")
def recognised(offsets, tmp_path_factory):
    """Twenty clips of ten speakers, and a function that gates a recogniser which mishears those below a level."""
    clips = [
        {"audio": str(offsets / side / f"{n}.wav"), "speaker": f"s{n}", "text": "one <b>two</b> three four"}
        for side in ("up", "down")
        for n in range(10)
    ]

    def evaluate(deaf_below, out, **more):
        def hear(clip):
            return "one two three four" if abs(clip.mean()) * 32768 > deaf_below else "one ](x) <i>"

        return asb.evaluate(asb.Transcriber(hear), clips, attacks="none", out=out, save_report=False, **more)

    baseline = tmp_path_factory.mktemp("baseline")
    evaluate(10, baseline)
    return evaluate, baseline


def test_the_same_model_passes_and_a_worse_one_fails_with_the_clips_that_show_it(recognised, tmp_path):
    evaluate, baseline = recognised
    assert evaluate(10, tmp_path / "same", gate={"baseline": baseline}).gate.passed
    assert evaluate(0, tmp_path / "better", gate={"baseline": baseline}).gate.passed
    assert evaluate(90, tmp_path / "tolerated", gate={"baseline": baseline, "tolerance": 0.7}).gate.passed
    assert not evaluate(90, tmp_path / "worse", gate={"baseline": baseline}).gate.passed
    summary = (tmp_path / "worse" / "gate.md").read_text(encoding="utf-8")
    assert "clean WER is no worse" in summary and summary.count("- Clip") == 5
    assert "<i>" not in summary.replace("\\<", "") and "](" not in summary.replace("\\]", "")
    suite = ElementTree.parse(tmp_path / "worse" / "gate.xml").find("testsuite")
    assert suite.get("failures") == "1" and "one ](x) <i>" in suite.find("testcase/failure").text


@pytest.mark.parametrize(
    "more, cause",
    [({"seed": 1}, "seed=0 where this run has 1"), ({"channels": "echo"}, "no such cell")],
)
def test_a_baseline_that_is_not_comparable_is_an_error_before_any_work(recognised, tmp_path, more, cause):
    evaluate, baseline = recognised
    with pytest.raises(UserError, match=cause):
        evaluate(10, tmp_path / "out", gate={"baseline": baseline}, **more)
    assert not (tmp_path / "out" / "store").exists()


def test_a_baseline_with_other_clips_another_budget_or_none_at_all_never_passes(offsets, tmp_path, capsys):
    run(offsets, tmp_path / "v1", *FGSM, "limit=10")
    for more, cause in (
        ([f"gate.baseline={tmp_path / 'v1'}"], "lacks 10 of the 20"),
        ([f"gate.baseline={tmp_path / 'v1'}", "limit=10", "attack.fgsm.epsilon=0.001"], "epsilon=0.002 where"),
        ([f"gate.baseline={tmp_path / 'v0'}"], "v0"),
        (["gate.require=['adversarial_wer<=0.3']"], "no cell of this run has adversarial_wer"),
        (["gate.require=['success_rate<=30']"], "Write 0.3 or 30%"),
    ):
        assert bench(arguments(offsets, tmp_path / "v2", *FGSM, *more)) not in (0, 3)
        assert cause in capsys.readouterr().err and not (tmp_path / "v2" / "gate.xml").exists()


def test_a_limit_that_is_not_met_exits_with_status_3(offsets, tmp_path, capsys):
    run(offsets, tmp_path, *FGSM, "gate.require=['adversarial_accuracy>=40%', 'clean_accuracy>0.99']")
    assert "passed: all 2 checks" in (tmp_path / "gate.md").read_text(encoding="utf-8")
    run(offsets, tmp_path, *FGSM, "gate.require=['adversarial_accuracy>0.4']", status=3)
    assert "is 0.4" in capsys.readouterr().out
    run(offsets, tmp_path, *FGSM)
    assert not (tmp_path / "gate.md").exists()


def test_a_clip_without_an_answer_fails_the_gate(offsets, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "raise")
    faulty = ["defenses=faulty", "defense.faulty.type=tests.offsets:Faulty"]
    run(offsets, tmp_path, *FGSM, *faulty, "gate.require=['clean_accuracy>0.5']", status=3)
    assert "1 of 20 utterances have an error" in (tmp_path / "gate.md").read_text(encoding="utf-8")


def test_failures_are_replayed_on_the_next_model_from_a_moved_folder(offsets, tmp_path):
    run(offsets, tmp_path / "v1", *FGSM)
    manifest = (tmp_path / "v1").rename(tmp_path / "moved") / "failures.jsonl"
    assert len([json.loads(line) for line in manifest.read_text().splitlines()]) == 12
    (same,) = run(manifest, tmp_path / "same", "attacks=none", "modes=adaptive")
    (other,) = run(
        manifest, tmp_path / "v2", "attacks=none", "modes=adaptive", f"{MODEL[1].split('=')[0]}={__name__}:Biased"
    )
    assert (same["n"], same["clean_accuracy"], other["clean_accuracy"]) == ("12", "0.0", "0.5")


def test_each_seed_has_the_rows_of_a_run_of_its_own_and_the_verdict_gives_their_spread(offsets, tmp_path, capsys):
    noisy = [*FGSM, "defenses=at", "judge_draws=2", "attack.fgsm.eot_draws=1", "defense.at.snr_db=0"]
    rows = run(offsets, tmp_path / "all", *noisy, "seed=[0,1,2]", "save_report=true")
    figures = [float(row["adversarial_accuracy"]) for row in rows]
    assert [row["seed"] for row in rows] == ["0", "1", "2"] and len(set(figures)) > 1
    said = " ".join(capsys.readouterr().out.split())
    assert f"{min(figures):.1%} to {max(figures):.1%}" in said and "3 seeds" in said
    assert float(run(offsets, tmp_path / "one", *noisy, "seed=2")[0]["adversarial_accuracy"]) == figures[2]
