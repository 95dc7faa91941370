"""Kaldi's back end: centring, LDA, length normalisation and two-covariance PLDA."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench.errors import require

LabelledVectors = Callable[[], Iterable[tuple[Tensor, Tensor]]]
"""Each call starts a pass over (n, dimensions) embeddings with their (n,) speaker indices."""

_EM_STEPS = 10


class Plda(nn.Module):
    """From embeddings to the log-likelihood ratio of one speaker against two.

    Attributes:
        mean, lda, bias: an embedding x becomes lda (x - mean) + bias, and is then scaled to length sqrt(dimensions).
        centre, transform: take that to the space where a speaker's vectors have unit covariance.
        psi: the variances of speakers' means in that space.
    """

    def __init__(self, inputs: int, dimensions: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(inputs))
        self.lda = nn.Buffer(torch.eye(dimensions, inputs))
        self.bias = nn.Buffer(torch.zeros(dimensions))
        self.centre = nn.Buffer(torch.zeros(dimensions))
        self.transform = nn.Buffer(torch.eye(dimensions))
        self.psi = nn.Buffer(torch.ones(dimensions))

    def forward(self, embeddings: Tensor, count: int = 1) -> Tensor:
        """(n, dimensions) in the PLDA's space, from (n, inputs) embeddings that each average `count` utterances."""
        vectors = (self._reduce(embeddings) - self.centre) @ self.transform.T
        spread = (vectors.square() / (self.psi + 1 / count)).mean(dim=1, keepdim=True)
        return vectors * spread.clamp_min(1e-20).rsqrt()

    def _reduce(self, embeddings: Tensor) -> Tensor:
        reduced = functional.linear(embeddings - self.mean, self.lda, self.bias)
        return functional.normalize(reduced, dim=1) * math.sqrt(len(self.psi))

    def score(self, tests: Tensor, enrolled: Tensor, counts: Tensor) -> Tensor:
        """(tests, speakers) log-likelihood ratios of transformed vectors; `counts` is (speakers, 1)."""
        posterior = self.psi / (counts * self.psi + 1)
        same = (tests[:, None] - counts * posterior * enrolled).square() / (1 + posterior) + posterior.log1p()
        other = tests[:, None].square() / (1 + self.psi) + self.psi.log1p()
        return (other - same).sum(dim=2) / 2

    def fit(self, vectors: LabelledVectors, speakers: int, smoothing: float) -> None:
        """Estimate everything in two passes.

        A few speakers span only a few directions, and would leave the rest worthless for telling new speakers apart.
        So both covariances are blended with a sphere of the same size, as if `smoothing` more speakers had shown one.
        """
        counts, means, scatter = _statistics(vectors(), speakers, self.mean)
        require(
            len(counts) >= 2 and counts.sum() > len(counts),
            f"PLDA needs two or more training speakers and repeated speech from one, but got {int(counts.sum())} "
            f"pieces from {len(counts)}. Add recordings, or give the model scoring=cosine.",
        )
        share = smoothing / (smoothing + len(counts))
        mean = (counts * means).sum(dim=0) / counts.sum()
        between = (counts * (means - mean)).T @ (means - mean) / counts.sum()
        directions, _ = _diagonalise(_blend(between, share), _blend(scatter / counts.sum(), share))
        self.mean.copy_(mean)
        self.lda.copy_(directions[: len(self.psi)])
        self.bias.zero_()

        reduced = ((self._reduce(embeddings), labels) for embeddings, labels in vectors())
        counts, means, scatter = _statistics(reduced, speakers, self.centre)
        between, within = _two_covariances(counts, means - means.mean(dim=0), scatter)
        transform, psi = _diagonalise(_blend(between, share), _blend(within, share))
        self.centre.copy_(means.mean(dim=0))
        self.transform.copy_(transform)
        self.psi.copy_(psi)


def _statistics(vectors: Iterable[tuple[Tensor, Tensor]], speakers: int, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Counts (s, 1) and means (s, d) of the speakers that occur, and the (d, d) scatter about those means."""
    counts = like.new_zeros(speakers, dtype=torch.float64)
    sums, products = counts.new_zeros(speakers, len(like)), counts.new_zeros(len(like), len(like))
    for values, labels in vectors:
        values = values.double()
        counts += labels.bincount(minlength=speakers)
        sums.index_add_(0, labels, values)
        products += values.T @ values
    sums, counts = sums[counts > 0], counts[counts > 0, None]
    return counts, sums / counts, products - sums.T @ (sums / counts)


def _blend(covariance: Tensor, share: float) -> Tensor:
    sphere = torch.eye(len(covariance)).to(covariance) * covariance.diagonal().mean().clamp_min(1e-12)
    return covariance.lerp(sphere, max(share, 1e-6))


def _diagonalise(between: Tensor, within: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that turn `within` into the identity and `between` into a diagonal, and that diagonal, largest first."""
    whiten = torch.linalg.cholesky(within).inverse()
    values, vectors = torch.linalg.eigh(whiten @ between @ whiten.T)
    return (vectors.T @ whiten).flip(0), values.flip(0).clamp_min(0)


def _two_covariances(counts: Tensor, means: Tensor, scatter: Tensor) -> tuple[Tensor, Tensor]:
    """EM for the covariances between and within speakers, from centred speaker means."""
    between = within = torch.eye(len(scatter)).to(scatter)
    for _ in range(_EM_STEPS):
        transform, psi = _diagonalise(between, _blend(within, 0.0))
        back, observed = transform.inverse(), means @ transform.T
        variances = psi / (counts * psi + 1)
        voices = counts * variances * observed
        misses = observed - voices
        between = back @ (voices.T @ voices + variances.sum(dim=0).diag()) @ back.T / len(counts)
        unexplained = (counts * misses).T @ misses + (counts * variances).sum(dim=0).diag()
        within = (scatter + back @ unexplained @ back.T) / counts.sum()
    return between, within
