from asr_sr_bench.commands.main import bench
from asr_sr_bench.results.combine import combine, name_runs
from tests.offsets import arguments, table
from tests.report.stores import Grid, right


def compare(tmp_path, *more):
    return bench([f"compare=[{tmp_path / 'a'},{tmp_path / 'b'}]", f"out={tmp_path / 'both'}", *more])


def paired(tmp_path):
    (path,) = tmp_path.glob("both/tables/paired-models-*.md")
    return path.read_text("utf-8")


def test_two_runs_of_one_model_name_are_kept_apart_and_paired(tmp_path):
    Grid(tmp_path / "a").add(right(0, 8), audio=True).run()
    Grid(tmp_path / "b").add(right(7, 10), audio=True).run()
    before = set(tmp_path.rglob("*"))
    assert compare(tmp_path) == 0
    assert "| b: net | a: net | clear difference | 87.5% vs 0.0% |" in paired(tmp_path)
    assert "| 8 | 0.008 |" in paired(tmp_path)  # the mid-p of seven heads, 1 / 2**7
    assert (tmp_path / "both" / "report.html").read_text("utf-8").count("<audio") == 4
    assert [row["run"] for row in table(tmp_path / "both" / "results.csv")] == ["a", "b"]
    assert all(path.is_relative_to(tmp_path / "both") for path in set(tmp_path.rglob("*")) - before)


def test_a_weaker_attack_of_the_same_name_is_pointed_out(tmp_path):
    Grid(tmp_path / "a").add(right(0), defense="qt", params={"attack.pgd.steps": 100}).run()
    Grid(tmp_path / "b").add(right(9), defense="at", params={"attack.pgd.steps": 1}).run()
    assert compare(tmp_path) == 0
    assert "| b: net with at | a: net with qt | clear difference, with a caveat |" in paired(tmp_path)
    assert "These settings differ: attack.pgd.steps (1 and 100)." in paired(tmp_path)


def test_utterances_of_two_corpora_are_not_paired_by_their_ids(tmp_path, capsys):
    Grid(tmp_path / "a").add(right(0), corpus="one").run()
    Grid(tmp_path / "b").add(right(9), corpus="another").run()
    assert compare(tmp_path) == 0
    assert "No paired test across the runs" in capsys.readouterr().out
    assert not list(tmp_path.glob("both/tables/paired-*"))


def test_no_model_is_chosen_for_having_had_easier_audio_or_a_milder_channel(tmp_path):
    for name, correct, corpus, level in (("a", 20, "one", 20), ("b", 2, "another", 20), ("c", 2, "one", 0)):
        clips, noise = {"clean": right(correct), "corpus": corpus}, {"channel.noise.snr_db": level}
        Grid(tmp_path / name).add(right(correct), "none", channel="noise", params=noise, **clips).run()

    def choices(*names):
        run, _ = combine({name: tmp_path / name for name in names}, tmp_path / "both")
        return {choice.condition: (choice.is_sure, choice.doubt) for choice in run.choices}

    assert set(choices("a", "b").values()) == {(False, "They were not tested on the same clips.")}
    assert choices("a", "c") == {"on clean audio": (True, "")}


def test_mistakes_and_dry_runs_write_nothing(tmp_path, capsys):
    Grid(tmp_path / "a").add(right(0)).run()
    assert compare(tmp_path) == 2
    assert "is not the output folder of a bench.py run" in capsys.readouterr().err
    Grid(tmp_path / "b").add(right(0)).run()
    assert bench([f"compare={tmp_path / 'a'}", f"out={tmp_path / 'b'}"]) == 2
    assert "holds a run" in capsys.readouterr().err
    assert compare(tmp_path, "dry_run=true") == 0
    assert not (tmp_path / "both").exists()
    assert not list(tmp_path.rglob("report.html"))


def test_folders_of_one_name_are_told_apart(tmp_path):
    folders = [tmp_path / "x" / "grid", tmp_path / "y" / "grid", tmp_path / "x" / "grid"]
    assert list(name_runs(folders)) == ["x/grid", "y/grid"]


def test_a_swept_attack_is_paired_with_the_same_one_run_alone(tmp_path):
    swept = Grid(tmp_path / "a").add(right(9), "fgsm")
    for epsilon in (0.001, 0.002):
        swept.add(right(0), epsilon=epsilon, swept={"attack.pgd.epsilon": epsilon})
    swept.run()
    Grid(tmp_path / "b").add(right(9), "fgsm").add(right(0), params={"attack.pgd.epsilon": 0.002}).run()
    assert compare(tmp_path) == 0
    assert "| no difference | 0.0% vs 0.0% |" in paired(tmp_path)


def test_each_run_says_what_it_ran_on_and_a_differing_defense_is_named(tmp_path):
    for name, step, corpus in (("a", 512, "calls"), ("b", 128, "calls"), ("c", 128, "synthetic-v1-6x10")):
        settings = {"defense.qt.step": step, "seed": step}
        Grid(tmp_path / name).add(right(3), defense="qt", params=settings, corpus=corpus).run()
    assert compare(tmp_path, f"compare=[{','.join(str(tmp_path / name) for name in 'abc')}]") == 0
    assert "These settings differ: defense.qt.step (128 and 512)." in paired(tmp_path)
    page, data, settings = (
        (tmp_path / "both" / n).read_text("utf-8") for n in ("report.html", "tables/data.md", "tables/settings.md")
    )
    assert "On synthetic voices: c: net." in page and "A demonstration" not in page
    assert "| a: net | csi\\_ne | calls | 20 | 512 |" in data and "synthetic speech (the demonstration)" in data
    assert "| step = 512 | a: net |" in settings and "| step = 128 | b: net, c: net |" in settings


def test_files_that_are_not_ours_are_kept(offsets, tmp_path, capsys):
    for name in "ab":
        Grid(tmp_path / name).add(right(0)).run()
    (tmp_path / "both").mkdir()
    (tmp_path / "both" / "results.csv").write_text("mine")
    assert compare(tmp_path) == bench(arguments(offsets, tmp_path / "both")) == 2
    assert "holds results.csv" in capsys.readouterr().err and (tmp_path / "both" / "results.csv").read_text() == "mine"
    (tmp_path / "both" / "results.csv").unlink()
    assert compare(tmp_path) == compare(tmp_path) == 0
