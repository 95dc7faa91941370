"""What W&B is given, and the workspace that shows it. Nothing here reaches its service."""

import pytest
import yaml
from PIL import Image

from asr_sr_bench.callbacks.stream_results import StreamResults
from asr_sr_bench.callbacks.wandb_logger import SafeWandbLogger
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.report.build import write_report
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.arrivals import Arrivals
from asr_sr_bench.results.sections import Section, write_sections
from asr_sr_bench.session.workspace import PANELS, build_workspace
from asr_sr_bench.tasks.speaker import REJECT
from tests.offsets import wandb_steps
from tests.report.stores import Grid, right

SAVE = ["save_workspace=true", "wandb.entity=team"]


@pytest.fixture(autouse=True)
def no_service(monkeypatch, tmp_path):
    def refuse(*_, **__):
        pytest.fail("W&B's service or a prompt was reached for")

    for name in ("wandb.Api", "wandb.login", "builtins.input"):
        monkeypatch.setattr(name, refuse)
    for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "no-netrc"))


def history(out):
    """The last value of each metric in an offline run."""
    found = {name: value for step in wandb_steps(out) for name, value in step.items()}
    return dict.fromkeys(name.split(".")[0] for name in found) | found


def named_metrics(panels):
    for panel in panels:
        for key in ("metrics", "x", "y", "media_keys", "table_name"):
            yield from [panel[key]] if isinstance(panel.get(key), str) else panel.get(key, [])


@pytest.mark.parametrize("media", [False, True])
def test_a_run_logs_its_verdict_and_all_that_the_workspace_shows(tmp_path, monkeypatch, media):
    grid, warnings = Grid(tmp_path), []
    monkeypatch.setattr("wandb.termwarn", lambda text, **_: warnings.append(text))
    for steps, defense, count in ((1, "none", 1), (2, "none", 0), (1, "qt", 3), (2, "qt", 2)):
        means = {"snr_db": 30.0, "defense_l2": 1.0}
        swept = {"attack.pgd.steps": steps}
        grid.add(right(count, 4), "pgd", defense, swept=swept, columns=lambda _, m=means: m, audio=True)
    words = {"words": 4, "clean_word_errors": 1, "word_errors": 2}
    errors = [{"label": REJECT, "clean_far": 0, "adversarial_far": 1}, {"clean_frr": 0, "adversarial_frr": 0}]
    grid.add([0], model="recogniser", task="asr", columns=lambda _: words)
    grid.add([0, 1], model="verifier", task="sv", columns=errors.__getitem__)
    Image.new("RGB", (2, 2)).save(tmp_path / "own.png")
    write_sections(tmp_path, [Section("Own", figures={"Figure": "own.png"})])
    run, logger = grid.run(), SafeWandbLogger(tmp_path, "offline", None if media else Anonymiser({}))
    logger.open()
    StreamResults(logger, Arrivals(grid.store, grid.cells)).finish(run, write_report(run))
    logger.close()
    logged = history(tmp_path)
    assert not logger.broken
    assert not any("anonymous" in warning for warning in warnings)
    assert [logged[f"verdict/{name}"] for name in ("defense", "worst_case_accuracy", "clean_accuracy")] == [
        "qt",
        0.5,
        1,
    ]
    assert (logged["verdict/ranking.nrows"], logged.get("report/examples.count")) == (4, 8 if media else None)
    assert [logged[f"verdict/worst_case_{name}"] for name in ("wer", "far", "frr")] == [0.5, 1, 0]
    assert logged["findings/summary"] == " ".join(run.summary) or not media
    assert logged["findings/table.nrows"] == len(run.findings)
    shown = {name for section, panels in PANELS.items() if section != "Training" for name in named_metrics(panels)}
    assert shown - logged.keys() == (set() if media else {"report/examples", "report/findings"})


def test_training_logs_all_that_the_workspace_shows(offsets, tmp_path):
    options = ["epochs=1", "adversarial=fgsm", "crop_seconds=0.5", "trainer.enable_progress_bar=false"]
    assert train([f"data.root={offsets}", f"out={tmp_path}", *options]) == 0
    assert set(named_metrics(PANELS["Training"])) <= history(tmp_path).keys()


def test_the_workspace_is_built_offline_with_every_metric_in_its_spec():
    spec = build_workspace("team", "project")._to_model().spec.model_dump_json(by_alias=True)
    assert all(name in spec for panels in PANELS.values() for name in named_metrics(panels))


def test_a_dry_run_prints_the_spec(capsys):
    assert bench([*SAVE, "dry_run=true"]) == 0
    spec = yaml.safe_load(capsys.readouterr().out)
    assert (spec["entity"], spec["project"], spec["sections"]) == ("team", "asr-sr-bench", PANELS)


@pytest.mark.parametrize(
    ("arguments", "logged_in", "message"),
    [(SAVE[:1], True, "needs wandb.entity"), (SAVE, False, "wandb login"), (SAVE, True, "mode is offline")],
)
def test_it_neither_prompts_nor_connects_when_it_cannot_save(monkeypatch, capsys, arguments, logged_in, message):
    if logged_in:
        monkeypatch.setattr("asr_sr_bench.session.workspace.logged_in", lambda: True)
    assert bench(arguments) == 2
    assert message in capsys.readouterr().err


def test_it_saves_for_the_entity_and_project_and_reports_a_refusal(monkeypatch, capsys):
    saved = []

    def save(workspace):
        saved.append((workspace.entity, workspace.project))
        if len(saved) > 1:
            raise RuntimeError("no such project")
        return type("Saved", (), {"url": "its-address"})

    monkeypatch.setattr("asr_sr_bench.session.workspace.logged_in", lambda: True)
    monkeypatch.setattr("wandb_workspaces.workspaces.Workspace.save", save)
    assert [bench([*SAVE, "wandb.mode=online", "wandb.project=mine"]) for _ in range(2)] == [0, 2]
    printed = capsys.readouterr()
    assert saved == [("team", "mine")] * 2
    assert "its-address" in printed.out
    assert "no such project" in printed.err
