"""What a genome of weights in [0, 1] means: a blend with noise, in the voice's embedding or in the waveform."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.generation.base import Brief
from asr_sr_bench.voices.base import Latent, LatentVoice

Statistics = Literal["global", "per_channel"]

_AUDIBLE = 0.1  # of the reference's RMS


def noise_embeddings(brief: Brief, statistics: Statistics, count: int) -> tuple[Latent, np.ndarray]:
    """The encoded sentence, and (count, rows, width) of normal noise with its embedding's mean and deviation."""
    if not isinstance(brief.voice, LatentVoice):
        raise TypeError(f"{type(brief.voice).__name__} has no embedding")
    latent, random = brief.voice.encode(brief.text), np.random.default_rng(derive_seed(brief.seed, "noise"))
    rows, axis = latent.embedding, None if statistics == "global" else 0
    return latent, random.normal(rows.mean(axis), rows.std(axis), (count, *rows.shape)).astype(np.float32)


@dataclass(frozen=True)
class LatentBlend:
    """One weight a token. All zeros gives the reference exactly, and all ones the noise embedding."""

    latent: Latent
    noise: np.ndarray

    @classmethod
    def of(cls, brief: Brief, statistics: Statistics = "global", draws: int = 1) -> Self:
        """The blend with the first of `draws` noise embeddings that is audible, or else with the loudest."""
        latent, noises = noise_embeddings(brief, statistics, draws)
        levels = []
        for noise in noises:
            if draws == 1 or (level := _rms(latent.decode(noise))) >= _AUDIBLE * _rms(brief.reference):
                return cls(latent, noise)
            levels.append(level)
        return cls(latent, noises[np.argmax(levels)])

    def __len__(self) -> int:
        return len(self.latent.tokens)

    def __call__(self, kappa: np.ndarray) -> Tensor:
        weights = kappa[self.latent.owners, None].astype(np.float32)
        return self.latent.decode((1 - weights) * self.latent.embedding + weights * self.noise)


def chosen_blend(latent: Latent, noises: np.ndarray, genome: np.ndarray) -> Tensor:
    """The audio of a (noise embeddings, tokens) genome. Each token is blended with the noise that it weighs most."""
    noise = noises[genome.argmax(axis=0)[latent.owners], np.arange(len(latent.owners))]
    return LatentBlend(latent, noise)(genome.max(axis=0))


class WaveformBlend:
    """One weight a sample, towards Gaussian noise as loud as the reference."""

    def __init__(self, brief: Brief) -> None:
        self._reference = brief.reference
        random = np.random.default_rng(derive_seed(brief.seed, "noise"))
        noise = torch.from_numpy(random.standard_normal(len(self._reference), np.float32))
        self._noise = noise * (_rms(self._reference) / _rms(noise))

    def __len__(self) -> int:
        return len(self._reference)

    def __call__(self, kappa: np.ndarray) -> Tensor:
        return quantize(torch.lerp(self._reference, self._noise, torch.from_numpy(kappa).float()))


def _rms(waveform: Tensor) -> float:
    return float(waveform.square().mean().sqrt())
