"""Which device a run chooses, what it says of it, and what it refuses. The GPUs here are imitated."""

import os
import subprocess
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import asr_sr_bench as asb
from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import train
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.session.ranks import needs_launching
from asr_sr_bench.session.session import Session, StopTogether, placement_of
from asr_sr_bench.studies.estimate import ranks_of, timer_for
from tests.offsets import QUIET, Offset, run

TOO_OLD = "The NVIDIA driver on your system is too old (found version 12020)"


@pytest.fixture
def old_driver(monkeypatch):
    """NVML counts a card, which is all that Lightning has PyTorch ask. CUDA itself finds none, and cannot start."""

    def start():
        raise RuntimeError(f"{TOO_OLD}. Please update your GPU driver.")

    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_initialized", False)
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 0)
    monkeypatch.setattr(torch._C, "_cuda_init", start)
    assert torch.cuda.is_available()


@pytest.fixture
def cards(monkeypatch):
    """Gives the machine GPUs of these compute capabilities, with a PyTorch that is built for 7.5, 8.0 and 12.0 on."""

    def install(*capabilities):
        monkeypatch.setattr(torch.cuda, "init", lambda: None)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capabilities[index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "compute_120"])

    return install


def options(*words):
    return load_options(BenchOptions, ["models=any", *(f"trainer.{word}" for word in words)])


def trainer(*words):
    return Session(options(*words), None, StopTogether(Path())).trainer([])


@pytest.mark.parametrize("accelerator", ["auto", "cpu"])
def test_the_cpu_works_under_an_old_driver_and_one_line_says_why(old_driver, offsets, tmp_path, capsys, accelerator):
    chosen = f"trainer.accelerator={accelerator}"
    assert run(offsets, tmp_path / "bench", "attacks=pgd", "modes=adaptive", chosen)[0]["adversarial_accuracy"] == "0.4"
    assert f"Running on the CPU. The NVIDIA GPU is not used: {TOO_OLD}. Install" in capsys.readouterr().out
    assert train([f"data.root={offsets}", f"out={tmp_path}", "epochs=1", "crop_seconds=0.2", chosen, *QUIET]) == 0
    assert len(asb.load_run(tmp_path / "bench").cells) == 1
    assert os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] == "1"


def test_asking_for_a_gpu_that_cannot_work_is_refused_with_the_reason(old_driver):
    with pytest.raises(UserError, match="accelerator=gpu cannot be used: The NVIDIA driver"):
        trainer("accelerator=gpu")


@pytest.mark.parametrize(("card", "works"), [((7, 0), 0), ((7, 5), 1), ((8, 9), 1), ((9, 0), 0), ((13, 0), 1)])
def test_a_card_is_chosen_only_if_pytorch_has_kernels_for_it(cards, card, works):
    cards(card)
    said = placement_of(options()).described()
    assert said == "Running on the Card." if works else "CPU. The NVIDIA GPU is not used: PyTorch" in said


@pytest.mark.parametrize(
    ("count", "devices", "chosen"), [(0, "auto", "cpu"), (1, "auto", "cuda:0"), (2, "[1]", "cuda:1")]
)
def test_a_notebook_takes_any_name_for_one_device(cards, monkeypatch, count, devices, chosen):
    cards(*[(8, 0)] * count)
    monkeypatch.setattr("pytorch_lightning.trainer.connectors.accelerator_connector._IS_INTERACTIVE", True)
    word = f"devices={devices}", "accelerator=auto" if count else "accelerator=cpu"
    assert trainer(*word).strategy.root_device == torch.device(chosen)
    assert not needs_launching(options(*word).trainer)


def test_the_estimate_is_timed_on_the_ranks_own_gpu_and_shared_among_all(cards, monkeypatch):
    cards(*[(8, 0)] * 4)
    assert timer_for([], options("devices=[2,3]"))._device == torch.device("cuda:2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert timer_for([], options("devices=[2,3]"))._device == torch.device("cuda:3")
    assert ranks_of(options("devices=auto", "num_nodes=2")) == 8


@pytest.mark.parametrize(("strategy", "finds_unused"), [("auto", False), ("ddp_find_unused_parameters_true", True)])
def test_ranks_wait_for_each_other_for_weeks(strategy, finds_unused):
    chosen = trainer("accelerator=cpu", "devices=2", f"strategy={strategy}").strategy
    assert (chosen._timeout, chosen._ddp_kwargs["find_unused_parameters"]) == (timedelta(days=30), finds_unused)


@pytest.mark.parametrize(
    ("word", "way_out"),
    [
        ("deterministic=true", "Use trainer.deterministic=warn"),
        ("strategy=fsdp", "Choose from: auto, ddp"),
        ("strategy=ddp_spawn", "Choose from: auto, ddp"),
        ("devices=[2]", "your machine only has"),
    ],
)
def test_what_would_fail_on_gpus_later_is_refused_at_the_start(cards, word, way_out):
    cards((8, 0), (8, 0))
    assert placement_of(options("devices=2", "deterministic=warn")).ranks == 2
    with pytest.raises(UserError, match=way_out):
        trainer("devices=2", word)


def test_slurm_is_told_to_end_all_ranks_when_one_dies(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\necho "$@"')
    (tmp_path / "srun").chmod(0o755)
    script, environment = Path(__file__).parents[2] / "scripts" / "slurm.sh", {"PATH": f"{tmp_path}:{os.defpath}"}
    environment |= {"SLURM_NNODES": "2", "SLURM_NTASKS_PER_NODE": "4"}
    assert subprocess.check_output(["bash", script], env=environment).startswith(b"--kill-on-bad-exit=1 scripts/run")


def test_a_plain_trainer_on_apples_gpu_is_refused_with_the_way_out():
    module = SpeakerModule(Offset())
    module.trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("mps")))
    with pytest.raises(UserError, match='accelerator="cpu"'):
        module.setup("fit")
