"""task=trials, and verification of every enrolled speaker."""

import itertools
import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.commands.main import bench
from asr_sr_bench.models.base import SpeakerModel
from tests.metrics.test_detection import eer
from tests.offsets import QUIET, table

EMBEDDED = Counter()
ANGLES = {f"s{who}/{take}": 0.35 * who + 0.11 * take + 0.003 * who * take for who in range(6) for take in range(4)}
RADIUS = 1000


class Halves(SpeakerModel):
    """The means of a clip's halves, so that a score is the cosine of the difference between two `ANGLES`."""

    def embed(self, features):
        EMBEDDED.update(features.ids)
        return torch.stack([row.view(2, -1).mean(dim=1) for row in features.rows()])


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("angles"))


def write_corpus(root):
    generator = np.random.default_rng(0)
    for name, angle in ANGLES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        wobble = generator.integers(-3000, 3000, (2, 500))
        means = RADIUS * np.array([[np.cos(angle)], [np.sin(angle)]])
        soundfile.write(
            root / f"{name}.wav", (np.hstack([wobble, -wobble]) + means).round().astype(np.int16).ravel(), 16000
        )
    return root


def pairs(speakers):
    return list(itertools.combinations([name for name in ANGLES if int(name[1]) in speakers], 2))


def truth(listed):
    return np.cos([ANGLES[a] - ANGLES[b] for a, b in listed]), np.array([a[:2] == b[:2] for a, b in listed])


def written(path, listed):
    path.write_text("".join(f"{int(a[:2] == b[:2])} {a}.wav {b}.wav\n" for a, b in listed))
    return path


def run(corpus, out, *more):
    model = ["models=halves", f"model.halves.type={__name__}:Halves", "modes=adaptive", "save_report=false"]
    assert bench([f"data.root={corpus}", f"out={out}", *model, *QUIET, *more]) == 0
    return table(out / "results.csv")


@pytest.fixture(scope="module")
def scored(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("scored")
    EMBEDDED.clear()
    listed = f"data.trials={written(out / 'list.txt', pairs(range(6)))}"
    (row,) = run(corpus, out, listed, "attacks=none", "enrollment.threshold=0.97", "save_report=true")
    return out, row, EMBEDDED.copy()


def test_a_list_gives_its_eer_its_rates_a_det_plot_and_scores_and_each_file_is_embedded_once(scored):
    (out, row, embedded), (scores, targets) = scored, truth(pairs(range(6)))
    lines = [line.split() for line in (out / row["scores"]).read_text().splitlines()]
    assert [(a, b) for a, b, _ in lines] == [(f"{a}.wav", f"{b}.wav") for a, b in pairs(range(6))]
    ours = np.array([float(score) for *_, score in lines])
    np.testing.assert_allclose(ours, scores, atol=2e-3)
    assert float(row["eer_low"]) < float(row["eer"]) == pytest.approx(eer(ours, targets), abs=1e-6)
    assert float(row["clean_far"]) == pytest.approx((ours[~targets] > 0.97).mean()) == float(row["list_far"])
    assert float(row["clean_frr"]) == pytest.approx((ours[targets] <= 0.97).mean()) and 0 < float(row["min_dcf"]) <= 1
    assert "Detection error trade-off" in (out / "report.html").read_text(encoding="utf-8")
    assert sum(embedded[name] == 1 for name in ANGLES) >= len(ANGLES) - 6  # the probe of a user's model takes a few


@pytest.mark.kaldi
def test_kaldi_reads_the_scores(scored):
    out, row, _ = scored
    command = [Path(os.environ["ASR_SR_BENCH_KALDI"]) / "compute-eer", (out / row["scores"]).with_suffix(".labelled")]
    found = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert found / 100 == pytest.approx(float(row["eer"]), abs=1 / 36)  # it does not interpolate


def test_attacks_move_the_test_side_at_a_threshold_from_other_speakers(corpus, tmp_path):
    lists = {"trials": pairs(range(3)), "dev_trials": pairs(range(3, 6))}
    more = [f"data.{name}={written(tmp_path / name, listed)}" for name, listed in lists.items()]
    attacks = ["attacks=[pgd,fakebob]", "attack.fakebob.iterations=3", "attack.fakebob.nes_samples=4"]
    more += [*attacks, "enrollment.threshold_known=true", "enrollment.far=0.1", "limit=12"]
    pgd, fakebob = run(corpus, tmp_path / "out", *more)
    rows = [row for row in table(tmp_path / "out" / "utterances.csv") if row["attack"] == "pgd"]
    (threshold,), (scores, targets) = {float(row["threshold"]) for row in rows}, truth(lists["dev_trials"])
    assert threshold == pytest.approx(np.sort(scores[~targets])[-5], abs=2e-3)
    for row in rows:
        moved = float(row["score"]) - float(row["clean_score"])
        assert (moved < 0) == (row["speaker"] == row["claimed_speaker"]) and moved
    for rate, own in (("far", False), ("frr", True)):
        wrong = [(float(r["score"]) > threshold) != own for r in rows if (r["speaker"] == r["claimed_speaker"]) == own]
        assert len(wrong) == 6 and float(pgd[f"adversarial_{rate}"]) == pytest.approx(np.mean(wrong))
        before = np.mean([float(row[f"clean_{rate}"]) for row in rows if row[f"clean_{rate}"]])
        assert float(fakebob[f"adversarial_{rate}"]) >= before
        assert pgd[f"clean_{rate}"] == pgd[f"list_{rate}"]  # of all judged trials, and not of the sample
    assert pgd["eer"] == fakebob["eer"]
    assert "a FAR of 0.1 needs 300 non-targets to set it, and has 48" in pgd["note"]


def test_drawn_trials_set_the_threshold_on_speakers_who_are_not_judged_and_resume(corpus, tmp_path, capsys):
    more = ["task=trials", "attacks=none", "channels=[none,tremolo]", "defenses=[none,qt]"]
    rows = run(corpus, tmp_path, *more)
    assert "The threshold is set on the 28 trials among 2 of the speakers" in capsys.readouterr().out
    assert len({row["speaker"] for row in table(tmp_path / "utterances.csv")}) == 4
    assert [(row["trials"], row["n"]) for row in rows] == [("276", "120")] * 4
    assert len({row["scores"] for row in rows}) == 4
    EMBEDDED.clear()
    assert run(corpus, tmp_path, *more) == rows and len(EMBEDDED.keys() & ANGLES.keys()) <= 6


def test_sv_verifies_every_enrolled_speaker_in_one_run(corpus, tmp_path):
    roles = ["enrollment.names=all", "enrollment.speakers=3", "enrollment.utterances=1", "enrollment.threshold=0.95"]
    (row,) = run(corpus, tmp_path, "task=sv", "attacks=fgsm", *roles)
    rows = table(tmp_path / "utterances.csv")
    enrolled = {row["claimed_speaker"] for row in rows}
    assert len(enrolled) == 3 and {r["speaker"] for r in rows if r["label"] == r["speaker"]} == enrolled
    assert float(row["adversarial_frr"]) > float(row["clean_frr"]) and row["adversarial_far"]
