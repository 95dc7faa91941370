"""Failures as a manifest, and several seeds."""

import json

from tests.offsets import MODEL, Offset, run

FGSM = ["attacks=fgsm", "modes=adaptive"]


class Biased(Offset):
    def embed(self, features):
        return super().embed(features) + 60 / 32768 * self.gain


def test_failures_are_replayed_on_the_next_model_from_a_moved_folder(offsets, tmp_path):
    run(offsets, tmp_path / "v1", *FGSM)
    manifest = (tmp_path / "v1").rename(tmp_path / "moved") / "failures.jsonl"
    assert len([json.loads(line) for line in manifest.read_text().splitlines()]) == 12
    (same,) = run(manifest, tmp_path / "same", "attacks=none", "modes=adaptive")
    (other,) = run(
        manifest, tmp_path / "v2", "attacks=none", "modes=adaptive", f"{MODEL[1].split('=')[0]}={__name__}:Biased"
    )
    assert (same["n"], same["clean_accuracy"], other["clean_accuracy"]) == ("12", "0.0", "0.5")


def test_each_seed_has_the_rows_of_a_run_of_its_own_and_the_verdict_gives_their_spread(offsets, tmp_path, capsys):
    noisy = [*FGSM, "defenses=at", "judge_draws=2", "attack.fgsm.eot_draws=1", "defense.at.snr_db=0"]
    rows = run(offsets, tmp_path / "all", *noisy, "seed=[0,1,2]", "save_report=true")
    figures = [float(row["adversarial_accuracy"]) for row in rows]
    assert [row["seed"] for row in rows] == ["0", "1", "2"] and len(set(figures)) > 1
    said = " ".join(capsys.readouterr().out.split())
    assert f"{min(figures):.1%} to {max(figures):.1%}" in said and "3 seeds" in said
    assert float(run(offsets, tmp_path / "one", *noisy, "seed=2")[0]["adversarial_accuracy"]) == figures[2]
