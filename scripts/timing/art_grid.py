"""The peer of the row `grid`: the same table from a script on ART. It runs as a process, and uses nothing of ours.

    python -m timing.art_grid FOLDER THREADS

FOLDER has `clips/SPEAKER/*.wav` of one length, and `network.pt`. The table goes to `art.json`.
"""

import json
import sys
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pesq
import pystoi
import soundfile
import torch
from art.attacks.evasion import ProjectedGradientDescentPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn
from torch.nn import functional

_RATE, _EPSILON, _STEPS, _DRAWS, _BATCH = 16_000, 0.002, 10, 10, 4
Measures = list[Future[tuple[float, float]]]


def _quantize(audio: Tensor) -> Tensor:
    return audio + ((audio * 64).round() / 64 - audio).detach()


def _turbulence(audio: Tensor) -> Tensor:
    return audio + audio.square().mean(dim=1, keepdim=True).sqrt() * 10 ** (-16 / 20) * torch.randn_like(audio)


def _average(audio: Tensor) -> Tensor:
    return functional.avg_pool1d(audio[:, None], 17, stride=1, padding=8)[:, 0]


# By name: the defense, and how many draws of it a gradient or a verdict takes.
DEFENSES: dict[str, tuple[Callable[[Tensor], Tensor], int]] = {
    "none": (nn.Identity(), 1),
    "qt": (_quantize, 1),
    "at": (_turbulence, _DRAWS),
    "as": (_average, 1),
}


class _Defended(nn.Module):
    """Gives the mean log-odds of the draws, so that a gradient of their negative likelihood is EOT's."""

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network, (self.defense, self.draws) = network, DEFENSES[name]

    def forward(self, audio: Tensor) -> Tensor:
        return self._each_draw(audio).log_softmax(dim=2).mean(dim=0)

    @torch.no_grad()
    def accuracy(self, audio: np.ndarray, labels: np.ndarray) -> float:
        decisions = [self._each_draw(part).argmax(dim=2) for part in torch.from_numpy(audio).split(_BATCH)]
        return float((torch.cat(decisions, dim=1).numpy() == labels).mean())

    def _each_draw(self, audio: Tensor) -> Tensor:
        return torch.stack([self.network(self.defense(audio)) for _ in range(self.draws)])


def _attack(system: _Defended, audio: np.ndarray, labels: np.ndarray, speakers: int) -> np.ndarray:
    classifier = PyTorchClassifier(
        system, nn.NLLLoss(), audio.shape[1:], speakers, clip_values=(-1.0, 1.0), device_type="cpu"
    )
    attack = ProjectedGradientDescentPyTorch(
        classifier,
        eps=_EPSILON,
        eps_step=_EPSILON / 5,
        max_iter=_STEPS,
        num_random_init=1,
        batch_size=_BATCH,
        verbose=False,
    )
    return np.round(attack.generate(audio, labels) * 32768) / np.float32(32768)


def _listen(clean: np.ndarray, attacked: np.ndarray) -> tuple[float, float]:
    return pesq.pesq(_RATE, clean, attacked, "wb"), pystoi.stoi(clean, attacked, _RATE)


def main(folder: Path, threads: int) -> None:
    """Like ours, it crafts the non-adaptive audio once, and takes PESQ and STOI while the next attack runs."""
    torch.set_num_threads(threads)
    network, speakers = torch.load(folder / "network.pt", weights_only=False)
    paths = sorted(folder.glob("clips/*/*.wav"))
    clean = np.stack([soundfile.read(path, dtype="float32")[0] for path in paths])
    labels = np.array([speakers.index(path.parent.name) for path in paths])
    crafted: dict[str, tuple[np.ndarray, Measures]] = {}
    table = {}
    with ProcessPoolExecutor() as pool:
        for name in DEFENSES:
            system = _Defended(network.requires_grad_(False), name).eval()
            audio = _attack(system, clean, labels, len(speakers))
            crafted[name] = audio, [pool.submit(_listen, *pair) for pair in zip(clean, audio, strict=True)]
            table[name] = {"clean_accuracy": system.accuracy(clean, labels)}
            table[name]["adaptive"] = system.accuracy(audio, labels)
            table[name]["non_adaptive"] = system.accuracy(crafted["none"][0], labels)
        for name, (audio, measures) in crafted.items():
            snr_db = 10 * np.log10(np.square(clean).sum(axis=1) / np.square(audio - clean).sum(axis=1))
            quality, intelligibility = np.mean([each.result() for each in measures], axis=0).tolist()
            table[name] |= {"snr_db": float(snr_db.mean()), "pesq": quality, "stoi": intelligibility}
    (folder / "art.json").write_text(json.dumps(table))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
