"""Votes and certificates. For a linear classifier the true radius is the distance to its boundary."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing
from scipy import stats

from asr_sr_bench.batch import Batch
from asr_sr_bench.decision import Decision
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.defenses.quantize import Quantize
from asr_sr_bench.defenses.votes import Smooth
from asr_sr_bench.errors import NoAnswer, UserError
from asr_sr_bench.models.audionet import AudioNet
from asr_sr_bench.models.harmonic import HarmonicNet
from asr_sr_bench.pipeline import evaluation, voting
from asr_sr_bench.pipeline.draws import radius as proved_radius
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.pipeline.voting import Certifying, certify, uncertifiable
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import REJECT, SpeakerTask
from tests.toys import Linear

SIGMA = 0.1
WEIGHTS = [[0.6, 0.8], [0.0, 0.0]]
QUARTER = Certifying(epsilon=0.25 / math.sqrt(2))  # 2.5 σ on a clip of two samples


def smoothed(*behind, threshold=None):
    model = Linear(WEIGHTS)
    return System(model, (Smooth(SIGMA), *behind)), SpeakerTask(model, model.speakers, threshold=threshold)


def at(distance, name="clip"):
    return Batch.of([distance * torch.tensor(WEIGHTS[0])], [name])


@pytest.mark.parametrize("distance", [0.05, 0.15, -0.2])
def test_the_radius_nears_the_distance_from_below_and_agrees_with_art(distance):
    found = certify(*smoothed(), at(distance), Certifying(draws=20_000))
    assert found.decision == ("s0" if distance > 0 else "s1") and abs(distance) - 0.012 < found.radius < abs(distance)
    network = torch.nn.Linear(2, 2, bias=False)
    network.weight.data = torch.tensor(WEIGHTS)
    peer = PyTorchRandomizedSmoothing(network, torch.nn.CrossEntropyLoss(), (2,), 2, sample_size=100, scale=SIGMA)
    np.random.seed(0)
    (decision,), (radius,) = peer.certify(at(distance).values.numpy(), n=20_000, batch_size=20_000)
    assert found.decision == f"s{decision}" and found.radius == pytest.approx(radius, abs=0.006)


@pytest.mark.parametrize(("draws", "ceiling"), [(100, 1.50), (1000, 2.46), (100_000, 3.81)])
def test_the_draws_limit_the_radius(draws, ceiling):
    assert proved_radius(draws, draws, 2.0, 0.001) == pytest.approx(2 * ceiling, abs=0.01)
    assert proved_radius(0, draws, 2.0, 0.001) == proved_radius(draws // 2, draws, 2.0, 0.001) == 0


@pytest.mark.parametrize(("distance", "draws", "certified"), [(1.0, 1300, True), (0.1, 162, False)])
def test_the_drawing_stops_once_the_budget_is_settled(distance, draws, certified):
    found = certify(*smoothed(), at(distance), QUARTER)
    assert (found.draws, found.stopped_early, found.radius >= 0.25) == (draws, True, certified)
    assert 0 < found.radius < distance


def test_stages_count_each_draw_once_however_many_fit_in_a_pass(monkeypatch):
    system, task = smoothed()
    found = certify(system, task, at(0.28, "near"), QUARTER)
    agreeing = voting.votes(system, task, at(0.28, "near").reseeded("count"), found.draws)["s0"]
    share = stats.binomtest(agreeing, found.draws, alternative="greater").proportion_ci(1 - 0.0005 / 6).low
    assert found.draws > 1300 and found.radius == pytest.approx(SIGMA * stats.norm.ppf(share))
    monkeypatch.setattr(System, "rows_per_pass", lambda *_: 77)
    assert certify(system, task, at(0.28, "near"), QUARTER) == found


def test_staged_certificates_of_a_clip_on_the_budgets_edge_are_wrong_no_more_often_than_alpha():
    system, terms = smoothed(), Certifying(alpha=0.2, epsilon=0.1 / math.sqrt(2))
    wrong = sum(certify(*system, at(0.1, f"clip {n}"), terms).radius >= 0.1 for n in range(200))
    assert 0 < wrong <= 0.2 * 200


def test_certificates_are_wrong_no_more_often_than_alpha():
    system, terms = smoothed(), Certifying(draws=100, alpha=0.1)
    wrong = sum(certify(*system, at(0.1, f"clip {number}"), terms).radius > 0.1 for number in range(300))
    assert 0 < wrong <= stats.binom.ppf(0.99, 300, 0.1)


def test_a_vote_is_decided_by_scipys_binomial_test():
    for first in range(30, 91):
        counts = {"a": first, "b": 90 - first, "c": min(10, first, 90 - first)}
        clear = stats.binomtest(first, 90).pvalue <= 0.01
        assert voting.elected(counts, 0.01) == (("a" if first > 45 else "b") if clear else None)


@pytest.mark.parametrize(("threshold", "answer"), [(None, ""), (-9.0, REJECT)])
def test_on_the_boundary_it_abstains_which_lets_nobody_in_and_proves_nothing(threshold, answer):
    system = smoothed(threshold=threshold)
    ((decision,),) = evaluation.judge(*system, at(0.0), Scenario()).values()
    assert decision == Decision(answer, refused=True)
    proof = certify(*system, at(0.0), Certifying())
    assert (proof.decision, proof.radius) == (None, 0.0)


def test_a_rejection_is_certified_like_any_decision():
    found = certify(*smoothed(threshold=0.15), at(0.0), Certifying(draws=5000))
    assert found.decision == REJECT and 0.135 < found.radius < 0.15


class Failing(Defense):
    def forward(self, batch):
        if (batch.values[:, 0] > 0.6 + SIGMA).any():
            raise NoAnswer("no speech")
        return batch


def test_a_draw_that_fails_votes_for_nobody():
    assert 0.08 < certify(*smoothed(Failing()), at(1.0), Certifying(draws=1000)).radius < SIGMA
    assert certify(*smoothed(Failing()), at(9.0), Certifying(draws=10)).decision is None
    assert isinstance(evaluation.judge(*smoothed(Failing()), at(9.0), Scenario())["clip"], NoAnswer)


def test_only_noise_that_comes_first_or_behind_a_contraction_proves_anything():
    harmonic, audionet = System(HarmonicNet("ab"), (Smooth(stage="band"),)), System(AudioNet("ab"))
    assert uncertifiable(harmonic) is None
    assert uncertifiable(replace(audionet, added=((Smooth(), Quantize()),))) is None
    assert "Quantize comes before" in uncertifiable(replace(harmonic, added=((Quantize(),),)))
    assert "Quantize comes before" in uncertifiable(replace(audionet, added=((Quantize(), Smooth()),)))
    assert '"original" comes before' in uncertifiable(replace(audionet, own=(Smooth(stage="original"),)))
    assert "averaged" in uncertifiable(replace(audionet, added=((Smooth(),), (Quantize(),))))
    assert "no smooth" in uncertifiable(audionet)


def test_votes_that_could_never_decide_are_refused():
    with pytest.raises(UserError, match="always abstain"):
        Smooth(votes=math.floor(math.log2(2 / 0.001)))
