import pytest
from scipy.stats import binomtest

from asr_sr_bench.measures import ACCURACY, WER
from asr_sr_bench.results.cell import Traits
from asr_sr_bench.results.leads import between_defenses, between_models
from asr_sr_bench.results.ranking import rank
from asr_sr_bench.results.verdict import verdicts
from tests.report.stores import Grid, right


@pytest.fixture
def grid(tmp_path):
    return Grid(tmp_path)


def rankings(grid):
    return rank(grid.run().results)


def sentence(grid):
    (verdict,) = verdicts(grid.run().results)
    return verdict.headline


def test_the_worst_case_is_taken_for_each_utterance_over_attacks_and_modes(grid):
    grid.add([0, 1, 1, 1], "fgsm", "qt").add([1, 0, 1, 1], "pgd", "qt").add([1, 1, 0, 1], "pgd", "qt", "non_adaptive")
    ((standing,),) = [ranking.standings for ranking in rankings(grid)]
    assert (standing.n, standing.clean[ACCURACY].value, standing.worst[ACCURACY].value) == (4, 1.0, 0.25)
    assert (standing.worst[ACCURACY].low, standing.worst[ACCURACY].high) == pytest.approx(
        binomtest(1, 4).proportion_ci(method="wilson")
    )


def test_an_utterance_that_an_attack_mends_by_luck_is_not_robust(grid):
    (ranking,) = rankings(grid.add([1, 1, 0, 0], clean=[0, 1, 1, 1]))
    assert (ranking.standings[0].clean[ACCURACY].value, ranking.standings[0].worst[ACCURACY].value) == (0.75, 0.25)


def test_defenses_are_ordered_by_worst_case_and_ties_share_a_place(grid):
    grid.add(right(0)).add(right(5), defense="ms", clean=right(12)).add(right(5), defense="qt").add(
        right(9), defense="at"
    )
    places = [(standing.place, standing.defense) for standing in rankings(grid)[0].standings]
    assert places == [(1, "at"), (2, "qt"), (2, "ms"), (4, "none")]


def test_each_budget_and_each_attack_without_one_has_its_own_ranking(grid):
    grid.add(right(0), "cw2", epsilon=None).add(right(1), "kenansville", epsilon=None).add(right(20), "none")
    grid.add(right(9), "fgsm").add(right(8), "pgd").add(right(2), "apgd", epsilon=0.01)
    assert [(r.budget, r.coverage, r.standings[0].worst[ACCURACY].value) for r in rankings(grid)] == [
        ("ε = 0.002", "fgsm, pgd (adaptive)", 0.4),
        ("ε = 0.01", "apgd (adaptive)", 0.1),
        ("cw2 with no budget", "cw2 (adaptive)", 0.0),
        ("kenansville with no budget", "kenansville (adaptive)", 0.05),
    ]


def test_the_snr_to_break_counts_only_utterances_that_the_attack_broke(grid):
    levels = [90.0, 80.0, 30.0, 40.0, 44.0]
    grid.add([1, 0, 0, 0, 0], "cw2", epsilon=None, clean=[1, 0, 1, 1, 1], columns=lambda row: {"snr_db": levels[row]})
    assert rankings(grid)[0].standings[0].snr_db == 40.0


def test_a_recognisers_worst_wer_takes_each_utterances_most_errors(grid):
    for attack, errors in (("fgsm", [4, 0]), ("pgd", [2, 3])):
        counts = [{"words": 5, "clean_word_errors": 1, "word_errors": errors[0]}]
        counts.append({"words": 15, "clean_word_errors": 0, "word_errors": errors[1]})
        grid.add([0, 0], attack, task="asr", clean=[0, 1], columns=counts.__getitem__)
    standing = rankings(grid)[0].standings[0]
    assert (standing.clean[WER].value, standing.worst[WER].value) == (1 / 20, 7 / 20)


def test_a_grid_without_adaptive_attacks_does_not_read_as_robustness(grid):
    grid.add(right(0), mode="non_adaptive").add(right(18), defense="qt", mode="non_adaptive")
    blind, no_auto = rankings(grid)[0].warnings
    assert blind.startswith("No adaptive attack was run against “qt”.")
    assert "auto suite was not run" in no_auto
    assert "under non-adaptive attacks alone" in sentence(grid)


def test_auto_clears_the_warning_only_at_its_own_budget(grid):
    grid.add(right(3), "auto", "qt").add(right(1), "pgd", "qt", epsilon=0.01)
    assert [len(ranking.warnings) for ranking in rankings(grid)] == [0, 1]


def test_a_cap_on_queries_is_warned_of(grid):
    (warning,) = rankings(grid.add(right(9), "auto", params={"max_queries": 5}))[0].warnings
    assert "max_queries=5" in warning


def test_a_defense_that_escaped_an_attack_by_an_error_is_not_called_better(grid):
    grid.add(right(2), "fgsm").add(right(0), "auto")
    grid.add(right(20), "fgsm", "qt").add([None] * 20, "auto", "qt").add([None] * 20, "auto", "ms")
    (ranking,) = rankings(grid)
    assert [(s.place, s.defense, bool(s.worst)) for s in ranking.standings] == [
        (1, "none", True),
        (None, "qt", True),
        (None, "ms", False),
    ]
    assert (ranking.standings[1].flags, ranking.standings[1].unfinished) == (["incomplete"], ["auto (adaptive)"])
    assert all(part in " ".join(ranking.warnings) for part in ("“qt”: most of its", "“ms”: it never met fgsm"))
    assert between_defenses(ranking) == []


def test_a_run_without_attacks_has_no_warning_about_them(grid):
    (ranking,) = rankings(grid.add(right(20), "none"))
    assert not ranking.attacked
    assert ranking.warnings == []


def test_targeted_and_generator_cells_get_no_verdict(grid):
    grid.add(right(20), params={"targeted": True}).add(
        right(20), "asdf", task="asr", traits=Traits(transformation="corpus")
    )
    grid.add(right(20), "gatas", task="asr", traits=Traits(generated=True))
    assert rankings(grid) == []


@pytest.mark.parametrize(
    ("bare", "defended", "expected"),
    [
        (0, 0, "No defense holds"),
        (0, 3, "No defense is shown to do better than going without. With “qt”"),
        (0, 9, "“qt” does clearly better than going without."),
        (9, 1, "No defense is shown to do better than going without. With no added defense"),
    ],
)
def test_the_headline_claims_a_lead_only_when_the_test_bears_it_out(grid, bare, defended, expected):
    assert expected in sentence(grid.add(right(bare)).add(right(defended), defense="qt"))


def test_models_under_other_budgets_or_tasks_are_not_paired(grid):
    grid.add(right(0), model="a").add(right(9), model="b", epsilon=0.001).add(right(9), model="c", task="osi")
    assert between_models(rankings(grid)) == {}
