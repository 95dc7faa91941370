"""Every figure comes from all the evidence, and has an honest interval or none."""

import numpy as np
import pytest
from scipy import stats

from asr_sr_bench.measures import EER, FAR, FRR, HTER, SIDES, WER
from asr_sr_bench.metrics.gaps import gaps, rate_intervals
from asr_sr_bench.metrics.statistics import crossed_interval, ratio_interval
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.comparison import Pairs, compare
from asr_sr_bench.results.gate import GateSpec, judge_gate
from asr_sr_bench.results.limits import Limit
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.run import Run, load_run
from asr_sr_bench.results.summary import summarise
from tests.studies import test_trials as trials


def result_of(task, records):
    items = {str(place): "" for place in range(len(records))}
    verdict = {"label": "ann", "success": 0.0, "clean_correct": 0.0, "correct": 0.0}
    records = [{"id": item, **verdict, **record} for item, record in zip(items, records, strict=True)]
    return summarise(Cell("m", task, "none", "none", "adaptive", {}, f"key{len(items)}", items), records, list(items))


def calls(*errors_and_words):
    return result_of("asr", [{"clean_word_errors": e, "word_errors": e, "words": w} for e, w in errors_and_words])


def scipys(errors, count):
    return pytest.approx(tuple(stats.binomtest(errors, count).proportion_ci(method="wilson")))


def bounds(found):
    return found.low, found.high


def test_one_long_call_has_no_interval_and_a_limit_on_one_cannot_pass(tmp_path):
    call = calls((55, 1000))
    assert call.estimate(WER, "clean") == Estimate(0.055, None, None, 1) and "clean_wer_high" not in call.row
    run = Run(tmp_path, [calls(*[(0, 10)] * 50), call])
    checks = judge_gate(GateSpec(None, 0, [Limit.of("clean_wer_high<=10%")]), run).checks
    assert [check.outcome for check in checks] == ["passed", "cannot tell"]


@pytest.mark.parametrize("errors", [0, 5, 10])
def test_clips_that_all_have_one_wer_are_one_observation_each(errors):
    assert bounds(calls(*[(errors, 10)] * 20).estimate(WER, "clean")) == scipys(2 * errors, 20)


def test_a_wer_over_one_has_an_interval_around_it():
    found = calls(*[(30, 10)] * 6).estimate(WER, "clean")
    assert found.low < found.value == 3 < found.high


def test_the_interval_of_wer_covers_the_truth_when_errors_come_in_bursts():
    generator, covered = np.random.default_rng(0), []
    for _ in range(200):
        words = generator.integers(5, 35, 10)
        low, high = ratio_interval(generator.binomial(words, generator.beta(0.4, 7.6, 10)), words)
        covered.append(low <= 0.05 <= high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(("speakers", "observations"), [(1, 1), (3, 3), (6, 12)])
def test_speakers_who_all_fail_half_of_their_trials_leave_some_doubt(speakers, observations):
    own = [{"speaker": str(who), "claimed_speaker": str(who)} for who in range(speakers)]
    found = result_of("sv", [each | {"clean_frr": wrong} for each in own for wrong in (0, 1)]).estimate(FRR, "clean")
    half = 0.5 * 1.96 / np.sqrt(observations + 1.96**2)  # Wilson's, at one half
    assert (found.value, *bounds(found)) == pytest.approx((0.5, 0.5 - half, 0.5 + half), abs=1e-4)


def test_rooms_and_groups_that_are_all_alike_leave_some_doubt():
    assert crossed_interval([1] * 4, [2] * 4, list("aabb"), list("xyxy")) == scipys(4, 8)
    assert rate_intervals(np.array([[[1] * 6, [0] * 6, [2] * 6]])) == [scipys(6, 12), scipys(0, 6)]


@pytest.mark.parametrize(("first", "second"), [([0] * 10, [0] * 10), ([1] * 10, [0] * 10), ([1] * 5, [0] * 5)])
def test_a_difference_that_is_the_same_on_every_clip_has_some_width(first, second):
    (test,) = compare([Pairs.of(second, first, [1] * len(first), range(len(first)))])
    low, high = bounds(test.rise)
    assert -1 <= low < high <= 1 and (low > 0) == test.worse


def groups(errors, words):
    """Two groups of five speakers. All of a group's errors are its first speaker's, on both sides."""
    sums = np.zeros((2, 1, 3, 10))
    for place in range(2):
        sums[place, 0, 2, 5 * place : 5 * place + 5] = words[place] / 5
        sums[place, 0, :2, 5 * place] = errors[place]
    return sums


def test_groups_without_errors_have_no_gap_and_one_without_is_never_clearly_worse():
    assert gaps(*groups(errors=(0, 0), words=(700, 500))) == [(None, None)] * 3
    (_, (low, high)), _, (_, change) = gaps(*groups(errors=(0, 1), words=(20, 2000)))
    assert low < 0 < high and change is None


def test_a_trial_list_has_its_figures_from_all_judged_trials_and_not_from_the_sample(tmp_path):
    corpus, pairs = trials.write_corpus(tmp_path / "corpus"), trials.pairs(range(6))
    options = [f"data.trials={trials.written(tmp_path / 'list.txt', pairs)}", "enrollment.threshold=0.97", "limit=6"]
    rows = trials.run(corpus, tmp_path / "out", *options, "attacks=[none,fgsm]")
    plain, attacked = load_run(tmp_path / "out").results
    scores, targets = trials.truth(pairs)
    far, frr = (scores[~targets] > 0.97).mean(), (scores[targets] <= 0.97).mean()
    expected = {FAR: (far, 240), FRR: (frr, 36), HTER: ((far + frr) / 2, 276), EER: (trials.eer(scores, targets), 276)}
    for measure, (value, n) in expected.items():
        found = plain.estimate(measure, "clean")
        assert (found.value, found.n) == (pytest.approx(value, abs=0.01), n) and found.low < found.value < found.high
        assert found == plain.estimate(measure, "adversarial") == attacked.estimate(measure, "clean")
        for side in SIDES:
            columns = found.columns(measure.column(side))
            assert {name: float(rows[0][name]) for name in columns} == columns
    assert attacked.estimate(FRR, "adversarial").n == 3 and attacked.estimate(EER, "adversarial") is None
    for effect in next(iter(load_run(tmp_path / "out").effects.values())):  # an attack is set beside its own trials
        assert effect.clean.n == effect.heard.n and effect.clean.value == pytest.approx(effect.comparison.before)
