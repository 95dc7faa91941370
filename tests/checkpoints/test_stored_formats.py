"""Stored files that must be refused. Those that must open are in released/."""

import sys
from pathlib import Path

import pytest
import torch

from asr_sr_bench.checkpoints.checkpoint import load_checkpoint
from asr_sr_bench.commands.main import bench
from asr_sr_bench.errors import UserError
from asr_sr_bench.results.store import Store

CHECKPOINT = Path(__file__).parents[1] / "released" / "earliest" / "checkpoint" / "model.ckpt"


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
