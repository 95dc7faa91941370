"""The step of Kaldi's MFCCs from frames to band energies, with a hand-written adjoint."""

from typing import Any

import torch
from torch import Tensor


class Energies(torch.autograd.Function):
    """From raw frames to the power in each mel band and the frame's whole energy. The adjoint is one real FFT."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, window: Tensor, filters: Tensor, emphasis: float) -> tuple[Tensor, Tensor]:
        centred = frames - frames.mean(dim=2, keepdim=True)
        shaped = centred.new_zeros(*centred.shape[:2], 2 * len(filters) - 2)
        # The window is zero at the first sample, so that sample needs no predecessor.
        inner = shaped[:, :, 1 : len(window)]
        torch.sub(centred[:, :, 1:], centred[:, :, :-1], alpha=emphasis, out=inner).mul_(window[1:])
        spectrum = torch.view_as_real(torch.fft.rfft(shaped)).flatten(2)
        paired = filters.repeat_interleave(2, dim=0)
        ctx.save_for_backward(centred, spectrum, window, paired)
        ctx.emphasis = emphasis
        return spectrum.square() @ paired, torch.linalg.vector_norm(centred, dim=2, keepdim=True).square()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        centred, spectrum, window, paired = ctx.saved_tensors
        # No filter reaches 0 Hz or the Nyquist frequency, the two bins that the inverse FFT does not count twice.
        weighted = torch.view_as_complex((gradients[0] @ paired.T).mul_(spectrum).unflatten(2, (-1, 2)))
        shaped = torch.fft.irfft(weighted, norm="forward")[:, :, : len(window)].mul_(window)
        result = torch.addcmul(shaped, centred, gradients[1], value=2)
        result[:, :, :-1].sub_(shaped[:, :, 1:], alpha=ctx.emphasis)
        return result.sub_(result.mean(dim=2, keepdim=True)), None, None, None
