"""The built-in tasks, by name."""

from asr_sr_bench.detectors.base import DetectorModel
from asr_sr_bench.models.base import Model, SpeakerModel
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.closed_set import ClosedSetTask
from asr_sr_bench.tasks.hallucination import HallucinationTask
from asr_sr_bench.tasks.open_set import OpenSetTask
from asr_sr_bench.tasks.spoof import SpoofTask
from asr_sr_bench.tasks.trained_speakers import TrainedSpeakersTask
from asr_sr_bench.tasks.transcription import TranscriptionTask
from asr_sr_bench.tasks.trials import SpoofedTrialsTask, TrialsTask
from asr_sr_bench.tasks.verification import VerificationTask

_TYPES = (
    TrainedSpeakersTask,
    ClosedSetTask,
    VerificationTask,
    TrialsTask,
    OpenSetTask,
    SpoofTask,
    TranscriptionTask,
    HallucinationTask,
)
TASK_TYPES: dict[str, type[Task]] = {task.declared.name: task for task in _TYPES}
TASKS = {name: task.declared for name, task in TASK_TYPES.items()}
_DECLARED = (*TASKS.values(), SpoofedTrialsTask.declared)
BUILT_IN_MEASURES = tuple(dict.fromkeys(measure for task in _DECLARED for measure in task.estimated))


def default_task(model: Model) -> type[Task]:
    """The task of a model when none is asked for."""
    if isinstance(model, DetectorModel):
        return SpoofTask
    if not isinstance(model, SpeakerModel):
        return TranscriptionTask
    return ClosedSetTask if model.needs_enrollment or TrainedSpeakersTask.unfit(model) else TrainedSpeakersTask
