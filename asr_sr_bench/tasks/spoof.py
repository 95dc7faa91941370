"""The task `spoof`: a countermeasure tells bona fide speech from spoofs, one clip at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from asr_sr_bench.batch import Batch, send
from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.labels import BONAFIDE, SPOOF
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.detectors.base import DetectorModel, clips_to_set, threshold_for
from asr_sr_bench.errors import NotFinite, require
from asr_sr_bench.measures import EER, HTER, Attempt
from asr_sr_bench.measures.labels import spoof_label
from asr_sr_bench.measures.spoofing import APCER, BPCER, POOLED_APCER
from asr_sr_bench.models.base import Model
from asr_sr_bench.tasks.base import Aim, Goal, Loss, Task, scores_of
from asr_sr_bench.tasks.description import TaskDescription

_HTER = replace(
    HTER,
    meaning="HTER, the half total error rate, is the mean of the error rates on bona fide clips and on all spoofs.",
    phrase="decides {} of the clips wrongly, if half of them are spoofs",
)
_EER = replace(
    EER,
    meaning="EER, the equal error rate, is the error rate where as many spoofs pass as bona fide clips are rejected.",
    phrase="has an equal error rate (EER) of {}",
)


@dataclass(frozen=True, eq=False)
class SpoofTask(Task):
    """A clip passes as bona fide when its score is above the threshold.

    Attributes:
        threshold: None until bona fide development clips have set it, to reject `false_alarms` of their like.
    """

    threshold: float | None = None
    false_alarms: float = 0.05

    declared = TaskDescription(
        "spoof",
        "Telling bona fide speech from synthetic, converted or replayed speech, at a fixed threshold. BPCER counts the "
        "bona fide clips that are rejected, and APCER the spoofs that pass, for the worst kind. HTER only orders the "
        "systems.",
        shown=(BPCER, APCER),
        ranks_by=_HTER,
        further=(POOLED_APCER, _EER),
    )
    model_type = DetectorModel
    has_margin = takes_cuts = takes_spoofs = True

    @classmethod
    def of(cls, model: Any, language: str = ENGLISH) -> Self:
        return cls(model, model.threshold, model.false_alarms)

    @classmethod
    def unfit(cls, model: Model) -> str | None:
        if isinstance(model, DetectorModel):
            return None
        return "it is no detector, such as aasist; a speaker model meets spoofs in task=trials"

    @classmethod
    def check_aim(cls, model: Any, aim: Aim) -> None:
        require(not aim.targeted, "A countermeasure has only one wrong answer for each clip. Remove targeted=true.")

    @property
    def clips_to_calibrate(self) -> int:
        return clips_to_set(self.false_alarms) if self.threshold is None else 0

    def calibrated(self, outputs: Batch) -> Self:
        require(outputs.finite.all(), "The scores of the clips that set the threshold are not all finite.")
        return replace(self, threshold=threshold_for(outputs.values[:, 0].tolist(), self.false_alarms))

    @property
    def facts(self) -> Record:
        return {} if self.threshold is None else {"threshold": self.threshold}

    @property
    def abstention(self) -> str:
        return SPOOF

    def label(self, utterance: Utterance) -> str:
        return spoof_label(utterance.spoof) if utterance.spoof else BONAFIDE

    def correct(self, label: str, prediction: str) -> bool:
        return (label == BONAFIDE) == (prediction == BONAFIDE)

    def clearance(self, output: Batch) -> Tensor:
        """(batch,), how far each score lies above the threshold."""
        assert self.threshold is not None
        return output.values[:, 0].double() - self.threshold

    def predict(self, output: Batch) -> list[Decision]:
        for name, finite in zip(output.ids, output.finite.tolist(), strict=True):
            if not finite:
                raise NotFinite(f"the score of {name} is not finite")
        rows = zip((self.clearance(output) > 0).tolist(), output.values[:, 0].tolist(), strict=True)
        return [Decision(BONAFIDE if passes else SPOOF, score) for passes, score in rows]

    def goal(self, utterances: Sequence[Utterance], clean: Batch, predictions: Sequence[str], aim: Aim) -> Goal:
        return _OtherSide(self, {utterance.id for utterance in utterances if utterance.spoof})

    def details(self, clean: Attempt, adversarial: Attempt) -> Record:
        return scores_of(clean, adversarial)


@dataclass(frozen=True)
class _OtherSide(Goal):
    """Have the `spoofs` pass, and the bona fide clips rejected."""

    task: SpoofTask
    spoofs: Collection[str]

    def loss(self, output: Batch, loss: Loss) -> Tensor:
        clearance = self.task.clearance(output)
        return torch.where(self._are_spoofs(output), -clearance, clearance) + loss.kappa

    def met(self, output: Batch) -> Tensor:
        return ((self.task.clearance(output) > 0) == self._are_spoofs(output)) & output.finite

    def _are_spoofs(self, output: Batch) -> Tensor:
        return send([name in self.spoofs for name in output.ids], output.values.device).bool()
