"""Small systems for the attacks' tests."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from asr_sr_bench.attacks.apgd import APGD
from asr_sr_bench.attacks.auto import Auto
from asr_sr_bench.attacks.cw2 import CW2
from asr_sr_bench.attacks.cw_asr import CWASR
from asr_sr_bench.attacks.fakebob import FakeBob
from asr_sr_bench.attacks.kenansville import Kenansville
from asr_sr_bench.attacks.pgd import FGSM, PGD
from asr_sr_bench.attacks.rivals import Rivals
from asr_sr_bench.attacks.siren import Siren
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.models.base import Access, Recogniser, SpeakerModel
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.speaker import SpeakerTask
from asr_sr_bench.tasks.transcription import TranscriptionTask
from tests.toys import Linear, noise

WIDTH = 96
EPSILON = 0.03
ATTACKS = {
    "fgsm": FGSM(epsilon=EPSILON),
    "pgd": PGD(epsilon=EPSILON, starts=2),
    "pgd_l2": PGD(snr_db=10, steps=20),
    "pgd_nes": PGD(epsilon=EPSILON, steps=20, gradient="nes"),
    "cw_inf": PGD(epsilon=EPSILON, steps=30, loss="margin"),
    "cw2": CW2(rounds=2, steps=15, c=10.0, rate=0.002),
    "cw_asr": CWASR(epsilon=EPSILON, steps=20, rate=0.003, c=100.0, reductions=1),
    "fakebob": FakeBob(epsilon=EPSILON, iterations=40, rate=0.004, kappa=0.0),
    "siren": Siren(epsilon=4 * EPSILON, epochs=3, iterations=10),
    "kenansville_fft": Kenansville(),
    "kenansville_ssa": Kenansville(form="ssa"),
    "apgd": APGD(epsilon=EPSILON, steps=15),
    "apgd_l2": APGD(snr_db=10, steps=15, early_stop=True),
    "rivals": Rivals(epsilon=EPSILON, steps=5),
    "auto": Auto(epsilon=EPSILON),
}


def axes(count, width=WIDTH):
    """Orthonormal rows."""
    return torch.linalg.qr(torch.randn(width, count, generator=torch.Generator().manual_seed(1)))[0].T


def embedded(weights, embeddings):
    """Noise that orthonormal `weights` map to `embeddings`."""
    rows = noise(*[weights.shape[1]] * len(embeddings)).values
    return Batch.of(list(quantize(rows + (torch.tensor(embeddings) - rows @ weights.T) @ weights)))


def goal_on(task, system, audio, utterances, **aim):
    with torch.no_grad():
        clean = system(audio)
        return task.goal(utterances, clean, [decision.answer for decision in task.predict(clean)], Aim(**aim))


def speaker_case(name, **aim):
    """The task, system, audio and goal. Open sets get two enrolled utterances and two imposters."""
    weights = axes(4)
    embeddings = [[0.04, 0.01, 0.0, 0.01], [0.05, 0.0, 0.02, 0.0], [0.01, 0.01, 0.0, 0.04], [0.02, 0.0, 0.01, 0.04]]
    speakers = ["s0", "s0", "s3", "s3"]
    model, audio = Linear(weights), embedded(weights, embeddings)
    count = {"csi_ne": 4, "csi_e": 4, "sv": 1, "osi": 3}[name]
    templates = None if name == "csi_ne" else torch.eye(4)[:count]
    task = SpeakerTask(model, model.speakers[:count], templates, None if count == 4 else 0.7)
    utterances = [Utterance(id_, Path(id_), who) for id_, who in zip(audio.ids, speakers, strict=True)]
    return task, System(model), audio, goal_on(task, System(model), audio, utterances, **aim)


def two_speakers(*margins, width=WIDTH):
    """A system whose s0 beats s1 by `direction @ waveform`, audio with these margins, and that unit direction."""
    direction = axes(1, width)
    return (
        System(Linear(torch.cat([direction, 0 * direction]))),
        embedded(direction, [[m] for m in margins]),
        direction[0],
    )


def defended(system, *defenses):
    return System(system.model, added=(defenses,))


def met(system, goal, audio):
    with torch.no_grad():
        return goal.met(system(audio)).tolist()


class Network(SpeakerModel):
    """A small nonlinear classifier that ignores padding."""

    def __init__(self):
        super().__init__(["s0", "s1", "s2"])
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.layers = nn.Sequential(nn.Linear(WIDTH, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout())
            self.classifier = nn.Linear(16, 3)
        self.eval()

    def embed(self, features):
        return self.layers(4 * functional.pad(features.masked().values, (0, WIDTH - features.values.shape[1])))


class Jitter(Defense):
    """Adds Gaussian noise."""

    randomized = True

    def __init__(self, level):
        super().__init__()
        self.level = level

    def forward(self, batch):
        return batch.with_values(batch.values + self.level * batch.normal())


class Mask(Defense):
    """Leaves the audio alone, but multiplies the gradient by `factor` while declaring it exact."""

    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, batch):
        values = batch.values.clone()
        if values.requires_grad:
            values.register_hook(lambda gradient: gradient * self.factor)
        return batch.with_values(values)


class TwoWords(Recogniser):
    """Hears two words, each the largest of three linear scores."""

    access = Access.GRADIENTS
    WORDS = ("red", "green", "blue")

    def __init__(self):
        super().__init__()
        self.weights, self.decoded, self.first_token_weights = axes(6), 0, set()

    def _logits(self, encoded):
        return 100 * (encoded.values @ self.weights.T).view(-1, 2, 3)

    def decode(self, encoded):
        self.decoded += len(encoded)
        return [" ".join(self.WORDS[word] for word in row) for row in self._logits(encoded).argmax(dim=2).tolist()]

    def loss(self, encoded, texts, first_token_weight=1.0):
        self.first_token_weights.add(first_token_weight)
        wanted = torch.tensor([[self.WORDS.index(word) for word in text.split()] for text in texts])
        terms = functional.cross_entropy(self._logits(encoded).mT, wanted, reduction="none")
        return (first_token_weight * terms[:, 0] + terms[:, 1]) / (first_token_weight + 1)


def recogniser_case(**aim):
    """Two utterances that are heard as "red red"."""
    model = TwoWords()
    audio = embedded(model.weights, [[0.05, 0, 0, 0.05, 0, 0], [0.1, 0, 0, 0.08, 0, 0]])
    utterances = [Utterance(name, Path(name), text="red red") for name in audio.ids]
    return System(model), audio, goal_on(TranscriptionTask(model), System(model), audio, utterances, **aim)
