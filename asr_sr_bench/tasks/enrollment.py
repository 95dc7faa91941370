"""Enrolling speakers and calibrating the threshold, for `csi_e`, `sv` and `osi`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.claims import false_claims, true_claims
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.roles import Roles
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.data.utterance import Claim, Utterance
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.detection import Curve
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.system import System, in_passes
from asr_sr_bench.tasks.speaker import SpeakerTask
from asr_sr_bench.tasks.verification import VerificationTask

_BATCH = 16
_PROBES = 4


def equal_error_point(targets: Tensor, others: Tensor) -> tuple[float, float]:
    """The threshold and the rate at which false accepts equal false rejects.

    >>> equal_error_point(torch.tensor([4.0, 3.0]), torch.tensor([1.0, 0.0]))
    (2.0, 0.0)
    """
    curve = _curve(targets, others)
    return curve.eer_threshold, curve.eer


def _curve(targets: Tensor, others: Tensor) -> Curve:
    require(len(targets) and len(others), "Calibration needs scores of both enrolled speakers and others; add data.")
    scores = torch.cat([targets, others]).double().numpy()
    return Curve.of(scores, np.arange(len(scores)) < len(targets))


def _speaker_model(system: System) -> SpeakerModel:
    if not isinstance(system.model, SpeakerModel):
        raise TypeError(f"{type(system.model).__name__} is not a speaker model")
    return system.model


@dataclass(frozen=True)
class Enrollment:
    """Builds the task of each system, since a defended system needs its own threshold.

    Attributes:
        threshold: used as it is, in place of calibration.
        through_defense: whether the enrollment audio passes the added defenses too, as in a deployed system.
        threshold_known: whether an attacker who sees only scores is told the threshold, or has to estimate it.
        items: for `sv`, utterances that carry their claims. Among the roles' test utterances, an enrolled speaker's
            claims to be that speaker, and the imposters' claim the enrolled speakers in turn.
        far: the share of false accepts to set the threshold at, in place of the equal error rate.
    """

    task: type[SpeakerTask]
    roles: Roles
    threshold: float | None = None
    through_defense: bool = True
    seed: int = 0
    threshold_known: bool = False
    items: Sequence[Utterance] = ()
    far: float | None = None

    def templates(self, system: System, device: torch.device | str = "cpu") -> Tensor:
        """One for each enrolled speaker. Unless `through_defense`, they are the same whatever defenses are added."""
        model = _speaker_model(system)
        with system.judging(device):
            who, output = self._embed(system if self.through_defense else system.bare, self.roles.enroll, device)
            rows = ([row for row, speaker in enumerate(who) if speaker == name] for name in self.roles.enrolled)
            return torch.stack([model.enroll(output.select(own).values.flatten(0, 1)) for own in rows])

    def build(self, system: System, device: torch.device | str = "cpu", templates: Tensor | None = None) -> SpeakerTask:
        model, speakers = _speaker_model(system), self.roles.enrolled
        templates = self.templates(system, device) if templates is None else templates
        with system.judging(device):
            if not self.task.rejects:
                return self.task(model, speakers, templates)
            threshold, eer = self.threshold, None
            if threshold is None:
                threshold, eer = self._calibrate(system, SpeakerTask(model, speakers, templates))
        claimed = slice(1 if self.task.has_claims else None)
        probes = None
        # What a black-box attacker brings along to find the threshold with: anyone's speech, and none that is tested.
        strangers = [u for u in self.roles.calibrate if u.speaker not in speakers[claimed]] or self.roles.enroll
        if not self.threshold_known:
            shortest = sorted(strangers, key=lambda u: (u.samples, u.id))[:_PROBES]
            probes = load_batch(shortest).to(device).reseeded(self.seed)
        if not issubclass(self.task, VerificationTask):
            return self.task(model, speakers, templates, threshold, eer, probes)
        claims = {u.id: Claim(speakers[0], speakers[0], False) for u in strangers}
        return self.task(model, speakers, templates, threshold, eer, probes, claims | self._tested_claims())

    def _tested_claims(self) -> dict[str, Claim]:
        speakers, tested = self.roles.enrolled, self.roles.test
        claims = true_claims([utterance for utterance in tested if utterance.speaker in speakers])
        claims |= false_claims([u for u in tested if u.speaker not in speakers], speakers, self.seed)
        return claims | {item.id: item.claim for item in self.items if item.claim}

    def _calibrate(self, system: System, task: SpeakerTask) -> tuple[float, float]:
        """The threshold, and the equal error rate of the calibration utterances."""
        targets, others = self._calibration_scores(system, task)
        threshold, eer = equal_error_point(targets, others)
        if self.far is not None:
            threshold = _curve(targets, others).threshold_for(self.far)
        return threshold, eer

    def _calibration_scores(self, system: System, task: SpeakerTask) -> tuple[Tensor, Tensor]:
        who, output = self._embed(
            system, self.roles.calibrate, task.templates.device if task.templates is not None else "cpu"
        )
        scores = task.scores(output).cpu()
        require(scores.isfinite().all(), "The scores of the calibration utterances are not all finite.")
        own = torch.tensor([[speaker == name for name in task.speakers] for speaker in who])
        if self.task.has_claims:
            return scores[own], scores[~own]
        top, guess = scores.max(dim=1)
        return top[own.gather(1, guess[:, None])[:, 0]], top[~own.any(dim=1)]

    def _embed(
        self, system: System, utterances: Sequence[Utterance], device: torch.device | str
    ) -> tuple[list[str | None], Batch]:
        """The speakers and the system's output, row for row."""
        groups, system = by_length(utterances, _BATCH), replace(system, strict=True)
        rows: list[Tensor] = []
        for group in groups:
            audio = load_batch(group).to(device).reseeded(self.seed, "enrollment")
            rows.extend(in_passes(lambda chunk, _: [system(chunk).values], audio, system.rows_per_pass(audio))[0])
        return [utterance.speaker for group in groups for utterance in group], Batch.of(rows)
