"""The task `osi`: open-set identification."""

from asr_sr_bench.measures import FAR, FRR, HTER, IER
from asr_sr_bench.tasks.description import TaskDescription
from asr_sr_bench.tasks.speaker import SpeakerTask


class OpenSetTask(SpeakerTask):
    """The nearest template wins, if its score exceeds the threshold."""

    declared = TaskDescription(
        "osi",
        "Naming an enrolled speaker and rejecting everyone else, at a fixed threshold. FAR counts the imposters who "
        "are accepted, FRR the enrolled speakers who are rejected, and IER those taken for another. HTER is half "
        "their sum; lower is better.",
        shown=(FAR, FRR, IER),
        ranks_by=HTER,
    )
    enrolls = rejects = True
