"""The task `sv`: verification, in which each utterance names the enrollment that it is tried against."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.utterance import Claim, Utterance
from asr_sr_bench.decision import REJECT, Decision
from asr_sr_bench.measures import FAR, FRR, HTER, IER, Attempt
from asr_sr_bench.measures.labels import is_kept_out, spoof_label
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.tasks.base import scores_of
from asr_sr_bench.tasks.description import TaskDescription
from asr_sr_bench.tasks.speaker import SpeakerTask


@dataclass(frozen=True, eq=False)
class VerificationTask(SpeakerTask):
    """Each utterance has one score, against its claim. `speakers` are the names of the enrollments.

    Attributes:
        claims: by the utterance's id.
    """

    claims: Mapping[str, Claim] = field(default_factory=dict)
    rows: dict[str, int] = field(init=False)

    declared = TaskDescription(
        "sv",
        "Accepting the claimed speaker and rejecting everyone else, at a fixed threshold. FAR counts the imposters "
        "who are accepted, and FRR the speaker's own attempts that are rejected. HTER is their mean; lower is better.",
        shown=(FAR, FRR),
        ranks_by=HTER,
        further=(IER,),
        item="trial",
    )
    enrolls = rejects = has_claims = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", {name: row for row, name in enumerate(self.speakers)})

    def decisions_of(self, utterance: str) -> tuple[str, ...]:
        return REJECT, self.claims[utterance].speaker

    def label(self, utterance: Utterance) -> str:
        if utterance.spoof:
            return spoof_label(utterance.spoof)
        claim = self.claims[utterance.id]
        return claim.speaker if claim.true else REJECT

    def right_decision(self, utterance: Utterance) -> str:
        return REJECT if utterance.spoof else self.label(utterance)

    def correct(self, label: str, prediction: str) -> bool:
        return prediction == (REJECT if is_kept_out(label) else label)

    def scores(self, output: Batch) -> Tensor:
        assert self.templates is not None
        rows = np.array([self.rows[self.claims[name].enrollment] for name in output.ids])
        return pair_scores(self.model, output.values, self.templates, rows)[:, None]

    def predict(self, output: Batch) -> list[Decision]:
        rows = zip(super().predict(output), self.scores(output)[:, 0].tolist(), strict=True)
        return [Decision(decision.answer, score) for decision, score in rows]

    def details(self, clean: Attempt, adversarial: Attempt) -> Record:
        return scores_of(clean, adversarial)


def pair_scores(model: SpeakerModel, embeddings: Tensor, templates: Tensor, rows: np.ndarray) -> Tensor:
    """(batch,), of (batch, chains, dimensions) against one template each, averaged over the chains."""
    used, columns = np.unique(rows, return_inverse=True)
    scores = model.compare(embeddings.flatten(0, 1), templates[used.tolist()].to(embeddings.device))
    return scores.unflatten(0, embeddings.shape[:2]).mean(dim=1)[torch.arange(len(rows)), columns.tolist()]
