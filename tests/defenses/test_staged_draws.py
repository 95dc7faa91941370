"""The stages of a certificate, on votes that agree with a known chance."""

import math

import numpy as np
import pytest
from scipy import signal, stats

from asr_sr_bench.pipeline.draws import MOST_DRAWS, Schedule, Stage

ALPHA = 0.001
GOALS = [0.3, 2.1, 2.58, 3.16, 3.4]
"""In σ. The last is near the most that the stages can prove."""


def endings(schedule, share):
    """Every way to end, as its chance, draws and radius, by dynamic programming over the count of dissenting votes."""
    going, drawn, found = np.ones(1), 0, []
    for stage in schedule.stages:
        more = stats.binom(stage.draws - drawn, 1 - share)
        going = signal.convolve(going, more.pmf(np.arange(more.mean() + 10 * more.std() + 20)), method="direct")
        drawn = stage.draws
        for dissent in np.flatnonzero(going):
            if stage == schedule.stages[-1] or schedule.settles(drawn - dissent, stage):
                found.append((going[dissent], drawn, schedule.radius(drawn - dissent, stage)))
                going[dissent] = 0
    chances, draws, radii = np.array(found).T
    assert chances.sum() == pytest.approx(1)
    return chances, draws, radii


def chance_of_proving(radius, schedule, share):
    chances, _, radii = endings(schedule, share)
    return chances[radii >= radius].sum()


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("distance", [0.5, 1.0, 1.1])
def test_the_exact_chance_of_a_radius_beyond_the_true_one_is_under_alpha(goal, distance):
    schedule, true_radius = Schedule.until_settled(goal, 1.0, ALPHA), distance * goal
    assert chance_of_proving(true_radius, schedule, stats.norm.cdf(true_radius)) < ALPHA


def test_the_same_stages_would_pass_alpha_if_each_took_all_of_it():
    schedule = Schedule.until_settled(2.1, 1.0, ALPHA)
    careless = Schedule(1.0, tuple(Stage(stage.draws, ALPHA) for stage in schedule.stages), 2.1)
    assert chance_of_proving(2.1, careless, stats.norm.cdf(2.1)) > ALPHA


@pytest.mark.parametrize("goal", [0.3, 3.16])
def test_simulated_false_certificates_at_the_boundary_stay_under_alpha(goal):
    alpha, clips, share = 0.05, 20_000, stats.norm.cdf(goal)
    schedule, generator, false = Schedule.until_settled(goal, 1.0, alpha), np.random.default_rng(0), 0
    steps = np.diff([0, *(stage.draws for stage in schedule.stages)])
    for counts in generator.binomial(steps, share, (clips, len(steps))).cumsum(axis=1).tolist():
        for agreeing, stage in zip(counts, schedule.stages, strict=True):
            if schedule.settles(agreeing, stage):
                break
        false += schedule.radius(agreeing, stage) >= goal
    assert 0 < false < alpha * clips
    assert stats.binomtest(false, clips, chance_of_proving(goal, schedule, share)).pvalue > 0.001


@pytest.mark.parametrize("goal", GOALS[1:])
def test_clear_clips_take_little_more_than_any_valid_test_must_and_weak_ones_under_200(goal):
    schedule = Schedule.until_settled(goal, 1.0, ALPHA)
    fewest = math.log(ALPHA) / stats.norm.logcdf(goal)
    chances, draws, radii = endings(schedule, 1 - 1e-12)
    assert fewest < chances @ draws < 1.11 * fewest + 100 and chances @ (radii >= goal) == pytest.approx(1)
    chances, draws, _ = endings(schedule, 0.8)
    assert chances @ draws < 200


@pytest.mark.parametrize("goal", GOALS[1:3])
def test_a_clip_with_a_quarter_of_the_dissent_that_its_budget_allows_is_seldom_given_up(goal):
    assert chance_of_proving(goal, Schedule.until_settled(goal, 1.0, ALPHA), 1 - stats.norm.sf(goal) / 4) > 0.9


@pytest.mark.parametrize("goal", GOALS[1:])
@pytest.mark.parametrize("dissent", [0.01, 0.1, 0.25])
def test_the_stages_prove_a_clear_clip_about_as_often_as_10000_fixed_draws(goal, dissent):
    allowed = stats.norm.sf(goal)
    most_dissent = stats.binom.ppf(ALPHA, 10_000, allowed) - 1
    by_fixed_draws = stats.binom.cdf(most_dissent, 10_000, dissent * allowed)
    assert (
        chance_of_proving(goal, Schedule.until_settled(goal, 1.0, ALPHA), 1 - dissent * allowed) > by_fixed_draws - 0.05
    )


def test_the_draws_are_capped():
    assert Schedule.until_settled(3.4, 1.0, ALPHA).stages[-1].draws == MOST_DRAWS


@pytest.mark.parametrize("goal", [3.45, 99, math.inf])
def test_a_budget_beyond_the_cap_gets_few_draws(goal):
    schedule = Schedule.until_settled(goal, 1.0, ALPHA)
    chances, draws, _ = endings(schedule, 1 - 1e-12)
    assert chances @ draws == pytest.approx(100) == schedule.usual_draws
    assert schedule.largest_radius == pytest.approx(stats.norm.ppf((ALPHA / 2) ** (1 / MOST_DRAWS)))
