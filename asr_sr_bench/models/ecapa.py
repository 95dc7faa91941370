"""ECAPA-TDNN (Desplanques et al., 2020) and other speaker encoders, made of SpeechBrain's layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.features.kaldi import stretched
from asr_sr_bench.models.embedding import EmbeddingModel, Enrollment, Scoring, require_positive
from asr_sr_bench.models.padding import unpadded

_MIN_FRAMES = 10
"""SpeechBrain's convolutions pad by reflection, which needs more frames than they reach."""
_LOGIT_SCALE = 16.0


class _Stage(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, batch: Batch) -> Batch:
        output = Batch.of(unpadded(self.layer, batch))
        return batch.with_values(output.values, output.lengths)


class SpeechBrainEncoder(EmbeddingModel):
    """SpeechBrain's `compute_features`, `mean_var_norm` and `embedding_model`, as two stages and a head."""

    network: nn.Module

    def assemble(self, features: nn.Module, normalisation: nn.Module, network: nn.Module) -> None:
        self.stages["original"] = _Stage(features)
        self.stages["cmvn"] = _Stage(normalisation)
        self.network = network

    def embed(self, features: Batch) -> Tensor:
        if min(features.sizes) < _MIN_FRAMES:
            features = stretched(features, _MIN_FRAMES)
        if not self.training:
            return torch.stack(unpadded(self.network, features)).flatten(1)
        # BatchNorm needs all rows at once, and more than one. Short rows loop, so that it never sees padding.
        index = torch.arange(features.values.shape[1], device=features.lengths.device) % features.lengths[:, None]
        self.network.train(len(features) > 1)
        return self.network(features.values.take_along_dim(index[:, :, None], dim=1)).flatten(1)


class _CosineClassifier(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _LOGIT_SCALE * functional.normalize(input, dim=1) @ functional.normalize(self.weight, dim=1).T


class Ecapa(SpeechBrainEncoder):
    """ECAPA-TDNN, trained as a classifier of `speakers` by the cosine to one vector each."""

    def __init__(
        self,
        speakers: Sequence[str] = (),
        width: int = 32,
        bottleneck: int = 16,
        embedding_size: int = 128,
        bands: int = 80,
        scoring: Scoring = "cosine",
        lda_size: int = 128,
        smoothing: float = 20.0,
        enrollment: Enrollment = "speakerguard",
    ) -> None:
        from speechbrain.lobes.features import Fbank
        from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
        from speechbrain.processing.features import InputNormalization

        super().__init__(speakers, embedding_size, scoring, lda_size, smoothing, enrollment)
        require_positive(width=width, bottleneck=bottleneck, bands=bands)
        require(width % 8 == 0, f"width must be a multiple of 8, got {width}")
        network = ECAPA_TDNN(
            bands,
            lin_neurons=embedding_size,
            channels=[width] * 4 + [3 * width],
            attention_channels=bottleneck,
            se_channels=bottleneck,
        )
        self.assemble(Fbank(n_mels=bands), InputNormalization(norm_type="sentence", std_norm=False), network)
        if self.speakers:
            self.classifier = _CosineClassifier(embedding_size, len(self.speakers), bias=False)
