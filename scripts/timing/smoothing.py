"""Certifying the model of preset=certified. Its weights are random, which changes no cost."""

from collections.abc import Sequence
from functools import partial

import torch
from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing
from torch import Tensor, nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.votes import Smooth
from asr_sr_bench.models.harmonic import HarmonicNet
from asr_sr_bench.pipeline import voting
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import SpeakerTask

from .contest import Contest, clips

_SPEAKERS, _SIGMA = 40, 0.3


class _Logits(nn.Module):
    """The very same network, from waveforms."""

    def __init__(self, task: SpeakerTask) -> None:
        super().__init__()
        self.model, self.task = task.model, task

    def forward(self, waveforms: Tensor) -> Tensor:
        count, samples = waveforms.shape
        audio = Batch(waveforms, torch.full((count,), samples), ("",) * count, (0,) * count)
        return self.task.scores(System(self.model)(audio))


def certify(corpus: Sequence[Utterance]) -> Contest:
    audio, terms = clips(corpus, 2, 4.5), voting.Certifying(draws=1000)
    model = HarmonicNet([str(number) for number in range(_SPEAKERS)], noise_floor=_SIGMA).eval()
    system, task = System(model, (Smooth(_SIGMA, stage="band"),)), SpeakerTask(model, model.speakers)
    peer = PyTorchRandomizedSmoothing(
        _Logits(task),
        nn.CrossEntropyLoss(),
        (audio.values.shape[1],),
        _SPEAKERS,
        device_type="cpu",
        sample_size=voting.CHOOSING_DRAWS,
        scale=_SIGMA,
        alpha=terms.alpha,
    )
    art = {size: partial(peer.certify, audio.values.numpy(), terms.draws, size) for size in (4, 16, 64)}
    return Contest(lambda: [voting.certify(system, task, clip, terms) for clip in audio.chunks(1)], dict(art))
