"""A mixture of Gaussians with full or diagonal covariances, and its training by EM."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

_NEGLIGIBLE = 30.0
"""Posteriors this many nats below a frame's best are zero; as denormal floats they would slow a CPU many times."""
_FRAMES_AT_ONCE = 1024
_PRIOR_FRAMES = 10.0
"""Each component is credited with this many frames of the pooled variance, so that none collapses."""


class Gmm(nn.Module):
    """A mixture of Gaussians, which gives each frame's log-likelihood under each component.

    Attributes:
        log_weights: (components,).
        means: (components, dimensions).
        precisions: (components, dimensions, dimensions); only their diagonals are read unless `full`.
    """

    def __init__(self, components: int, dimensions: int, full: bool) -> None:
        super().__init__()
        self.full = full
        self.log_weights = nn.Buffer(torch.full((components,), -math.log(components)))
        self.means = nn.Buffer(torch.zeros(components, dimensions))
        self.precisions = nn.Buffer(torch.eye(dimensions).repeat(components, 1, 1))
        self._derive()
        self.register_load_state_dict_post_hook(Gmm._derive)

    def _derive(self, *_: object) -> None:
        """Write each log density as constant + linear . x + quadratic . (the distinct products of x)."""
        means, precisions = self.means.double(), self.precisions.double()
        size = means.shape[1]
        linear = (precisions @ means[:, :, None])[:, :, 0]
        normaliser = precisions.logdet() - size * math.log(2 * math.pi) - (linear * means).sum(dim=1)
        quadratic = -precisions[:, *_pairs(size, self.full, means.device)]
        # Band 0 is the diagonal. With an even size, the last band meets each of its pairs twice.
        quadratic[:, [0, -1] if self.full and size % 2 == 0 else [0]] /= 2
        self.constant = nn.Buffer((self.log_weights + normaliser / 2).to(self.means.dtype), persistent=False)
        self.linear = nn.Buffer(linear.to(self.means.dtype), persistent=False)
        self.quadratic = nn.Buffer(quadratic.flatten(1).to(self.means.dtype), persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        """(frames, components) log of weight times density, from (frames, dimensions)."""
        products = _pair_products(frames) if self.full else frames.square()
        return torch.addmm(self.constant, frames, self.linear.T).addmm_(products, self.quadratic.T)

    def fit(self, frames: Tensor, iterations: int, progress: Callable[[float], None]) -> None:
        """EM on (frames, dimensions) in random order: `iterations` diagonal steps, then a quarter as many full ones.

        `progress` gets the mean log-likelihood of a frame before each step.
        """
        full, self.full = self.full, False
        variance = frames.var(dim=0).clamp_min(1e-6)
        self.means.copy_(frames[: len(self.means)])
        self.precisions.copy_(variance.reciprocal().diag())
        self.log_weights.fill_(-math.log(len(self.means)))
        self._derive()
        for step in range(iterations + (max(1, iterations // 4) if full else 0)):
            progress(self._step(frames, variance.double(), full=step >= iterations))

    def _step(self, frames: Tensor, variance: Tensor, full: bool) -> float:
        components, size = self.means.shape
        rows, columns = _pairs(size, full, frames.device)
        counts, sums = variance.new_full((components,), 1e-6), variance.new_zeros(components, size)
        products, likelihood = variance.new_zeros(components, rows.numel()), variance.new_zeros(())
        for chunk in frames.split(_FRAMES_AT_ONCE):
            scores = self(chunk)
            shares = posteriors(scores)
            likelihood += (scores.amax(dim=1) - shares.amax(dim=1).log()).sum()
            counts += shares.sum(dim=0)
            sums += shares.T @ chunk
            products += shares.T @ (_pair_products(chunk) if full else chunk.square())
        means = sums / counts[:, None]
        banded = products.view(components, -1, size) - sums[:, rows] * means[:, columns]
        scatter = variance.new_zeros(components, size, size)
        scatter[:, rows, columns] = scatter[:, columns, rows] = banded
        covariances = (scatter + _PRIOR_FRAMES * variance.diag()) / (counts[:, None, None] + _PRIOR_FRAMES)
        self.log_weights.copy_((counts / counts.sum()).log())
        self.means.copy_(means)
        self.precisions.copy_(torch.cholesky_inverse(torch.linalg.cholesky(covariances)))
        self.full = full
        self._derive()
        return float(likelihood) / len(frames)


def posteriors(scores: Tensor) -> Tensor:
    """The softmax of (frames, components) log-likelihoods."""
    relative = scores - scores.detach().amax(dim=1, keepdim=True)
    return torch.threshold(relative, -_NEGLIGIBLE, -torch.inf).softmax(dim=1)


def _pairs(size: int, full: bool, device: torch.device) -> tuple[Tensor, Tensor]:
    """Row and column, each (bands, size), of the entries (i, i + band mod size), which cover a symmetric matrix."""
    bands = size // 2 + 1 if full else 1
    rows = torch.arange(size, device=device).expand(bands, size)
    return rows, (rows + torch.arange(bands, device=device)[:, None]) % size


def _pair_products(frames: Tensor) -> Tensor:
    """The products of each frame's features in the order of `_pairs`: half of an outer product."""
    size = frames.shape[1]
    rotations = torch.cat([frames, frames[:, : size // 2]], dim=1).unfold(1, size, 1)
    return (rotations * frames[:, None]).flatten(1)
