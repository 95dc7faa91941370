"""The task `csi_e`: closed-set identification among enrolled speakers."""

from asr_sr_bench.tasks.description import TaskDescription
from asr_sr_bench.tasks.speaker import RIGHT_SPEAKER, SpeakerTask


class ClosedSetTask(SpeakerTask):
    """The nearest template wins, and nobody is rejected."""

    declared = TaskDescription("csi_e", "Naming the speaker among those who enrolled.", (RIGHT_SPEAKER,), RIGHT_SPEAKER)
    enrolls = True
