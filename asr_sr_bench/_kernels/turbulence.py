"""Noise at a share of each row's own level, then clipping, with few passes over the samples."""

from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import PEAK, clip


def plain_turbulence(values: Tensor, lengths: Tensor, noise: Tensor, share: float) -> Tensor:
    """The formula of `AddTurbulence`, for any device."""
    # A norm, unlike the root of a mean square, has a finite gradient at silence.
    level = torch.linalg.vector_norm(values, dim=1) / lengths.clamp(min=1).sqrt()
    return clip(values.addcmul(level[:, None], noise, value=share))


class AddTurbulence(torch.autograd.Function):
    """For the CPU, where it costs nothing to look whether any sample was clipped."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, lengths: Tensor, noise: Tensor, share: float) -> Tensor:
        norm, root = torch.linalg.vector_norm(values, dim=1), lengths.clamp(min=1).sqrt()
        noisy = values.addcmul((norm / root)[:, None], noise, value=share)
        least, most = noisy.aminmax()
        inside = None if least >= -1 and most <= PEAK else (noisy >= -1) & (noisy <= PEAK)
        ctx.save_for_backward(values, noise, share / root, inside)
        return noisy if inside is None else clip(noisy)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        values, noise, scale, inside = ctx.saved_tensors
        norm = torch.linalg.vector_norm(values, dim=1)  # again, so that a second derivative sees it
        slope = scale / torch.where(norm > 0, norm, torch.inf)
        passed = upstream if inside is None else torch.where(inside, upstream, 0.0)
        along = torch.stack([row.dot(own) for row, own in zip(passed, noise, strict=True)])
        return passed.addcmul((along * slope)[:, None], values), None, None, None
