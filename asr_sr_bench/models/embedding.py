"""What the i-vector, x-vector and ECAPA models share: scoring by PLDA or cosine, and training in bounded memory."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import require
from asr_sr_bench.models.backends.plda import LabelledVectors, Plda
from asr_sr_bench.models.base import LabelledBatches, SpeakerModel

Scoring = Literal["plda", "cosine"]
Enrollment = Literal["speakerguard", "kaldi"]
"""For PLDA: average the transformed vectors and count them as one, or average the embeddings and count them all."""

_PIECE_FRAMES = 200
_REMEMBERED_BYTES = 1 << 29


class EmbeddingModel(SpeakerModel):
    """A speaker model for enrolled speakers. The sizes and the smoothing matter only to PLDA.

    Attributes:
        backend: None when it scores by cosine.
        settings: for a model read from another program's files, whatever they set besides weights.
    """

    needs_enrollment = True

    def __init__(
        self,
        speakers: Sequence[str] = (),
        embedding_size: int = 1,
        scoring: Scoring = "cosine",
        lda_size: int = 1,
        smoothing: float = 0.0,
        enrollment: Enrollment = "speakerguard",
    ) -> None:
        super().__init__(speakers)
        require_positive(embedding_size=embedding_size, lda_size=lda_size)
        require(scoring in ("plda", "cosine"), f'scoring must be plda or cosine, got "{scoring}"')
        require(enrollment in ("speakerguard", "kaldi"), f'enrollment must be speakerguard or kaldi: "{enrollment}"')
        require(smoothing >= 0, f"smoothing must not be negative, got {smoothing}")
        self.smoothing, self.enrollment, self.settings = smoothing, enrollment, ""
        self.backend = Plda(embedding_size, min(lda_size, embedding_size)) if scoring == "plda" else None

    def fingerprint(self) -> str:
        return hashlib.blake2b((super().fingerprint() + self.settings).encode(), digest_size=8).hexdigest()

    def enroll(self, embeddings: Tensor) -> Tensor:
        """With PLDA, the speaker's vector in its space, followed by how many utterances that counts as."""
        if self.backend is None:
            return super().enroll(embeddings)
        if self.enrollment == "kaldi":
            vector = self.backend(embeddings.mean(dim=0, keepdim=True), len(embeddings))[0]
            return functional.pad(vector, (0, 1), value=len(embeddings))
        return functional.pad(self.backend(embeddings).mean(dim=0), (0, 1), value=1)

    def compare(self, embeddings: Tensor, templates: Tensor) -> Tensor:
        if self.backend is None:
            return super().compare(embeddings, templates)
        return self.backend.score(self.backend(embeddings), templates[:, :-1], templates[:, -1:])

    def fit(self, batches: LabelledBatches, progress: Callable[[str, float], None]) -> None:
        self._fit_backend(lambda: ((self.embed(pieces), labels) for pieces, labels in self._pieces(batches)))

    def _fit_backend(self, vectors: LabelledVectors) -> None:
        if self.backend is not None:
            self.backend.fit(Remembered(vectors), len(self.speakers), self.smoothing)

    def _features(self, batches: LabelledBatches) -> Iterator[tuple[Batch, Tensor]]:
        """The last stage's output for a few utterances at a time, with their labels, on the model's device."""
        device = next(self.buffers()).device
        for audio, labels in batches():
            rows = self.rows_per_pass(audio.values.shape[1])
            for chunk, own in zip(audio.chunks(rows), labels.split(rows), strict=True):
                yield self.features(chunk.to(device)), own.to(device)

    def _pieces(self, batches: LabelledBatches) -> Iterator[tuple[Batch, Tensor]]:
        """Features cut into pieces of about 2 s: more examples, and closer to the short clips that get tested."""
        for features, labels in self._features(batches):
            cuts = [row.tensor_split(max(1, round(len(row) / _PIECE_FRAMES))) for row in features.rows()]
            counts = torch.tensor([len(pieces) for pieces in cuts], device=labels.device)
            yield Batch.of([piece for pieces in cuts for piece in pieces]), labels.repeat_interleave(counts)


class Remembered:
    """Repeats passes over tuples of tensors: from memory if they fit in 512 MB, or else by computing them again."""

    def __init__(self, source: Callable[[], Iterable[tuple[Tensor, ...]]]) -> None:
        self._source = source
        self._items: list[tuple[Tensor, ...]] | None = None

    def __call__(self) -> Iterator:
        if self._items is not None:
            yield from self._items
            return
        items, size = [], 0
        for item in self._source():
            size += sum(tensor.nbytes for tensor in item)
            items.append(item)
            if size > _REMEMBERED_BYTES:
                items.clear()
            yield item
        self._items = items if size <= _REMEMBERED_BYTES else None


def require_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        require(size >= 1, f"{name} must be at least 1, got {size}")
