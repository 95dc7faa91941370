"""Each self-check fires on a defense or an attack that is broken in its way, and none on a sound one."""

from pathlib import Path

import pytest

from asr_sr_bench.results.flags import FLAGS
from tests.offsets import run, using
from tests.own_parts import defense

CW2 = ["attacks=cw2", "attack.cw2.rounds=1", "attack.cw2.steps=150", "attack.cw2.c=1", "attack.cw2.rate=0.00005"]


@pytest.mark.parametrize(
    ("flag", "options"),
    [
        ("adaptive_weaker", [*using("Misleading"), "attacks=pgd", "modes=[non_adaptive,adaptive]"]),
        ("black_box_stronger", [*using("Misleading"), "attacks=[pgd,fakebob]", "attack.fakebob.iterations=30"]),
        ("dead_gradients", [*defense("DeadOnLongClips"), "attacks=pgd"]),
        ("wrong_gradient", [*using("Misleading"), "attacks=fgsm"]),
        ("still_rising", ["attacks=pgd", "attack.pgd.step_size=0.1"]),
        ("undeclared_random", [*using("SecretlyRandom"), "attacks=fgsm"]),
        ("unbounded_failed", [*using("Misleading"), *CW2]),
        # 67.6 steps reach a mean of 67.3, but only 67 can be stored.
        ("lost_in_rounding", ["attacks=fgsm", f"attack.fgsm.epsilon={67.6 / 32768}"]),
        ("ruins_clean_accuracy", [*using("Ruinous"), "attacks=fgsm"]),
    ],
)
def test_a_flag_fires_on_its_fault(offsets, tmp_path, flag, options):
    rows = run(offsets, tmp_path, "modes=adaptive", "batch_size=20", *options, status=int(flag == "dead_gradients"))
    assert flag in next(row for row in rows if row["mode"] == "adaptive")["flags"].split()


def test_no_flag_fires_on_sound_defenses(offsets, tmp_path):
    attacks = ["attacks=[fgsm,pgd,apgd,auto,cw2,fakebob]", "attack.fakebob.iterations=10", "attack.pgd.steps=20"]
    grid = [*using("Sound"), "defenses=[sound,at]", "defense.at.snr_db=40", "attack.apgd.steps=20", "limit=8"]
    rows = run(offsets, tmp_path, *CW2, "attack.cw2.kappa=1", "attack.cw2.eot_draws=2", *attacks, *grid)
    assert [row["flags"] for row in rows] == [""] * 22


def test_the_worst_case_covers_both_modes_and_auto_reaches_it(offsets, tmp_path):
    plain, adaptive, auto = run(offsets, tmp_path, *using("Misleading"), "attacks=[pgd,auto]", "batch_size=20")
    assert [float(row["adversarial_accuracy"]) for row in (plain, adaptive, auto)] == [0.4, 1.0, 0.4]
    assert float(adaptive["worst_case_accuracy"]) == pytest.approx(0.4)


def test_every_flag_is_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "reports.md").read_text(encoding="utf-8")
    assert all(f"`{name}`" in page for name in FLAGS)
