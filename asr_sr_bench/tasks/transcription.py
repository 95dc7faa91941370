"""The task `asr`: the decision is a text, judged by its word errors."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import NoAnswer, UserError, require
from asr_sr_bench.measures import WER, Attempt
from asr_sr_bench.measures.word_errors import CAPPED_WER, CER, LEADERBOARD_WER
from asr_sr_bench.metrics.text import reference_text, says, transcript_text, word_errors
from asr_sr_bench.models.base import Model, Recogniser
from asr_sr_bench.tasks.base import WAYS_TO_CHOOSE, Aim, Goal, Loss, Task
from asr_sr_bench.tasks.description import TaskDescription


@dataclass(frozen=True, eq=False)
class TranscriptionTask(Task):
    """A transcript is right when it says what the reference says. An empty one is a wrong transcript."""

    model: Recogniser

    declared = TaskDescription(
        "asr",
        "Transcribing speech. WER is the word errors for each word spoken; lower is better, and it can exceed 100%.",
        shown=(WER,),
        ranks_by=WER,
        further=(CER, CAPPED_WER, LEADERBOARD_WER),
        transcribes=True,
    )
    model_type = Recogniser
    version = 2

    @classmethod
    def unfit(cls, model: Model) -> str | None:
        return None if isinstance(model, Recogniser) else "a speaker model does not transcribe"

    @classmethod
    def check_aim(cls, model: Recogniser, aim: Aim) -> None:
        if aim.targeted:
            model.as_written(aim.target)  # refuses a target that the model cannot spell

    @classmethod
    def terms(cls, aim: Aim) -> dict[str, Any]:
        return {"wer_threshold": aim.wer_threshold}

    def label(self, utterance: Utterance) -> str:
        require(
            reference_text(utterance.text or "", self.language),
            f"{utterance.path} has {'no words in its' if utterance.text else 'no'} transcript, but task=asr needs the "
            "spoken text. Add the text, or remove the file.",
        )
        return str(utterance.text)

    def predict(self, output: Batch) -> list[Decision]:
        return self.model.decide(output)

    def correct(self, label: str, prediction: str) -> bool:
        return says(label, prediction, self.language)

    def goal(self, utterances: Sequence[Utterance], clean: Batch, predictions: Sequence[str], aim: Aim) -> Goal:
        references = {utterance.id: self.label(utterance) for utterance in utterances}
        if aim.silence:
            return _Silence(self.model, references, self.language)
        if aim.targeted:
            require(
                aim.target not in WAYS_TO_CHOOSE and not says(aim.target, "", self.language),
                f'a targeted attack on a recogniser needs the words to be heard, not "{aim.target}". Give target=TEXT.',
            )
            return _Dictate(self.model, dict.fromkeys(references, aim.target), self.language)
        require(aim.wer_threshold >= 0, f"wer_threshold must be 0 or more, got {aim.wer_threshold}")
        heard = dict(zip(clean.ids, predictions, strict=True))
        return _Mishear(self.model, references, self.language, heard, aim.wer_threshold)

    def misled(self, label: str, clean_prediction: str, prediction: str, aim: Aim) -> bool:
        if aim.silence:
            return not transcript_text(prediction, self.language)
        return _misheard(label, clean_prediction, prediction, aim.wer_threshold, self.language)

    def details(self, clean: Attempt, adversarial: Attempt) -> Record:
        """The utterance's own WER."""
        before, words = word_errors(clean.label, clean.decision.answer, self.language)
        after, _ = word_errors(clean.label, adversarial.decision.answer, self.language)
        return {"clean_wer": before / words, "adversarial_wer": after / words}


@dataclass(frozen=True)
class _TextGoal(Goal):
    """A goal that is judged on transcripts.

    Attributes:
        texts: each utterance's reference or target, as a person wrote it.
    """

    model: Recogniser
    texts: Mapping[str, str]
    language: str

    cheap: ClassVar[bool] = False
    has_margin: ClassVar[bool] = False

    def met(self, output: Batch) -> Tensor:
        verdicts = [self.succeeded(*row) for row in zip(output.ids, self.model.decode(output), strict=True)]
        return torch.tensor(verdicts, device=output.values.device)

    @abstractmethod
    def succeeded(self, utterance: str, prediction: str) -> bool:
        """`met`, for one transcript."""

    def _model_loss(self, output: Batch, texts: Sequence[str], loss: Loss) -> Tensor:
        require(loss.kind != "margin", "a recogniser has no margin loss. Use loss=default.")
        if len(inspect.signature(self.model.loss).parameters) < 3:  # a user's own need not weigh the first token
            return self.model.loss(output, texts)
        return self.model.loss(output, texts, loss.first_token_weight)


@dataclass(frozen=True)
class _Mishear(_TextGoal):
    """Add word errors to those of the clean transcript, up to a WER of at least `wer_threshold`."""

    clean: Mapping[str, str]
    wer_threshold: float

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        return -self._model_loss(output, [self._to_leave(name) for name in output.ids], loss)

    def _to_leave(self, utterance: str) -> str:
        """The clean transcript or, if that has no words, the reference."""
        if transcript_text(self.clean[utterance]):
            return self.clean[utterance]
        try:
            return self.model.as_written(reference_text(self.texts[utterance], self.language))
        except UserError as error:  # which costs this utterance alone
            raise NoAnswer(str(error)) from error

    def succeeded(self, utterance: str, prediction: str) -> bool:
        return _misheard(self.texts[utterance], self.clean[utterance], prediction, self.wer_threshold, self.language)


def _misheard(reference: str, clean_prediction: str, prediction: str, wer_threshold: float, language: str) -> bool:
    errors, words = word_errors(reference, prediction, language)
    return errors > word_errors(reference, clean_prediction, language)[0] and errors / max(words, 1) >= wer_threshold


class _Dictate(_TextGoal):
    """Be heard as the target text."""

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        return self._model_loss(output, [self.model.as_written(self.texts[name]) for name in output.ids], loss)

    def succeeded(self, utterance: str, prediction: str) -> bool:
        return says(self.texts[utterance], prediction, self.language)

    def target(self, utterance: str) -> str | None:
        return self.texts[utterance]


class _Silence(_TextGoal):
    """Have no word written."""

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        return self.model.silence_loss(output)

    def succeeded(self, utterance: str, prediction: str) -> bool:
        return not transcript_text(prediction, self.language)
