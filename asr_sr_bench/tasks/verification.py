"""Verification in which each utterance names the enrollment that it is tried against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.trials import Trials
from asr_sr_bench.data.utterance import Claim, Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.detection import Curve
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.records import Record, as_record
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import REJECT, SpeakerTask

Embeddings = Mapping[str, Tensor]
"""(chains, dimensions) by an utterance's id. One that the system could not embed is absent."""

_TRIALS_A_PASS = 2048
_PROBES = 4


class Scored(str):
    """A decision, with the score behind it."""

    score: float

    @classmethod
    def of(cls, decision: str, score: float) -> Self:
        scored = cls(decision)
        scored.score = score
        return scored


@dataclass(frozen=True, eq=False)
class ClaimTask(SpeakerTask):
    """Each utterance has one score, against its claim. `speakers` are the names of the enrollments.

    Attributes:
        claims: by the utterance's id.
    """

    claims: Mapping[str, Claim] = field(default_factory=dict)
    rows: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", {name: row for row, name in enumerate(self.speakers)})

    def decisions_of(self, utterance: str) -> tuple[str, ...]:
        return REJECT, self.claims[utterance].speaker

    def label(self, utterance: Utterance) -> str:
        claim = self.claims[utterance.id]
        return claim.speaker if claim.true else REJECT

    def scores(self, output: Batch) -> Tensor:
        assert self.templates is not None
        rows = np.array([self.rows[self.claims[name].enrollment] for name in output.ids])
        return _pair_scores(self.model, output.values, self.templates, rows)[:, None]

    def predict(self, output: Batch) -> list[str]:
        return list(map(Scored.of, super().predict(output), self.scores(output)[:, 0].tolist()))

    def measures(self, label: str, clean_prediction: str, prediction: str) -> Record:
        decisions = {"clean_score": clean_prediction, "score": prediction}
        scores = {name: decision.score for name, decision in decisions.items() if isinstance(decision, Scored)}
        return as_record(scores) | super().measures(label, clean_prediction, prediction)


def _pair_scores(model: SpeakerModel, embeddings: Tensor, templates: Tensor, rows: np.ndarray) -> Tensor:
    """(batch,), of (batch, chains, dimensions) against one template each, averaged over the chains."""
    used, columns = np.unique(rows, return_inverse=True)
    scores = model.compare(embeddings.flatten(0, 1), templates[used.tolist()].to(embeddings.device))
    return scores.unflatten(0, embeddings.shape[:2]).mean(dim=1)[torch.arange(len(rows)), columns.tolist()]


def enroll_all(model: SpeakerModel, trials: Trials, embeddings: Embeddings) -> Tensor:
    """A template for each enrollment; NaN where an utterance of it has no embedding."""
    whole = {side.name: side for side in trials.enrollments if all(u.id in embeddings for u in side.utterances)}
    require(whole, "The system could embed none of the enrollments.")
    made = {name: model.enroll(torch.cat([embeddings[u.id] for u in side.utterances])) for name, side in whole.items()}
    lacking = torch.full_like(next(iter(made.values())), torch.nan)
    return torch.stack([made.get(side.name, lacking) for side in trials.enrollments])


def score_all(model: SpeakerModel, trials: Trials, templates: Tensor, embeddings: Embeddings) -> np.ndarray:
    """(trials,); NaN where a side has no embedding."""
    scores = np.full(len(trials), np.nan)
    if not embeddings:
        return scores
    lacking = torch.full_like(next(iter(embeddings.values())), torch.nan)
    tests = torch.stack([embeddings.get(side.utterances[0].id, lacking) for side in trials.tests])
    usable = tests.flatten(1).isfinite().all(dim=1).cpu().numpy()[trials.tried]
    usable &= templates.isfinite().all(dim=1).cpu().numpy()[trials.claims]
    order = np.flatnonzero(usable)[trials.claims[usable].argsort()]  # so that a pass meets few templates
    for start in range(0, len(order), _TRIALS_A_PASS):
        part = order[start : start + _TRIALS_A_PASS]
        found = _pair_scores(model, tests[trials.tried[part].tolist()], templates, trials.claims[part])
        scores[part] = found.double().cpu().numpy()
    return np.where(np.isfinite(scores), scores, np.nan)


@dataclass(frozen=True)
class TrialEnrollment:
    """As `Enrollment`, for a list of trials whose files have been embedded.

    Attributes:
        judged, development: the trials that are tested, and those that set the threshold, if it is not given.
        far: the share of false accepts to set the threshold at, in place of the equal error rate.
        embeddings: those of a system's clean audio.
    """

    judged: Trials
    items: Sequence[Utterance]
    development: Trials | None
    embeddings: Callable[[System], Embeddings]
    threshold: float | None = None
    far: float | None = None
    through_defense: bool = True
    seed: int = 0
    threshold_known: bool = False

    def templates(self, system: System, device: torch.device | str = "cpu", trials: Trials | None = None) -> Tensor:
        assert isinstance(system.model, SpeakerModel)
        embeddings = self.embeddings(system if self.through_defense else system.bare)
        with system.judging(device):
            return enroll_all(system.model, trials or self.judged, embeddings)

    def scores(
        self, system: System, trials: Trials, device: torch.device | str, tests: Embeddings | None = None
    ) -> np.ndarray:
        assert isinstance(system.model, SpeakerModel)
        templates = self.templates(system, device, trials)
        with system.judging(device):
            return score_all(system.model, trials, templates, self.embeddings(system) if tests is None else tests)

    def build(self, system: System, device: torch.device | str = "cpu", templates: Tensor | None = None) -> ClaimTask:
        assert isinstance(system.model, SpeakerModel)
        templates = self.templates(system, device) if templates is None else templates
        claims = {item.id: item.claim for item in self.items if item.claim}
        probes = None
        if not self.threshold_known:
            # A black-box attacker looks for it with any speech, under one claim.
            speech = sorted((self.development or self.judged).utterances, key=lambda u: (u.samples, u.id))[:_PROBES]
            claims = dict.fromkeys((u.id for u in speech), next(iter(claims.values()))) | claims
            probes = load_batch(speech).to(device).reseeded(self.seed)
        names = tuple(side.name for side in self.judged.enrollments)
        return ClaimTask(system.model, names, templates, self._threshold(system, device), None, probes, claims)

    def _threshold(self, system: System, device: torch.device | str) -> float:
        if self.threshold is not None:
            return self.threshold
        assert self.development is not None
        scores = self.scores(system, self.development, device)
        require(np.isfinite(scores).all(), "The scores of the trials that set the threshold are not all finite.")
        curve = Curve.of(scores, self.development.targets)
        return curve.eer_threshold if self.far is None else curve.threshold_for(self.far)
