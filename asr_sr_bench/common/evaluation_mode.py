"""The modes in which a system is judged, whatever its caller or a library has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Evaluation mode and no parameter gradients inside; every layer's own settings come back afterwards."""
    training = [layer for layer in module.modules() if layer.training]
    learning = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for layer in training:
        layer.training = False
    for parameter in learning:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for layer in training:
            layer.training = True
        for parameter in learning:
            parameter.requires_grad_(True)


@contextmanager
def restoring_precision() -> Iterator[None]:
    """Put back how float32 is multiplied. PyTorch has two sets of switches, and fails if they disagree."""
    backends: Any = torch.backends
    operators: tuple[Any, ...] = (backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    gpu, cpu, convolution, _ = saved = [operator.fp32_precision for operator in operators]
    try:
        yield
    finally:
        on_gpu = "high" if gpu == "tf32" else "highest"
        torch.set_float32_matmul_precision("medium" if cpu == "bf16" else on_gpu)
        backends.cudnn.allow_tf32 = convolution == "tf32"
        for operator, precision in zip(operators, saved, strict=True):
            operator.fp32_precision = precision


@contextmanager
def judging(module: nn.Module, device: torch.device | str) -> Iterator[None]:
    """Evaluation mode, no gradients and true float32: no autocast, and no TF32, which SpeechBrain turns on."""
    kind = torch.device(device).type
    with frozen(module), torch.no_grad(), torch.autocast(kind, enabled=False), ExitStack() as stack:
        stack.enter_context(restoring_precision())
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
        for layer in module.modules():
            if kind != "cpu" and isinstance(layer, nn.RNNBase):
                # cuDNN differentiates these in training mode only, which without dropout gives the same outputs.
                stack.callback(vars(layer).update, training=False, dropout=layer.dropout)
                layer.training, layer.dropout = True, 0.0
        yield
