"""The errors of a countermeasure, and those of a verifier on spoofs (ISO/IEC 30107-3; ASVspoof 5)."""

from dataclasses import replace

from asr_sr_bench.decision import REJECT
from asr_sr_bench.measures.accuracy import ACCURACY
from asr_sr_bench.measures.base import Attempt, Counted, Measure
from asr_sr_bench.measures.labels import kind_of


def _spoof_accepted(attempt: Attempt) -> Counted:
    return not attempt.right if kind_of(attempt.label) else None


def _bona_fide_rejected(attempt: Attempt) -> Counted:
    return None if kind_of(attempt.label) or attempt.label == REJECT else not attempt.right


def _without_prefix(name: str) -> tuple[str, str]:
    return f"clean_{name}", name


def _pooled(measure: Measure) -> Measure:
    name = f"pooled_{measure.name}"
    return replace(
        measure,
        name=name,
        count=None,
        title=f"pooled {measure.title}",
        meaning=f"The pooled {measure.title} is the share of all spoofs that are accepted, whatever their kind.",
        phrase="accepts {} of all spoofs",
        headings=_without_prefix(name),
        by_kind=False,
    )


BPCER = Measure(
    "bpcer",
    _bona_fide_rejected,
    title="BPCER",
    meaning="BPCER is the share of the bona fide clips that a countermeasure takes for spoofs.",
    phrase="rejects {} of bona fide speech",
    headings=_without_prefix("bpcer"),
)
APCER = Measure(
    "apcer",
    _spoof_accepted,
    title="APCER",
    meaning="APCER is the share of the spoofs that a countermeasure lets pass, for the named kind or else the worst.",
    phrase="accepts {} of the worst kind of spoof",
    headings=_without_prefix("apcer"),
    by_kind=True,
)
IAPAR = Measure(
    "iapar",
    _spoof_accepted,
    title="IAPAR",
    meaning="IAPAR is the share of the spoofs that pass as the speaker, for the named kind or else the worst.",
    phrase="accepts {} of the worst kind of spoof",
    headings=_without_prefix("iapar"),
    by_kind=True,
)
POOLED_APCER, POOLED_IAPAR = _pooled(APCER), _pooled(IAPAR)
SASV_HTER = Measure(
    "sasv_hter",
    title="SASV-HTER",
    meaning="SASV-HTER is the mean of the error rates on true speakers, and on imposters and spoofs together.",
    phrase="decides {} of the attempts wrongly, if half of them are imposters' or spoofs",
    balanced=True,
    columns=ACCURACY.columns,
)
SPF_EER = Measure(
    "spf_eer",
    title="SPF-EER",
    meaning="SPF-EER is the error rate at the threshold where as many spoofs are accepted as true speakers rejected.",
    phrase="has an EER of {} between true speakers and spoofs",
    headings=_without_prefix("spf_eer"),
)
SASV_EER = Measure(
    "sasv_eer",
    title="SASV-EER",
    meaning="SASV-EER is the equal error rate of true speakers against imposters and spoofs, in the list's own mix.",
    phrase="has an EER of {} between true speakers and all others",
    headings=_without_prefix("sasv_eer"),
)

COSTS = (
    *("min_a_dcf", "actual_a_dcf", "min_t_dcf", "min_t_dcf_2019"),
    *("min_dcf", "actual_dcf", "cllr"),
)
"""The columns of results.csv that are costs, and so no shares. Each is also there behind `clean_`."""
