"""Leaving a Python caller's process, and its modules, as they were found."""

import logging
import os
import random
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import nn

from asr_sr_bench.common.evaluation_mode import restoring_precision

_ONLY_COUNT_CARDS = "PYTORCH_NVML_BASED_CUDA_CHECK"


@contextmanager
def isolated() -> Iterator[None]:
    """PyTorch's usual defaults inside; the caller's settings, random streams and environment afterwards."""
    with ExitStack() as stack:
        stack.callback(_set_environment, dict(os.environ))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        deterministic = torch.are_deterministic_algorithms_enabled()
        only_warning = torch.is_deterministic_algorithms_warn_only_enabled()
        stack.callback(torch.use_deterministic_algorithms, deterministic, warn_only=only_warning)
        stack.enter_context(asking_the_driver())
        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        stack.enter_context(torch.random.fork_rng(range(gpus)))
        for context in (restoring_precision(), torch.inference_mode(False), torch.enable_grad()):
            stack.enter_context(context)
        # Libraries add warning filters and log handlers when they are imported. Only their own loggers keep them.
        stack.enter_context(warnings.catch_warnings())
        for logger in (logging.root, *logging.root.manager.loggerDict.values()):
            if isinstance(logger, logging.Logger):
                stack.callback(_restore_logger, logger, logger.level, list(logger.handlers))
        torch.set_default_dtype(torch.float32)
        yield


@contextmanager
def asking_the_driver() -> Iterator[None]:
    """Inside, `torch.cuda.is_available()` is false if the driver is too old for PyTorch.

    Importing Lightning makes it only count the cards. Lightning and Adam trust it, and then crash even on the CPU.
    """
    before = os.environ.pop(_ONLY_COUNT_CARDS, None)
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.is_available()  # which warns the first time; a run gives the reason itself
    try:
        yield
    finally:
        if before is not None:
            os.environ[_ONLY_COUNT_CARDS] = before


def _restore_logger(logger: logging.Logger, level: int, handlers: list[logging.Handler]) -> None:
    logger.handlers = handlers
    if logger.level != level:  # setting a level visits every logger
        logger.setLevel(level)


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


@contextmanager
def borrowed(module: nn.Module) -> Iterator[None]:
    """Move a caller's module to the CPU for planning. Each layer's mode, device and gradients come back afterwards.

    A module that `takes_any_device`, as an adapter does, is not moved for planning.
    """
    modes = {layer: layer.training for layer in module.modules()}
    parameters = [(each, each.device, each.grad) for each in module.parameters()]
    buffers = [(layer, name, each.device) for layer in modes for name, each in layer.named_buffers(recurse=False)]
    for parameter, _, _ in parameters:
        parameter.grad = None
    try:
        if not getattr(module, "takes_any_device", False):
            module.cpu()
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training
        for parameter, device, gradient in parameters:
            parameter.data = parameter.data.to(device)
            parameter.grad = gradient
        for layer, name, device in buffers:
            setattr(layer, name, getattr(layer, name).to(device))
