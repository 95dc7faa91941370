"""Which mode a run gives W&B, and where W&B keeps its files. No test starts a live run."""

import json
from types import SimpleNamespace

import pytest
import torch
import wandb

import asr_sr_bench as asb
from asr_sr_bench.callbacks.wandb_logger import logged_in
from tests.offsets import run, wandb_records, wandb_steps

HOST = "127.0.0.1:9"
KEY = "0123456789" * 4


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no W&B settings, in a process where W&B has read none yet."""
    for name in ("MODE", "API_KEY", "IDENTITY_TOKEN_FILE", "BASE_URL", "DIR"):
        monkeypatch.delenv(f"WANDB_{name}", raising=False)
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path / "global"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.chdir(tmp_path)
    wandb.teardown()
    yield tmp_path
    wandb.teardown()


@pytest.fixture
def modes(home, offsets, monkeypatch):
    """Runs a grid, and returns the modes in which it would have started W&B."""

    def modes(wanted="auto"):
        def refuse(mode, **_):
            asked.append(mode)
            raise ConnectionError("not in a test")

        asked = []
        monkeypatch.setattr("wandb.init", refuse)
        run(offsets, home / "out", "attacks=none", "limit=2", f"wandb.mode={wanted}")
        return asked

    return modes


def write_settings(folder, **settings):
    """As `wandb offline` and `wandb login --host` do."""
    folder.mkdir(exist_ok=True)
    (folder / "settings").write_text("\n".join(["[default]", *(f"{k} = {v}" for k, v in settings.items())]))


def log_in(home, host):
    (home / "netrc").write_text(f"machine {host}\n  login user\n  password {KEY}\n")


@pytest.mark.parametrize(("folder", "mode"), [("wandb", "offline"), ("global", "offline"), ("wandb", "disabled")])
def test_wandbs_settings_files_keep_a_logged_in_run_from_going_live(home, modes, monkeypatch, folder, mode):
    monkeypatch.setenv("WANDB_BASE_URL", f"http://{HOST}")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    assert modes() == ["online"]
    write_settings(home / folder, mode=mode)
    assert modes() == ([] if mode == "disabled" else [mode])
    assert modes("online") == ["online"]


@pytest.mark.parametrize(("host", "mode"), [(HOST, "online"), ("127.0.0.1:7", "offline")])
def test_a_run_is_live_only_with_a_key_for_the_host_in_the_settings(home, modes, host, mode):
    write_settings(home / "global", base_url=f"http://{HOST}")
    log_in(home, host)
    assert modes() == [mode]


def test_a_fresh_login_counts_whatever_wandbs_default_host_is(home):
    assert not logged_in()
    log_in(home, wandb.Settings().base_url.removeprefix("https://"))
    assert logged_in()


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        ("MODE", "shared", ["offline"]),
        ("MODE", "dryrun", ["offline"]),
        ("MODE", "of", []),
        ("API_KEY", "?", ["offline"]),
    ],
)
def test_an_odd_setting_neither_prompts_nor_ends_the_run(modes, monkeypatch, variable, value, expected):
    monkeypatch.setenv("WANDB_BASE_URL", f"http://{HOST}")
    monkeypatch.setenv(f"WANDB_{variable}", value)
    assert modes() == expected


def test_an_offline_run_keeps_its_tables_inside_its_own_folder(offsets, tmp_path):
    run(offsets, tmp_path, "attacks=fgsm", "limit=2", "wandb.mode=offline", "wandb.media=true")
    (files,) = tmp_path.glob("wandb/offline-run-*/files")
    records = wandb_records(tmp_path)
    to_upload = {file["path"] for record in records for file in record.get("files", {}).get("files", [])}
    tables = {step[name] for step in wandb_steps(tmp_path) for name in step if name == "results.path"}
    assert tables and tables <= to_upload and all((files / name).is_file() for name in to_upload)
    assert not any("artifact" in record for record in records)  # W&B finds those by their absolute paths
    assert [path for path in tmp_path.rglob("*") if not path.resolve().is_relative_to(tmp_path)] == []


@pytest.mark.parametrize("sweep", [False, True])
def test_a_call_inside_the_users_run_leaves_it_alone(home, offsets, monkeypatch, sweep):
    variables = {"MODE": "offline", "RUN_ID": "theirs", "NAME": "their-name", "NOTES": "their-notes"}
    if sweep:
        (home / "sweep.yaml").write_text("wandb_version: 1\ntheir_rate:\n  value: 3\n")
        variables |= {"SWEEP_ID": "their-sweep", "SWEEP_PARAM_PATH": str(home / "sweep.yaml"), "PROJECT": "their-own"}
    for name, value in variables.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    private = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True, "console": "off"}
    with wandb.init(dir=home / "user", config={"their_option": 1}, settings=private) as theirs:
        theirs.log({"before": 1})
        model = asb.Classifier(lambda audio: audio.mean(1, keepdim=True) * torch.tensor([-100, 100]), ["down", "up"])
        asb.evaluate(model, offsets, attacks="none", limit=2, out=home / "bench", save_report=False)
        asb.train(data=offsets, epochs=1, crop_seconds=0.2, out=home / "train")
        assert wandb.run is theirs and wandb.setup().settings.run_id == "theirs"
        wandb.log({"after": 2})
    logged = [[name for name in step if not name.startswith("_")] for step in wandb_steps(home / "user")]
    assert logged == [["before"], ["after"]]
    for out, figure in (("bench", "cell/clean_accuracy"), ("train", "train/loss")):
        ours = json.dumps(wandb_records(home / out))
        assert figure in ours and "asr-sr-bench" in ours and "their" not in ours


@pytest.mark.parametrize(("theirs", "wanted"), [("online", "offline"), ("offline", "auto")])
def test_offline_holds_beside_the_users_run(home, modes, monkeypatch, theirs, wanted):
    monkeypatch.setenv("WANDB_BASE_URL", f"http://{HOST}")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setattr("wandb.run", SimpleNamespace(settings=wandb.Settings(mode=theirs)))
    assert modes(wanted) == ["offline"]
