"""Adversarial audio is brittle: WaveGuard (Hussain et al., 2021, arXiv:2103.03344) and Wu et al. (2022)."""

import jiwer
import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import WAVEFORM, Defense, Gradient
from asr_sr_bench.defenses.bpda import approximate
from asr_sr_bench.detectors.base import Hearing, InputGuard
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.text import transcript_text
from asr_sr_bench.models.base import Access, Model, Recogniser, SpeakerModel
from asr_sr_bench.plugins.components import builtins, specs


class OutputChange(InputGuard):
    """Refuses a clip whose output changes too much under a transformation. Its score is minus the change.

    Two transcripts differ by their edit distance in characters, over the longer's length. Two embeddings differ by
    their distance at unit length, which is the most that the cosine score against any enrollment can change.

    Args:
        transformation: a built-in defense of the waveform, with its default parameters.
    """

    def __init__(
        self, transformation: str = "resynthesis", false_alarms: float = 0.05, threshold: float | None = None
    ) -> None:
        super().__init__(false_alarms, threshold)
        self.transformation, self.layer = transformation, _waveform_defense(transformation)
        self.randomized, self.note = self.layer.randomized, self.layer.note

    def unfit(self, model: Model) -> str | None:
        return None if isinstance(model, SpeakerModel | Recogniser) else "it compares embeddings or transcripts"

    def measure(self, hearing: Hearing) -> Tensor:
        audio, model = hearing.audio, hearing.model
        if self.layer.gradient is Gradient.EXACT:
            changed = hearing.listen(self.layer(audio))
        else:
            changed = hearing.listen(approximate(self.layer, Batch.masked, audio))
        if isinstance(model, Recogniser):
            return -_change_of_text(model, hearing.output, changed)
        before, after = (functional.normalize(own.values.flatten(1), dim=1) for own in (hearing.output, changed))
        return -(before - after).norm(dim=1)


def _waveform_defense(name: str) -> Defense:
    wrong = f'transformation is "{name}", but must name a defense that changes the waveform, such as qt.'
    require(name in builtins("defense"), wrong)
    (spec,) = specs("defense", name)
    require(not spec.takes("false_alarms"), wrong)
    defense: Defense = spec.build()
    require(defense.stage == WAVEFORM, wrong)
    return defense


def _change_of_text(model: Recogniser, output: Batch, changed: Batch) -> Tensor:
    """Texts have no gradient, so it is that of the loss for hearing the first transcript in the changed audio."""
    with torch.no_grad():
        texts, others = (model.decode(own.with_values(own.values.detach())) for own in (output, changed))
    change = torch.tensor(list(map(_edit_share, texts, others))).to(output.values.device)
    if model.access < Access.GRADIENTS or not changed.values.requires_grad:
        return change
    loss = model.loss(changed, texts).nan_to_num(posinf=0.0).log1p()  # losses differ in scale, and this evens them
    return change + (loss - loss.detach())


def _edit_share(one: str, other: str) -> float:
    shorter, longer = sorted(map(transcript_text, (one, other)), key=len)
    return float(jiwer.cer(longer, shorter)) if longer else 0.0
