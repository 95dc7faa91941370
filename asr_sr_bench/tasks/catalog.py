"""The built-in tasks, by name."""

from dataclasses import replace

from asr_sr_bench.measures import ACCURACY, EER, FAR, FRR, HALLUCINATION, HTER, IER, WER
from asr_sr_bench.measures.hallucination import CUT_OFF
from asr_sr_bench.measures.word_errors import CAPPED_WER, CER, LEADERBOARD_WER
from asr_sr_bench.tasks.description import TaskDescription

_NAMED = replace(ACCURACY, phrase="names the right speaker for {} of the clips")
_ALL = (
    TaskDescription("csi_ne", "Naming the speaker among those that the model was trained on.", (_NAMED,), _NAMED),
    TaskDescription("csi_e", "Naming the speaker among those who enrolled.", (_NAMED,), _NAMED),
    TaskDescription(
        "sv",
        "Accepting the claimed speaker and rejecting everyone else, at a fixed threshold. FAR counts the imposters "
        "who are accepted, and FRR the speaker's own attempts that are rejected. HTER is their mean; lower is better.",
        (FAR, FRR),
        HTER,
        (IER,),
        item="trial",
    ),
    TaskDescription(
        "trials",
        "Deciding, at a fixed threshold, whether two recordings are one speaker's. FAR counts the non-target trials "
        "that are accepted (impersonation), and FRR the targets that are rejected (evasion). HTER, their mean, only "
        "orders the systems.",
        (FAR, FRR),
        HTER,
        (IER, EER),
        item="trial",
    ),
    TaskDescription(
        "osi",
        "Naming an enrolled speaker and rejecting everyone else, at a fixed threshold. FAR counts the imposters who "
        "are accepted, FRR the enrolled speakers who are rejected, and IER those taken for another. HTER is half "
        "their sum; lower is better.",
        (FAR, FRR, IER),
        HTER,
    ),
    TaskDescription(
        "asr",
        "Transcribing speech. WER is the word errors for each word spoken; lower is better, and it can exceed 100%.",
        (WER,),
        WER,
        (CER, CAPPED_WER, LEADERBOARD_WER),
        transcribes=True,
    ),
    TaskDescription(
        "hallucination",
        "Writing nothing that was not said. The rate is the share of clips that gain a word: any word where there is "
        "no speech, and beside speech, an inserted word that the clean transcript lacks.",
        (HALLUCINATION,),
        HALLUCINATION,
        (CUT_OFF,),
        ranked=False,
        transcribes=True,
    ),
)
TASKS = {task.name: task for task in _ALL}
