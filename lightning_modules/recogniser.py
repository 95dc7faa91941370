"""Speech recognisers as LightningModules."""

from asr_sr_bench.batch import Batch
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.metrics.text import ENGLISH
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.system import System
from asr_sr_bench.tasks.transcription import TranscriptionTask


class RecogniserModule(SystemModule):
    """Any `Recogniser`, tested on the task `asr`."""

    def __init__(
        self, model: Recogniser, language: str = ENGLISH, task: type[TranscriptionTask] = TranscriptionTask
    ) -> None:
        super().__init__(model)
        self.task = task(model, language)

    def task_for(self, system: System) -> TranscriptionTask:
        return self.task

    def forward(self, audio: Batch) -> list[str]:
        """Transcripts, through any installed defenses."""
        return self.task.predict(self.system(audio))
