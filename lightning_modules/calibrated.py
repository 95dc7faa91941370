"""A model whose task has a threshold that clean development audio sets."""

from collections.abc import Sequence

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Task

_BATCH = 16


class CalibratedModule(SystemModule):
    """Calibrates the task once for each system, since a defense moves the scores.

    Example:
        trainer.test(CalibratedModule(SpoofTask.of(detector), bona_fide_utterances_that_are_not_tested), data)
    """

    def __init__(
        self, task: Task, development: Sequence[Utterance], defenses: Sequence[Defense] = (), seed: int = 0
    ) -> None:
        super().__init__(task.model, defenses, task)
        self.development, self._seed = development, seed
        self._calibrated: dict[object, Task] = {}

    def task_for(self, system: System) -> Task:
        task = super().task_for(system)
        if not task.clips_to_calibrate:
            return task
        if system.added not in self._calibrated:
            rows = []
            with system.judging(self.device):
                for batch in by_length(self.development, _BATCH):
                    audio = load_batch(batch).to(self.device).reseeded(self._seed, "calibration")
                    rows += system.unarmed.ask(audio, Batch.rows)
            self._calibrated[system.added] = task.calibrated(Batch.of(rows))
        return self._calibrated[system.added]
