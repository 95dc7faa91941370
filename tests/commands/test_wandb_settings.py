"""Which mode a run gives W&B, and where W&B keeps its files. No test starts a live run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import wandb

from asr_sr_bench.callbacks.wandb_logger import logged_in
from tests.offsets import run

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


def test_an_offline_run_keeps_its_tables_inside_out(offsets, tmp_path):
    run(offsets, tmp_path, "attacks=fgsm", "limit=2", "wandb.mode=offline")
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(log)]
    records = map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    artifacts = [record["artifact"] for record in records if "artifact" in record]
    entries = [entry for artifact in artifacts for entry in artifact["manifest"]["contents"]]
    tables = [Path(entry.get("localPath") or entry["local_path"]) for entry in entries]
    assert tables and all(table.is_file() and table.is_relative_to(tmp_path) for table in tables)
    assert [path for path in tmp_path.rglob("*") if not path.resolve().is_relative_to(tmp_path)] == []
