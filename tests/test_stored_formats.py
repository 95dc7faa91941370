"""What users have stored must open in every later release. The samples are never made again; a new format adds one."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

from asr_sr_bench.checkpoint import load_checkpoint
from asr_sr_bench.commands.main import bench
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.results.run import load_run
from asr_sr_bench.results.store import Store
from tests.offsets import table
from tests.toys import noise

SAMPLES = Path(__file__).parent / "samples"
CHECKPOINT = SAMPLES / "checkpoint-1" / "model.ckpt"


def test_the_sample_checkpoint_gives_the_scores_that_it_gave_when_it_was_written():
    expected = torch.tensor(json.loads(CHECKPOINT.with_name("scores.json").read_text()))
    torch.testing.assert_close(SpeakerModule.load(CHECKPOINT)(noise(8000, 12_000)), expected, atol=1e-3, rtol=1e-3)


def test_the_sample_store_gives_the_tables_that_it_gave_when_it_was_written(tmp_path):
    shutil.copytree(SAMPLES / "run-1" / "store", tmp_path / "store")
    load_run(tmp_path).write_tables()
    for name in ("results.csv", "utterances.csv"):
        for found, expected in zip(table(tmp_path / name), table(SAMPLES / "run-1" / name), strict=True):
            for column, value in expected.items():
                assert found[column] == value or float(found[column]) == pytest.approx(float(value))


def test_newer_formats_are_refused(tmp_path):
    torch.save(torch.load(CHECKPOINT) | {"asr_sr_bench_format": 99}, tmp_path / "model.ckpt")
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        load_checkpoint(tmp_path / "model.ckpt")
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "format.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        Store(tmp_path)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_in_a_checkpoint_is_not_run(tmp_path):
    torch.save({"state_dict": Touches(tmp_path / "ran")}, tmp_path / "model.ckpt")
    with pytest.raises(UserError, match="not loaded"):
        load_checkpoint(tmp_path / "model.ckpt", trust_code=True)
    assert not (tmp_path / "ran").exists()


def test_a_class_that_a_checkpoint_names_is_imported_only_with_consent(tmp_path, monkeypatch):
    (tmp_path / "their_code.py").write_text("from asr_sr_bench.defenses.quantize import Quantize as Theirs\n")
    monkeypatch.syspath_prepend(tmp_path)
    content = torch.load(CHECKPOINT)
    content["defenses"][0]["type"] = "their_code:Theirs"
    torch.save(content, path := tmp_path / "model.ckpt")
    with pytest.raises(UserError, match="trust_code=true"):
        load_checkpoint(path)
    assert "their_code" not in sys.modules
    assert load_checkpoint(path, trusted=["their_code:Theirs"]) and load_checkpoint(path, trust_code=True)


@pytest.mark.parametrize("content", [b"", b"some text", CHECKPOINT.read_bytes()[:3000]], ids=["empty", "text", "cut"])
def test_a_file_that_is_no_checkpoint_gets_a_message(offsets, tmp_path, capsys, content):
    (tmp_path / "model.ckpt").write_bytes(content)
    assert bench([f"data.root={offsets}", f"models={tmp_path / 'model.ckpt'}", f"out={tmp_path / 'out'}"]) == 2
    assert "model.ckpt is " in capsys.readouterr().err
