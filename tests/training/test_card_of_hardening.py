"""A card advises hardening, and the audit of the result shows before and after."""

import json
import os
import shlex

import pytest
import soundfile

from asr_sr_bench.commands.main import bench, train
from tests.offsets import QUIET, table
from tests.training.hums import SPEAKERS, hum

AUDIT = ["preset=audit", "task=trials", "models=embedder", "model.embedder.source=tests.training.hums:Bands"]
AUDIT += ["attacks=none", "channels=[noise,quiet]", "channel.noise.snr_db=5", "limit=8", "save_report=false"]
SMALL = ["epochs=1", "batch_size=4", "crop_seconds=0.2", "learning_rate=0.3"]


def card_of(out):
    return json.loads((out / "card.json").read_text("utf-8"))


def words_of(command):
    return shlex.split(os.path.expandvars(command))[1:]


def test_the_advised_commands_cure_the_weakness_and_show_it(hummed, tmp_path, monkeypatch):
    """Two other speakers hum at each pitch, since the model would learn to mute a band that nobody trains."""
    for other in range(2 * SPEAKERS):
        (tmp_path / "other" / f"o{other}").mkdir(parents=True)
        for take in range(50 + 4 * other, 54 + 4 * other):
            soundfile.write(tmp_path / "other" / f"o{other}" / f"{take}.wav", hum(other % SPEAKERS, take), 16000)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUDIO", "other")
    assert bench([f"data.root={hummed}", *AUDIT, *QUIET, "out=audit"]) == 0
    card = card_of(tmp_path / "audit")
    harden, audit_again = card["commands"][:2]
    assert "'augment=[noise]' adversarial=none" in harden and not card["before_and_after"]
    frr = float(table(tmp_path / "audit" / "results.csv")[0]["clean_frr"])
    assert card["operating_point"].startswith("At its threshold of") and f"rejects {frr:.0%}" in card["operating_point"]

    assert train([*words_of(harden), *SMALL]) == 0
    assert bench(words_of(audit_again)) == 0
    changes = card_of(tmp_path / "audit" / "after")["before_and_after"]
    (noise,) = (change for change in changes if change["condition"] == "in noise at 5 dB")
    before, after = (table(tmp_path / folder / "results.csv")[1] for folder in ("audit", "audit/after"))
    assert [noise["before"], noise["after"]] == pytest.approx([float(r["adversarial_hter"]) for r in (before, after)])
    assert noise["direction"] == "clearly better"
    for page in ("card.md", "card.html"):
        assert "clearly better than the baseline" in (tmp_path / "audit" / "after" / page).read_text("utf-8")
