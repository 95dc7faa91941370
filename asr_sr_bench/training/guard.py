"""The guard, which hands over a trained model only if it is better than its original and no worse on clean audio.

Where it is worse, its weights slide back towards the original's (WiSE-FT; Wortsman et al., 2022, arXiv:2109.01903).
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from asr_sr_bench.errors import NoAnswer, UserError
from asr_sr_bench.results.before_after import Change, changes_of
from asr_sr_bench.results.comparison import compare
from asr_sr_bench.training.examiners import Errors, Examiner
from asr_sr_bench.training.guard_report import GuardReport

_SHARES = (1.0, 0.9, 0.75, 0.5, 0.25, 0.1)
"""Of the way from the original weights to the trained ones, in the order in which they are tried."""


class Guard:
    """Examines a model before its training and after it, on clips that the training never hears.

    Example:
        guard.examine_original(device); trainer.fit(...); report = guard.settle(device)

    Attributes:
        subject: what the clips are, as in "6 speakers who were set aside".
        seconds: that the original's examination took.
    """

    def __init__(self, examiner: Examiner, tolerance: float | None, subject: str) -> None:
        self.examiner, self.subject, self.seconds = examiner, subject, 0.0
        self.tolerance = examiner.tolerance if tolerance is None else tolerance
        self._model = examiner.system.model
        self._weights: dict[str, Tensor] = {}
        self._before: list[Errors] = []

    def examine_original(self, device: torch.device) -> None:
        started = time.monotonic()
        self._weights = _weights_of(self._model)
        self._move(device)
        try:
            self.examiner.meet_original()
            self._before = list(self.examiner.errors())
        except NoAnswer as error:
            raise UserError(f"The original model fails on the guard's clips: {error}.") from error
        self._move(torch.device("cpu"))
        self.seconds = time.monotonic() - started

    def settle(self, device: torch.device) -> GuardReport:
        """Leave the model with the largest share of its training that does no harm, or else with none."""
        trained, first = _weights_of(self._model), None
        self._move(device)
        for share in _SHARES:
            self._load({name: self._weights[name].lerp(weight, share) for name, weight in trained.items()})
            report = self._report(share)
            if report.accepted:
                return report.model_copy(update={"advice": self.examiner.advice(self.tolerance)})
            first = first or report
            if report.changes and not report.harms:
                first = report
                break
        self._load(self._weights)
        assert first is not None
        return first

    def _report(self, share: float) -> GuardReport:
        """The conditions are spared once clean audio has failed. A model that gives no answer has no changes."""
        try:
            examined = self.examiner.errors()
            after = [next(examined)]
            if not self._changes(after)[0].is_worse:
                after += examined
        except NoAnswer:
            after = []
        return GuardReport(
            share=share,
            tolerance=self.tolerance,
            subject=f"{len(self.examiner.clips)} clips of {self.subject}",
            caveat=self.examiner.caveat,
            changes=self._changes(after),
        )

    def _changes(self, after: Sequence[Errors]) -> list[Change]:
        """By the gate's test. Clean audio is held to the tolerance itself, so that few clips cannot excuse a rise."""
        family = [replace(old.pairs, after=new.pairs.after) for old, new in zip(self._before, after, strict=False)]
        shown = {
            (errors.condition, errors.measure): comparison
            for errors, comparison in zip(after, compare(family, self.tolerance), strict=True)
            if errors.is_main or comparison.worse or comparison.is_suspect
        }
        comparisons = list(shown.values())
        changes = changes_of(list(shown), comparisons)
        if changes and not changes[0].is_worse and comparisons[0].exceeds_tolerance:
            changes[0] = replace(changes[0], direction="perhaps worse", remark="")
        return changes

    def _move(self, device: torch.device) -> None:
        self.examiner.device = device
        nn.ModuleList([self._model, *self.examiner.system.defenses]).to(device)

    def _load(self, weights: Mapping[str, Tensor]) -> None:
        self._model.load_state_dict(weights, strict=False)


def _weights_of(model: nn.Module) -> dict[str, Tensor]:
    state = model.state_dict().items()
    return {
        name: own.to("cpu", copy=True) for name, own in state if isinstance(own, Tensor) and own.is_floating_point()
    }
