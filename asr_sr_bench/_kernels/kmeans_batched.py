"""k-means on a whole batch in plain tensor operations, for a GPU. No value is ever read back to the host."""

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import length_mask


def assign(
    frames: Tensor, lengths: Tensor, clusters: Tensor, draws: Tensor, spread: bool, cosine: bool, rounds: int, most: int
) -> Tensor:
    """As `kmeans_compiled.assign`, with any label on the padding. `most` bounds `clusters`.

    Every round is run, since checking for convergence would stall; a row that has converged stays as it is.
    """
    valid = length_mask(lengths, frames.shape[1])
    weights = valid[:, :, None].to(frames.dtype)
    if not cosine:
        # Distances come from dot products, which lose their precision far from the origin.
        frames = (frames - frames[:, :1]) * weights
    points = functional.normalize(frames, dim=2) if cosine else frames
    first = _spread(points, valid, draws, most) if spread else draws.masked_fill(~valid, 2).argsort(dim=1)[:, :most]
    centres = points.take_along_dim(first[:, :, None], dim=1)
    unused = torch.where(length_mask(clusters, most), 0.0, torch.inf)

    def nearest(centres: Tensor) -> Tensor:
        offsets = centres.square().sum(dim=2) + unused
        return torch.baddbmm(offsets[:, None], points, centres.mT, alpha=-2).argmin(dim=2)

    counted = torch.cat([frames, weights], dim=2)
    labels = nearest(centres)
    for _ in range(rounds):
        # A product rather than a scatter: on a GPU, a scatter adds in no fixed order.
        members = frames.new_zeros(len(frames), most, frames.shape[1]).scatter_(1, labels[:, None], 1.0)
        sums, sizes = (members @ counted).split(frames.shape[2], dim=2)
        centres = torch.where(sizes > 0, functional.normalize(sums, dim=2) if cosine else sums / sizes, centres)
        labels = nearest(centres)
    return labels


def _spread(points: Tensor, valid: Tensor, draws: Tensor, count: int) -> Tensor:
    """(batch, count) frames chosen by k-means++ (Arthur and Vassilvitskii, 2007)."""
    picks = [(draws[:, :1] * valid.sum(dim=1, keepdim=True)).long()]
    nearest = torch.where(valid, torch.inf, 0.0)
    for index in range(1, count):
        centre = points.take_along_dim(picks[-1][:, :, None], dim=1)
        nearest = torch.minimum(nearest, (points - centre).square_().sum(dim=2))
        totals = nearest.cumsum(dim=1, dtype=draws.dtype)
        pick = torch.searchsorted(totals, draws[:, index, None] * totals[:, -1:], right=True)
        picks.append(pick % points.shape[1])
    return torch.cat(picks, dim=1)
