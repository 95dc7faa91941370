"""Telling the user what a run computes on."""

import shutil
import warnings

import torch
from pytorch_lightning import Trainer


def described(trainer: Trainer) -> str:
    device, ranks = trainer.strategy.root_device, trainer.world_size
    processes = f", in {ranks} processes" if ranks > 1 else ""
    if device.type == "cuda":
        return f"Running on {torch.cuda.get_device_name(device)}{processes}."
    return f"Running on the {device.type.upper()}{processes}.{_unused_gpu()}"


def _unused_gpu() -> str:
    if torch.backends.mps.is_available():
        return " Apple's GPU is not used, since it lacks the float64 that scores need."
    if torch.cuda.is_available():
        return " The GPU is not used, as trainer.accelerator says."
    if not shutil.which("nvidia-smi"):
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        return (
            f" The NVIDIA GPU is not used: {reason}. PyTorch {torch.__version__} needs a build for a CUDA version that "
            "the driver has; see nvidia-smi."
        )
    return ""
