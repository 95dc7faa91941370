"""`bench.py` with no corpus: the demonstration."""

from asr_sr_bench.commands.main import bench
from asr_sr_bench.results.wording import percent
from tests.offsets import table


def test_bare_bench_shows_a_model_that_falls_a_defense_that_falls_and_a_model_that_stands(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    assert bench(["limit=4", "wandb.mode=disabled"]) == 0
    printed, rows = capsys.readouterr(), table(tmp_path / "runs/demo/results.csv")
    left = {(r["model"], r["defense"], r["attack"], r["mode"]): float(r["adversarial_accuracy"]) for r in rows}
    falls, stands = (left[model, "none", "auto", "adaptive"] for model in ("standard", "robust"))
    seems = left["standard", "fc_o_k", "pgd", "non_adaptive"]
    is_left = left["standard", "fc_o_k", "auto", "adaptive"]
    assert all(float(row["clean_accuracy"]) > 0.7 for row in rows)
    assert max(falls, is_left) <= 0.25 and seems > is_left + 0.25 and stands >= 0.75

    log, lead = " ".join(printed.out.split()), printed.out.split("In short\n")[1].split("\n\n")[0]
    assert lead.startswith("Against attacks within ε = 0.002, ") and "robust" in lead.splitlines()[0]
    assert len(lead.splitlines()) <= 5
    for model, share in (("standard", falls), ("standard with fc_o_k", is_left)):
        assert f"{model} names the right speaker for {percent(share)} of the clips" in lead
    assert "attack defense mode" in log  # as a table, and not a line for each row
    assert f"does not adapt to it gets only as far as {percent(seems)}" in lead
    assert "synthetic" in log and "asr-sr-train data.root=DIR" in log
    assert len(printed.out + printed.err) < 12_000 and "\r" not in printed.out + printed.err
