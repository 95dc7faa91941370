"""What a recogniser writes that nobody said."""

from dataclasses import dataclass
from typing import ClassVar

from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.metrics.text import inserted_words, reference_text
from asr_sr_bench.models.base import CutOff
from asr_sr_bench.records import Record
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.transcription import TranscriptionTask


@dataclass(frozen=True)
class HallucinationTask(TranscriptionTask):
    """An empty reference is valid, and then any word is invented.

    Beside speech, only inserted words beyond those of the clean transcript are, since a misheard word may come as two.
    """

    version: ClassVar[int] = 1

    def label(self, utterance: Utterance) -> str:
        return utterance.text or ""

    def misled(self, label: str, clean_prediction: str, prediction: str, aim: Aim) -> bool:
        return self._added(label, clean_prediction, prediction) > 0

    def measures(self, label: str, clean_prediction: str, prediction: str) -> Record:
        added = self._added(label, clean_prediction, prediction)
        return {
            "clean_hallucinated": float(self._added(label, clean_prediction, clean_prediction) > 0),
            "hallucinated": float(added > 0),
            "added_words": added,
            "cut_off": float(isinstance(prediction, CutOff)),
        }

    def _added(self, label: str, clean_prediction: str, prediction: str) -> int:
        has_speech = bool(reference_text(label, self.language))
        usual = inserted_words(label, clean_prediction, self.language) if has_speech else 0
        return max(0, inserted_words(label, prediction, self.language) - usual)
