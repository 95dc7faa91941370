"""From a baseline's cells and a candidate's to the figures that a gate compares, each with its paired errors."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from asr_sr_bench.common.records import Record
from asr_sr_bench.data.labels import NONTARGET, TARGET
from asr_sr_bench.measures import CERTIFIED, EER, FAR, FRR, HTER, IER, SUCCESS, Measure, Side
from asr_sr_bench.measures.spoofing import BPCER, SASV_HTER, SPF_EER
from asr_sr_bench.metrics.detection import errors_at_eer
from asr_sr_bench.results.baseline import THRESHOLD, Baseline
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.checks import Figure
from asr_sr_bench.results.comparison import Pairs
from asr_sr_bench.results.grouping import attacked, exposed, on_corpus, targeted
from asr_sr_bench.results.pairing import CLAIMS, Answers, Clips, numbered, paired, risen
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.score_files import ScoreFile, unpacked
from asr_sr_bench.results.store import LISTS, Store
from asr_sr_bench.results.summary import CellResult

EXAMPLES = 5
LONGEST_TEXT = 160


def paired_figures(baseline: Baseline, run: Run, matches: Sequence[tuple[CellResult, CellResult]]) -> list[Figure]:
    """The figures of these (before, now) cells. One of clean audio comes once, though several cells repeat it."""
    clips, figures, done = Clips(), list[Figure](), set[Hashable]()
    lists = {now.cell.traits.heard_list for _, now in matches if _has_whole_list(now)}
    for before, now in matches:
        cell = now.cell
        _require_same_labels(baseline, before, now)
        for measure, side in _measures(now, has_clean_list=cell.traits.clean_list in lists):
            system = cell.label("model"), cell.task, cell.label("defense"), cell.params.get("seed")
            key = (system, measure, tuple(cell.items)) if side == "clean" else (cell.name, measure)
            if key not in done:
                done.add(key)
                figures += _of_records(measure, Answers(before, side), Answers(now, side), clips)
        if _has_whole_list(now) and (cell.label("model"), cell.traits.heard_list) not in done:
            done.add((cell.label("model"), cell.traits.heard_list))
            figures += _of_list(baseline, run, before, now, clips)
    return figures


def _require_same_labels(baseline: Baseline, before: CellResult, now: CellResult) -> None:
    earlier = before.judged_by_item
    for item, record in now.judged_by_item.items():
        if item in earlier and earlier[item].get("label") != record.get("label"):
            raise baseline.refusal(now.cell, f"it has another right answer for {record['id']}")


def _has_whole_list(result: CellResult) -> bool:
    return "scores" in result.row and "threshold" in result.row and not result.row["list_errors"]


def _measures(result: CellResult, has_clean_list: bool) -> Iterator[tuple[Measure, Side]]:
    """What is compared item by item. Of a trial list, that is only what the run's score files do not hold."""
    if not on_corpus(result) or (targeted(result) and attacked(result)):
        yield SUCCESS, "adversarial"
    if not on_corpus(result):
        return
    if "certified_accuracy" in result.row:
        yield CERTIFIED, "adversarial"
    for measure in _compared(result):
        if not (has_clean_list and _is_in_list(measure)):
            yield measure, "clean"
        in_list = _has_whole_list(result) and _is_in_list(measure)
        if (attacked(result) and not measure.of_genuine_audio) or (exposed(result) and not in_list):
            yield measure, "adversarial"


def _is_in_list(measure: Measure) -> bool:
    return bool(measure.kind) or measure in (HTER, SASV_HTER, FAR, FRR, BPCER)


def _compared(result: CellResult) -> list[Measure]:
    """A threshold that we set has luck of its own, which trades FAR for FRR. Only their mean is then the model's."""
    task = result.cell.declared
    is_given = (result.cell.traits.terms or {}).get(THRESHOLD) is not None
    measures = task.shown if task.ranks_by == HTER else task.all
    if task.ranks_by in (HTER, SASV_HTER) and not is_given:
        measures = task.ranks_by, *(measure for measure in task.shown if measure not in (FAR, FRR, IER))
    return result.each_kind(dict.fromkeys((*measures, *task.compared)))


def _of_records(measure: Measure, before: Answers, now: Answers, clips: Clips) -> Iterator[Figure]:
    if pairs := paired(measure, before, now, clips):
        old, new = before.result.by_item, now.result.by_item
        examples = [clip_line(new[item], now.side, old[item]) for item in risen(measure, before, now)[:EXAMPLES]]
        yield Figure(now.result.cell, now.side, measure, pairs, examples)


def clip_line(record: Record, side: Side, earlier: Record | None = None) -> str:
    """An item in one line: where its audio is, and the right answer, the earlier one and the present one."""

    def quoted(source: Record, column: str) -> str:
        return f"“{str(source.get(column))[:LONGEST_TEXT]}”"

    answer, path = "prediction", record.get("audio") or record.get("source")
    if side == "clean":
        answer, path = "clean_prediction", record.get("source")
    where = f" ({path})" if path else ""
    was = f", was {quoted(earlier, answer)}" if earlier else ""
    return f"{record['id']}{where}: should be {quoted(record, 'label')}{was}, is {quoted(record, answer)}"


def _of_list(baseline: Baseline, run: Run, before: CellResult, now: CellResult, clips: Clips) -> Iterator[Figure]:
    """The EER of the whole list, and the errors of all judged trials, each model at its own threshold."""
    if "scores" not in before.row or not (baseline.out / before.row["scores"]).exists():
        raise baseline.refusal(now.cell, "it has lost the scores of its trial list. Run its command again")
    old, new = ScoreFile.read(baseline.out / before.row["scores"]), ScoreFile.read(run.out / now.row["scores"])
    scored_before = set(old.names)
    both = np.array([name in scored_before for name in new.names])
    whole = before.row["trials"] + before.row["list_errors"]
    if whole != len(both) or not np.array_equal(old.labels, new.labels[both]):
        raise baseline.refusal(now.cell, f"its list of {whole} trials is not this run's, which has {len(both)}")
    targets, non_targets, scores = old.labels == TARGET, old.labels == NONTARGET, new.scores[both]
    tested, enrolled = numbered(new.tests[both], clips), numbered(new.enrollments[both], clips)
    spoofs = ~targets & ~non_targets
    side: Side = "adversarial" if exposed(now) else "clean"

    def pairs(earlier: np.ndarray, later: np.ndarray, own: np.ndarray) -> Pairs:
        return Pairs.of(earlier, later, np.ones(own.sum()), tested[own], targets[own], enrolled[own])

    for measure, others in ({EER: non_targets, SPF_EER: spoofs} if non_targets.any() else {EER: spoofs}).items():
        if others.any():
            own = targets | others
            at_eer = pairs(errors_at_eer(old.scores[own], targets[own]), errors_at_eer(scores[own], targets[own]), own)
            yield Figure(now.cell, side, measure, at_eer)

    was_wrong = (old.scores > before.row["threshold"]) != targets
    is_wrong = (scores > now.row["threshold"]) != targets
    judged = _judged(run, now.cell, len(both))[both]
    for measure in filter(_is_in_list, _compared(now)):
        own = judged & (old.of_kind(measure.kind) if measure.kind else True)
        own &= {FAR: non_targets, FRR: targets, BPCER: targets}.get(measure, True)
        if own.any():
            lost = np.flatnonzero(own & is_wrong & ~was_wrong)[:EXAMPLES]
            examples = [_trial_line(old, trial, scores[trial]) for trial in lost]
            yield Figure(now.cell, side, measure, pairs(was_wrong[own], is_wrong[own], own), examples)


def _judged(run: Run, cell: Cell, trials: int) -> np.ndarray:
    """Which trials did not set the threshold. Before store format 3 that was not stored, and all are taken."""
    bits = Store(run.out).known(LISTS)[str(cell.traits.heard_list)].get("judged")
    return np.ones(trials, dtype=bool) if bits is None else unpacked(bits, trials)


def _trial_line(old: ScoreFile, trial: int, score: float) -> str:
    right, wrong = ("accepted", "rejected") if old.labels[trial] == TARGET else ("rejected", "accepted")
    name = f"{old.tests[trial]}{CLAIMS}{old.enrollments[trial]}"
    return f"{name}: should be “{right}”, was “{right} at {old.scores[trial]:.3g}”, is “{wrong} at {score:.3g}”"
