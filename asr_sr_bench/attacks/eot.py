"""Expectation over transformation (Athalye et al., 2018, arXiv:1707.07397)."""

from collections.abc import Callable

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch


def expectation(
    ask: Callable[[Batch], tuple[Tensor, Tensor]], batch: Batch, draws: int, group: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each row's mean loss and share of successes over independent draws, and the mean gradient if it requires one.

    `ask` gives the loss and the success of each copy of a row, and sees `group` draws at a time. Each group is
    differentiated as soon as it has run, so memory does not grow with the number of draws.
    """
    leaf = batch.values.detach().requires_grad_(batch.values.requires_grad)
    losses, successes, gradient = [], [], torch.zeros_like(leaf) if leaf.requires_grad else None
    for start in range(0, draws, group):
        loss, success = ask(batch.with_values(leaf).copies(range(start, min(start + group, draws))))
        if gradient is not None and loss.requires_grad:
            gradient += torch.autograd.grad(loss.sum(), leaf, materialize_grads=True)[0]
        losses.append(loss.detach().view(len(batch), -1))
        successes.append(success.view(len(batch), -1))
    loss, share = torch.cat(losses, dim=1).mean(dim=1), torch.cat(successes, dim=1).mean(dim=1)
    return loss, share, None if gradient is None else gradient / draws
