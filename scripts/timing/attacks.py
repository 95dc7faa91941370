"""Attacks on AudioNet. Its weights are random, which changes no cost: no attack here may stop early."""

from collections.abc import Sequence
from functools import partial

import torch
from art.attacks.evasion import ProjectedGradientDescentPyTorch
from art.estimators.classification import PyTorchClassifier
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.attacks.fakebob import FakeBob
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.compression import KMeansCompression
from asr_sr_bench.models.audionet import AudioNet
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import SpeakerGoal, SpeakerTask

from .contest import Contest, clips
from .plain_audionet import PlainAudioNet

_SPEAKERS, _EPSILON, _STEPS, _DRAWS, _PROBES = 40, 0.002, 10, 10, 51


def _setting(audio: Batch) -> tuple[AudioNet, PlainAudioNet, SpeakerGoal, Tensor]:
    model = AudioNet([str(number) for number in range(_SPEAKERS)]).eval()
    plain = PlainAudioNet(model)
    with torch.no_grad():
        labels = plain(audio.values).argmax(dim=1)
    goal = SpeakerGoal(SpeakerTask(model, model.speakers), dict(zip(audio.ids, labels.tolist(), strict=True)), False)
    return model, plain, goal, labels


def pgd(corpus: Sequence[Utterance]) -> Contest:
    audio = clips(corpus, 16, 5)
    model, plain, goal, labels = _setting(audio)
    shape, loss = (audio.values.shape[1],), torch.nn.CrossEntropyLoss()
    classifier = PyTorchClassifier(plain, loss, shape, _SPEAKERS, clip_values=(-1.0, 1.0), device_type="cpu")

    def art(size: int) -> object:
        attack = ProjectedGradientDescentPyTorch(
            classifier,
            eps=_EPSILON,
            eps_step=_EPSILON / 5,
            max_iter=_STEPS,
            num_random_init=1,
            batch_size=size,
            verbose=False,
        )
        return attack.generate(audio.values.numpy(), labels.numpy())

    return Contest(partial(PGD(), System(model), goal, audio), {size: partial(art, size) for size in (1, 2, 4, 16)})


def feco_eot(corpus: Sequence[Utterance]) -> Contest:
    audio = clips(corpus, 2, 5)
    model, plain, goal, labels = _setting(audio)

    def compress(features: Tensor) -> Tensor:
        clusters = int(0.2 * features.shape[1])
        found = KMeans(clusters, n_init=1).fit_predict(features.detach().T.numpy())
        members = functional.one_hot(torch.from_numpy(found).long(), clusters).float()
        return features @ (members / members.sum(dim=0).clamp_min(1))

    def per_draw(size: int) -> None:
        for clean, label in zip(audio.values.split(size), labels.split(size), strict=True):
            point = clean + _EPSILON * (2 * torch.rand_like(clean) - 1)
            for _ in range(_STEPS):
                leaf, gradient = point.requires_grad_(), torch.zeros_like(point)
                for _ in range(_DRAWS):
                    logits = plain.logits(torch.stack([compress(features) for features in plain.features(leaf)]))
                    gradient += torch.autograd.grad(functional.cross_entropy(logits, label), leaf)[0]
                point = (leaf.detach() + _EPSILON / 5 * gradient.sign()).clamp(clean - _EPSILON, clean + _EPSILON)

    system = System(model, added=((KMeansCompression(),),))
    return Contest(
        partial(PGD(eot_draws=_DRAWS), system, goal, audio), {size: partial(per_draw, size) for size in (1, 2)}
    )


def fakebob(corpus: Sequence[Utterance]) -> Contest:
    audio = clips(corpus, 1, 5)
    model, plain, goal, _ = _setting(audio)
    probes = audio.values + 1e-3 * torch.randn(_PROBES, audio.values.shape[1])

    def ours() -> None:
        queries = FakeBob(iterations=_STEPS, kappa=1e6)(System(model), goal, audio).ledger.queries.total()
        if queries < _STEPS * _PROBES:
            raise RuntimeError(f"FAKEBOB stopped after {queries} queries, so the two sides did different work")

    @torch.no_grad()
    def forward_passes(size: int) -> None:
        for _ in range(_STEPS):
            for part in probes.split(size):
                plain(part)

    return Contest(ours, {size: partial(forward_passes, size) for size in (2, 4, 8, _PROBES)})
