"""EER, minDCF, the DET curve and their intervals."""

import numpy as np
import pytest
import torch
from scipy import interpolate, optimize
from sklearn.metrics import det_curve, roc_curve

from asr_sr_bench.metrics.detection import Curve, detection_cost
from asr_sr_bench.metrics.scored import NON_TARGETS, TARGETS, Scored
from asr_sr_bench.metrics.statistics import speaker_draws, speaker_interval, wilson


def trials(seed, decimals=2):
    generator = np.random.default_rng(seed)
    claimed, true = generator.integers(6, size=(2, 300))
    return (generator.normal(size=300) + 1.5 * (claimed == true)).round(decimals), claimed == true, claimed, true


def eer(scores, targets):
    far, accepted, _ = roc_curve(targets, scores)
    return optimize.brentq(lambda rate: 1 - rate - interpolate.interp1d(far, accepted)(rate), 0, 1)


def min_dcf(curve, prior):
    return detection_cost(curve.far, curve.frr, prior).min()


@pytest.mark.parametrize("seed, decimals", [(0, 0), (1, 1), (2, 6)])
def test_the_curve_is_scikit_learns_and_the_cost_speechbrains(seed, decimals):
    from speechbrain.utils.metric_stats import minDCF

    scores, targets, *_ = trials(seed, decimals)
    curve = Curve.of(scores, targets)
    assert curve.eer == pytest.approx(eer(scores, targets), abs=1e-9)
    for prior in (0.01, 0.05):
        cost, _ = minDCF(torch.tensor(scores[targets]), torch.tensor(scores[~targets]), p_target=prior)
        assert min_dcf(curve, prior) == pytest.approx(cost / prior, abs=1e-5)
    inner = [point for point in zip(*det_curve(targets, scores)[:2], strict=True) if 0 < min(point) <= max(point) < 1]
    np.testing.assert_allclose(curve.det(most=1000), inner, atol=1e-12)


def test_the_threshold_for_a_far_is_the_least_that_keeps_it():
    scores, targets, *_ = trials(0, 6)
    threshold = Curve.of(scores, targets).threshold(0.1)
    assert (scores[~targets] > threshold).mean() <= 0.1 < (scores[~targets] >= threshold).mean()


def test_resampling_speakers_is_repeating_their_trials():
    scores, targets, claimed, true = trials(3)
    repeats = [np.where(targets, own[true], own[true] * own[claimed]).astype(int) for own in speaker_draws(6)]
    sweeps = Scored.of(scores, targets, np.full(300, ""), (claimed, true))._resampled_sweeps
    costs = detection_cost(sweeps.accepted(NON_TARGETS), sweeps.rejected(TARGETS), 0.05).min(axis=1)
    for times, found, cost in zip(repeats[:20], sweeps.eer(NON_TARGETS), costs, strict=False):
        repeated = scores.repeat(times), targets.repeat(times)
        assert found == pytest.approx(eer(*repeated), abs=1e-9)
        assert cost == pytest.approx(min_dcf(Curve.of(*repeated), 0.05), abs=1e-9)
    wrong = (scores > 1) != targets
    expected = np.quantile([wrong.repeat(times).mean() for times in repeats], [0.025, 0.975])
    assert speaker_interval(wrong, claimed, true) == pytest.approx(expected, abs=1e-6)
    assert speaker_interval(np.zeros(300), claimed, true) == wilson(0, 6)


def test_the_interval_of_a_long_list_is_that_of_its_whole_curves(monkeypatch):
    generator = np.random.default_rng(0)
    targets, speakers = np.arange(6000) % 2 == 0, np.arange(6000) // 300
    scores = generator.normal(size=6000) + targets * generator.uniform(2, 4, 20)[speakers]

    def interval():
        figures = Scored.of(scores, targets, np.full(6000, ""), (speakers, speakers)).eer("eer", NON_TARGETS)
        return figures["eer_low"], figures["eer_high"]

    thinned = interval()
    monkeypatch.setattr("asr_sr_bench.metrics.scored._MOST_CUTS", 3000)
    assert thinned == pytest.approx(interval(), abs=1e-3)
