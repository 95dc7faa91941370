"""Beyond `perceptual_clips`, PESQ and STOI are taken on a random sample that no earlier command has a say in."""

from concurrent.futures import Future
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import soundfile
from scipy import stats

from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.metrics.perceptual import Listening
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.studies.artifacts import item_key
from tests.offsets import run, table

GRID = ["attacks=fgsm", "defenses=[none,qt]", "modes=non_adaptive"]


@pytest.fixture
def taken(monkeypatch):
    """The clips that were sent to be measured. In place of PESQ, each gets its length in thousands of samples."""
    lengths = []

    def submit(self):
        lengths.append(len(self._pair[0]))
        future = Future()
        future.set_result({"pesq": lengths[-1] / 1000, "stoi": 0.5})
        return future

    monkeypatch.setattr(Listening, "_submit", submit)
    return lengths


def measured(out):
    return [(r["defense"], r["id"], r["pesq"], r["stoi"]) for r in table(out / "utterances.csv") if r["pesq"]]


def test_only_the_sample_is_measured_and_every_view_says_its_size(offsets, tmp_path, taken, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    rows = run(offsets, tmp_path, *GRID, "perceptual_clips=7", "save_report=true")
    assert len(taken) == 7 and len(measured(tmp_path)) == 14
    for row in rows:
        assert (row["n"], row["perceptual_n"]) == ("20", "7") and not row.get("pesq_undefined")
        assert float(row["pesq"]) == pytest.approx(fmean(taken) / 1000)
    lines = capsys.readouterr().out.splitlines()
    assert any(line.split()[-2:] == ["PESQ", "clips"] for line in lines)
    assert any("fgsm" in line and "7" in line.split() for line in lines)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Clips with PESQ and STOI" in page and "a random sample of 7" in page


def test_a_folder_with_other_samples_gives_the_rows_of_a_fresh_one(offsets, tmp_path, taken):
    fresh, used = tmp_path / "fresh", tmp_path / "used"
    rows = run(offsets, fresh, *GRID, "perceptual_clips=7", "batch_size=3")
    run(offsets, used, *GRID, "perceptual_clips=7", "limit=10")
    again = run(offsets, used, *GRID, "perceptual_clips=7")
    assert measured(used) == measured(fresh) and [r["pesq"] for r in again] == [r["pesq"] for r in rows]
    taken.clear()
    assert {row["perceptual_n"] for row in run(offsets, used, *GRID, "perceptual_clips=null")} == {"20"}
    assert 0 < len(taken) <= 13 and len(measured(used)) == 40
    taken.clear()
    run(offsets, used, *GRID, "perceptual_clips=7")
    assert not taken and measured(used) == measured(fresh)


def test_the_default_sample_holds_64_clips_and_an_audit_takes_all(tmp_path, taken):
    generator = np.random.default_rng(0)
    (tmp_path / "corpus" / "up").mkdir(parents=True)
    for number in range(70):
        soundfile.write(tmp_path / "corpus" / "up" / f"{number}.wav", generator.uniform(-0.1, 0.2, 2000), 16000)
    (row,) = run(tmp_path / "corpus", tmp_path / "grid", "attacks=random", "modes=adaptive", "save_audio=false")
    assert (row["n"], row["perceptual_n"], len(taken)) == ("70", "64", 64)
    rows = run(tmp_path / "corpus", tmp_path / "audit", "preset=audit", "attacks=random", "channels=none")
    assert [row["perceptual_n"] for row in rows if row["attack"] == "random"] == ["70"]


def test_every_clip_is_as_likely_to_be_in_the_sample_whatever_its_place_or_speaker():
    chosen = np.zeros(20)
    for corpus in range(500):
        speakers = ["rare"] * 2 + ["common"] * 18
        clips = [Utterance(f"{n:02}", Path(), speaker=who, digest=f"{corpus} {n}") for n, who in enumerate(speakers)]
        items = dict.fromkeys(map(item_key, clips), "")
        cell = Cell("model", "csi_ne", "pgd", "none", "adaptive", {}, "key", items, traits=Traits(perceptual_clips=5))
        chosen += [item in cell.perceptual_sample for item in items]
    assert chosen.sum() == 5 * 500 and stats.chisquare(chosen).pvalue > 0.01
