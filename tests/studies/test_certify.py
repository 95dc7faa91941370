"""certify=true on the offsets, where a clip of N samples with the mean m lies |m|·√N from the boundary."""

import json
import math
from pathlib import Path

import pytest
from scipy import stats

from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.lightning_modules.work import Timer
from asr_sr_bench.results.certificates import coverage
from asr_sr_bench.results.run import load_run
from asr_sr_bench.results.verdict import verdicts
from tests.offsets import QUIET, STEPS, Offset, arguments, run, table

SMOOTH = ["defenses=smooth", "defense.smooth.sigma=0.06", "modes=adaptive", "certify=true", "limit=8"]
PGD = ["attacks=pgd", "attack.pgd.epsilon=0.001", "attack.pgd.eot_draws=2"]


def test_the_verdict_gives_both_bounds_and_the_truth_lies_between(offsets, tmp_path, capsys):
    (row,) = run(offsets, tmp_path, *SMOOTH, *PGD, "certificate.draws=1000", "save_report=true")
    records, truths = table(tmp_path / "utterances.csv"), []
    for record in records:
        index = int(Path(record["id"]).stem)
        mean, samples = STEPS[index] / 32768, 2000 + 100 * index
        distance, radius = mean * math.sqrt(samples), float(record["radius"])
        assert radius < distance and (not radius or radius > 0.6 * min(distance, 0.14) - 0.012)
        assert float(record["certified"]) == (radius >= 0.001 * math.sqrt(samples))
        truths.append(mean > 0.001)
    proved = float(row["certified_accuracy"])
    left = sum("1.0" in (record["correct"], record["abstained"]) for record in records) / 8
    assert 0 < proved == sum(float(record["certified"]) for record in records) / 8 <= sum(truths) / 8 <= left < 1
    assert "certificate_broken" not in row["flags"] and "judge_draws" not in json.loads(row["params"])
    headline = verdicts(load_run(tmp_path).results)[0].headline
    assert f"at least {proved:.1%}" in headline and f"proved; at most {left:.1%}, by attack" in headline
    assert "the smoothed model" in headline and "99.9%" in headline and "of up to 0.1" in headline
    assert (
        "Certified accuracy by SNR" in (tmp_path / "report.html").read_text() and "At 30 dB" in capsys.readouterr().out
    )


def test_radii_that_stopped_at_the_budget_are_marked_and_give_no_figures_by_snr(offsets, tmp_path, capsys):
    found = []
    for size in (1, 8):
        out = tmp_path / str(size)
        more = ["attacks=none", "certificate.epsilon=0.001", f"batch_size={size}", f"save_report={size > 1}"]
        run(offsets, out, *SMOOTH, *more)
        found.append([(r["id"], r["radius"], r["certificate_draws"]) for r in table(out / "utterances.csv")])
    assert found[0] == found[1]
    far = [record for record in table(out / "utterances.csv") if STEPS[int(Path(record["id"]).stem)] > 70]
    assert {(r["certified"], r["stopped_early"], r["certificate_draws"]) for r in far} == {("1.0", "1.0", "100")}
    for view in ((out / "report.html").read_text(), capsys.readouterr().out):
        assert "certificate.draws=10000" in view and "At 30 dB" not in view and "accuracy by SNR" not in view


def test_a_certificate_depends_on_neither_the_batch_nor_the_attack(offsets, tmp_path):
    radii = []
    for name, more in (("a", ["attacks=none", "batch_size=1"]), ("b", ["attacks=fgsm", "attack.fgsm.snr_db=30"])):
        run(offsets, tmp_path / name, *SMOOTH, "certificate.draws=100", *more)
        radii.append({record["id"]: record["radius"] for record in table(tmp_path / name / "utterances.csv")})
    assert radii[0] == radii[1] and len(set(radii[0].values())) > 2
    for record in table(tmp_path / "b" / "utterances.csv"):
        assert float(record["certified"]) == (float(record["certified_snr_db"] or "inf") <= 30)


# The furthest clips lie 6.4 σ from the boundary. ε = 0.0013 takes 2.8 σ, and 1,000 draws prove 2.46 σ.
FAR_OUT = ["defenses=smooth", "defense.smooth.sigma=0.025", "modes=adaptive", "certify=true", "limit=2", "attacks=none"]


@pytest.fixture
def furthest(offsets, tmp_path):
    rows = [f"{offsets / speaker / '9.wav'},{speaker}" for speaker in ("up", "down")]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,speaker", *rows]))
    return tmp_path / "manifest.csv"


def test_by_default_it_draws_enough_for_the_budget_and_the_estimate_counts_them(furthest, tmp_path, monkeypatch):
    timed = []
    monkeypatch.setattr(Timer, "seconds", lambda self, work: timed.append(work.decisions) or 0.0)
    (row,) = run(furthest, tmp_path / "out", *FAR_OUT, "certificate.epsilon=0.0013")
    draws = [int(record["certificate_draws"]) for record in table(tmp_path / "out" / "utterances.csv")]
    fewest = math.log(0.001) / stats.norm.logcdf(0.0013 * math.sqrt(2900) / 0.025)
    assert float(row["certified_accuracy"]) == 1 and min(draws) > fewest > 1000
    assert timed.count(draws[0] + 100) == 2


@pytest.mark.parametrize(
    ("more", "way_out"),
    [
        (["certificate.epsilon=0.0013", "certificate.draws=100"], "Raise certificate.draws"),
        (["certificate.epsilon=0.002"], "a smaller budget"),
    ],
)
def test_a_budget_beyond_the_draws_is_not_passed_off_as_a_weakness(furthest, tmp_path, more, way_out):
    (row,) = run(furthest, tmp_path / "out", *FAR_OUT, *more)
    assert float(row["certified_accuracy"]) == 0
    assert [record["unprovable"] for record in table(tmp_path / "out" / "utterances.csv")] == ["1.0"] * 2
    said = coverage(load_run(tmp_path / "out").results[0])
    assert "For 2 of the 2 clips" in said and "does not show that they can be broken" in said and way_out in said


class Boasting(Offset):
    """Its first stage magnifies, and says that it does not."""

    def __init__(self):
        super().__init__()
        self.stages["gain"] = Gain()


class Gain(Offset):
    contracts = True

    def forward(self, batch):
        return batch.with_values(100 * batch.values)


def test_a_false_certificate_is_flagged_when_an_attack_breaks_it(offsets, tmp_path):
    liar = [f"model.offset.type={__name__}:Boasting", "defense.smooth.stage=gain", "certificate.draws=100"]
    (row,) = run(offsets, tmp_path, *SMOOTH, *PGD, *liar)
    assert "certificate_broken" in row["flags"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["defenses=qt+smooth"], "Quantize comes before the noise"),
        (["channels=gain"], "no cell can be certified"),
        (["certificate.alpha=0.7"], "certificate.alpha"),
    ],
)
def test_what_cannot_be_proved_is_refused_with_the_reason(offsets, tmp_path, capsys, more, message):
    assert bench(arguments(offsets, tmp_path, *SMOOTH, "attacks=none", *more)) == 2
    assert message in capsys.readouterr().err


def test_the_preset_is_certified_on_cut_clips_that_it_never_heard_and_in_verification(voices, tmp_path):
    short = ["epochs=2", "crop_seconds=0.5", "model.harmonic.width=16", "speakers=2", "data.test_share=0.2"]
    assert train(["preset=certified", f"data.root={voices}", f"out={tmp_path}", *short, *QUIET]) == 0
    common = [
        f"data.root={voices}",
        f"models={tmp_path}",
        "attacks=none",
        "modes=adaptive",
        "save_report=false",
        *QUIET,
    ]
    common += ["certify=true", "certificate.draws=50"]
    assert bench([*common, "cut_seconds=0.5", f"out={tmp_path / 'cut'}"]) == 0
    records = table(tmp_path / "cut" / "utterances.csv")
    assert {r["id"] for r in records} == {r["id"] for r in table(tmp_path / "split.csv") if r["split"] == "test"}
    assert {record["certified_seconds"] for record in records} == {"0.5"}
    assert bench([*common, "task=sv", "limit=4", f"out={tmp_path / 'sv'}"]) == 0
    assert "certified_accuracy" in table(tmp_path / "sv" / "results.csv")[0]
