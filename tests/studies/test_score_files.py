"""Runs on scores that were made elsewhere."""

import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from asr_sr_bench.commands.main import bench
from tests.offsets import QUIET, table

_GENERATOR = np.random.default_rng(0)
KEYS = np.array(["target", "nontarget", "spoof", "spoof"] * 150)
KINDS = np.array(["-", "-", "A01", "A02"] * 150)
ASV = (_GENERATOR.normal(size=600) + np.tile([3, 0, 1, 2.5], 150)).round(2)
CM = (_GENERATOR.normal(size=600) + np.tile([2, 2, -2, 1], 150)).round(2)
GIVEN = ["enrollment.threshold=1.5", "spoofing.cm_threshold=0"]


def score_file(path, asv=ASV, cm=CM, order=range(600)):
    lines = [f"s{n // 60} clip{n} {KINDS[n]} {KEYS[n]} {asv[n]} {cm[n]}" for n in order]
    path.write_text("\n".join(["speaker filename attack key asv-score cm-score", *lines]))
    return f"data.scores={path}"


def rows_of(out, *options, status=0):
    assert bench([f"out={out}", *QUIET, "save_report=false", "limit=30", *options]) == status
    rows = table(out / "results.csv") if (out / "results.csv").exists() else []
    return {row["model"]: row for row in rows}


def figures(row, *columns):
    return [float(row[column]) for column in columns]


def eer(targets, others):
    far, accepted, _ = roc_curve([1] * len(targets) + [0] * len(others), [*targets, *others])
    return brentq(lambda rate: 1 - rate - np.interp(rate, far, accepted), 0, 1)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    return folder / "out", rows_of(folder / "out", score_file(folder / "scores.txt"), *GIVEN, "save_report=true")


def test_each_system_of_a_file_has_the_figures_of_its_definitions(baseline):
    _, rows = baseline
    target, other, spoof = (key == KEYS for key in ("target", "nontarget", "spoof"))
    expected = [eer(ASV[target], ASV[own]) for own in (other, spoof, ~target)]
    assert figures(rows["asv"], "eer", "spf_eer", "sasv_eer") == pytest.approx(expected, abs=1e-9)
    costs = [
        0.9405 * (ASV[target] <= cut).mean() + 0.095 * (ASV[other] > cut).mean() + 0.5 * (ASV[spoof] > cut).mean()
        for cut in ASV
    ]
    assert figures(rows["asv"], "min_a_dcf") == pytest.approx([min(costs) / 0.595])
    both = (ASV > 1.5) & (CM > 0)
    expected = [1 - both[target].mean(), both[other].mean(), both[KINDS == "A02"].mean()]
    assert figures(rows["tandem"], "clean_frr", "clean_far", "iapar") == pytest.approx(expected)
    assert figures(rows["cm"], "bpcer", "apcer") == [(CM[~spoof] <= 0).mean(), (CM[KINDS == "A02"] > 0).mean()]
    for row, column in ((rows["asv"], "min_a_dcf"), (rows["cm"], "cllr"), (rows["tandem"], "min_t_dcf")):
        low, value, high = figures(row, f"{column}_low", column, f"{column}_high")
        assert low < value < high


def test_the_gate_passes_the_same_scores_in_another_order_and_fails_worse_ones(baseline, tmp_path):
    gate = [*GIVEN, f"gate.baseline={baseline[0]}"]
    rows_of(tmp_path / "same", score_file(tmp_path / "same.txt", order=range(599, -1, -1)), *gate)
    rows_of(tmp_path / "worse", score_file(tmp_path / "worse.txt", cm=CM + 2 * (KINDS == "A01")), *gate, status=3)
    assert "APCER of A01" in (tmp_path / "worse" / "gate.md").read_text()


def test_a_threshold_is_never_set_on_the_rows_that_are_judged_at_it(tmp_path):
    rows = rows_of(tmp_path / "out", score_file(tmp_path / "scores.txt"))
    assert figures(rows["asv"], "trials", "list_frr_n") == [600, 105]  # 7 of the 10 speakers
    judged = {row["speaker"] for row in table(tmp_path / "out" / "utterances.csv")}
    spared = np.sort(CM[[f"s{n // 60}" not in judged and KEYS[n] != "spoof" for n in range(600)]])
    assert len(spared) == 90 and figures(rows["cm"], "threshold") == pytest.approx([spared[3]])


def test_what_needs_audio_is_refused(tmp_path, capsys):
    rows_of(tmp_path / "out", score_file(tmp_path / "scores.txt"), "channels=noise", status=2)
    assert "Remove channels" in capsys.readouterr().err


@pytest.mark.corpus
def test_a_countermeasure_has_the_figures_of_asvspoofs_scorer(data_folder, tmp_path):
    scores = f"data.scores={data_folder / 'spoofing' / 'rawgat-st-2019la-eval.txt.xz'}"
    rates = f"spoofing.asv_rates=[{88 / 5370},{547 / 33327},{43338 / 63882}]"
    row = rows_of(tmp_path, scores, "spoofing.cm_threshold=0", rates)["cm"]
    columns = ("eer_nearest", "eer", "min_dcf", "actual_dcf", "cllr", "min_t_dcf", "min_t_dcf_2019", "bpcer", "apcer")
    expected = [0.01060135, 0.01060503, 0.029893, 0.044395, 0.066252, 0.081750, 0.035807, 36 / 7355, 977 / 4914]
    assert figures(row, *columns) == pytest.approx(expected, abs=6e-7) and row["apcer_kind"] == "A18"


@pytest.mark.corpus
def test_a_tandem_has_the_figures_of_asvspoofs_scorer(data_folder, tmp_path):
    scores = f"data.scores={data_folder / 'spoofing' / 'sasv-2019la-eval.csv.xz'}"
    rows = rows_of(tmp_path, scores, "enrollment.threshold=0.5", "spoofing.cm_threshold=1.5")
    expected = [0.016387, 0.307520, 0.238361, 0.550121]
    assert figures(rows["asv"], "eer", "spf_eer", "sasv_eer", "min_a_dcf") == pytest.approx(expected, abs=6e-7)
    expected = [0.087293, 0.041627, 167 / 5370, 70 / 33327, 866 / 63882]
    columns = ("min_t_dcf", "min_t_dcf_2019", "clean_frr", "clean_far", "iapar")
    assert figures(rows["tandem"], *columns) == pytest.approx(expected, abs=6e-7)
    assert figures(rows["cm"], "eer_nearest") == pytest.approx([0.012097], abs=6e-7)


@pytest.mark.parametrize("header", ["speaker filename", "filename", ""])
def test_no_clip_that_sets_a_countermeasures_threshold_is_judged_at_it(tmp_path, header):
    """Each bona fide clip is its speaker's target, and a non-target of two others."""
    lines = [f"{header} key asv-score cm-score".strip()]
    for clip in range(100):
        keys = enumerate(("target", "nontarget", "nontarget"))
        trials = [(f"s{(clip + turn) % 10}", f"real{clip}", key, 3 - turn, clip) for turn, key in keys]
        for trial in (*trials, (f"s{clip % 10}", f"fake{clip}", "spoof", 1, -1)):
            lines.append(" ".join(map(str, trial[2 - len(header.split()) :])))
    (tmp_path / "scores.txt").write_text("\n".join(lines))
    options = [f"data.scores={tmp_path / 'scores.txt'}", "enrollment.threshold=2.5", "limit=400"]
    threshold = float(rows_of(tmp_path / "out", *options)["cm"]["threshold"])
    records = [row for row in table(tmp_path / "out" / "utterances.csv") if row["model"] == "cm"]
    judged = [float(row["score"]) for row in records if row["label"] == "bonafide"]
    others = sorted(set(range(100)) - set(judged))
    assert len(judged) == len(set(judged)) and threshold == pytest.approx(others[(len(others) + 1) // 20 - 1])
