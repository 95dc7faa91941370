"""A command never drops the last one's tables in silence."""

from tests import offsets as toy


def test_tables_that_a_command_would_drop_are_kept_with_their_latex(offsets, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("asr_sr_bench.report.drawing.png", lambda *_: b"")
    toy.run(offsets, tmp_path, "attacks=fgsm", "limit=2")
    rows = toy.run(offsets, tmp_path, "attacks=fgsm", "limit=4", "save_report=true")
    assert not (tmp_path / "earlier").exists()  # a larger run drops nothing
    latex = (tmp_path / "tables/results.tex").read_text("utf-8")
    (tmp_path / "tables/mine.tex").touch()

    toy.run(offsets, tmp_path, "attacks=none", "limit=4")
    kept = tmp_path / "earlier" / "1"
    assert f"are kept in {kept}" in capsys.readouterr().out
    assert toy.table(kept / "results.csv") == rows and (kept / "tables/results.tex").read_text("utf-8") == latex
    assert (kept / "report.html").exists() and (tmp_path / "tables/mine.tex").exists()

    toy.run(offsets, tmp_path, "attacks=none", "limit=2")
    assert {row["n"] for row in toy.table(tmp_path / "earlier/2/results.csv")} == {"4"}
