"""Max-pooling by two and ReLU as one pass over the frames, on the CPU. PyTorch's pool also writes 64-bit indices."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

_NEITHER, _EARLIER, _LATER = range(3)


def plain_rectified_pool(frames: Tensor) -> Tensor:
    """The formula of `RectifiedPool`, for any device."""
    return functional.max_pool2d(frames[:, None].permute(0, 3, 1, 2), (1, 2)).permute(0, 2, 3, 1).squeeze(1).relu()


class RectifiedPool(torch.autograd.Function):
    """(batch, frames, channels) to half the frames. An odd last frame is dropped, and a tie goes to the earlier."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor) -> Tensor:
        frames = frames.detach().contiguous()
        pooled = frames.new_empty(len(frames), frames.shape[1] // 2, frames.shape[2])
        ctx.shape, ctx.winners = frames.shape, np.empty(pooled.shape, np.uint8)
        _pool(frames.numpy(), pooled.numpy(), ctx.winners)
        return pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        gradient = upstream.new_empty(ctx.shape)
        gradient[:, 2 * upstream.shape[1] :] = 0
        _unpool(upstream.contiguous().numpy(), ctx.winners, gradient.numpy())
        return gradient


@numba.njit(cache=True, nogil=True)
def _pool(frames: np.ndarray, pooled: np.ndarray, winners: np.ndarray) -> None:
    for row, frame in np.ndindex(pooled.shape[:2]):
        for channel in range(pooled.shape[2]):
            earlier, later = frames[row, 2 * frame, channel], frames[row, 2 * frame + 1, channel]
            overtakes = (later > earlier) | np.isnan(later)
            larger = later if overtakes else earlier
            pooled[row, frame, channel] = np.float32(0) if larger <= 0 else larger
            winners[row, frame, channel] = _NEITHER if larger <= 0 else _EARLIER + overtakes


@numba.njit(cache=True, nogil=True)
def _unpool(upstream: np.ndarray, winners: np.ndarray, gradient: np.ndarray) -> None:
    for row, frame in np.ndindex(upstream.shape[:2]):
        for offset, winner in enumerate((_EARLIER, _LATER)):
            for channel in range(upstream.shape[2]):
                passed, won = upstream[row, frame, channel], winners[row, frame, channel] == winner
                gradient[row, 2 * frame + offset, channel] = passed if won else np.float32(0)
