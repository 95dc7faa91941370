"""Enrolling speakers and calibrating the threshold, for `csi_e`, `sv` and `osi`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.claims import false_claims, true_claims
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.roles import Roles
from asr_sr_bench.data.splits import by_length
from asr_sr_bench.data.utterance import Claim, Utterance
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.metrics.detection import Curve
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import SpeakerTask
from asr_sr_bench.tasks.verification import VerificationTask

_BATCH = 16
_PROBES = 4


def probing_speech(utterances: Sequence[Utterance]) -> list[Utterance]:
    """The few of these with which a black-box attacker looks for the threshold."""
    return sorted(utterances, key=lambda utterance: (utterance.samples, utterance.id))[:_PROBES]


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
        """A template for each enrolled speaker. Unless `through_defense`, added defenses do not change them."""
        assert isinstance(system.model, SpeakerModel)
        with system.judging(device):
            who, output = self._embed(system if self.through_defense else system.bare, self.roles.enroll, device)
            rows = ([row for row, speaker in enumerate(who) if speaker == name] for name in self.roles.enrolled)
            return torch.stack([system.model.enroll(output.select(own).values.flatten(0, 1)) for own in rows])

    def build(self, system: System, device: torch.device | str, templates: Tensor) -> SpeakerTask:
        assert isinstance(system.model, SpeakerModel)
        model, speakers = system.model, self.roles.enrolled
        if not self.task.rejects:
            return self.task(model, speakers, templates)
        threshold, eer, probes = self.threshold, None, None
        if threshold is None:
            with system.judging(device):
                curve = self._calibration(system, SpeakerTask(model, speakers, templates), templates.device)
            threshold, eer = curve.threshold(self.far), curve.eer
        # What a black-box attacker brings along to find the threshold with: anyone's speech, and none that is tested.
        claimed = speakers[:1] if self.task.has_claims else speakers
        strangers = [u for u in self.roles.calibrate if u.speaker not in claimed] or self.roles.enroll
        if not self.threshold_known:
            probes = load_batch(probing_speech(strangers)).to(device).reseeded(self.seed)
        if not issubclass(self.task, VerificationTask):
            return self.task(model, speakers, templates, threshold, eer, probes)
        claims = {u.id: Claim(speakers[0], speakers[0], False) for u in strangers}
        return self.task(model, speakers, templates, threshold, eer, probes, claims | self._tested_claims())

    def _tested_claims(self) -> dict[str, Claim]:
        speakers, tested = self.roles.enrolled, self.roles.test
        claims = true_claims([utterance for utterance in tested if utterance.speaker in speakers])
        claims |= false_claims([u for u in tested if u.speaker not in speakers], speakers, self.seed)
        return claims | {item.id: item.claim for item in self.items if item.claim}

    def _calibration(self, system: System, task: SpeakerTask, device: torch.device) -> Curve:
        """The curve of the calibration utterances' scores: against every template, or in identification the top one."""
        who, output = self._embed(system, self.roles.calibrate, device)
        scores = task.scores(output).cpu()
        require(scores.isfinite().all(), "The scores of the calibration utterances are not all finite.")
        own = torch.tensor([[speaker == name for name in task.speakers] for speaker in who])
        if self.task.has_claims:
            targets, others = scores[own], scores[~own]
        else:
            top, guess = scores.max(dim=1)
            targets, others = top[own.gather(1, guess[:, None])[:, 0]], top[~own.any(dim=1)]
        if not (len(targets) and len(others)):
            raise UserError("Calibration needs scores of both enrolled speakers and others; add data.")
        both = torch.cat([targets, others]).double().numpy()
        return Curve.of(both, np.arange(len(both)) < len(targets))

    def _embed(
        self, system: System, utterances: Sequence[Utterance], device: torch.device | str
    ) -> tuple[list[str | None], Batch]:
        """The speakers and the system's output, row for row."""
        groups, rows = by_length(utterances, _BATCH), list[Tensor]()
        for group in groups:
            audio = load_batch(group).to(device).reseeded(self.seed, "enrollment")
            rows += system.ask(audio, lambda output: output.values)
        return [utterance.speaker for group in groups for utterance in group], Batch.of(rows)
