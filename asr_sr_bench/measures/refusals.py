"""How often a detector in front of the model refuses a clip."""

from asr_sr_bench.measures.base import Measure

REFUSED = Measure(
    "refused",
    lambda attempt: attempt.decision.refused,
    meaning="Refused is the share of the clips that a detector turns away. On genuine audio these are false alarms.",
    phrase="refuses {} of the clips",
    of_genuine_audio=True,
)
"""Only cells that have a detector among their defenses have it."""
