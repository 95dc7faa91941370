"""Max-pooling by two on the CPU. PyTorch's pool writes 64-bit indices, and its gradient takes two passes."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def plain_pool(frames: Tensor) -> Tensor:
    """The formula of `Pool`, for any device."""
    return functional.max_pool2d(frames[:, None].permute(0, 3, 1, 2), (1, 2)).permute(0, 2, 3, 1).squeeze(1)


class Pool(torch.autograd.Function):
    """(batch, frames, channels) to half the frames. An odd last frame is dropped, and a tie goes to the earlier."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor) -> Tensor:
        frames = frames.detach().contiguous()
        pooled = frames.new_empty(len(frames), frames.shape[1] // 2, frames.shape[2])
        ctx.shape, ctx.later_won = frames.shape, np.empty(pooled.shape, np.bool_)
        _pool(frames.numpy(), pooled.numpy(), ctx.later_won)
        return pooled

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # for a second derivative
            won = torch.from_numpy(ctx.later_won)
            pairs = torch.stack([upstream.masked_fill(won, 0), upstream.masked_fill(~won, 0)], dim=2)
            return functional.pad(pairs.flatten(1, 2), (0, 0, 0, ctx.shape[1] % 2))
        gradient = upstream.new_empty(ctx.shape)
        gradient[:, 2 * upstream.shape[1] :] = 0
        _unpool(upstream.detach().contiguous().numpy(), ctx.later_won, gradient.numpy())
        return gradient


@numba.njit(cache=True, nogil=True)
def _pool(frames: np.ndarray, pooled: np.ndarray, later_won: np.ndarray) -> None:
    for row, frame in np.ndindex(pooled.shape[:2]):
        for channel in range(pooled.shape[2]):
            earlier, later = frames[row, 2 * frame, channel], frames[row, 2 * frame + 1, channel]
            later_won[row, frame, channel] = won = (later > earlier) | np.isnan(later)
            pooled[row, frame, channel] = later if won else earlier


@numba.njit(cache=True, nogil=True)
def _unpool(upstream: np.ndarray, later_won: np.ndarray, gradient: np.ndarray) -> None:
    for row, frame in np.ndindex(upstream.shape[:2]):
        for offset in range(2):
            for channel in range(upstream.shape[2]):
                passed, won = upstream[row, frame, channel], later_won[row, frame, channel] == offset
                gradient[row, 2 * frame + offset, channel] = passed if won else np.float32(0)
