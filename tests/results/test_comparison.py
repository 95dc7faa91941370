"""The paired comparison against SciPy, and the gate's promises by simulation."""

import itertools

import numpy as np
import pytest
from scipy import stats

from asr_sr_bench.results.comparison import Pairs, compare, compare_both_ways
from asr_sr_bench.results.rates import Estimate
from scripts.gate_simulation import outcomes


@pytest.mark.parametrize("worse, better", [(4, 0), (3, 0), (7, 2), (9, 3)])
def test_on_verdicts_it_is_mcnemars_mid_p_test(worse, better):
    before, after = [0] * worse + [1] * better + [0] * 20, [1] * worse + [0] * better + [0] * 20
    (found,) = compare([Pairs.of(before, after, np.ones(len(before)), range(len(before)))])
    heads = stats.binom(worse + better, 0.5)
    assert found.p_value == pytest.approx(heads.sf(worse) + heads.pmf(worse) / 2)


def test_on_word_errors_it_agrees_with_scipys_permutation_test_and_t_interval():
    generator = np.random.default_rng(0)
    before, after = generator.binomial(20, 0.1, 300), generator.binomial(20, 0.112, 300)
    (found,) = compare([Pairs.of(before, after, np.full(300, 20), range(300))])
    flipped = stats.permutation_test((after - before,), np.sum, permutation_type="samples", rng=0, n_resamples=5000)
    assert 0.01 < found.p_value == pytest.approx(flipped.pvalue / 2, abs=0.015)
    interval = stats.ttest_rel(after / 20, before / 20).confidence_interval()
    assert (found.rise.low, found.rise.high) == pytest.approx(interval, abs=1e-4)


def test_the_least_change_that_it_reports_is_one_that_it_catches():
    generator = np.random.default_rng(1)
    before, after = generator.binomial(15, 0.1, (2, 200))
    (found,) = compare([Pairs.of(before, after, np.full(200, 15), range(200))])
    assert not found.worse
    for factor, caught in ((0.3, False), (1.5, True)):
        lost = np.arange(round(factor * found.least_seen * 200 / 0.9))
        assert compare([found.pairs.spoiled(lost)])[0].worse == caught


def test_beside_a_figure_that_fails_no_small_rise_is_said_to_be_caught():
    family = [Pairs.of([0] * 40, after, np.ones(40), range(40)) for after in ([1] * 12 + [0] * 28, [0] * 40)]
    failing, same = compare(family)
    assert failing.worse and same.least_seen == pytest.approx(4 / 40)  # half the odds of four heads are under the level


def test_one_worse_cell_is_named_and_its_neighbours_are_not():
    generator = np.random.default_rng(2)
    rates = np.array([0.2] + [0.1] * 49)
    before, after = generator.binomial(15, 0.1, (50, 200)), generator.binomial(15, rates[:, None], (50, 200))
    family = [Pairs.of(old, new, np.full(200, 15), range(200)) for old, new in zip(before, after, strict=True)]
    assert [found.worse for found in compare(family)] == [True] + [False] * 49


def test_trials_that_share_recordings_raise_few_false_alarms():
    generator, (enrolled, tested) = np.random.default_rng(3), np.triu_indices(30, 1)
    alarms = 0
    for _ in range(200):
        troubled = generator.random((2, 30)) < 0.2  # each model fails on every trial of some recordings
        before, after = troubled[:, enrolled] | troubled[:, tested]
        alarms += compare([Pairs.of(before, after, np.ones(len(tested)), tested, enrollments=enrolled)])[0].worse
    assert alarms <= 10


@pytest.mark.parametrize("test", [compare, compare_both_ways])
@pytest.mark.parametrize("clips", [4, 5, 6])
def test_on_a_few_recordings_that_all_differ_equal_models_are_told_apart_under_5_percent_of_the_time(test, clips):
    """Between equal models each pattern of signs is as likely as any other, so the rate is exact."""
    alarms = 0
    for signs in itertools.product((-1, 1), repeat=clips):
        pairs = Pairs.of(np.full(clips, 90), 90 + signs * 2 ** np.arange(clips), np.full(clips, 900), range(clips))
        alarms += test([pairs])[0].worse
    assert alarms * (2 if test is compare_both_ways else 1) / 2**clips < 0.05
    assert alarms or clips < 6


def test_clips_without_a_part_in_a_rate_lend_it_no_interval():
    sizes = [1] + [0] * 39  # one number is said in forty clips
    (found,) = compare([Pairs.of([0] * 40, [0] * 40, sizes, range(40))])
    assert found.rise == Estimate(0, None, None, n=1)


@pytest.mark.parametrize("speakers, clips", [(3, 4), (3, 5), (3, 12), (12, 120), (200, 200)])
@pytest.mark.parametrize("cells", [1, 100])
def test_a_dead_model_never_passes(speakers, clips, cells):
    assert outcomes("dead", speakers, clips, cells, repeats=5).keys() == {"failed" if clips > 4 else "cannot tell"}


def test_equally_good_models_fail_at_most_5_percent_of_the_time():
    settings = [(3, 12, 1, 300), (3, 201, 1, 150), (40, 40, 10, 150), (200, 200, 10, 60), (12, 120, 100, 40)]
    failed = sum(outcomes("equal", *setting)["failed"] for setting in settings)
    assert 0 < failed <= 0.05 * sum(setting[-1] for setting in settings)


@pytest.mark.parametrize("speakers, cells", [(3, 100), (200, 1), (200, 100)])
def test_doubling_one_cells_wer_fails_on_200_clips(speakers, cells):
    assert outcomes("doubled", speakers, 201, cells, repeats=20)["failed"] >= 19


def test_more_clips_never_catch_less():
    caught = [outcomes("doubled", min(clips, 20), clips, 10, repeats=30)["failed"] for clips in (5, 10, 20, 80, 400)]
    assert caught == sorted(caught) and caught[0] < caught[-1] == 30


def test_on_very_many_clips_it_is_still_mcnemars_test():
    generator = np.random.default_rng(0)
    places = generator.permutation(200_000)
    before, after = np.isin(range(200_000), places[:5000]), np.isin(range(200_000), places[5000:10_150])
    (found,) = compare([Pairs.of(before, after, np.ones(200_000), np.arange(200_000))])
    assert found.p_value == pytest.approx(stats.binom(10_150, 0.5).sf(5150), abs=0.015)
