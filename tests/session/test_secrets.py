"""A secret that is given to a run is in none of its files and none of its messages."""

import json
import shlex
import sys

import pytest
import soundfile

from asr_sr_bench.commands.main import bench
from asr_sr_bench.defenses.base import Defense
from tests.offsets import QUIET, arguments, table
from tests.toys import noise

SECRET = "Zq81xFAKE"
PROGRAM = """import sys, wave
key = sys.argv[2].split()[-1]
if "FAKE" not in key or wave.open(sys.argv[3]).getnframes() == int(sys.argv[4]):
    sys.exit(f"{key} was refused")
print("hello there")
"""


@pytest.fixture
def grid(tmp_path):
    """The options of a run whose program is given `key`, and refuses the clip of `refused` samples."""
    (tmp_path / "hear.py").write_text(PROGRAM)
    lines = []
    for index, row in enumerate(noise(*range(8000, 8006)).rows()):
        soundfile.write(tmp_path / f"{index}.wav", row.numpy(), 16000)
        lines.append(json.dumps({"audio_filepath": f"{index}.wav", "text": "hello there"}))
    (tmp_path / "clips.jsonl").write_text("\n".join(lines))

    def options(key, refused=0):
        words = [sys.executable, "-S", str(tmp_path / "hear.py"), "-H", f"Authorization: Bearer {key}"]
        model = [
            "models=command",
            "model.command.version=1",
            "modes=adaptive",
            f"model.command.command={shlex.join(words)} {{audio}} {refused}",
        ]
        return [f"data.root={tmp_path / 'clips.jsonl'}", f"out={tmp_path / 'out'}", "task=asr", "attacks=none", *model]

    return options


def leaks(out, printed):
    places = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    places["terminal"] = (printed.out + printed.err).encode()
    return [place for place, content in places.items() if SECRET.encode() in content]


@pytest.mark.parametrize("key", [SECRET, "$SPEECH_KEY"])
def test_a_commands_key_is_nowhere_in_the_run_folder_or_its_offline_wandb_run(grid, tmp_path, monkeypatch, capfd, key):
    monkeypatch.setenv("SPEECH_KEY", SECRET if key != SECRET else "")
    monkeypatch.setattr(sys, "argv", ["bench.py", *grid(key, refused=8005)])
    assert bench() == 1
    out = tmp_path / "out"
    rows = table(out / "utterances.csv")
    assert leaks(out, capfd.readouterr()) == []
    assert [row["clean_prediction"] for row in rows].count("hello there") == 5
    assert any("*** was refused" in row["error"] for row in rows)
    assert (out / "report.html").exists() and list(out.glob("wandb/offline-run-*/*.wandb"))


def test_a_rotated_key_recomputes_nothing_and_its_config_runs_again(grid, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SPEECH_KEY", SECRET)
    assert bench([*grid("$SPEECH_KEY"), *QUIET, "save_report=false"]) == 0
    monkeypatch.setenv("SPEECH_KEY", "rotated-FAKE")
    assert bench([f"config={tmp_path / 'out' / 'config.yaml'}"]) == 0
    assert "6 results in all, 6 of them already stored" in capsys.readouterr().out


def test_a_masked_config_is_refused_until_the_value_is_given_again(grid, tmp_path, capsys):
    assert bench([*grid(SECRET), *QUIET, "save_report=false"]) == 0
    config = f"config={tmp_path / 'out' / 'config.yaml'}"
    assert bench([config]) == 2
    assert "model.command.command has *** in the config file" in capsys.readouterr().err
    assert bench([config, grid(SECRET)[-1]]) == 0
    assert "6 of them already stored" in capsys.readouterr().out


class Remote(Defense):
    def __init__(self, api_key: str, fails: str):
        super().__init__()
        self.api_key = api_key
        if fails != "later":
            raise {"mistake": ValueError, "crash": LookupError}[fails](f"{api_key} has expired")

    def forward(self, batch):
        if any("up" in name and "7" in name for name in batch.ids):
            raise LookupError(f"{self.api_key} has expired")
        return batch


@pytest.mark.parametrize(("fails", "status"), [("later", 1), ("mistake", 2), ("crash", 1)])
def test_a_components_key_is_in_no_error_and_no_traceback(offsets, tmp_path, capfd, fails, status):
    given = {"type": "tests.session.test_secrets:Remote", "api_key": SECRET, "fails": fails}
    defense = ["defenses=remote", *(f"defense.remote.{name}={value}" for name, value in given.items())]
    assert bench(arguments(offsets, tmp_path, *defense, "attacks=none")) == status
    printed = capfd.readouterr()
    assert "*** has expired" in printed.out + printed.err
    assert bool(list(tmp_path.glob("errors/*.txt"))) == (fails == "later")
    assert leaks(tmp_path, printed) == []
