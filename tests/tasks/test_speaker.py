"""Every loss and decision, against its definition written out on plain numbers."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.metrics import roc_curve

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.metrics.detection import Curve
from asr_sr_bench.tasks.base import Aim, Loss
from asr_sr_bench.tasks.open_set import OpenSetTask
from asr_sr_bench.tasks.speaker import REJECT, SpeakerGoal
from tests.toys import Linear

KAPPA = 0.25


def task_with(scores, threshold=None):
    model = Linear(torch.eye(len(scores)))
    return OpenSetTask(model, model.speakers, threshold=threshold), Batch.of([torch.tensor([scores])])


def loss_of(scores, threshold, decision, targeted, kind):
    task, output = task_with(scores, threshold)
    goal = SpeakerGoal(task, {"0": task.decisions.index(decision)}, targeted)
    return goal.loss(output, Loss(kind, KAPPA)).item()


@pytest.mark.parametrize("seed", range(12))
def test_losses_equal_their_definitions(seed):
    *s, theta = np.random.default_rng(seed).normal(size=4).astype(np.float32).tolist()
    p, q, v = softmax(s), softmax([*s, theta]), softmax([s[0], theta])
    other = max(s[1:])
    cases = [
        (s, None, "s0", False, s[0] - other, math.log(p[0])),
        (s, None, "s0", True, other - s[0], -math.log(p[0])),
        (s[:1], theta, REJECT, False, theta - s[0], math.log(v[1])),
        (s[:1], theta, "s0", False, s[0] - theta, math.log(v[0])),
        (s, theta, "s0", True, max(theta, other) - s[0], -math.log(q[0])),
        (s, theta, REJECT, True, max(s) - theta, -math.log(q[3])),
        (s, theta, REJECT, False, theta - max(s), math.log(q[3])),
    ]
    for *goal, margin, cross_entropy in cases:
        assert loss_of(*goal, "margin") == pytest.approx(margin + KAPPA)
        assert loss_of(*goal, "cross_entropy") == pytest.approx(cross_entropy)
        if goal[1] is not None:
            assert loss_of(*goal, "default") == loss_of(*goal, "margin")
    margin = min(max(s) - theta, max(theta, s[0]) - other)
    assert loss_of(s, theta, "s0", False, "margin") == pytest.approx(margin + KAPPA)
    assert loss_of(s, theta, "s0", False, "cross_entropy") == pytest.approx(math.log(q[0]))


def test_the_default_loss_keeps_cross_entropys_direction_where_that_underflows():
    def gradient(scores, kind):
        task, output = task_with(scores)
        output.values.requires_grad_()
        return torch.autograd.grad(SpeakerGoal(task, {"0": 0}, False).loss(output, Loss(kind)), output.values)[0]

    mild, default = gradient([2.0, 1.0, 0.0], "cross_entropy"), gradient([2.0, 1.0, 0.0], "default")
    torch.testing.assert_close(mild / mild.norm(), default / default.norm())
    assert not gradient([200.0, 1.0, 0.0], "cross_entropy").any()
    torch.testing.assert_close(gradient([200.0, 1.0, 0.0], "default"), default)


@pytest.mark.parametrize(("top", "decision"), [(-0.1, REJECT), (0.0, REJECT), (0.1, "s1")])
def test_a_score_must_exceed_the_threshold_even_when_that_is_zero(top, decision):
    task, output = task_with([-1.0, top], threshold=0.0)
    assert task.predict(output) == [Decision(decision)]


def test_targets_are_uniform_over_the_wrong_decisions_or_chosen_by_score():
    task, _ = task_with([0.0] * 3, threshold=5.0)
    utterances = [Utterance(str(number), Path(), "s0") for number in range(600)]
    output = Batch.of([torch.tensor([[9.0, 1.0, 2.0]])] * 600)

    def targets(kind):
        goal = task.goal(utterances, output, [], Aim(True, kind))
        return Counter(goal.target(utterance.id) for utterance in utterances)

    assert targets("random").keys() == {REJECT, "s1", "s2"} and min(targets("random").values()) > 160
    assert (targets("simplest"), targets("hardest")) == ({"s2": 600}, {"s1": 600})


def test_error_rates_count_imposters_and_enrolled_speakers_apart():
    task, _ = task_with([0.0] * 2, threshold=0.0)
    decisions = Decision(REJECT), Decision("s1")
    assert task.measured(REJECT, *decisions) == {"clean_far": 0, "adversarial_far": 1, "clean_correct": 1, "correct": 0}
    assert task.measured("s0", *decisions) == {
        "clean_correct": 0,
        "correct": 0,
        "clean_frr": 1,
        "clean_ier": 0,
        "adversarial_frr": 0,
        "adversarial_ier": 1,
    }


def equal_error_point(targets, others):
    scores = torch.cat([targets, others]).double().numpy()
    curve = Curve.of(scores, np.arange(len(scores)) < len(targets))
    return curve.threshold(), curve.eer


def eer_by_scikit_learn(targets, others):
    far, accepted, _ = roc_curve([1] * len(targets) + [0] * len(others), [*targets, *others])
    return brentq(lambda rate: 1 - rate - np.interp(rate, far, accepted), 0, 1, xtol=1e-12)


@pytest.mark.parametrize("count, distance", [(5, 1), (5, 4), (40, 2), (500, 1.5), (20, -1)])
@pytest.mark.parametrize("decimals", [1, 8])
def test_the_equal_error_rate_is_where_scikit_learns_curve_crosses(count, distance, decimals):
    generator = np.random.default_rng(count)
    targets, others = generator.normal(distance, 1, count).round(decimals), generator.normal(0, 1, 900).round(decimals)
    threshold, eer = equal_error_point(torch.tensor(targets), torch.tensor(others))
    assert eer == pytest.approx(eer_by_scikit_learn(targets, others), abs=1e-9)

    def imbalance(at):
        return abs(np.mean(others > at) - np.mean(targets <= at))

    assert imbalance(threshold) == pytest.approx(min(map(imbalance, [*targets, *others])))


def test_one_stray_imposter_among_five_targets_is_a_small_error():
    others = torch.cat([torch.linspace(0, 0.3, 199), torch.tensor([0.81])])
    assert equal_error_point(torch.linspace(0.8, 0.9, 5), others) == pytest.approx((0.55, 0.005))


def test_tied_scores_move_together():
    _, eer = equal_error_point(torch.tensor([0.9, 0.8, 0.5, 0.3]), torch.tensor([0.7, 0.5, 0.4, 0.2, 0.1]))
    assert eer == pytest.approx(1 / 3)
    assert equal_error_point(torch.ones(3), torch.ones(4)) == (1.0, 0.5)


def test_scores_that_do_not_overlap_have_no_errors():
    assert equal_error_point(torch.tensor([3.0, 4.0]), torch.tensor([0.0, 1.0])) == (2.0, 0.0)
