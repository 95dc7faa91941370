"""Speech recognisers as LightningModules."""

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.lightning_modules.training import Losses, Recipe, TrainingModule
from asr_sr_bench.metrics.records import Ratio
from asr_sr_bench.metrics.text import word_errors
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.pipeline.scenario import Examples
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim, Goal
from asr_sr_bench.tasks.transcription import TranscriptionTask

FINE_TUNING = Recipe(learning_rate=1e-5, noise=0.0)


class RecogniserModule(TrainingModule):
    """Any `Recogniser`, tested on the task `asr`. One that has a `loss` can be fine-tuned, on whole utterances."""

    def __init__(self, model: Recogniser, language: str = ENGLISH, recipe: Recipe = FINE_TUNING) -> None:
        super().__init__(model, (), recipe)
        self.task = TranscriptionTask(model, language=language)
        self.clean_words, self.hard_words = Ratio("kept", "words"), Ratio("kept", "words")

    def task_for(self, system: System) -> TranscriptionTask:
        return self.task

    def forward(self, audio: Batch) -> list[str]:
        """Transcripts, through any installed defenses."""
        return self.task.model.decode(self.system(audio))

    def configure_model(self) -> None:
        if self.trainer.state.fn == "fit":
            self.task.model.freeze_fixed_parts()

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.model.eval()  # dropout and masking draw from global streams, so no resumed run could repeat them

    def _written(self, examples: Examples) -> dict[str, str]:
        return {u.id: self.task.model.as_written(self.task.label(u)) for u in examples.utterances}

    def _goal(self, examples: Examples) -> Goal:
        return self.task.goal(examples.utterances, examples.audio, list(self._written(examples).values()), Aim())

    def _losses(self, examples: Examples, audio: Batch) -> Losses:
        mixed, texts = self._mixed(self._goal(examples), audio), self._written(examples)

        def losses() -> dict[str, Tensor]:
            clips = mixed.chunks(self.system.rows_per_pass(mixed))
            each = torch.cat([self.task.model.loss(self.system(own), [texts[n] for n in own.ids]) for own in clips])
            return {"loss": each.nan_to_num(torch.nan, posinf=0.0).mean()}  # infinite where a text outruns its frames

        return losses

    def validation_step(self, examples: Examples, batch_idx: int) -> None:
        """By free decoding, of clean audio and of audio that is attacked or else augmented."""
        audio, attack = self._to_validate(examples), self.examiner or self.adversary
        hard = [attack(self._goal(examples), audio)] if attack else self._copies(audio)
        clean = self._words_kept(examples, audio)
        self.clean_words.update(clean)
        self.hard_words.update(self._words_kept(examples, hard[0]) if hard else clean)

    def _words_kept(self, examples: Examples, audio: Batch) -> list[dict[str, int]]:
        """For each utterance, its words less its errors but at least 0, and its words."""
        heard, counts = evaluation.judge(self.system, self.task, audio, self.scenario), []
        for utterance in examples.utterances:
            found = heard[utterance.id]
            text = found[0].answer if isinstance(found, list) else ""
            errors, words = word_errors(self.task.label(utterance), text, self.task.language)
            counts.append({"kept": max(words - errors, 0), "words": words})
        return counts

    def on_validation_epoch_end(self) -> None:
        """`validation/score` chooses the weights: 1 less the mean of the two capped WERs."""
        clean, hard = self.clean_words.compute(), self.hard_words.compute()
        curves = {"clean_accuracy": clean, "adversarial_accuracy": hard, "score": (clean + hard) / 2}
        self.log_dict({f"validation/{name}": value for name, value in curves.items()}, sync_dist=True)
        self.clean_words.reset()
        self.hard_words.reset()
