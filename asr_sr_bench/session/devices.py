"""Choosing what a run computes on, from its `trainer.*` options, and telling the user."""

import os
import re
import shutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from pytorch_lightning.accelerators import AcceleratorRegistry
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy, Strategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from asr_sr_bench.errors import UserError, require

_WAIT_FOR_OTHER_RANKS = timedelta(days=30)
_STRATEGIES = ("auto", "ddp", "ddp_find_unused_parameters_false", "ddp_find_unused_parameters_true")


@dataclass(frozen=True)
class Placement:
    """Where a run computes.

    Attributes:
        accelerator: Lightning's name for the kind of device.
        devices: one for each rank of a node.
    """

    accelerator: str
    devices: list[torch.device]
    nodes: int

    @property
    def ranks(self) -> int:
        return len(self.devices) * self.nodes

    @property
    def device(self) -> torch.device:
        """This process's own device, which is known before any Trainer starts."""
        local_rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
        return self.devices[local_rank % len(self.devices)]

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type.upper()

    def strategy(self, name: str) -> Strategy:
        """Lightning's strategy. Ranks meet seldom, so they must be able to wait longer than its usual half hour."""
        if self.ranks == 1:
            return SingleDeviceStrategy(self.device)
        return DDPStrategy(timeout=_WAIT_FOR_OTHER_RANKS, find_unused_parameters=name.endswith("_true"))

    def described(self) -> str:
        processes = f", in {self.ranks} processes" if self.ranks > 1 else ""
        unused = _unused_gpu() if self.device.type == "cpu" else ""
        return f"Running on the {self.device_name}{processes}.{unused}"


def place(settings: Mapping[str, Any]) -> Placement:
    """What the Trainer's options come to on this machine. Raises `UserError` for any that would fail later."""
    name = _accelerator(settings["accelerator"])
    accelerator, wanted = AcceleratorRegistry.get(name), settings["devices"]
    try:
        count_or_indices = accelerator.parse_devices(accelerator.auto_device_count() if wanted == "auto" else wanted)
        devices = accelerator.get_parallel_devices(count_or_indices)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"The trainer options do not work with accelerator={name}: {error}") from None
    nodes = settings.get("num_nodes", 1)
    require(isinstance(nodes, int) and nodes > 0, f"trainer.num_nodes is {nodes}, but must be 1 or more.")
    require(
        settings.get("strategy", "auto") in _STRATEGIES,
        f"trainer.strategy={settings.get('strategy')} is not supported, since each rank must be a process with a whole "
        f"model, and wait as long as the others need. Choose from: {', '.join(_STRATEGIES)}.",
    )
    require(
        name == "cpu" or settings.get("deterministic") in (None, False, "warn"),
        "trainer.deterministic=true would stop a GPU in the middle of the run, since PyTorch has no deterministic "
        "gradient there for CTC or reflection padding. Use trainer.deterministic=warn, or trainer.accelerator=cpu.",
    )
    return Placement(name, devices, nodes)


def _accelerator(wanted: str) -> str:
    if wanted == "auto":  # never Apple's MPS, which lacks the float64 that scores use
        return "cpu" if why_no_cuda() else "cuda"
    if wanted in ("cuda", "gpu"):
        reason = why_no_cuda()
        require(not reason, f"trainer.accelerator={wanted} cannot be used: {reason}.")
        return "cuda"
    require(
        isinstance(wanted, str) and wanted in AcceleratorRegistry,
        f"The trainer options do not work: there is no accelerator {wanted}. Choose from: auto, cpu, gpu.",
    )
    return wanted


def why_no_cuda() -> str | None:
    """Why PyTorch cannot compute on this machine's NVIDIA GPUs, or None if it can."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        reason = re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")
        return f"{reason}. Install a build of PyTorch for a CUDA version that the driver has; see nvidia-smi"
    for index in range(torch.cuda.device_count()):
        if not _has_kernels_for(*torch.cuda.get_device_capability(index)):
            return (
                f"PyTorch {torch.__version__} has no kernels for GPU {index}, {torch.cuda.get_device_name(index)}. "
                "Install a build that has, or leave that GPU out of CUDA_VISIBLE_DEVICES"
            )
    return None


def _has_kernels_for(major: int, minor: int) -> bool:
    """Machine code (sm) runs on later cards of the same major version, and PTX (compute) on all later cards."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for form, built_major, built_minor in builds:
        is_new_enough = (major, minor) >= (int(built_major), int(built_minor))
        if is_new_enough and (form == "compute" or major == int(built_major)):
            return True
    return not builds  # AMD's have other names


def _unused_gpu() -> str:
    if torch.backends.mps.is_available():
        return " Apple's GPU is not used, since it lacks the float64 that scores need."
    if not (torch.cuda.device_count() or shutil.which("nvidia-smi")):
        return ""
    if reason := why_no_cuda():
        return f" The NVIDIA GPU is not used: {reason}."
    return " The GPU is not used, as trainer.accelerator says."
