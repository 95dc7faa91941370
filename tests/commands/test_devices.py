"""What a run says of its device. The GPUs here are imitated."""

from types import SimpleNamespace

import pytest
import torch

from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from tests.offsets import Offset, run


def test_a_run_names_its_device_and_why_a_gpu_is_unused(offsets, tmp_path, monkeypatch, capsys):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).\nMore advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", too_old)
    monkeypatch.setattr("asr_sr_bench.session.devices.shutil", SimpleNamespace(which=lambda name: name))
    run(offsets, tmp_path, "attacks=none", "limit=1")
    assert (
        "Running on the CPU. The NVIDIA GPU is not used: The NVIDIA driver on your system is too old"
        in capsys.readouterr().out
    )


def test_a_plain_trainer_on_apples_gpu_is_refused_with_the_way_out():
    module = SpeakerModule(Offset())
    module.trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("mps")))
    with pytest.raises(UserError, match='accelerator="cpu"'):
        module.setup("fit")
