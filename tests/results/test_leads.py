"""Paired tests between the systems of a ranking."""

import numpy as np
import pytest
from scipy import stats

from asr_sr_bench.results.leads import between_defenses, between_models
from asr_sr_bench.results.ranking import rank
from tests.report.stores import Grid, right


@pytest.fixture
def grid(tmp_path):
    return Grid(tmp_path)


def leads(grid):
    return {(lead.first, lead.second): lead for lead in between_defenses(rank(grid.run().results)[0])}


def test_one_pair_gets_mcnemars_two_sided_mid_p(grid):
    grid.add([1] * 2 + [0] * 18).add([0] * 2 + [1] * 9 + [0] * 9, defense="qt")
    heads = stats.binom(11, 0.5)
    assert leads(grid)["qt", "none"].p_value == pytest.approx(2 * heads.sf(9) + heads.pmf(9))


def test_a_lead_that_is_clear_alone_is_not_among_many_equal_defenses(grid):
    grid.add(right(0, 100)).add(right(6, 100), defense="lucky")
    assert leads(grid)["lucky", "none"].clear
    for number in range(1, 7):
        grid.add([float(10 * number <= row < 10 * number + 5) for row in range(100)], defense=f"d{number}")
    assert not leads(grid)["lucky", "none"].clear


def test_among_many_defenses_the_pairs_left_untested_count_too(grid):
    for count in range(10):
        grid.add(right(2 * count), defense=f"d{count}" if count else "none")
    found = leads(grid)
    assert len(found) == 9 + 8
    assert found["d9", "none"].clear and not found["d9", "d8"].clear
    assert found["d9", "none"].p_value >= 45 / 17 / 2**13  # the least that 4,096 flips can give


def test_equal_defenses_seldom_have_a_clear_lead(tmp_path):
    generator, alarms = np.random.default_rng(0), 0
    for repeat in range(40):
        grid = Grid(tmp_path / str(repeat))
        for defense in ("none", "a", "b", "c"):
            grid.add(generator.integers(2, size=30).tolist(), defense=defense)
        alarms += any(lead.clear for lead in leads(grid).values())
    assert alarms <= stats.binom.ppf(0.95, 40, 0.05)


def test_missing_results_count_against_the_leader(grid):
    grid.add([0] * 7 + [1] * 13).add([1] * 15 + [None] * 5, defense="qt")
    lead = leads(grid)["qt", "none"]
    assert (lead.gap.n, lead.values, lead.errors) == (15, pytest.approx((1, 8 / 15)), (5, 0))
    heads = stats.binom(12, 0.5)
    assert lead.p_value == pytest.approx(2 * heads.sf(7) + heads.pmf(7))


def test_models_are_paired_by_utterance_and_not_by_position(grid):
    grid.add([1, 1, 0, 0, 0, 0], model="std").add([1, 1, 1, 1, 0, 0], model="advt", first=2)
    ((lead,),) = between_models(rank(grid.run().results)).values()
    assert (lead.first, lead.gap.n, lead.values, lead.caveat) == ("advt", 4, (1, 0), "")


def test_no_gap_in_accuracy_can_exceed_100_points(grid):
    gap = leads(grid.add(right(0)).add(right(20), defense="qt"))["qt", "none"].gap.rise
    assert 0.8 < gap.low < gap.high == 1
