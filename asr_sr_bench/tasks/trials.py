"""The task `trials`: verification on a list of pairs of recordings, each of which is embedded once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.trials import Trials
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.measures import EER, FAR, FRR, HTER, IER
from asr_sr_bench.measures.spoofing import IAPAR, POOLED_IAPAR, SASV_EER, SASV_HTER, SPF_EER
from asr_sr_bench.metrics.detection import Curve
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.system import System
from asr_sr_bench.tasks.description import TaskDescription
from asr_sr_bench.tasks.enrollment import probing_speech
from asr_sr_bench.tasks.verification import VerificationTask, pair_scores

Embeddings = Mapping[str, Tensor]
"""(chains, dimensions) by an utterance's id. One that the system could not embed is absent."""

_TRIALS_A_PASS = 2048


class TrialsTask(VerificationTask):
    """Each side of a trial that is not the test is an enrollment of its own."""

    declared = TaskDescription(
        "trials",
        "Deciding, at a fixed threshold, whether two recordings are one speaker's. FAR counts the non-target trials "
        "that are accepted (impersonation), and FRR the targets that are rejected (evasion). HTER, their mean, only "
        "orders the systems.",
        shown=(FAR, FRR),
        ranks_by=HTER,
        further=(IER, EER),
        item="trial",
    )
    takes_cuts = False


class SpoofedTrialsTask(TrialsTask):
    """The same task, on a list that has spoofs of the claimed speakers too."""

    declared = TaskDescription(
        "trials",
        "Deciding, at a fixed threshold, whether a recording is an enrolled speaker's own live speech. FAR counts the "
        "other speakers who are accepted, FRR the true ones who are rejected, and IAPAR the spoofs that are accepted, "
        "for the worst kind. SASV-HTER only orders the systems.",
        shown=(FAR, FRR, IAPAR),
        ranks_by=SASV_HTER,
        further=(POOLED_IAPAR, EER, SPF_EER, SASV_EER),
        item="trial",
    )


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
        found = pair_scores(model, tests[trials.tried[part].tolist()], templates, trials.claims[part])
        scores[part] = found.double().cpu().numpy()
    return np.where(np.isfinite(scores), scores, np.nan)


@dataclass(frozen=True)
class TrialEnrollment:
    """As `Enrollment`, for a list of trials whose files have been embedded.

    Attributes:
        judged, development: the trials that are tested, and those that set the threshold, if it is not given.
        far: the share of false accepts to set the threshold at, in place of the equal error rate.
        embeddings: those of a system's clean audio.
        spare: further trials that attacks fit on.
    """

    task: type[TrialsTask]
    judged: Trials
    items: Sequence[Utterance]
    development: Trials | None
    embeddings: Callable[[System], Embeddings]
    threshold: float | None = None
    far: float | None = None
    through_defense: bool = True
    seed: int = 0
    threshold_known: bool = False
    spare: Sequence[Utterance] = ()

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

    def build(self, system: System, device: torch.device | str, templates: Tensor) -> TrialsTask:
        assert isinstance(system.model, SpeakerModel)
        claims = {item.id: item.claim for item in (*self.items, *self.spare) if item.claim}
        probes = None
        if not self.threshold_known:
            # A black-box attacker looks for it with any speech, under one claim.
            speech = probing_speech([u for u in (self.development or self.judged).utterances if not u.spoof])
            claims = dict.fromkeys((u.id for u in speech), next(iter(claims.values()))) | claims
            probes = load_batch(speech).to(device).reseeded(self.seed)
        names = tuple(side.name for side in self.judged.enrollments)
        return self.task(system.model, names, templates, self._threshold(system, device), None, probes, claims)

    def _threshold(self, system: System, device: torch.device | str) -> float:
        if self.threshold is not None:
            return self.threshold
        assert self.development is not None
        scores = self.scores(system, self.development, device)
        require(np.isfinite(scores).all(), "The scores of the trials that set the threshold are not all finite.")
        return Curve.of(scores, self.development.targets).threshold(self.far)
