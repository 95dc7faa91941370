"""A 5×5 convolution of one channel on the CPU. oneDNN fills its vectors with channels, and so wastes most of them."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench._kernels.threads import share_rows
from asr_sr_bench._kernels.vectors import WIDTH, filled, load, store

_TAPS, _MARGIN = 5, 2


def plain_stencil(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.conv2d(images[:, None], weight[None, None], bias, padding=_MARGIN)[:, 0]


class Stencil(torch.autograd.Function):
    """On (batch, frames, bands) in float32, with a multiple of 32 bands. Only the images get a gradient."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return _convolve(images, weight, bias.item())

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return Stencil.apply(upstream, ctx.saved_tensors[0].flip(0, 1), upstream.new_zeros(1)), None, None


def _convolve(images: Tensor, weight: Tensor, bias: float) -> Tensor:
    assert weight.shape == (_TAPS, _TAPS) and images.shape[2] % WIDTH == 0, "the loops check no bounds"
    output = images.new_empty(images.shape)
    source, taps, target = (each.detach().contiguous().numpy() for each in (images, weight, output))
    share_rows(lambda share: _images(source[share], taps, bias, target[share]), len(images))
    return output


@numba.njit(cache=True, nogil=True)
def _images(images: np.ndarray, weight: np.ndarray, bias: float, output: np.ndarray) -> None:
    rows, frames, bands = images.shape
    stride = bands + 2 * _MARGIN
    padded = np.zeros((frames + 2 * _MARGIN) * stride, np.float32)
    for row in range(rows):
        image, target = images[row].ravel(), output[row].ravel()
        for frame in range(frames):
            for band in range(0, bands, WIDTH):
                store(padded, (frame + _MARGIN) * stride + band + _MARGIN, load(image, frame * bands + band))
        for frame in range(frames):
            for band in range(0, bands, WIDTH):
                total = filled(bias)
                for down in range(_TAPS):
                    part = filled(0)  # short sums do not wait for each other
                    for across in range(_TAPS):
                        part = part + filled(weight[down, across]) * load(
                            padded, (frame + down) * stride + band + across
                        )
                    total = total + part
                store(target, frame * bands + band, total)
