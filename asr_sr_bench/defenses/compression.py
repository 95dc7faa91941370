"""Feature compression (FeCo; Chen et al., 2021, arXiv:2109.01766): frames give way to the means of their clusters."""

from abc import abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench._kernels import kmeans_batched
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import require

Stage = Literal["original", "delta", "cmvn", "final"]

_ROUNDS = 32
_SLACK = 1e-9
"""Without it 0.35 * 180, which is 62.99999999999999 in floating point, would round down to 62."""


class _Compression(Defense):
    """From N frames to at most max(1, floor(ratio * N)). Each frame gets 1 / size of its cluster's gradient."""

    randomized = True

    def __init__(self, ratio: float, stage: Stage) -> None:
        super().__init__()
        require(0 < ratio <= 1, f"the ratio of clusters to frames is {ratio}, but must be above 0 and at most 1")
        self.ratio = ratio
        self.stage = stage

    @abstractmethod
    def _assign(self, frames: Tensor, lengths: Tensor, clusters: Tensor, draws: np.ndarray, most: int) -> Tensor:
        """(batch, frames), each frame's cluster, below its row's `clusters`. No row has more than `most`."""

    def forward(self, batch: Batch) -> Batch:
        width = batch.values.shape[1]
        most = max(1, int(width * self.ratio + _SLACK))
        clusters = (batch.lengths.double() * self.ratio + _SLACK).long().clamp_(min=1)
        # These streams start with the same numbers whatever the padded width and the device.
        draws = np.stack([np.random.default_rng(seed).random(width) for seed in batch.reseeded("clusters").seeds])
        frames = batch.values.detach().float().contiguous()
        return _pool(batch, self._assign(frames, batch.lengths.contiguous(), clusters, draws, most), most)


class KMeansCompression(_Compression):
    """Clusters by Lloyd's algorithm, from a fresh start. The means come in cluster order, which is random in time."""

    def __init__(
        self,
        ratio: float = 0.2,
        stage: Stage = "original",
        distance: Literal["euclidean", "cosine"] = "euclidean",
        start: Literal["kmeans++", "random"] = "kmeans++",
    ) -> None:
        super().__init__(ratio, stage)
        self.distance = distance
        self.start = start

    def _assign(self, frames: Tensor, lengths: Tensor, clusters: Tensor, draws: np.ndarray, most: int) -> Tensor:
        settings = (self.start == "kmeans++", self.distance == "cosine", _ROUNDS)
        if frames.is_cpu:
            from asr_sr_bench._kernels.kmeans_compiled import assign

            return torch.from_numpy(assign(frames.numpy(), lengths.numpy(), clusters.numpy(), draws, *settings))
        uniform = torch.from_numpy(draws).to(frames.device, non_blocking=True)
        with torch.autocast("cuda", enabled=False):
            return kmeans_batched.assign(frames, lengths, clusters, uniform, *settings, most)


class WarpedCompression(_Compression):
    """Clusters are runs of consecutive frames, in time order. They are always found on the CPU."""

    def __init__(
        self, ratio: float = 0.35, stage: Stage = "original", start: Literal["random", "even"] = "random"
    ) -> None:
        super().__init__(ratio, stage)
        self.start, self.randomized = start, start == "random"

    def _assign(self, frames: Tensor, lengths: Tensor, clusters: Tensor, draws: np.ndarray, most: int) -> Tensor:
        from asr_sr_bench._kernels.warped_kmeans import assign

        labels = assign(frames.cpu().numpy(), lengths.cpu().numpy(), clusters.cpu().numpy(), draws, self.randomized)
        return torch.from_numpy(labels).to(frames.device)


def _pool(batch: Batch, labels: Tensor, most: int) -> Batch:
    """The mean values and energy of each cluster that has frames, in the order of `labels`."""
    rows, valid = len(batch), batch.mask[:, :, 0]
    used = labels.new_zeros(rows, most).scatter_add_(1, labels, valid.long()) > 0
    first = most * torch.arange(rows, device=labels.device)[:, None]
    # All the padding goes to one spare slot at the end.
    slots = (first + used.cumsum(dim=1).gather(1, labels) - 1).masked_fill_(~valid, rows * most).flatten()
    sizes = slots.new_zeros(rows * most + 1).scatter_add_(0, slots, torch.ones_like(slots)).clamp_(min=1)[:, None]

    def mean(values: Tensor) -> Tensor:
        flat = values.flatten(0, 1).to(torch.promote_types(values.dtype, torch.float32))
        sums = flat.new_zeros(len(sizes), flat.shape[1]).scatter_add_(0, slots[:, None].expand_as(flat), flat)
        return (sums / sizes)[:-1].view(rows, most, -1).to(values.dtype)

    energy = None if batch.energy is None else mean(batch.energy[:, :, None])[:, :, 0]
    return replace(batch, values=mean(batch.values), lengths=used.sum(dim=1), energy=energy).trimmed()
