"""What a gate and a card say of a model beside its baseline."""

from dataclasses import replace

import numpy as np

from asr_sr_bench.report.card_files import write_card
from asr_sr_bench.report.gate_files import write_gate_files
from asr_sr_bench.results.before_after import before_and_after, changes_of, told
from asr_sr_bench.results.card import make_card
from asr_sr_bench.results.comparison import Pairs, compare
from asr_sr_bench.results.gate import GateSpec, judge_gate
from asr_sr_bench.results.run import load_run
from tests.report.stores import Grid, right


def gated(folder, tolerance=0.0):
    run = load_run(folder / "after")
    return replace(run, gate=write_gate_files(judge_gate(GateSpec(folder / "before", tolerance, []), run), run))


def changes_between(folder, before, after, tolerance=0.0):
    for name, correct in (("before", before), ("after", after)):
        Grid(folder / name).add(correct, "pgd").run()
    return [change for change in before_and_after(gated(folder, tolerance)) if "pgd" in change.condition]


def test_gains_and_losses_need_the_same_evidence(tmp_path):
    few, all_right = [1] * 30 + [0] * 10, [1] * 40
    (gain,) = changes_between(tmp_path / "up", few, all_right)
    (loss,) = changes_between(tmp_path / "down", all_right, few)
    assert (gain.before, gain.after, gain.direction) == (0.75, 1, "clearly better")
    assert (loss.before, loss.after, loss.direction) == (1, 0.75, "clearly worse")


def test_a_large_loss_on_few_clips_is_told_and_not_called_chance(tmp_path):
    (loss,) = changes_between(tmp_path, [1] * 12, [1] * 9 + [0] * 3)  # three losses could be chance
    assert loss.direction == "perhaps worse" and "from 100% to 75%" in next(told([loss]))


def test_a_real_loss_that_is_tolerated_is_not_called_chance(tmp_path):
    (loss,) = changes_between(tmp_path, right(40, 40), right(20, 40), tolerance=0.6)
    assert (loss.direction, loss.remark) == ("within the tolerance", "The rise is within the tolerance.")
    assert next(told([loss])).endswith("by more than chance or the tolerance.")


def test_a_gate_says_why_an_interval_above_zero_does_not_fail_it(tmp_path):
    before, after = Grid(tmp_path / "before"), Grid(tmp_path / "after")
    for number in range(6):  # five clips are lost in one cell, and five others are won in each of the rest
        five_wrong = np.roll(right(35, 40), 5 * number).tolist()
        before.add(five_wrong if number else right(40, 40), f"attack{number}")
        after.add(right(40, 40) if number else five_wrong, f"attack{number}")
    before.run(), after.run()
    run = gated(tmp_path)
    heading, *_, note = run.gate.summary.strip().split("\n\n")[1:]
    assert heading.startswith("**Perhaps worse than the baseline: accuracy**") and "Among the 7 figures" in heading
    assert "| +12.5 (+0.7 to +24.3) | cannot tell (note 1) |" in run.gate.summary
    assert note == "Note 1: Among the 7 figures that were tested, one such difference could be chance."
    assert make_card(run).requirements.endswith("good enough. Perhaps worse than the baseline: accuracy.")
    assert run.summary == [run.gate.sentence, *make_card(run).summary]
    write_card(make_card(run), run.out)
    assert all("Among the 7 figures" in (run.out / name).read_text("utf-8") for name in ("card.html", "card.md"))


def test_a_direction_has_a_remark_exactly_where_its_interval_says_otherwise():
    generator, remarks = np.random.default_rng(0), set()
    for _ in range(40):
        errors = generator.random((4, 2, 40)) < generator.choice([0, 0.1, 0.25], (4, 2, 1))
        family = [Pairs.of(before, after, np.ones(40), range(40)) for before, after in errors]
        for change in changes_of([("", "")] * 4, compare(family)):
            leaves_out_zero = change.rise.low > 0 or change.rise.high < 0
            assert bool(change.remark) == (change.direction.startswith("clearly") != leaves_out_zero)
            remarks.add(change.remark)
    assert len(remarks) == 3  # none, and one for each way of disagreeing
