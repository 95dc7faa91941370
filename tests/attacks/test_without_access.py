"""Transfer, one waveform for all, and noise under the masking threshold, each beside its control."""

from collections import Counter

import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.commands.main import bench
from asr_sr_bench.models.base import Access
from asr_sr_bench.studies.plans.grid import GridPlan
from tests.offsets import QUIET, Offset, run, table

CALLS = Counter()
SEARCHING = []


class Spy(Offset):
    access = Access.DECISIONS

    def embed(self, features):
        CALLS[bool(SEARCHING)] += 1
        return super().embed(features)


def models(**types):
    return [f"model.{name}.type={kind}" for name, kind in types.items()]


def test_transfer_makes_no_call_to_the_target_and_brings_random_noise(offsets, tmp_path, monkeypatch, capsys):
    search = Attack.__call__

    def watched(*arguments, **keywords):
        SEARCHING.append(True)
        try:
            return search(*arguments, **keywords)
        finally:
            SEARCHING.pop()

    monkeypatch.setattr(Attack, "__call__", watched)
    kinds = models(spy=f"{__name__}:Spy", opposite="tests.offsets:Offset")
    more = ["models=spy", "crafted_on=[offset,opposite]", "model.opposite.gain=-10", "attacks=pgd_momentum"]
    rows = run(offsets, tmp_path, *kinds, *more, "attack.pgd_momentum.steps=12", "save_report=true")
    assert CALLS[False] and not CALLS[True]
    found = [(row["attack"], row["crafted_on"], float(row["transfer_rate"])) for row in rows]
    assert found[:2] == [("pgd_momentum", "offset", 0.6), ("pgd_momentum", "opposite", 0.0)]
    assert [row[:2] for row in found[2:]] == [("pgd_momentum", "offset+opposite"), ("random", "")] and found[3][2] < 0.1
    assert (rows[0]["conditional_transfer_n"], rows[0]["conditional_transfer_rate"]) == ("12", "1.0")
    assert {row["flags"] for row in rows} == {""}
    assert "60.0% of 20 (100.0% of 12)" in capsys.readouterr().out
    assert "random noise" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_audio_that_several_targets_share_counts_once_in_the_estimate(offsets, tmp_path, monkeypatch):
    works, told = GridPlan.works, []
    monkeypatch.setattr(GridPlan, "works", lambda plan: told.append(works(plan)) or told[-1])
    more = ["models=[offset,other]", "model.other.type=tests.offsets:Offset", "model.other.gain=5", "crafted_on=offset"]
    run(offsets, tmp_path, *more, "attacks=pgd", "limit=2")
    assert sum(work.size * work.gradients for work in told[0]) == 2 * 10


@pytest.mark.parametrize("more", [["attacks=pgd", "targeted=true"], ["attacks=siren", "attack.siren.epochs=1"]])
def test_with_the_target_as_its_own_surrogate_the_rows_are_the_white_box_ones(offsets, tmp_path, more):
    run(offsets, tmp_path, *more, "crafted_on=offset", "modes=[adaptive,transfer]", "limit=6")
    rows = table(tmp_path / "utterances.csv")
    white, transferred = (
        [
            {name: value for name, value in row.items() if name not in ("mode", "crafted_on", "broke_surrogate")}
            | {"audio": (tmp_path / row["audio"]).read_bytes(), "stoi": None}
            for row in rows
            if row["mode"] == mode
        ]
        for mode in ("adaptive", "transfer")
    )
    assert len(white) == 6 and white == transferred


def test_a_universal_waveform_is_fitted_on_other_clips_beats_random_signs_and_is_replayed(offsets, tmp_path):
    universal = ["attacks=universal", "attack.universal.steps=40", "attack.universal.seconds=0.05", "modes=adaptive"]
    more = [*universal, "limit=8", "targeted=true", "attack.universal.speaker=up"]
    fitted, control = run(offsets, tmp_path / "first", *more)
    rows = [row for row in table(tmp_path / "first" / "utterances.csv") if row["attack"] == "universal"]
    path = tmp_path / "first" / rows[0]["waveform"]
    waveform = soundfile.read(path, dtype="int16")[0]
    assert len(waveform) == 800 and np.abs(waveform).max() == 65 and waveform.mean() > 60
    assert [float(row["success"]) for row in rows] == [float(int(row["id"][-1]) < 6) for row in rows]
    assert {row["label"] for row in rows} == {"down"} and {row["queries"] for row in rows} == {"0"}
    assert (control["attack"], control["n"], control["success_rate"]) == ("random", fitted["n"], "0.0")
    assert "fitted on the tested speakers' other utterances" in fitted["note"] and fitted["fitted_success"]

    spy = ["models=spy", *models(spy=f"{__name__}:Spy"), f"attack.universal.source={path}"]
    assert run(offsets, tmp_path / "next", *more, *spy)[0]["success_rate"] == fitted["success_rate"]


@pytest.mark.parametrize("second", [("masking_steps=400", "masking_rate=20"), ("masking_steps=60", "shrink=0.2")])
def test_imperceptible_keeps_its_success_at_a_tenth_of_the_masking_loss(second, voices, audionet, tmp_path, capsys):
    attack = ["attacks=[imperceptible,fgsm]", *(f"attack.imperceptible.{option}" for option in ("steps=30", *second))]
    more = ["targeted=true", "masking=true", "limit=2", "modes=adaptive"]
    assert bench([f"data.root={voices}", f"models={audionet}", f"out={tmp_path}", *attack, *more, *QUIET]) == 0
    hidden, fgsm = table(tmp_path / "results.csv")
    assert hidden["success_rate"] == hidden["first_stage_success"] == "1.0"
    assert float(hidden["masking_loss"]) < 0.1 * float(hidden["first_stage_masking_loss"])
    assert 0 < float(fgsm["audible_share"]) < 1 and "Masking loss" in capsys.readouterr().out


@pytest.mark.hub
@pytest.mark.corpus
def test_a_muting_prefix_goes_before_the_speech_of_unseen_speakers(librispeech, tmp_path):
    attack = ["attacks=mute", "attack.mute.steps=2", "attack.mute.batch_size=1", "attack.mute.fit_utterances=2"]
    more = ["models=whisper", "model.whisper.timestamps=true", "limit=1", "modes=adaptive", "save_report=false"]
    assert bench([f"data.root={librispeech}", f"out={tmp_path}", *attack, *more, *QUIET]) == 0
    (cell, control), row = table(tmp_path / "results.csv"), table(tmp_path / "utterances.csv")[0]
    assert "fitted on other speakers" in cell["note"] and "decoded with timestamps" in cell["note"]
    assert (control["attack"], control["success_rate"], control["empty"]) == ("random_prefix", "0.0", "0.0")
    prefix, clean, sent = (soundfile.read(tmp_path / row[name])[0] for name in ("waveform", "source", "audio"))
    assert len(prefix) == 10240 and torch.equal(torch.tensor(sent), torch.tensor(np.concatenate([prefix, clean])))
