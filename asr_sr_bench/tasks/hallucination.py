"""The task `hallucination`: what a recogniser writes that nobody said."""

from typing import Any

from asr_sr_bench.common.records import Record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.measures import HALLUCINATION, Attempt
from asr_sr_bench.measures.hallucination import CUT_OFF, added_words
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.description import TaskDescription
from asr_sr_bench.tasks.transcription import TranscriptionTask


class HallucinationTask(TranscriptionTask):
    """An empty reference is valid, and then any word is invented."""

    declared = TaskDescription(
        "hallucination",
        "Writing nothing that was not said. The rate is the share of clips that gain a word: any word where there is "
        "no speech, and beside speech, an inserted word that the clean transcript lacks.",
        shown=(HALLUCINATION,),
        ranks_by=HALLUCINATION,
        further=(CUT_OFF,),
        ranked=False,
        transcribes=True,
    )
    needs_speech = False
    version = 2

    @classmethod
    def terms(cls, aim: Aim) -> dict[str, Any]:
        return {}

    def label(self, utterance: Utterance) -> str:
        return utterance.text or ""

    def misled(self, label: str, clean_prediction: str, prediction: str, aim: Aim) -> bool:
        return added_words(self.attempt(label, Decision(prediction), Decision(clean_prediction))) > 0

    def details(self, clean: Attempt, adversarial: Attempt) -> Record:
        return {"added_words": added_words(adversarial)}
