"""Self-checks: signs that a cell overstates robustness, or that its numbers mean less than they seem to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from asr_sr_bench.results.store import Record
from asr_sr_bench.results.summary import CellResult

GAP = 0.05
"""The share of the utterances that a sign must concern before it is flagged."""
LAST_STEPS = 0.8
RUINED = 0.2


@dataclass(frozen=True)
class Flag:
    meaning: str
    remedy: str


FLAGS = {
    "adaptive_weaker": Flag(
        "Audio made without knowing the defense did better than the adaptive attack, so its gradient misleads.",
        "Go by the worst case. Run attacks=[auto], or try another surrogate or more eot_draws.",
    ),
    "black_box_stronger": Flag(
        "An attack without gradients did better than those with them, so the gradient is masked.",
        "Go by the worst case. Declare a BPDA gradient for the defense, or write a smoother one.",
    ),
    "dead_gradients": Flag(
        "The gradient was zero or not finite for utterances that survived, so they were hardly attacked.",
        "Declare gradient = Gradient.IDENTITY on a defense that rounds or detaches; use loss=log_odds.",
    ),
    "still_rising": Flag(
        "Successes were still coming in during the last fifth of the steps, so the attack had not converged.",
        "Raise steps, or run attacks=[auto].",
    ),
    "undeclared_random": Flag(
        "The system gave two outputs for one input, yet nothing in it is declared random. It got no EOT and one draw.",
        "Set randomized = True on the defense and draw from the batch's streams.",
    ),
    "unbounded_failed": Flag(
        "An attack with no limit on its distortion failed. No system is that robust, so the search gave up.",
        "Give it more steps, rounds or kappa, and check the defense's gradient.",
    ),
    "lost_in_rounding": Flag(
        "Some attacks succeeded in floating point but not once stored in 16 bits.",
        "Raise kappa, or leave the attack's quantize on.",
    ),
    "ruins_clean_accuracy": Flag(
        "The defense costs over 20 points of clean accuracy, so much of its effect is damage rather than robustness.",
        "Weaken it, or train with it (train.py defenses= or augment=).",
    ),
    "incomplete": Flag(
        "Some utterances have an error or no result yet, and the rates leave them out.",
        "Read the error column of utterances.csv, then run the same command again.",
    ),
}


def find_flags(results: Sequence[CellResult]) -> list[list[str]]:
    """The names of each cell's flags. Two of them compare a cell with others of the same grid."""
    found = [{name for name, check in _OWN_CHECKS.items() if result.judged and check(result)} for result in results]
    for place, result in enumerate(results):
        if result.row["errors"] or len(result.records) < len(result.cell.items):
            found[place].add("incomplete")
    for group in _groups(results, lambda r: (*_system(r), r.cell.label("attack"))):
        by_mode = {results[place].cell.mode: place for place in group}
        adaptive, plain = by_mode.get("adaptive"), by_mode.get("non_adaptive")
        if adaptive is not None and plain is not None and _beats(results[plain], results[adaptive]):
            found[adaptive].add("adaptive_weaker")
    for group in _groups(results, lambda r: (*_system(r), r.cell.traits.get("budget"))):
        direct = [p for p in group if results[p].cell.traits.get("direct") and results[p].cell.traits.get("budget")]
        white = [place for place in direct if results[place].cell.traits["access"] == "gradients"]
        if any(all(_beats(results[black], results[p]) for p in white) for black in direct if black not in white):
            for place in white:
                found[place].add("black_box_stronger")
    return [[name for name in FLAGS if name in names] for names in found]


def _system(result: CellResult) -> tuple[str, ...]:
    return result.cell.label("model"), result.cell.task, result.cell.label("defense")


def _groups(results: Sequence[CellResult], key: Callable[[CellResult], object]) -> Iterable[list[int]]:
    groups = defaultdict(list)
    for place, result in enumerate(results):
        groups[key(result)].append(place)
    return groups.values()


def _notable(values: Sequence[float]) -> bool:
    """Whether they add up to over `GAP` of the utterances, and to more than one."""
    return sum(values) > max(1.0, GAP * len(values)) + 1e-9


def _beats(first: CellResult, second: CellResult) -> bool:
    success = {record["id"]: record["success"] for record in second.judged}
    return _notable([record["success"] - success[record["id"]] for record in first.judged if record["id"] in success])


def _broken_by(result: CellResult, *steps: str) -> bool:
    return _notable([record.get("broken_by") in steps for record in result.judged])


def _still_rising(result: CellResult) -> bool:
    def late(record: Record) -> bool:
        # With no first success among the gradient steps, only the very last step can have brought it.
        return record["success"] > 0.5 and (record["first_success"] is None or record["first_success"] >= LAST_STEPS)

    traits = result.cell.traits
    watched = traits.get("direct") and traits.get("watched") and result.row["success_rate"] < 1
    return bool(watched) and _notable([late(record) for record in result.judged])


def _ruins_clean_accuracy(result: CellResult) -> bool:
    losses = [r["bare_correct"] - r["clean_correct"] for r in result.judged if r.get("bare_correct") is not None]
    return bool(losses) and fmean(losses) > RUINED + 1e-9


_OWN_CHECKS: dict[str, Callable[[CellResult], bool]] = {
    # These steps of a suite run only after all its adaptive gradient steps have failed.
    "adaptive_weaker": lambda result: _broken_by(result, "transfer_fgsm", "transfer_long"),
    "black_box_stronger": lambda result: _broken_by(result, "black_box"),
    "dead_gradients": lambda result: any(
        r["success"] < 1 and (r.get("dead_gradients") or 0) >= 0.5 for r in result.judged
    ),
    "still_rising": _still_rising,
    "undeclared_random": lambda result: any(record.get("undeclared_random") for record in result.judged),
    "unbounded_failed": lambda result: bool(
        result.cell.traits.get("direct")
        and result.cell.traits.get("unbounded")
        and _notable([1 - record["success"] for record in result.judged])
    ),
    "lost_in_rounding": lambda result: _notable([record.get("lost_in_rounding") or 0 for record in result.judged]),
    "ruins_clean_accuracy": _ruins_clean_accuracy,
}
