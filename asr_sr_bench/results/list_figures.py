"""From all the scores of a list to its figures, as the store keeps them.

Those of spoofing lie apart, under "spoofing", and those of each kind of spoof under "spoofs".
"""

from dataclasses import replace
from functools import partial

import numpy as np

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import Measure
from asr_sr_bench.measures.spoofing import APCER, BPCER, IAPAR, SASV_EER, SPF_EER
from asr_sr_bench.metrics.detection import Curve, detection_cost
from asr_sr_bench.metrics.records import mostly_errors
from asr_sr_bench.metrics.scored import IMPOSTERS, NON_TARGETS, SPOOFS, TARGETS, Scored, Sweep
from asr_sr_bench.metrics.spoofing import Costs, Rates, cost, nearest_point

PRIORS = {"min_dcf": 0.01, "min_dcf_05": 0.05}
LIST_COLUMNS = {
    "trials": "the trials that have a score",
    "list_errors": "the trials that have no score",
    "list_error": "why the first trial without a score has none",
    "scores": "the file of the list's scores",
    **dict.fromkeys(("list_far", "list_frr"), "the FAR and FRR of all judged trials, without an attack"),
    "min_dcf": "the minDCF at a target prior of 0.01, or for a countermeasure at ASVspoof 5's costs",
    "min_dcf_05": "the minDCF at a target prior of 0.05",
    "actual_dcf": "the detection cost at a verifier's threshold, or at a countermeasure's Bayes threshold",
    "cllr": "the cost of taking a countermeasure's scores for log-likelihood ratios",
    **dict.fromkeys(("min_a_dcf", "actual_a_dcf"), "the a-DCF at the best threshold, and at the system's own"),
    **dict.fromkeys(("min_t_dcf", "min_t_dcf_2019"), "the least t-DCF, in today's form and in that of 2019"),
    **dict.fromkeys(("t_dcf_frr", "t_dcf_far", "t_dcf_iapar"), "the verifier's error rates that the t-DCF assumes"),
    "eer_over_clips": "a countermeasure's EER when bona fide rows with one score count as one clip",
}
"""The meanings of the columns that a list adds to results.csv beside its measures."""


def verifier_figures(whole: Scored, judged: Scored, threshold: float, costs: Costs) -> Row:
    """The figures of a verifier's curve over the `whole` list, and of the `judged` trials at its threshold."""
    figures, whole, judged = _counts(whole), _with_scores(whole), _with_scores(judged)
    if mostly_errors(*figures.values()):
        return figures
    spoofing: Row = {}
    if whole.has(TARGETS, NON_TARGETS):
        figures |= whole.eer("eer", NON_TARGETS) | {"det": _det(whole, NON_TARGETS)}
        for name, prior in PRIORS.items():
            figures |= whole.least(name, partial(_detection_cost, prior=prior))
    wrong = (judged.scores > threshold) != judged.among(TARGETS)
    for name, own in (("list_far", NON_TARGETS), ("list_frr", TARGETS)):
        if judged.has(own):
            figures |= judged.rate(name, own, wrong)
    if judged.has(TARGETS, NON_TARGETS):
        figures["actual_dcf"] = float(detection_cost(figures["list_far"], figures["list_frr"], PRIORS["min_dcf"]))
    if not whole.has(TARGETS, SPOOFS):
        return figures
    spoofing |= _eer(whole, SPF_EER.name, SPOOFS) | _pooled(judged, IAPAR, wrong)
    if whole.has(NON_TARGETS):
        spoofing |= _nearest(whole, "eer", NON_TARGETS) | _eer(whole, SASV_EER.name, IMPOSTERS)
        spoofing |= whole.least("min_a_dcf", partial(cost, weights=costs.of_verifier))
    if judged.has(TARGETS, NON_TARGETS, SPOOFS):
        spoofing |= judged.weighed("actual_a_dcf", wrong, costs.of_verifier)
    return figures | {"spoofing": spoofing, "spoofs": _by_kind(whole, SPF_EER.name, judged, IAPAR, wrong)}


def countermeasure_figures(whole: Scored, judged: Scored, threshold: float, costs: Costs) -> Row:
    """The same for a countermeasure, whose targets are the bona fide clips."""
    figures, whole, judged = _counts(whole), _with_scores(whole), _with_scores(judged)
    if mostly_errors(*figures.values()) or not whole.has(TARGETS, SPOOFS):
        return figures
    bona_fide, weights = whole.among(TARGETS), costs.of_countermeasure
    wrong = (judged.scores > threshold) != judged.among(TARGETS)
    spoofing = _eer(whole, "eer", SPOOFS) | _pooled(judged, APCER, wrong)
    if judged.has(TARGETS):
        spoofing |= judged.rate(BPCER.name, TARGETS, wrong)
    spoofing |= whole.least("min_dcf", partial(cost, weights=weights))
    spoofing |= whole.weighed("actual_dcf", (whole.scores > costs.bayes_threshold) != bona_fide, weights)
    if np.isfinite(whole.scores).all():
        bits = np.logaddexp(0, np.where(bona_fide, -whole.scores, whole.scores)) / np.log(2)
        spoofing |= whole.weighed("cllr", bits, [(TARGETS, 0.5), (SPOOFS, 0.5)])
    spoofs = _by_kind(whole, "eer", judged, APCER, wrong)
    return figures | {"det": _det(whole, SPOOFS), "spoofing": spoofing, "spoofs": spoofs}


def tandem_figures(countermeasure: Scored, verifier: Rates, costs: Costs) -> Row:
    """The least t-DCF, in today's form and in that of 2019. Its interval holds the verifier's rates fixed."""
    clips = _with_scores(as_clips(countermeasure))
    floor, miss, spoof = costs.tandem_weights(verifier)
    if min(miss, spoof) <= 0:  # the verifier is useless, or lets no spoof in, so there is nothing to weigh
        return {}

    def tandem_cost(sweep: Sweep, floor: float) -> np.ndarray:
        return (floor + cost(sweep, [(TARGETS, miss), (SPOOFS, spoof)])) / (floor + min(miss, spoof))

    figures = clips.least("min_t_dcf", partial(tandem_cost, floor=floor))
    figures |= clips.least("min_t_dcf_2019", partial(tandem_cost, floor=0.0))
    return figures | {f"t_dcf_{name}": rate for name, rate in verifier._asdict().items()}


def as_clips(trials: Scored) -> Scored:
    """Trials as a countermeasure sees them: non-targets are bona fide speech too, and no claim matters."""
    classes = np.where(trials.among(NON_TARGETS), TARGETS.start, trials.classes)
    return replace(trials, classes=classes, claimed=trials.true)


def _counts(whole: Scored) -> Row:
    lacking = int(np.isnan(whole.scores).sum())
    return {"trials": len(whole) - lacking, "list_errors": lacking}


def _with_scores(trials: Scored) -> Scored:
    return trials.select(~np.isnan(trials.scores))


def _detection_cost(sweep: Sweep, prior: float) -> np.ndarray:
    return detection_cost(sweep.accepted(NON_TARGETS), sweep.missed, prior)


def _det(trials: Scored, others: slice) -> list[list[float]]:
    own = trials.select(trials.among(TARGETS) | trials.among(others))
    return Curve.of(own.scores, own.among(TARGETS)).det()


def _eer(trials: Scored, name: str, others: slice) -> Row:
    return trials.eer(name, others) | _nearest(trials, name, others)


def _nearest(trials: Scored, name: str, others: slice) -> Row:
    eer, _ = nearest_point(trials.scores[trials.among(TARGETS)], trials.scores[trials.among(others)])
    return {f"{name}_nearest": eer}


def _pooled(judged: Scored, measure: Measure, wrong: np.ndarray) -> Row:
    return judged.rate(f"pooled_{measure.name}", SPOOFS, wrong) if judged.has(SPOOFS) else {}


def _by_kind(whole: Scored, eer: str, judged: Scored, measure: Measure, wrong: np.ndarray) -> dict[str, Row]:
    """A kind's EER sets it against all the targets."""
    figures = {kind: _eer(whole, eer, own) for kind, own in whole.each_kind()}
    for kind, own in judged.each_kind():
        figures[kind] |= judged.rate(measure.name, own, wrong)
    return figures
