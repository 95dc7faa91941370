"""The task `asr`: the decision is a text, judged by its word errors."""

import inspect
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
from asr_sr_bench.measures.key_terms import FALSE_KEY_TERMS, FALSE_NUMBERS, KEY_TERMS, NUMBERS
from asr_sr_bench.measures.word_errors import CAPPED_WER, CER, KINDS_OF_ERROR, LEADERBOARD_WER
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
        further=(CER, CAPPED_WER, LEADERBOARD_WER, *KINDS_OF_ERROR),
        compared=(KEY_TERMS, FALSE_KEY_TERMS, NUMBERS, FALSE_NUMBERS),
        transcribes=True,
    )
    model_type = Recogniser
    version = 2

    @classmethod
    def unfit(cls, model: Model) -> str | None:
        return None if isinstance(model, Recogniser) else "it is no speech recogniser"

    @classmethod
    def goal_reads_output(cls) -> bool:
        return cls.goal is not TranscriptionTask.goal

    @classmethod
    def check_aim(cls, model: Recogniser, aim: Aim) -> None:
        super().check_aim(model, aim)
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
        if aim.targeted and not aim.silence:
            require(
                aim.target not in WAYS_TO_CHOOSE and not says(aim.target, "", self.language),
                f'a targeted attack on a recogniser needs the words to be heard, not "{aim.target}". Give target=TEXT.',
            )
        require(aim.wer_threshold >= 0, f"wer_threshold must be 0 or more, got {aim.wer_threshold}")
        references = {utterance.id: self.label(utterance) for utterance in utterances}
        return _TextGoal(self, aim, references, dict(zip(clean.ids, predictions, strict=True)))

    def misled(self, label: str, clean_prediction: str, prediction: str, aim: Aim) -> bool:
        """Whether no word is written, or else errors are added to the clean ones, up to `aim.wer_threshold`."""
        if aim.silence:
            return not transcript_text(prediction, self.language)
        errors, words = word_errors(label, prediction, self.language)
        clean_errors, _ = word_errors(label, clean_prediction, self.language)
        return errors > clean_errors and errors / max(words, 1) >= aim.wer_threshold

    def details(self, clean: Attempt, adversarial: Attempt) -> Record:
        """The utterance's own WER."""
        before, words = word_errors(clean.label, clean.decision.answer, self.language)
        after, _ = word_errors(clean.label, adversarial.decision.answer, self.language)
        return {"clean_wer": before / words, "adversarial_wer": after / words}


@dataclass(frozen=True)
class _TextGoal(Goal):
    """Have no word written, be heard as the aim's target, or else be misheard.

    Attributes:
        references, clean: by utterance, what a person wrote, and what the attacked system heard in the clean audio.
    """

    task: TranscriptionTask
    aim: Aim
    references: Mapping[str, str]
    clean: Mapping[str, str]

    cheap: ClassVar[bool] = False
    has_margin: ClassVar[bool] = False

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        model = self.task.model
        if self.aim.silence:
            return model.silence_loss(output)
        require(loss.kind != "margin", "a recogniser has no margin loss. Use loss=default.")
        # A user's own loss need not weigh the first token.
        weight = [loss.first_token_weight] if len(inspect.signature(model.loss).parameters) > 2 else []
        if self.aim.targeted:
            return model.loss(output, [model.as_written(self.aim.target)] * len(output), *weight)
        return -model.loss(output, [self._to_leave(name) for name in output.ids], *weight)

    def _to_leave(self, utterance: str) -> str:
        """The clean transcript or, if that has no words, the reference."""
        if transcript_text(self.clean[utterance]):
            return self.clean[utterance]
        try:
            return self.task.model.as_written(reference_text(self.references[utterance], self.task.language))
        except UserError as error:  # which costs this utterance alone
            raise NoAnswer(str(error)) from error

    def met(self, output: Batch) -> Tensor:
        verdicts = [self.succeeded(*row) for row in zip(output.ids, self.task.model.decode(output), strict=True)]
        return torch.tensor(verdicts, device=output.values.device)

    def succeeded(self, utterance: str, prediction: str) -> bool:
        """`met`, for one transcript."""
        if target := self.target(utterance):
            return says(target, prediction, self.task.language)
        return self.task.misled(self.references[utterance], self.clean[utterance], prediction, self.aim)

    def target(self, utterance: str) -> str | None:
        return self.aim.target if self.aim.targeted and not self.aim.silence else None
