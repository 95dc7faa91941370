"""The task `csi_ne`: closed-set identification by a classifier, with no enrollment."""

from asr_sr_bench.tasks.description import TaskDescription
from asr_sr_bench.tasks.speaker import RIGHT_SPEAKER, SpeakerTask


class TrainedSpeakersTask(SpeakerTask):
    """The scores are the logits of the model's own classifier."""

    declared = TaskDescription(
        "csi_ne", "Naming the speaker among those that the model was trained on.", (RIGHT_SPEAKER,), RIGHT_SPEAKER
    )
    tests_trained_speakers = True
