"""Results by group, and the gaps between groups."""

import numpy as np
import pytest
from scipy import stats

import asr_sr_bench as asb
from asr_sr_bench.commands.main import bench
from asr_sr_bench.metrics.gaps import gaps, rate_intervals
from tests.offsets import QUIET, run, table


def speakers(generator, count):
    """Sums of one class for speakers whose word error rates differ widely."""
    words = generator.integers(50, 400, count)
    errors = generator.binomial(words, generator.beta(2, 12, count))
    return np.array([[errors, errors + generator.binomial(words, 0.1), words]], float)


def test_intervals_are_scipys_bootstrap_over_speakers():
    sums = speakers(np.random.default_rng(0), 200)
    first = np.arange(200) < 100

    def gap(one, other, axis):
        one, other = (sums[0][:, rows.astype(int)].sum(axis=-1) for rows in (one, other))
        return np.log2(one[1] / one[2] * other[2] / other[1])

    rows = np.flatnonzero(first), np.flatnonzero(~first)
    expected = stats.bootstrap(rows, gap, method="percentile", rng=0).confidence_interval
    assert gaps(sums * first, sums * ~first)[1][1] == pytest.approx(expected, abs=0.01)
    rate = stats.bootstrap(
        (sums[0, 1], sums[0, 2]), lambda e, w, axis: e.sum(axis) / w.sum(axis), paired=True, method="percentile", rng=0
    )
    assert rate_intervals(sums)[1] == pytest.approx(rate.confidence_interval, abs=0.001)


@pytest.mark.parametrize("count", [12, 40])
def test_over_random_splits_about_95_percent_of_intervals_hold_zero(count):
    generator, held = np.random.default_rng(0), []
    for _ in range(400):
        sums, first = speakers(generator, count), generator.permutation(count) < count // 2
        held.append([low <= 0 <= high for _, (low, high) in gaps(sums * first, sums * ~first)])
    assert np.mean(held, axis=0) == pytest.approx([0.95] * 3, abs=0.03)


@pytest.fixture
def manifest(offsets, tmp_path):
    rows = [
        f"{offsets}/{speaker}/{index}.wav,{speaker},{'Near' if index < 4 else 'near' if index < 5 else 'far'}\n"
        for speaker in ("up", "down")
        for index in range(10)
    ]
    (tmp_path / "list.csv").write_text("path,speaker,Microphone\n" + "".join(rows))
    return tmp_path / "list.csv"


def test_groups_under_attack_and_too_small_a_group_says_so(manifest, tmp_path, capsys):
    run(
        manifest,
        tmp_path / "out",
        "attacks=fgsm",
        "modes=adaptive",
        "group_by=[microphone,duration]",
        "save_report=true",
    )
    rows = table(tmp_path / "out" / "groups.csv")
    found = [(r["group_by"], r["group"], r["n"], r["speakers"], float(r["adversarial_accuracy"])) for r in rows]
    assert found == [
        ("Microphone", "far", "10", "2", 0.8),
        ("Microphone", "Near", "10", "2", 0),
        ("duration", "00-02 s", "20", "2", 0.4),
    ]
    assert float(rows[1]["gap"]) == pytest.approx(np.log2(10 / 2)) and "gap_low" not in rows[1]
    assert "too small" in rows[0]["note"] and "too small" in capsys.readouterr().out
    assert {row["Microphone"] for row in table(tmp_path / "out" / "utterances.csv")} == {"Near", "near", "far"}


def test_a_stored_run_is_grouped_without_its_corpus_or_model(manifest, tmp_path, capsys):
    out = tmp_path / "out"
    run(manifest, out, "attacks=fgsm", "modes=adaptive")
    manifest.unlink()
    assert asb.load_run(out, group_by="speaker").groups["group"].tolist() == ["down", "up"]
    assert bench([f"out={out}", "group_by=microphone", "save_report=false", *QUIET]) == 0
    assert len(table(out / "groups.csv")) == 2
    assert bench([f"out={out}", "group_by=microfone", *QUIET]) != 0
    assert "Microphone" in capsys.readouterr().err


@pytest.mark.corpus
def test_librispeech_is_grouped_by_the_gender_that_it_ships(librispeech, tmp_path):
    found = asb.evaluate(
        asb.Transcriber(lambda clip: "the"),
        librispeech,
        attacks="none",
        modes="non_adaptive",
        limit=40,
        group_by="gender",
        out=tmp_path,
    ).groups
    assert found[["group", "speakers"]].to_numpy().tolist() == [["F", 20], ["M", 20]]
    assert (found["gap_low"] < found["gap"]).all() and found["gap"].sum() == pytest.approx(0)


@pytest.mark.filterwarnings("error")
def test_resamples_with_false_numbers_but_no_spoken_ones_are_passed_over_in_silence():
    """Only the first speaker says numbers, and only the second is heard to."""
    sums = np.zeros((1, 3, 5))
    sums[0, 2, 0], sums[0, :2, 1] = 10, 1
    assert np.isfinite(rate_intervals(sums)).all()
