"""Transcripts of audio that was exported on one device are found again on another."""

from tests.devices.runs import bench_beside_the_cpu, run
from tests.offsets import table


def test_transcripts_of_an_export(device, hums, tmp_path):
    options = [f"data.root={hums}", "limit=2", "attacks=none", "channels=noise", "modes=adaptive"]
    run("bench", device, tmp_path / "run", *options, f"export={tmp_path / 'sent'}")
    ids = [row["id"] for row in table(tmp_path / "sent" / "manifest.csv")]
    (tmp_path / "text").write_text("".join(f"{name} go {name[-3:]}\n" for name in ids))
    returned = ["models=transcripts", f"model.transcripts.source={tmp_path / 'text'}"]
    rows = bench_beside_the_cpu(device, tmp_path, *options, *returned)
    assert len({row[column] for row in rows for column in ("clean_prediction", "prediction")}) == len(ids) == 4
