"""A three-tap convolution and its ReLU on the CPU, with half the multiplications.

Winograd's F(4, 3) (Lavin and Gray, 2016, arXiv:1509.09308) turns a tile of six frames into six points, multiplies each
by a matrix of its own, and turns the products into four frames. That pays only if a block of tiles stays in the cache
throughout, so the products are made here too.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.threads import share_rows
from asr_sr_bench._kernels.vectors import WIDTH, filled, gated, load, store

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_POINTS, _TILE, _GROUP, _BLOCK = 6, 4, 6, 24  # a group of tiles fills the registers, and a block of them the cache


def plain_rectified_convolution(frames: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.conv1d(frames.mT, weight, bias, padding=1).mT.relu()


class RectifiedConvolution(torch.autograd.Function):
    """From (batch, frames, in) to (batch, frames, out), in float32. Only the frames get a gradient."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """`weight` is (out, in, 3), and both counts are multiples of 32."""
        output = _convolve(frames, weight.detach().numpy(), bias, gates=None)
        ctx.save_for_backward(output, weight)
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        output, weight = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative
            return (
                functional.conv_transpose1d(upstream.masked_fill(output <= 0, 0).mT, weight, padding=1).mT,
                None,
                None,
            )
        adjoint = weight.detach().numpy().swapaxes(0, 1)[:, :, ::-1]
        return _convolve(upstream, adjoint, bias=None, gates=output), None, None


def _convolve(frames: Tensor, weight: np.ndarray, bias: Tensor | None, gates: Tensor | None) -> Tensor:
    """The input counts only where `gates` is positive. With a `bias`, the output is rectified."""
    (rows, length, inputs), outputs = frames.shape, len(weight)
    assert weight.shape[1:] == (inputs, 3) and inputs % WIDTH == outputs % WIDTH == 0, "the loops check no bounds"
    matrices, output = frames.new_empty(_POINTS * outputs * inputs), frames.new_empty(rows, length, outputs)
    _to_matrices(weight, matrices.numpy())

    def work(share: slice) -> None:
        points, products = frames.new_zeros(_BLOCK, _POINTS, inputs), frames.new_empty(_BLOCK, _POINTS, outputs)
        arrays = (
            frames[share],
            None if gates is None else gates[share],
            matrices,
            bias,
            points,
            products,
            output[share],
        )
        flat = [None if array is None else array.detach().numpy().ravel() for array in arrays]
        _blocks(share.stop - share.start, length, inputs, outputs, *flat)

    share_rows(work, rows)
    return output


@_compiled
def _to_matrices(weight: np.ndarray, matrices: np.ndarray) -> None:
    outputs, inputs, _ = weight.shape
    size, taps = outputs * inputs, np.empty(3 * WIDTH, np.float32)
    two, four = filled(2), filled(4)
    for first in range(0, outputs, WIDTH):
        for channel in range(inputs):
            for lane in range(WIDTH):
                for tap in range(3):
                    taps[tap * WIDTH + lane] = weight[np.uint64(first + lane), np.uint64(channel), np.uint64(tap)]
            a, b, c, place = load(taps, 0), load(taps, WIDTH), load(taps, 2 * WIDTH), first * inputs + channel * WIDTH
            store(matrices, place, filled(1 / 4) * a)
            store(matrices, place + size, filled(-1 / 6) * (a + c + b))
            store(matrices, place + 2 * size, filled(-1 / 6) * (a + c - b))
            store(matrices, place + 3 * size, filled(1 / 24) * (a + four * c + two * b))
            store(matrices, place + 4 * size, filled(1 / 24) * (a + four * c - two * b))
            store(matrices, place + 5 * size, c)


@_compiled
def _blocks(
    rows: int,
    length: int,
    inputs: int,
    outputs: int,
    frames: np.ndarray,
    gates: np.ndarray | None,
    matrices: np.ndarray,
    bias: np.ndarray | None,
    points: np.ndarray,
    products: np.ndarray,
    output: np.ndarray,
) -> None:
    """`matrices` is (points, outputs / WIDTH, inputs, WIDTH). `points` and `products` are (tiles, points, channels)."""
    per_row = -(-length // _TILE)
    for first in range(0, rows * per_row, _BLOCK):
        count = min(_BLOCK, rows * per_row - first)
        for tile in range(count):
            row, place = divmod(first + tile, per_row)
            _to_points(frames, gates, row * length, place * _TILE, length, inputs, points, tile)
        for point in range(_POINTS):
            for channel in range(0, outputs, WIDTH):
                for tile in range(0, count, _GROUP):
                    place, panel = tile * _POINTS + point, (point * outputs + channel) * inputs
                    _multiply(
                        points, place * inputs, inputs, matrices, panel, products, place * outputs + channel, outputs
                    )
        for tile in range(count):
            row, place = divmod(first + tile, per_row)
            start = row * length + place * _TILE
            _from_points(products, tile, outputs, bias, output, start, min(_TILE, length - place * _TILE))


@_compiled
def _to_points(
    frames: np.ndarray,
    gates: np.ndarray | None,
    row: int,
    start: int,
    length: int,
    channels: int,
    points: np.ndarray,
    tile: int,
) -> None:
    two, four, five = filled(2), filled(4), filled(5)
    for channel in range(0, channels, WIDTH):
        first, place = row * channels + channel, tile * _POINTS * channels + channel
        a = _frame(frames, gates, first, start - 1, length, channels)
        b = _frame(frames, gates, first, start, length, channels)
        c = _frame(frames, gates, first, start + 1, length, channels)
        d = _frame(frames, gates, first, start + 2, length, channels)
        e = _frame(frames, gates, first, start + 3, length, channels)
        f = _frame(frames, gates, first, start + 4, length, channels)
        store(points, place, four * a - five * c + e)
        store(points, place + channels, (e - four * c) + (d - four * b))
        store(points, place + 2 * channels, (e - four * c) - (d - four * b))
        store(points, place + 3 * channels, (e - c) + two * (d - b))
        store(points, place + 4 * channels, (e - c) - two * (d - b))
        store(points, place + 5 * channels, four * b - five * d + f)


@_compiled
def _frame(frames: np.ndarray, gates: np.ndarray | None, first: int, frame: int, length: int, channels: int) -> Any:
    if frame < 0 or frame >= length:
        return filled(0)
    vector = load(frames, first + frame * channels)
    return vector if gates is None else gated(vector, load(gates, first + frame * channels))


@_compiled
def _multiply(
    points: np.ndarray,
    source: int,
    inputs: int,
    matrices: np.ndarray,
    panel: int,
    products: np.ndarray,
    target: int,
    outputs: int,
) -> None:
    """One point of a group of tiles, for `WIDTH` output channels."""
    a = b = c = d = e = f = filled(0)
    step = _POINTS * inputs
    for channel in range(inputs):
        weights, place = load(matrices, panel + channel * WIDTH), source + channel
        a = a + weights * filled(points[np.uint64(place)])
        b = b + weights * filled(points[np.uint64(place + step)])
        c = c + weights * filled(points[np.uint64(place + 2 * step)])
        d = d + weights * filled(points[np.uint64(place + 3 * step)])
        e = e + weights * filled(points[np.uint64(place + 4 * step)])
        f = f + weights * filled(points[np.uint64(place + 5 * step)])
    step = _POINTS * outputs
    store(products, target, a)
    store(products, target + step, b)
    store(products, target + 2 * step, c)
    store(products, target + 3 * step, d)
    store(products, target + 4 * step, e)
    store(products, target + 5 * step, f)


@_compiled
def _from_points(
    products: np.ndarray, tile: int, channels: int, bias: np.ndarray | None, output: np.ndarray, start: int, count: int
) -> None:
    two, four, eight = filled(2), filled(4), filled(8)
    for channel in range(0, channels, WIDTH):
        place = tile * _POINTS * channels + channel
        a, b, c = load(products, place), load(products, place + channels), load(products, place + 2 * channels)
        d, e = load(products, place + 3 * channels), load(products, place + 4 * channels)
        f = load(products, place + 5 * channels)
        frames = a + (b + c) + (d + e), (b - c) + two * (d - e), (b + c) + four * (d + e), (b - c) + eight * (d - e) + f
        for frame in range(count):
            vector = frames[frame]
            if bias is not None:
                vector = vector + load(bias, channel)
                vector = gated(vector, vector)
            store(output, (start + frame) * channels + channel, vector)
