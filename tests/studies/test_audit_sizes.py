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
