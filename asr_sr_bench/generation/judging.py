"""The verdict on a test case, from its saved audio alone and by the same rules for every method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.evaluation_mode import judging
from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.decision import Decision
from asr_sr_bench.generation.distances import (
    Padding,
    SentenceEmbedder,
    failure_kind,
    raw_distance,
    spectrogram_distance,
)
from asr_sr_bench.generation.naturalness import Predictor
from asr_sr_bench.generation.objectives import Thresholds, pesq
from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.metrics.perceptual import stoi
from asr_sr_bench.metrics.text import says, transcript_text
from asr_sr_bench.metrics.words import lost_words, set_overlap
from asr_sr_bench.models.base import Recogniser, RecogniserError
from asr_sr_bench.tasks.transcription import TranscriptionTask


def hear(model: Recogniser, audio: Tensor, name: str, device: torch.device) -> str:
    """The transcript of (samples,), heard alone and in full precision."""
    with judging(model, device):
        return model.transcribe(Batch.of([audio.to(device)], [name]))[0]


@dataclass(frozen=True)
class Heard:
    """A clip, and the tested recogniser's transcript of it."""

    audio: Tensor
    text: str


@dataclass(frozen=True)
class Judge:
    """Makes a test case's record. `success` means that a content word is lost at a PESQ that meets its threshold.

    Attributes:
        second_opinion: the recogniser that gives a second opinion. No search can reach it.
        measures: a user's own, beside the task's.
        version: raise it when the same audio starts to give other records.
    """

    thresholds: Thresholds
    predictor: Predictor
    embedder: SentenceEmbedder | None = None
    second_opinion: Recogniser | None = None
    padding: Padding = "silence"
    measures: Sequence[Measure] = ()

    version: ClassVar[int] = 1

    def __call__(
        self, task: TranscriptionTask, sentence: str, clean: Heard, test: Heard, device: torch.device
    ) -> Record:
        """The record of one test case. Only the words that the clean transcript has are tested."""
        misheard = lost_words(sentence, clean.text)
        overlap, score = set_overlap(sentence, test.text, misheard), pesq(clean.audio, test.audio)
        changed = not task.correct(clean.text, test.text)
        embedding = self.embedder.distance(clean.text, test.text) if self.embedder else None
        return {
            "clean_prediction": clean.text,
            "prediction": test.text,
            "success": float(overlap < 1 and self.thresholds.natural(score)),
            "changed": float(changed),
            "thresholds_met": float(self.thresholds.met(overlap, score)),
            "set_overlap": overlap,
            "lost_words": " ".join(sorted(lost_words(sentence, test.text, misheard))),
            "misheard_words": " ".join(sorted(misheard)),
            "empty_transcript": float(not transcript_text(test.text)),
            "kind": failure_kind(clean.text, test.text),
            **(self._confirmation(sentence, misheard, test, device) if changed else {"confirmed": None}),
            "pesq": score,
            **_distortion(clean.audio, test.audio),
            "naturalness": self.predictor.score(test.audio),
            "clean_naturalness": self.predictor.score(clean.audio),
            "naturalness_predictor": self.predictor.name,
            "spectrogram_distance": spectrogram_distance(clean.audio, test.audio, self.padding),
            "raw_distance": raw_distance(clean.text, test.text),
            "embedding_distance": embedding,
            **task.measured(sentence, Decision(clean.text), Decision(test.text), self.measures),
        }

    def _confirmation(self, sentence: str, misheard: frozenset[str], test: Heard, device: torch.device) -> Record:
        """Whether the second opinion hears every tested content word or, if the recogniser lost none, every word."""
        if self.second_opinion is None:
            return {"confirmed": None}
        try:
            text = hear(self.second_opinion, test.audio, "the test case", device)
        except RecogniserError as error:
            raise RecogniserError(f"the second opinion failed: {error}") from error
        exact = says(sentence, text)
        enough = lost_words(sentence, test.text, misheard) and not lost_words(sentence, text, misheard)
        return {"confirmed": float(exact or bool(enough)), "second_opinion": text}


def _distortion(clean: Tensor, test: Tensor) -> Record:
    """Measures that compare sample with sample. They are undefined for clips of different lengths."""
    if len(clean) != len(test):
        return as_record(dict.fromkeys(("l0", "l1", "l2", "linf", "snr_db", "peak_snr_db", "stoi")))
    columns = distances(clean[None], test[None], torch.tensor([len(clean)]))
    values = {name: column.item() if column.isfinite() else None for name, column in columns.items()}
    return as_record(values) | {"stoi": stoi(clean.numpy(), test.numpy())}
