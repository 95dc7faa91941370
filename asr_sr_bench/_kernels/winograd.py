"""A three-tap convolution and its ReLU on the CPU, with half the multiplications.

Winograd's F(4, 3) (Lavin and Gray, 2016, arXiv:1509.09308) makes four output frames from six products. The transforms
on either side are compiled, and take in the padding, the bias and the ReLU.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from asr_sr_bench._kernels.products import linear
from asr_sr_bench.batch import length_mask

_compiled = numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
_TAPS_TO_POINTS = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


def plain_rectified_convolution(frames: Tensor, lengths: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    valid = length_mask(lengths, frames.shape[1])[:, :, None]
    return functional.conv1d((frames * valid).mT, weight, bias, padding=1).mT.relu() * valid


class RectifiedConvolution(torch.autograd.Function):
    """From (batch, frames, in) to (batch, frames, out), zero past `lengths`. Only the frames get a gradient."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, lengths: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """`weight` is (out, in, 3)."""
        points = (_TAPS_TO_POINTS @ weight.flatten(0, 1).T).view(6, *weight.shape[:2])
        output = _convolve(frames, lengths, points, bias, rectify=True)
        ctx.save_for_backward(output, lengths, weight)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        output, lengths, weight = ctx.saved_tensors
        points = (_TAPS_TO_POINTS.flip(1) @ weight.flatten(0, 1).T).view(6, *weight.shape[:2])
        passed = output.sign().mul_(upstream)
        return _convolve(passed, lengths, points.mT, weight.new_zeros(weight.shape[1]), rectify=False), None, None, None


def _convolve(frames: Tensor, lengths: Tensor, points: Tensor, bias: Tensor, rectify: bool) -> Tensor:
    """`points` is (6, out, in)."""
    tiles = frames.new_empty(6, int(((lengths + 3) // 4).sum()), frames.shape[2])
    _to_points(frames.detach().contiguous().numpy(), lengths.numpy(), tiles.numpy())
    output = frames.new_empty(*frames.shape[:2], len(bias))
    floor = np.float32(0 if rectify else -np.inf)
    products = tuple(linear(own, weight).numpy() for own, weight in zip(tiles, points, strict=True))
    _from_points(products, lengths.numpy(), bias.numpy(), floor, output.numpy())
    return output


@_compiled
def _to_points(frames: np.ndarray, lengths: np.ndarray, tiles: np.ndarray) -> None:
    zeros, tile = np.zeros(frames.shape[2], frames.dtype), 0
    two, four, five = np.float32(2), np.float32(4), np.float32(5)
    for row in range(len(frames)):
        own, length = frames[row], lengths[row]
        for t in range(0, length, 4):
            a = own[t - 1] if t else zeros
            b = own[t]
            c = own[t + 1] if t + 1 < length else zeros
            d = own[t + 2] if t + 2 < length else zeros
            e = own[t + 3] if t + 3 < length else zeros
            f = own[t + 4] if t + 4 < length else zeros
            # Few arrays a loop, or the compiler gives up on vectors.
            one, other = tiles[0, tile], tiles[5, tile]
            for k in range(len(zeros)):
                one[k] = four * a[k] - five * c[k] + e[k]
            for k in range(len(zeros)):
                other[k] = four * b[k] - five * d[k] + f[k]
            one, other = tiles[1, tile], tiles[2, tile]
            for k in range(len(zeros)):
                even, odd = e[k] - four * c[k], d[k] - four * b[k]
                one[k], other[k] = even + odd, even - odd
            one, other = tiles[3, tile], tiles[4, tile]
            for k in range(len(zeros)):
                even, odd = e[k] - c[k], two * (d[k] - b[k])
                one[k], other[k] = even + odd, even - odd
            tile += 1


@_compiled
def _from_points(
    tiles: tuple[np.ndarray, ...], lengths: np.ndarray, bias: np.ndarray, floor: float, frames: np.ndarray
) -> None:
    """Values under `floor` are raised to it."""
    spare, tile = np.empty(len(bias), frames.dtype), 0
    two, four, eight = np.float32(2), np.float32(4), np.float32(8)
    for row in range(len(frames)):
        own, length = frames[row], lengths[row]
        own[length:] = 0
        for t in range(0, length, 4):
            a, b, c = tiles[0][tile], tiles[1][tile], tiles[2][tile]
            d, e, f = tiles[3][tile], tiles[4][tile], tiles[5][tile]
            frame = own[t]
            for k in range(len(bias)):
                frame[k] = _at_least(bias[k] + a[k] + b[k] + c[k] + d[k] + e[k], floor)
            frame = own[t + 1] if t + 1 < length else spare
            for k in range(len(bias)):
                frame[k] = _at_least(bias[k] + b[k] - c[k] + two * (d[k] - e[k]), floor)
            frame = own[t + 2] if t + 2 < length else spare
            for k in range(len(bias)):
                frame[k] = _at_least(bias[k] + b[k] + c[k] + four * (d[k] + e[k]), floor)
            frame = own[t + 3] if t + 3 < length else spare
            for k in range(len(bias)):
                frame[k] = _at_least(bias[k] + b[k] - c[k] + eight * (d[k] - e[k]) + f[k], floor)
            tile += 1


@_compiled
def _at_least(value: float, floor: float) -> float:
    """NaN stays NaN."""
    return floor if value < floor else value
