"""x-vectors (Snyder et al., 2018): a time-delay network with statistics pooling on Kaldi's front end."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.features.kaldi import Mfcc, SlidingMean, VoiceActivity, stretched
from asr_sr_bench.models.embedding import EmbeddingModel, Enrollment, Scoring, require_positive
from asr_sr_bench.models.padding import batch_norm

_OFFSETS = {
    "kaldi": (range(-2, 3), range(-2, 3, 2), range(-3, 4, 3), range(1), range(1)),
    "speakerguard": (range(-2, 3), range(-4, 5, 2), range(-9, 10, 3), range(1), range(1)),
}
_MIN_FRAMES = 25


class _Norm(nn.BatchNorm1d):
    """Without a learned scale or shift. A lone row has no statistics of its own, and uses the running ones."""

    def __init__(self, width: int) -> None:
        super().__init__(width, affine=False)

    def forward(self, input: Tensor) -> Tensor:
        learning = self.training and len(input) > 1
        return functional.batch_norm(input, self.running_mean, self.running_var, training=learning, eps=self.eps)


class TdnnLayer(nn.Module):
    """Affine, ReLU and BatchNorm over the frames at `offsets`, whose weights are grouped in that order. No padding."""

    def __init__(self, inputs: int, outputs: int, offsets: Sequence[int]) -> None:
        super().__init__()
        self.starts = [offset - min(offsets) for offset in offsets]
        self.context = max(self.starts)
        self.affine = nn.Linear(inputs * len(offsets), outputs)
        self.norm = _Norm(outputs)

    def forward(self, frames: Batch) -> Batch:
        """Each utterance comes out `context` frames shorter. What lies past its end means nothing."""
        values, width = frames.values, frames.values.shape[1] - self.context
        if self.context:
            values = torch.cat([values[:, start : start + width] for start in self.starts], dim=2)
        return batch_norm(self.norm, frames.with_values(self.affine(values).relu(), frames.lengths - self.context))


class Tdnn(nn.Module):
    """Frame layers, their mean and standard deviation over time, and the affine layer that gives the embedding.

    Attributes:
        correction: 0 for the population's standard deviation, 1 for the sample's.
        min_frames: shorter input has its end frames repeated up to this, as in `nnet3-xvector-compute`.
    """

    def __init__(
        self, layers: Sequence[TdnnLayer], size: int, correction: int = 0, min_frames: int = _MIN_FRAMES
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.embedding = nn.Linear(2 * layers[-1].affine.out_features, size)
        self.correction, self.variance_floor = correction, 1e-10
        self.min_frames = max(min_frames, sum(layer.context for layer in layers) + 1 + correction)

    def forward(self, features: Batch) -> Tensor:
        features = stretched(features, self.min_frames)
        for layer in self.layers:
            features = layer(features)
        frames, counts = features.values, features.lengths[:, None]
        valid = features.mask.mT.to(frames.dtype)
        mean = (valid @ frames)[:, 0] / counts
        variance = (valid @ (frames - mean[:, None]).square())[:, 0] / (counts - self.correction)
        return self.embedding(torch.cat([mean, variance.clamp_min(self.variance_floor).sqrt()], dim=1))


class XVectorPlda(EmbeddingModel):
    """An x-vector network, trained as a classifier of `speakers`, and a back end that is fitted afterwards."""

    def __init__(
        self,
        speakers: Sequence[str] = (),
        layout: Literal["kaldi", "speakerguard"] = "kaldi",
        width: int = 80,
        pooled_width: int = 240,
        embedding_size: int = 128,
        scoring: Scoring = "plda",
        lda_size: int = 128,
        smoothing: float = 20.0,
        enrollment: Enrollment = "speakerguard",
        cepstra: int = 30,
        vad: bool = True,
        dither: float = 0.0,
    ) -> None:
        super().__init__(speakers, embedding_size, scoring, lda_size, smoothing, enrollment)
        require(layout in _OFFSETS, f'layout must be kaldi or speakerguard, got "{layout}"')
        require_positive(width=width, pooled_width=pooled_width)
        self.randomized = dither > 0
        self.stages["original"] = Mfcc(cepstra, dither=dither)
        self.stages["cmvn"] = SlidingMean()
        self.stages["final"] = VoiceActivity(frames_context=2, proportion_threshold=0.12) if vad else nn.Identity()
        widths = [cepstra, width, width, width, width, pooled_width]
        layers = [TdnnLayer(*shape) for shape in zip(widths[:-1], widths[1:], _OFFSETS[layout], strict=True)]
        self.network = Tdnn(layers, embedding_size, correction=int(layout == "speakerguard"))
        if self.speakers:
            self.classifier = nn.Sequential(
                *(nn.ReLU(), _Norm(embedding_size), nn.Linear(embedding_size, embedding_size)),
                *(nn.ReLU(), _Norm(embedding_size), nn.Linear(embedding_size, len(self.speakers))),
            )

    def rows_per_pass(self, samples: int) -> int:
        return max(1, 24 * SAMPLE_RATE // samples)

    def embed(self, features: Batch) -> Tensor:
        return self.network(features)
