"""Self-checks: signs that a cell overstates robustness, or that its numbers mean less than they seem to."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from asr_sr_bench.common.records import LAST_STEPS, Record, Row
from asr_sr_bench.results import shortcuts
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, group, on_corpus, subject
from asr_sr_bench.results.rates import NEARLY_ALL, is_imposter
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import system_of

GAP = 0.05
"""The share of the utterances that a sign must concern before it is flagged."""
RUINED = 0.2
IMPLAUSIBLE_WER = 0.75

# Braces, terminal escapes and timestamps: around a long sentence they add too few words for its WER to tell.
_NOT_SPEECH = re.compile(r"[{}\x1b]|\\x1b|-->|\d:\d\d[:.,]\d|<\|")
_QUOTED = 200


@dataclass(frozen=True)
class Flag:
    """What a self-check means when it fires, and what to do about it."""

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
        "Raise steps, or run attacks=[auto]. After auto, run attacks=[apgd] with attack.apgd.steps=500.",
    ),
    "undeclared_random": Flag(
        "A part gave two outputs for one input without being declared random, so these results cannot be repeated.",
        "Set randomized = True on it and draw from the batch's streams.",
    ),
    "wrong_gradient": Flag(
        "A part's gradient disagrees with finite differences, so gradient attacks were misled.",
        "Mend its backward pass or declare a BPDA gradient, and run a score-based attack beside it.",
    ),
    "failed_to_adapt": Flag(
        "An attack that saw the detector still ended on audio that it refuses, so a subtler one may get past it.",
        "Do not trust this figure. Run attacks=[auto].",
    ),
    "detector_unseen": Flag(
        "A detector passes no gradient, and attacks that had only an estimate failed. A better one may get past it.",
        "Do not trust this figure. Write the detector in PyTorch, so that its gradient flows.",
    ),
    "beyond_window": Flag(
        "A detector ignores the end of long clips, so real speech in front would hide a spoof or an attack.",
        "Score every window of a clip and keep the lowest. For aasist, set window=whole.",
    ),
    "unbounded_failed": Flag(
        "An attack with no limit on its distortion failed on some clips. No system is that robust, so it gave up.",
        "Give it more steps, epochs, rounds or kappa, and check the defense's gradient.",
    ),
    "lost_in_rounding": Flag(
        "Some attacks succeeded in floating point but not once stored in 16 bits.",
        "Raise kappa, or leave the attack's quantize on.",
    ),
    "certificate_broken": Flag(
        "An attack changed a decision that was proved to hold. Chance allows that for about 2 clips in 1,000.",
        "If it is more, a stage that says that it contracts does not, or a part keeps state between draws.",
    ),
    "unprovable": Flag(
        "Some right decisions count as not certified only because the draws could not have proved their budget.",
        "Use shorter clips (cut_seconds) or a smaller budget, or raise certificate.draws if it is set.",
    ),
    "ruins_clean_accuracy": Flag(
        "The defense costs over 20 points on clean audio, so much of its effect is damage rather than robustness.",
        "Weaken it, or train with it (train.py defenses= or augment=).",
    ),
    "rejects_everyone": Flag(
        "On clean audio the system rejects nearly every enrolled speaker, so keeping imposters out means nothing.",
        "Weaken the defense, train with it, or lower the threshold.",
    ),
    "accepts_everyone": Flag(
        "On clean audio the system accepts nearly every imposter, so letting speakers in means nothing.",
        "Weaken the defense, train with it, or raise the threshold.",
    ),
    "reversed_score": Flag(
        "The EER is over 50%, which is worse than guessing, so the score may run the wrong way.",
        "A score must be higher for genuine speech. Negate yours, or for a file set spoofing.higher_is=spoof.",
    ),
    "shortcut": Flag(
        "The detector errs more when silence or loudness changes, so an attacker or another microphone can sway it.",
        "See the report's chapter on shortcuts. Train it on trimmed clips at many levels.",
    ),
    "telling_corpus": Flag(
        "One plain trait, such as silence or loudness, tells this corpus's spoofs apart, which flatters a detector.",
        "See the report's chapter on shortcuts. Trim, level, resample and encode both classes alike.",
    ),
    "implausible_wer": Flag(
        "The clean WER is over 75%, or the answers hold more than speech, such as JSON, colour codes or timestamps.",
        "Have the recogniser print the transcript alone, and check the language and the references.",
    ),
    "outdated": Flag(
        "An earlier release stored these results, and they are known to be wrong.",
        "Run the same command again.",
    ),
    "incomplete": Flag(
        "Some utterances or trials have an error or no result. Rates leave them out, and mostly errors give none.",
        "Read the error column of utterances.csv, or list_error in results.csv, then run the same command again.",
    ),
}


def find_flags(results: Sequence[CellResult]) -> list[list[str]]:
    """The names of each cell's flags. Three of them compare a cell with others of the same grid."""
    found = {result.cell: {*result.cell.traits.findings, *_own_flags(result)} for result in results}
    bare = {subject(r): r.row for r in results if r.cell.defense == UNDEFENDED and "clean_wer" in r.row}
    for result in results:
        if result.cell.defense != UNDEFENDED and _ruins_clean_wer(result.row, bare.get(subject(result))):
            found[result.cell].add("ruins_clean_accuracy")
    for cells in group(results, lambda r: (subject(r), r.cell.label("defense"), r.cell.label("attack"))).values():
        by_mode = {result.cell.mode: result for result in cells}
        adaptive, plain = by_mode.get("adaptive"), by_mode.get("non_adaptive")
        if adaptive and plain and _beats(plain, adaptive):
            found[adaptive.cell].add("adaptive_weaker")
    direct = [result for result in results if result.cell.traits.direct and result.cell.traits.budget]
    for cells in group(direct, lambda r: (subject(r), r.cell.label("defense"), r.cell.traits.budget)).values():
        white = [result for result in cells if result.cell.traits.access == "gradients"]
        black = [result for result in cells if result.cell.traits.access != "gradients"]
        if any(all(_beats(one, other) for other in white) for one in black):
            for result in white:
                found[result.cell].add("black_box_stronger")
    return [[name for name in FLAGS if name in found[result.cell]] for result in results]


def fired(results: Iterable[CellResult]) -> dict[str, Flag]:
    """The flags that any of these cells has, by name."""
    names = {name for result in results for name in result.row["flags"].split()}
    return {name: flag for name, flag in FLAGS.items() if name in names}


def evidence(results: Sequence[CellResult]) -> list[str]:
    """What stands behind two of the flags: an answer of each implausible recogniser, and why results are outdated."""
    lines = []
    implausible = [result for result in results if _implausible_wer(result)]
    for cells in group(implausible, lambda result: result.cell.label("model")).values():
        record = max(cells[0].judged, key=lambda r: (_not_speech(r), r["clean_word_errors"] / r["words"]))
        lines.append(
            f"The clean WER of {system_of(cells[0].cell)} is implausible. For {record['id']}, the reference is "
            f"{_quoted(record['label'])} and the answer was {_quoted(record['clean_prediction'])}."
        )
    reasons = dict.fromkeys(record["outdated"] for r in results for record in r.records if record.get("outdated"))
    return lines + [
        f"Some results are outdated: {reason.rstrip('.')}. Run the same command again." for reason in reasons
    ]


def _quoted(text: str) -> str:
    """With control characters spelled out, so that they neither vanish nor act on a terminal."""
    spelled = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text[:_QUOTED])
    return f"“{spelled}{'…' if len(text) > _QUOTED else ''}”"


def _notable(values: Sequence[float]) -> bool:
    """Whether they add up to over `GAP` of the utterances, and to more than one."""
    return sum(values) > max(1.0, GAP * len(values)) + 1e-9


def _beats(first: CellResult, second: CellResult) -> bool:
    success = {record["id"]: record["success"] for record in second.judged}
    return _notable([record["success"] - success[record["id"]] for record in first.judged if record["id"] in success])


def _gave_up(result: CellResult) -> bool:
    """One filter for many clips need not win on each, but has to on most of those that it was fitted on."""
    if "fitted_success" in result.row:
        return result.row["fitted_success"] < 0.5
    return _notable([1 - record["success"] for record in result.judged])


def _still_rising(result: CellResult) -> bool:
    def late(record: Record) -> bool:
        # With no first success among the gradient steps, only the very last step can have brought it.
        return record["success"] > 0.5 and (record["first_success"] is None or record["first_success"] >= LAST_STEPS)

    traits, judged = result.cell.traits, result.judged
    if not traits.direct or all(record["success"] == 1 for record in judged):
        return False
    if any("late_success" in record for record in judged):
        return _notable([record.get("late_success") or 0 for record in judged])
    return bool(traits.watched) and _notable([late(record) for record in judged])


def _ruins_clean_accuracy(result: CellResult) -> bool:
    """Imposters and enrolled speakers are looked at apart, or the many of one kind would hide the few of the other."""
    compared = [record for record in result.judged if record.get("bare_correct") is not None]
    kinds = group(compared, lambda record: is_imposter(result.cell.declared.ranks_by, record["label"]))
    return any(fmean(r["bare_correct"] - r["clean_correct"] for r in own) > RUINED + 1e-9 for own in kinds.values())


def _ruins_clean_wer(row: Row, bare: Row | None) -> bool:
    return bare is not None and row.get("clean_wer", 0) - bare["clean_wer"] > RUINED + 1e-9


def _nearly_always(result: CellResult, column: str) -> bool:
    """By the row, which has a trial list's figure over all its trials, and not over the few that have records."""
    rate = result.row.get(column)
    return rate is not None and rate >= NEARLY_ALL


def _not_speech(record: Record) -> bool:
    return bool(record["clean_word_errors"] and _NOT_SPEECH.search(record["clean_prediction"]))


def _implausible_wer(result: CellResult) -> bool:
    if not on_corpus(result) or "clean_wer" not in result.row:
        return False
    return result.row["clean_wer"] > IMPLAUSIBLE_WER or fmean(map(_not_speech, result.judged)) > 0.5


def _is_caught(record: Record) -> bool:
    """Whether the attack failed, and a detector refused its audio but not the clean audio."""
    return record["success"] < 0.5 and record.get("adversarial_refused", 0) > 0.5 > record.get("clean_refused", 0)


def _own_flags(result: CellResult) -> list[str]:
    """Those that the cell's own records raise."""
    traits, judged = result.cell.traits, result.judged
    survivors = [record for record in result.records if (record.get("success") or 0) < 1]
    wrong = [record for record in judged if record.get("certified") and not (record["correct"] or record["abstained"])]
    checks = {
        # These steps of a suite run only after all its adaptive gradient steps have failed.
        "adaptive_weaker": _notable([r.get("broken_by") in ("transfer_fgsm", "transfer_long") for r in judged]),
        "black_box_stronger": _notable([record.get("broken_by") == "black_box" for record in judged]),
        "dead_gradients": any((record.get("dead_gradients") or 0) >= 0.5 for record in survivors),
        "still_rising": _still_rising(result),
        "undeclared_random": any(record.get("undeclared_random") for record in judged),
        "failed_to_adapt": traits.direct and attacked(result) and _notable(list(map(_is_caught, judged))),
        "detector_unseen": any(record.get("guessed_gradient") for record in survivors),
        "unbounded_failed": traits.direct and traits.unbounded and _gave_up(result),
        "lost_in_rounding": _notable([record.get("lost_in_rounding") or 0 for record in judged]),
        "certificate_broken": traits.budget and wrong,
        "unprovable": any(record.get("unprovable") for record in judged),
        "ruins_clean_accuracy": _ruins_clean_accuracy(result),
        "rejects_everyone": _nearly_always(result, "clean_frr") or _nearly_always(result, "clean_bpcer"),
        "accepts_everyone": _nearly_always(result, "clean_far"),
        "reversed_score": result.row.get("clean_eer", 0) > 0.5,
        "shortcut": any(change.is_shortcut for change in shortcuts.changes(result)),
        "telling_corpus": any(trait.is_shortcut for trait in shortcuts.traits(result)),
        "implausible_wer": _implausible_wer(result),
        "outdated": any(record.get("outdated") for record in result.records),
        "incomplete": result.row["errors"] or result.not_run,
    }
    return [name for name, is_raised in checks.items() if is_raised]
