"""The products of each frame's features in pairs, for Gaussians with full covariances."""

from typing import Any

import torch
from torch import Tensor


def pairs(size: int, full: bool, device: torch.device) -> tuple[Tensor, Tensor]:
    """Row and column, each (bands, size), of the entries (i, i + band mod size), which cover a symmetric matrix."""
    rows = torch.arange(size, device=device).expand(size // 2 + 1 if full else 1, size)
    return rows, (rows + torch.arange(len(rows), device=device)[:, None]) % size


def _rotations(frames: Tensor) -> Tensor:
    size = frames.shape[1]
    return torch.cat([frames, frames[:, : size // 2]], dim=1).unfold(1, size, 1)


def plain_pair_products(frames: Tensor) -> Tensor:
    rows, columns = pairs(frames.shape[1], True, frames.device)
    return (frames[:, rows] * frames[:, columns]).flatten(1)


class PairProducts(torch.autograd.Function):
    """Each frame's products in the order of `pairs`: half of an outer product, made without a gather."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor) -> Tensor:
        ctx.save_for_backward(frames)
        rotations = _rotations(frames)
        return torch.mul(rotations, frames[:, None], out=frames.new_empty(rotations.shape)).flatten(1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (frames,) = ctx.saved_tensors
        size, rotations = frames.shape[1], _rotations(frames)
        total = frames.new_zeros(len(frames), 2, size)
        for band, gradient in enumerate(gradients[0].split(size, dim=1)):
            total[:, 0].addcmul_(gradient, rotations[:, band])
            total.flatten(1)[:, band : band + size].addcmul_(gradient, frames)
        return total.sum(dim=1)
