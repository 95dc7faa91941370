"""i-vectors (Dehak et al., 2011) as Kaldi computes them, differentiable from the waveform to the score."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.errors import require
from asr_sr_bench.features.kaldi import Deltas, Mfcc, SlidingMean, VoiceActivity
from asr_sr_bench.models.backends.gmm import Gmm, posteriors
from asr_sr_bench.models.base import LabelledBatches
from asr_sr_bench.models.embedding import EmbeddingModel, Enrollment, Remembered, Scoring, require_positive

_COMPONENTS_AT_ONCE = 32
_PIECES_AT_ONCE = 128


class Extractor(nn.Module):
    """The total-variability model: in an utterance with i-vector w, component c has mean means[c] + loadings[c] w.

    Attributes:
        means: (components, dimensions).
        loadings: (components, dimensions, size).
        precisions: (components, dimensions, dimensions).
        projection, gram: derived; precisions @ loadings, and the lower triangle of loadings.T @ that.
    """

    def __init__(self, components: int, dimensions: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.means = nn.Buffer(torch.zeros(components, dimensions))
        self.loadings = nn.Buffer(torch.zeros(components, dimensions, size))
        self.precisions = nn.Buffer(torch.eye(dimensions).repeat(components, 1, 1))
        rows, columns = torch.tril_indices(size, size)
        square = torch.empty(size, size, dtype=torch.long)
        square[rows, columns] = square[columns, rows] = torch.arange(len(rows))
        self.triangle = nn.Buffer(rows * size + columns, persistent=False)
        self.square = nn.Buffer(square.flatten(), persistent=False)
        self.projection = nn.Buffer(torch.zeros_like(self.loadings), persistent=False)
        self.gram = nn.Buffer(torch.zeros(components, len(rows)), persistent=False)
        self.register_load_state_dict_post_hook(Extractor._derive)

    def _derive(self, *_: object) -> None:
        torch.bmm(self.precisions, self.loadings, out=self.projection)
        for loadings, projection, gram in _in_groups(self.loadings, self.projection, self.gram):
            gram.copy_(self._pack(loadings.mT @ projection))

    def _pack(self, matrices: Tensor) -> Tensor:
        return matrices.flatten(1).gather(1, self.triangle.expand(len(matrices), -1))

    def _unpack(self, triangles: Tensor) -> Tensor:
        return triangles.gather(1, self.square.expand(len(triangles), -1)).unflatten(1, (self.size, self.size))

    def _posterior(self, counts: Tensor, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The centred sums, and the precision matrix and right-hand side whose solution is the i-vector."""
        centred = (sums - counts[:, :, None] * self.means).flatten(1)
        precision = self._unpack(counts @ self.gram) + torch.eye(self.size, device=counts.device)
        return centred, precision, (centred @ self.projection.flatten(0, 1))[:, :, None]

    def forward(self, counts: Tensor, sums: Tensor) -> Tensor:
        """(batch, size), from each component's share of the frames (batch, components) and of their sum."""
        _, precision, linear = self._posterior(counts, sums)
        factor = torch.linalg.cholesky_ex(precision.detach()).L
        guess = _solve(factor, linear.detach())
        # One step of refinement has the solution's exact gradient, and spares differentiating the factorisation.
        return (guess + _solve(factor, linear - precision @ guess))[:, :, 0]

    def fit(
        self,
        ubm: Gmm,
        statistics: Callable[[], Iterable[tuple[Tensor, ...]]],
        iterations: int,
        progress: Callable[[float], None],
    ) -> None:
        """EM with minimum-divergence steps. `progress` gets the gain over the UBM, in nats a frame, before each."""
        self.means.copy_(ubm.means)
        self.precisions.copy_(ubm.precisions)
        start = torch.randn(self.loadings.shape, generator=torch.Generator().manual_seed(derive_seed("extractor")))
        deviations = self.precisions.diagonal(dim1=1, dim2=2).rsqrt()[:, :, None]
        self.loadings.copy_(start).mul_(0.1 * deviations / self.size**0.5)
        self._derive()
        for _ in range(iterations):
            progress(self._step(statistics()))

    def _step(self, statistics: Iterable[tuple[Tensor, ...]]) -> float:
        weighted, crossed = torch.zeros_like(self.gram), torch.zeros_like(self.loadings)
        spread, gain, frames = self.means.new_zeros(self.size, self.size), 0.0, 0.0
        pieces = 0
        for counts, sums, *_ in statistics:
            centred, precision, linear = self._posterior(counts, sums)
            factor = torch.linalg.cholesky(precision)
            vectors = _solve(factor, linear)
            moments = torch.cholesky_inverse(factor) + vectors * vectors.mT
            weighted.addmm_(counts.T, self._pack(moments))
            crossed.flatten(0, 1).addmm_(centred.T, vectors[:, :, 0])
            spread += moments.sum(dim=0)
            gain += float((linear * vectors).sum() / 2 - factor.diagonal(dim1=1, dim2=2).log().sum())
            frames, pieces = frames + float(counts.sum()), pieces + len(counts)
        rescale = torch.linalg.cholesky(spread / pieces)
        # The ridge keeps a component that no frame chose at zero.
        ridge = 1e-3 * torch.eye(self.size, device=spread.device)
        for loadings, packed, cross in _in_groups(self.loadings, weighted, crossed):
            loadings.copy_(torch.linalg.solve(self._unpack(packed) + ridge, cross.mT).mT @ rescale)
        self._derive()
        return gain / frames


def _solve(factor: Tensor, right: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)


def _in_groups(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(tensor.split(_COMPONENTS_AT_ONCE) for tensor in tensors), strict=True)


class IVectorPlda(EmbeddingModel):
    """MFCCs with deltas, a universal background model (UBM), an i-vector extractor and a back end, trained by EM."""

    def __init__(
        self,
        speakers: Sequence[str] = (),
        components: int = 32,
        covariance: Literal["full", "diagonal"] = "diagonal",
        embedding_size: int = 300,
        scoring: Scoring = "plda",
        lda_size: int = 300,
        smoothing: float = 20.0,
        enrollment: Enrollment = "kaldi",
        cepstra: int = 24,
        vad: bool = True,
        dither: float = 0.0,
        top_components: int | None = None,
        min_posterior: float = 0.0,
        ubm_frames: int = 100_000,
        ubm_iterations: int = 16,
        extractor_iterations: int = 3,
    ) -> None:
        super().__init__(speakers, embedding_size, scoring, lda_size, smoothing, enrollment)
        require_positive(components=components, top_components=1 if top_components is None else top_components)
        require_positive(ubm_iterations=ubm_iterations, extractor_iterations=extractor_iterations)
        require(covariance in ("full", "diagonal"), f'covariance must be full or diagonal, got "{covariance}"')
        require(0 <= min_posterior < 1, f"min_posterior must be from 0 to below 1, got {min_posterior}")
        require(ubm_frames > components, f"ubm_frames is {ubm_frames}, but must exceed the {components} components")
        self.top_components, self.min_posterior = top_components, min_posterior
        self.ubm_frames, self.ubm_iterations = ubm_frames, ubm_iterations
        self.extractor_iterations = extractor_iterations
        self.randomized = dither > 0
        self.stages["original"] = Mfcc(cepstra, dither=dither)
        self.stages["delta"] = Deltas()
        self.stages["cmvn"] = SlidingMean()
        self.stages["final"] = VoiceActivity() if vad else nn.Identity()
        self.ubm = Gmm(components, 3 * cepstra, full=covariance == "full")
        self.extractor = Extractor(components, 3 * cepstra, embedding_size)

    def embed(self, features: Batch) -> Tensor:
        return self.extractor(*self._statistics(features))

    def rows_per_pass(self, samples: int) -> int:
        # A small model is quickest when its frames fit the cache; a large one, when a read of its matrices is shared.
        seconds = 128 if self.extractor.gram.nbytes > 1 << 24 else 24
        return max(1, seconds * SAMPLE_RATE // samples)

    def _statistics(self, features: Batch) -> tuple[Tensor, Tensor]:
        scores = self.ubm(features.values.flatten(0, 1))
        if self.top_components is not None and self.top_components < scores.shape[1]:
            scores = scores.masked_fill(scores < scores.topk(self.top_components).values[:, -1:], -torch.inf)
        shares = posteriors(scores)
        if self.min_posterior:
            kept = shares >= shares.amax(dim=1, keepdim=True).clamp_max(self.min_posterior)
            shares = functional.normalize(shares * kept, p=1, dim=1)
        # Padded frames are zero, and the mask as one more feature counts the others.
        frames = torch.cat([features.values, features.mask], dim=2)
        totals = (frames.mT @ shares.unflatten(0, frames.shape[:2])).mT
        return totals[:, :, -1].contiguous(), totals[:, :, :-1].contiguous()

    def fit(self, batches: LabelledBatches, progress: Callable[[str, float], None]) -> None:
        frames = self._sample_frames(batches)
        require(
            len(frames) > len(self.ubm.means),
            f"the training audio has {len(frames)} frames of speech, too few for {len(self.ubm.means)} components. "
            "Add recordings, or lower the model's components.",
        )
        self.ubm.fit(frames, self.ubm_iterations, partial(progress, "ubm_log_likelihood"))
        statistics = Remembered(partial(self._piece_statistics, batches))
        self.extractor.fit(self.ubm, statistics, self.extractor_iterations, partial(progress, "extractor_gain"))
        self._fit_backend(lambda: ((self.extractor(counts, sums), labels) for counts, sums, labels in statistics()))

    def _sample_frames(self, batches: LabelledBatches) -> Tensor:
        """Up to `ubm_frames` frames in random order: those that drew the lowest numbers, whatever the batching."""
        held: list[Tensor] = []

        def lowest() -> Tensor:
            rows = torch.cat(held)
            return rows[rows[:, 0].argsort()[: self.ubm_frames]]

        count = 0
        for features, _ in self._features(batches):
            draws = features.with_values(features.values[:, :, :1]).uniform("ubm")
            held.append(torch.cat([draws, features.values], dim=2)[features.mask[:, :, 0]])
            count += len(held[-1])
            if count > 2 * self.ubm_frames:
                held, count = [lowest()], self.ubm_frames
        require(held, "there is no training audio")
        return lowest()[:, 1:].contiguous()

    def _piece_statistics(self, batches: LabelledBatches) -> Iterator[tuple[Tensor, ...]]:
        """Counts, sums and labels, in groups large enough to pay for reading the extractor's matrices."""
        group: list[tuple[Tensor, ...]] = []
        for pieces, labels in self._pieces(batches):
            if sum(len(item[0]) for item in group) >= _PIECES_AT_ONCE:
                yield tuple(map(torch.cat, zip(*group, strict=True)))
                group = []
            group.append((*self._statistics(pieces), labels))
        yield tuple(map(torch.cat, zip(*group, strict=True)))
