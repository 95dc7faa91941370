"""What a card says of a model beside its baseline."""

from asr_sr_bench.results.before_after import before_and_after, told
from asr_sr_bench.results.gate import GateSpec, judge_gate
from asr_sr_bench.results.run import load_run
from tests.report.stores import Grid


def changes_between(folder, before, after):
    for name, correct in (("before", before), ("after", after)):
        Grid(folder / name).add(correct, "pgd").run()
    run = load_run(folder / "after")
    changes = before_and_after(judge_gate(GateSpec(folder / "before", 0.0, []), run), run)
    return [change for change in changes if "pgd" in change.condition]


def test_gains_and_losses_need_the_same_evidence(tmp_path):
    few, all_right = [1] * 30 + [0] * 10, [1] * 40
    (gain,) = changes_between(tmp_path / "up", few, all_right)
    (loss,) = changes_between(tmp_path / "down", all_right, few)
    assert (gain.before, gain.after, gain.direction) == (0.75, 1, "clearly better")
    assert (loss.before, loss.after, loss.direction) == (1, 0.75, "clearly worse")


def test_a_large_loss_on_few_clips_is_told_and_not_called_chance(tmp_path):
    (loss,) = changes_between(tmp_path, [1] * 12, [1] * 9 + [0] * 3)  # three losses could be chance
    assert loss.direction == "perhaps worse" and "from 100% to 75%" in next(told([loss]))
