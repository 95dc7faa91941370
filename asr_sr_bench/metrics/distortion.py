"""How far adversarial audio is from the clean audio, sample by sample."""

import torch
from torch import Tensor

from asr_sr_bench.batch import length_mask


def distances(clean: Tensor, perturbed: Tensor, lengths: Tensor) -> dict[str, Tensor]:
    """Each utterance's `l0`, `l1`, `l2` and `linf` norms of the perturbation, and its SNR, padding excluded.

    Args:
        clean, perturbed: (batch, samples), amplitudes in [-1, 1].
        lengths: (batch,), valid samples in each utterance.
    Returns:
        (batch,) each. `snr_db` compares energies and `peak_snr_db` peaks; both are +inf where nothing was changed.
    """
    mask = length_mask(lengths, clean.shape[1])
    signal, delta = clean.double() * mask, (perturbed.double() - clean.double()).abs() * mask
    l2, linf = torch.linalg.vector_norm(delta, dim=1), delta.amax(dim=1)
    return {
        "l0": delta.count_nonzero(dim=1),
        "l1": delta.sum(dim=1),
        "l2": l2,
        "linf": linf,
        "snr_db": 20 * (torch.linalg.vector_norm(signal, dim=1) / l2).log10(),
        "peak_snr_db": 20 * (signal.abs().amax(dim=1) / linf).log10(),
    }
