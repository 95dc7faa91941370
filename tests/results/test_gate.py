"""The release gate, from the command line and from Python."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile

import asr_sr_bench as asb
from asr_sr_bench.commands.main import bench
from asr_sr_bench.errors import UserError
from tests.offsets import Offset, arguments, run

FGSM = ["attacks=fgsm", "modes=adaptive"]
QUICK = {"attacks": "none", "modes": "adaptive", "save_report": False, "wandb": {"mode": "disabled"}}
SAID = "please call me back today"


def summary(out):
    return (out / "gate.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def recognised(offsets, tmp_path_factory):
    """Twenty clips of ten speakers, and a function that gates a recogniser which mishears those below a level."""
    clips = [
        {"audio": str(offsets / side / f"{n}.wav"), "speaker": f"s{n}", "text": "red <b>green</b> blue pink"}
        for side in ("up", "down")
        for n in range(10)
    ]

    def evaluate(deaf_below, out, **more):
        def hear(clip):
            return "red green blue pink" if abs(clip.mean()) * 32768 > deaf_below else "red ](x) <i>"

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
    assert "Worse than the baseline: clean WER" in summary and summary.count("- Clip") == 5
    assert "The gate failed. Worse than the baseline: clean WER." in (tmp_path / "worse/findings.json").read_text(
        "utf-8"
    )
    assert "<i>" not in summary.replace("\\<", "") and "](" not in summary.replace("\\]", "")
    suite = ElementTree.parse(tmp_path / "worse" / "gate.xml").find("testsuite")
    assert suite.get("failures") == "1" and "red ](x) <i>" in suite.find("testcase/failure").text


@pytest.mark.parametrize(
    "more, cause",
    [
        ({"seed": 1}, "seed=0 where this run has 1"),
        ({"channels": "echo"}, "no such cell"),
        ({"limit": 3}, "20 utterances, and this run has only 3"),
    ],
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


def numbered(speakers, each):
    """Clips whose level tells their speaker's number."""
    tone = np.sin(np.arange(1700) / 3) / 1000
    return [
        {"audio": tone[: 1600 + clip] + (speaker + 1) / 100, "speaker": f"s{speaker}", "text": SAID}
        for speaker in range(speakers)
        for clip in range(each)
    ]


def deaf_to(speakers):
    return asb.Transcriber(lambda clip: "" if round(clip.mean() * 100) <= speakers else SAID)


def gated(clips, lost, tmp_path, **more):
    asb.evaluate(deaf_to(0), clips, out=tmp_path / "before", **QUICK | more)
    gate = {"baseline": tmp_path / "before"}
    return asb.evaluate(deaf_to(lost), clips, out=tmp_path / "now", gate=gate, **QUICK | more)


@pytest.mark.parametrize("speakers, each, lost", [(11, 10, 4), (12, 10, 4), (12, 10, 1), (40, 1, 6), (40, 1, 4)])
def test_losing_some_speakers_fails_whatever_their_number(tmp_path, speakers, each, lost):
    assert gated(numbered(speakers, each), lost, tmp_path).gate.outcome == "failed"
    assert f"| clean WER | 0.0% | {lost / speakers:.1%} |" in summary(tmp_path / "now")


def test_more_cells_do_not_weaken_the_gate(tmp_path):
    channel = {"quiet": {"gain_db": [-0.001 * step for step in range(1, 21)]}}
    checks = gated(numbered(20, 1), 4, tmp_path, channels="quiet", channel=channel, save_audio=False).gate.checks
    assert [check.outcome for check in checks] == ["failed"] * 21


def test_a_pass_gives_each_figure_and_the_least_rise_that_would_have_failed(tmp_path):
    assert gated(numbered(40, 1), 0, tmp_path).gate.passed
    # Three lost clips have odds of 1 in 8, and four of 1 in 16. Only half of the latter is under the level.
    assert "| clean WER | 0.0% | 0.0% | +0.0 (-1.0 to +1.0) | passed | +10.0 points |" in summary(tmp_path / "now")
    assert "could have missed a loss of about 10 points in the clean WER" in summary(tmp_path / "now").splitlines()[2]


@pytest.mark.parametrize("clips, lost", [(3, 0), (3, 3), (10, 3)], ids=["too small", "dead", "much worse"])
def test_with_too_few_clips_the_gate_cannot_tell(tmp_path, clips, lost):
    gate = gated(numbered(clips, 1), lost, tmp_path).gate
    assert (gate.outcome, gate.passed) == ("cannot tell", False)
    assert ElementTree.parse(tmp_path / "now" / "gate.xml").find("testsuite/testcase/error") is not None


def test_a_gate_that_cannot_tell_exits_with_status_2(offsets, tmp_path):
    run(offsets, tmp_path / "v1", *FGSM, "limit=2")
    run(offsets, tmp_path / "v2", *FGSM, "limit=2", f"gate.baseline={tmp_path / 'v1'}", status=2)
    assert "cannot tell" in summary(tmp_path / "v2") and "passed: all" not in summary(tmp_path / "v2")


@pytest.mark.parametrize(
    "limit, more",
    [
        ("success_rate<=0.1", {}),
        ("adversarial_hallucination_rate<=0.1", {"task": "hallucination", "channels": "pause"}),
    ],
)
def test_a_model_that_writes_nothing_fails_a_limit_that_silence_meets(tmp_path, limit, more):
    gate = asb.evaluate(deaf_to(9), numbered(5, 1), gate={"require": [limit]}, **QUICK | more).gate
    assert [check.name for check in gate.checks if check.outcome == "failed"] == ["the system works on clean audio"]


class Detached(Offset):
    def embed(self, features):
        return super().embed(features).detach()


def test_an_attack_that_was_asked_for_and_did_not_run_fails_the_gate(offsets, tmp_path):
    detached = [f"model.offset.type={__name__}:Detached", "gate.require=['adversarial_accuracy>=0.5']"]
    run(offsets, tmp_path, *detached, "attacks=random")
    run(offsets, tmp_path, *detached, "attacks=[random,pgd]", status=3)
    assert "all that was asked for has run**, for offset, attack pgd" in summary(tmp_path)


def test_a_cell_of_the_baseline_that_did_not_run_fails_the_gate(offsets, tmp_path):
    run(offsets, tmp_path / "v1", "attacks=[random,fgsm]")
    run(offsets, tmp_path / "v2", "attacks=random", f"gate.baseline={tmp_path / 'v1'}", status=3)
    assert "fgsm" in summary(tmp_path / "v2").splitlines()[2]
    run(offsets, tmp_path / "v2", "attacks=[random,fgsm]", "modes=adaptive", f"gate.baseline={tmp_path / 'v1'}")


def test_a_candidate_says_which_of_two_models_it_succeeds(tmp_path):
    clips, baseline = numbered(12, 1), tmp_path / "before"
    asb.evaluate({"large": deaf_to(0), "small": deaf_to(6)}, clips, out=baseline, **QUICK)

    def outcome(name, **gate):
        return asb.evaluate({name: deaf_to(6)}, clips, gate={"baseline": baseline, **gate}, **QUICK).gate.outcome

    with pytest.raises(UserError, match=r'large, small, and none is named "new".*gate.succeeds=large'):
        outcome("new")
    with pytest.raises(UserError, match="models are large, small"):
        outcome("new", succeeds="tiny")
    assert (outcome("new", succeeds="small"), outcome("new", succeeds="large")) == ("passed", "failed")
    assert outcome("small") == "failed"  # nothing stands in for "large"


def test_other_noises_under_the_same_name_are_refused(offsets, tmp_path, capsys):
    for seed, folder in enumerate([tmp_path / "a" / "noises", tmp_path / "b" / "noises"]):
        folder.mkdir(parents=True)
        for name in range(4):
            soundfile.write(folder / f"{name}.wav", np.random.default_rng([seed, name]).normal(0, 0.1, 32000), 16000)
    noisy, baseline = ["attacks=none", "channels=noise"], f"gate.baseline={tmp_path / 'v1'}"
    run(offsets, tmp_path / "v1", *noisy, f"channel.noise.source={tmp_path / 'a' / 'noises'}")
    other = f"channel.noise.source={tmp_path / 'b' / 'noises'}"
    assert bench(arguments(offsets, tmp_path / "v2", *noisy, other, baseline)) == 2
    assert "other recordings for its channel" in capsys.readouterr().err
    moved = (tmp_path / "a").rename(tmp_path / "moved") / "noises"
    run(offsets, tmp_path / "v2", *noisy, f"channel.noise.source={moved}", baseline)

    grid = tmp_path / "v1" / "store" / "grid.json"  # as an earlier release wrote it, with no digest of the noises
    grid.write_text(re.sub(r'"terms": \{.*?\}', '"terms": null', grid.read_text()))
    run(offsets, tmp_path / "v2", *noisy, f"channel.noise.source={moved}", baseline)
    assert bench(arguments(offsets, tmp_path / "v2", *noisy, other, baseline)) == 2
    assert "it heard other audio from channel.noise.source" in capsys.readouterr().err


@pytest.mark.parametrize(
    "slip, cause",
    [
        (["gate.baseline="], "has no value"),
        (["config="], "has no value"),
        (["gate.require="], "has no value"),
        (["gate.require=[]"], "has no value"),
        (["gate.baseline=a", "gate.baseline=b"], "given twice"),
        (["gate.tolerance=0.02"], "Give gate.baseline"),
        (["gate.require=eer<=1"], "1 means 100%. Write 0.01 or 1%"),
        (["gate.require=eer<0.8"], "0.8 means 80%"),
        (["gate.require=clean_wer<=2"], "Write 0.02 or 2%"),
        (["gate.require=clean_wer>=0.1"], "Write <="),
        (["gate.require=clean_accuracy<=0.9"], "Write >="),
        (["gate.require=adversarial_accuracy>=0"], "holds for every value"),
        (["gate.require=adversarial_far<=100%"], "holds for every value"),
        (["gate.require=clean_accuracy>0.9", "models=[]", "data.root=null"], "nothing of yours to judge"),
    ],
)
def test_a_slip_in_the_gates_options_is_refused(offsets, tmp_path, capsys, slip, cause):
    assert bench(arguments(offsets, tmp_path, *FGSM, *slip)) == 2
    assert cause in capsys.readouterr().err


def test_a_config_file_whose_baseline_was_left_blank_is_refused(offsets, tmp_path, capsys):
    (tmp_path / "ci.yaml").write_text("gate:\n  baseline:\n")
    assert bench(arguments(offsets, tmp_path / "out", f"config={tmp_path / 'ci.yaml'}")) == 2
    assert '"baseline" has no value (line 2)' in capsys.readouterr().err


def test_limits_that_are_given_in_several_places_all_hold(offsets, tmp_path):
    strict, mild = "adversarial_accuracy>0.9", "gate.require=clean_accuracy>0.9"
    (tmp_path / "ci.yaml").write_text(f"gate: {{require: ['{strict}']}}")
    config, out = f"config={tmp_path / 'ci.yaml'}", tmp_path / "out"
    run(offsets, out, *FGSM, f"gate.require={strict}", mild, status=3)
    run(offsets, out, *FGSM, config, mild, status=3)
    run(offsets, out, *FGSM, config, "gate.require=null", mild)
    assert bench(arguments(offsets, out, *FGSM, "gate.require=eer<=1")) == 2
    assert not (out / "gate.md").exists()
