import io

import pytest
from PIL import Image

from asr_sr_bench.report import drawing
from asr_sr_bench.report.drawing import _look, assign_looks
from asr_sr_bench.results.chapters import distortion
from asr_sr_bench.results.chapters.curves import curves as curve_chapter
from asr_sr_bench.results.chapters.grid import attack_against_defense
from asr_sr_bench.results.chapters.parts import Plot, Point
from asr_sr_bench.results.ranking import rank
from tests.report.stores import Grid, right


@pytest.fixture
def grid(tmp_path):
    return Grid(tmp_path)


def curves(grid):
    results = grid.run().results
    return {plot.name.split(" net")[0]: plot for plot in curve_chapter(results, rank(results)).charts}


def lines(plot):
    return {(line[0].name, line[0].non_adaptive): {point.x: point.y for point in line} for line in plot.lines}


def test_accuracy_against_epsilon_is_drawn_for_each_mode_and_for_the_worst_case(grid):
    for epsilon, blind, adaptive in ((0.001, [1, 1, 1, 0], [0, 1, 1, 1]), (0.01, [1, 1, 0, 0], [0, 0, 0, 0])):
        swept = {"attack.pgd.epsilon": epsilon}
        grid.add(blind, "pgd", "qt", "non_adaptive", epsilon=epsilon, swept=swept)
        grid.add(adaptive, "pgd", "qt", epsilon=epsilon, swept=swept)
    plots = curves(grid)
    assert lines(plots["worst case by epsilon"]) == {("qt", False): {0.001: 0.5, 0.01: 0.0}}
    assert lines(plots["curve attack.pgd.epsilon"]) == {
        ("qt", True): {0.001: 0.75, 0.01: 0.5},
        ("qt", False): {0.001: 0.75, 0.01: 0.0},
    }


def test_budgets_that_met_different_attacks_are_not_joined(grid):
    assert curves(grid.add(right(15), "fgsm", epsilon=0.01).add(right(0), "pgd", epsilon=0.001)) == {}


def test_the_margin_of_non_adaptive_audio_is_not_credited_to_the_defense(grid):
    for steps in (10, 100):
        swept = {"attack.pgd.steps": steps}
        grid.add(right(9), "pgd", "qt", "non_adaptive", swept=swept, columns=lambda _, s=steps: {"margin": -s})
        grid.add(right(2), "pgd", "qt", swept=swept, columns=lambda _, s=steps: {"margin": -s / 10})
    assert lines(curves(grid)["margin attack.pgd.steps"]) == {
        ("none", False): {10: -10, 100: -100},
        ("qt", False): {10: -1, 100: -10},
    }


def test_a_swept_defense_gets_its_curves_and_its_best_value_by_r1(grid):
    for step, clean, attacked in ((128, 20, 4), (512, 16, 12), (2048, 13, 13)):
        grid.add(right(attacked), "fgsm", "qt", clean=right(clean), swept={"defense.qt.step": step})
    drawn = lines(curves(grid)["curve defense.qt.step"])
    assert drawn["clean audio", False] == {128: 1.0, 512: 0.8, 2048: 0.65}
    assert drawn["R1", False] == pytest.approx({128: 1 / 3, 512: 24 / 35, 2048: 0.65})
    (row,) = curve_chapter(grid.run().results, []).tables[0].rows
    assert (row["Best value"], row["R1"][:5], row["Tied with"]) == ("step=512", "68.6%", "")


@pytest.mark.parametrize("values", [[None, 0.1], ["margin", "default"], [True, False], [0, 5, 50], [1e-4, 1e-2]])
def test_any_kind_of_swept_value_can_be_drawn(grid, values):
    for count, value in enumerate(values):
        grid.add(right(count), swept={"attack.pgd.option": value})
    (plot,) = curves(grid).values()
    assert [point.x for point in plot.points] == values
    assert Image.open(io.BytesIO(drawing.png(plot, assign_looks([plot])))).format == "PNG"


def test_no_line_is_lost_when_the_colours_run_out(grid):
    for number in range(11):
        for steps in (1, 2):
            grid.add(right(number), defense=f"d{number}", swept={"attack.pgd.steps": steps})
    assert [len(plot.lines) for plot in curve_chapter(grid.run().results, []).charts] == [8, 3]


def test_distances_and_audibility_show_each_cells_means(grid):
    for defense, distance, count in (("opus", 15.0, 10), ("qt", 1.0, 5)):
        grid.add(right(count), "pgd", defense, columns=lambda row, d=distance: {"defense_l2": d, "snr_db": d + row % 2})
    results = grid.run().results
    assert list(distortion.distances(results).charts[0].values.items()) == [("qt", 1.0), ("opus", 15.0)]
    assert [lines(plot) for plot in distortion.audibility(results).charts] == [{("pgd", False): {15.5: 0.5, 1.5: 0.75}}]


def test_a_name_has_one_look_in_all_charts_and_its_own_colour_in_each():
    groups = [["none", "qt"], ["speex", "none"], [*"abcdefg", "qt"], list("hijklmno")]
    plots = [Plot("", "", "", "", [Point(name, 0, 0) for name in names]) for names in groups]
    looks = assign_looks(plots)
    assert len({tuple(_look(number).values()) for number in looks.values()}) == len(looks) == 18
    assert all(len({_look(looks[name])["color"] for name in names}) == len(names) for names in groups)


def test_audibility_counts_only_what_the_attack_broke(grid):
    for attack, left in (("weak", 3), ("strong", 1)):
        grid.add(right(left, 12), attack, "qt", clean=right(3, 12), columns=lambda row: {"snr_db": 50.0})
    (plot,) = distortion.audibility(grid.run().results).charts
    assert lines(plot) == {("weak", False): {50.0: 0.0}, ("strong", False): {50.0: pytest.approx(2 / 3)}}


def test_a_budget_that_is_left_off_a_curve_is_named(grid):
    grid.add(right(9), epsilon=0.001).add(right(5), epsilon=0.002).add(right(1), "auto", epsilon=0.004)
    results = grid.run().results
    (plot,) = curve_chapter(results, rank(results)).charts
    assert plot.caption.endswith("they met other attacks: ε = 0.004")


def test_the_pivot_reads_non_adaptive_then_adaptive_and_marks_a_missing_mode(grid):
    grid.add(right(1)).add(right(1), mode="non_adaptive").add(right(0), "auto")
    grid.add(right(2), defense="qt", clean=right(18)).add(right(17), "pgd", "qt", "non_adaptive", clean=right(18))
    grid.add(right(1), "auto", "qt", clean=right(18))
    (table,) = attack_against_defense(grid.run().results).exports
    assert table.headings == ["Defense", "Clean accuracy", "pgd", "auto"]
    assert table.body == [["none", "100.0", "5.0", "0.0"], ["qt", "90.0", "85.0 → 10.0", "– → 5.0"]]
