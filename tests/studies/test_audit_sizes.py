"""How many utterances an audit's parts get under a gate."""

import json

from tests.offsets import run

AUDIT = ["preset=audit", "channels=none", "attacks=random"]


def test_under_a_gate_an_audit_takes_its_baselines_sizes(offsets, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    run(offsets, old, *AUDIT, "limit=16")
    rows = run(offsets, new, *AUDIT, "audit.minutes=0.00001", f"gate.baseline={old}")
    assert {row["n"] for row in rows} == {"16"}
    assert set(json.loads((new / "store" / "audit.json").read_bytes())["limits"].values()) == {16}


def test_an_audit_spares_clips_for_an_attack_that_fits_a_waveform(offsets, tmp_path):
    universal = ["attacks=universal", "attack.universal.steps=2", "attack.universal.seconds=0.05", "limit=2"]
    rows = run(offsets, tmp_path, *AUDIT, *universal)
    assert [row["n"] for row in rows if row["attack"] == "universal"] == ["2"]
