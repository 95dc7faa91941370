"""The gate on a trial list, of which only a sample has records."""

import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

import asr_sr_bench as asb
from asr_sr_bench.errors import UserError
from asr_sr_bench.measures import HTER
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.pairing import Answers, paired

SPEAKERS, EACH, WIDTH = 12, 5, 8
_GENERATOR = np.random.default_rng(0)
VOICES = np.repeat(_GENERATOR.normal(size=(SPEAKERS, WIDTH)), EACH, axis=0)
LUCK = _GENERATOR.normal(size=(2, SPEAKERS * EACH, WIDTH))
CLIPS = [
    {"audio": _GENERATOR.normal(0, 0.1, 1600 + number), "speaker": f"s{number // EACH:02}", "id": f"c{number}"}
    for number in range(SPEAKERS * EACH)
]
"""A clip's length tells its number."""


def verify(out, spread=0.4, broken=(), luck=0, **more):
    def embed(audio):
        number = audio.shape[1] - 1600
        if number in broken:
            raise ValueError("out of order")
        return np.tile(VOICES[number] + spread * LUCK[luck, number], (len(audio), 1))

    options = {"task": "trials", "attacks": "none", "modes": "adaptive", "limit": 2, "save_report": False}
    return asb.evaluate(asb.Embedder(embed), CLIPS, out=out, wandb={"mode": "disabled"}, **options | more)


def eer_by_scikit_learn(run):
    scores, labels = np.loadtxt((run.out / run.cells["scores"][0]).with_suffix(".labelled"), dtype=str).T
    false_accepts, true_accepts, _ = roc_curve(labels == "target", scores.astype(float))
    return brentq(lambda rate: 1 - rate - np.interp(rate, false_accepts, true_accepts), 0, 1)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return verify(tmp_path_factory.mktemp("baseline"))


def test_the_whole_list_is_compared_however_few_trials_are_sampled(baseline, tmp_path):
    assert verify(tmp_path / "as good", luck=1, gate={"baseline": baseline.out}).gate.passed
    worse = verify(tmp_path / "worse", spread=2.0, gate={"baseline": baseline.out})
    checks = {check.name.removesuffix(" is no worse"): check for check in worse.gate.checks}
    eer = checks["clean EER"]
    assert (worse.gate.outcome, eer.outcome, eer.comparison.n) == ("failed", "failed", 60 * 59 // 2)
    assert eer.comparison.before == pytest.approx(eer_by_scikit_learn(baseline), abs=1e-6)
    assert eer.comparison.after == pytest.approx(eer_by_scikit_learn(worse), abs=1e-6)
    hter = (worse.cells["list_far"][0] + worse.cells["list_frr"][0]) / 2
    assert checks["clean HTER"].comparison.after == pytest.approx(hter)


def test_trials_that_are_lost_outside_the_sample_count_as_errors_and_fail_the_gate(baseline, tmp_path):
    sampled = {int(name[1:]) for trial in baseline.utterances["id"] for name in trial.split(" as ")}
    broken = [number for number in range(10, 60) if number not in sampled][:14]
    run = verify(tmp_path, broken=broken, enrollment={"threshold": 0.5}, gate={"require": ["eer<=30%"]})
    lost = 60 * 59 // 2 - 46 * 45 // 2
    (row,) = run.cells.to_dict("records")
    assert (lost, row["errors"], "incomplete" in row["flags"], run.gate.outcome) == (735, 735, True, "failed")
    assert "735 of 1770 trials have no score" in run.gate.summary and "out of order" in run.gate.summary


@pytest.mark.parametrize(
    "enrollment, cause",
    [
        ({"far": 0.01}, "enrollment.far=None where this run has 0.01"),
        ({"threshold": 0.5}, "enrollment.threshold=None where this run has 0.5"),
        ({"utterances": 4}, "another trial list"),
    ],
)
def test_a_baseline_with_another_operating_point_or_list_is_refused(baseline, tmp_path, enrollment, cause):
    with pytest.raises(UserError, match=cause):
        verify(tmp_path, enrollment=enrollment, gate={"baseline": baseline.out})


def test_each_model_may_bring_its_own_threshold_and_a_bad_one_fails(tmp_path):
    verify(tmp_path / "before", enrollment={"threshold": 0.5})
    gate = verify(tmp_path / "now", enrollment={"threshold": 0.0}, gate={"baseline": tmp_path / "before"}).gate
    assert [check.name for check in gate.checks if check.outcome == "failed"] == ["clean FAR is no worse"]
    assert "0.5 before, and 0.0 now" in gate.summary


def test_trials_that_share_a_recording_are_paired_by_it_in_an_anonymous_run_too(tmp_path):
    run = verify(tmp_path, limit=200)
    tests = {trial.split(" as ")[0] for trial in run.utterances["id"]}
    for own in (run, Anonymiser({}).run(run, tmp_path)):
        answers = Answers(own.results[0], "clean")
        pairs = paired(HTER, answers, answers, {})
        assert len(set(pairs.clips)) == len(tests) < len(pairs.clips) and pairs.second_clips.max() >= 0
