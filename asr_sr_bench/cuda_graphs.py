"""Replaying a function of many small kernels as one CUDA graph. Off unless ASR_SR_BENCH_CUDA_GRAPHS=1."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

_SHAPES_KEPT = 8


@dataclass
class _Recording:
    seen: bool = False
    replay: Callable[..., Tensor] | None = None


def replayed(function: Callable[..., Tensor], tensors: tuple[Tensor, ...], *settings: Hashable) -> Tensor:
    """`function(*tensors, *settings)`, which must need no gradient and never wait for the host.

    Shapes that come a second time are recorded. The first call has warmed up the libraries by then.
    """
    if not tensors[0].is_cuda or os.environ.get("ASR_SR_BENCH_CUDA_GRAPHS") != "1":
        return function(*tensors, *settings)
    recording = _recording(function, settings, tuple((t.shape, t.dtype, t.device) for t in tensors))
    if not recording.seen:
        recording.seen = True
        return function(*tensors, *settings)
    recording.replay = recording.replay or _record(function, tensors, settings)
    return recording.replay(*tensors)


@lru_cache(_SHAPES_KEPT)
def _recording(*key: Hashable) -> _Recording:
    return _Recording()


def _record(
    function: Callable[..., Tensor], tensors: tuple[Tensor, ...], settings: tuple[Hashable, ...]
) -> Callable[..., Tensor]:
    graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        output = function(*inputs, *settings)

    def replay(*given: Tensor) -> Tensor:
        for slot, tensor in zip(inputs, given, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return output.clone()

    return replay
