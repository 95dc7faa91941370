"""Speakers who hum at pitches of their own, and an encoder that tells them apart until there is noise."""

import numpy as np
import soundfile
import torch
from torch import nn

SPEAKERS, TAKES, SAMPLES = 12, 8, 3200


def hum(speaker, take):
    generator = np.random.default_rng([speaker, take])
    pitch = 250 * (speaker + 1) + generator.uniform(-20, 20)
    tone = np.sin(2 * np.pi * pitch * np.arange(SAMPLES) / 16000)
    tone *= np.hanning(SAMPLES)  # or its edges would fill the spectrum, and takes would look like copies
    return (0.1 * tone + generator.normal(0, 5e-4, SAMPLES)).astype(np.float32)


def write_hums(root):
    """With a folder for each speaker."""
    for speaker in range(SPEAKERS):
        (root / f"s{speaker}").mkdir(parents=True)
        for take in range(TAKES):
            soundfile.write(root / f"s{speaker}" / f"{take}.wav", hum(speaker, take), 16000)
    return root


class Bands(nn.Module):
    """It weighs the bands above 4 kHz, where nobody hums, twenty times as much as the others."""

    def __init__(self):
        super().__init__()
        self.gains = nn.Parameter(torch.zeros(32))
        self.unused = nn.Linear(1, 1)
        with torch.no_grad():
            self.gains[16:] = 3.0

    def forward(self, audio):
        frames = audio.unfold(1, 64, 64) * torch.hann_window(64, device=audio.device)
        return (torch.fft.rfft(frames)[:, :, :32].abs() + 1e-6).mean(dim=1) * self.gains.exp()


SHARED = Bands()


def by_a_global_name(audio):
    return SHARED(audio)


def nearest_is_own(network):
    """The share of new takes whose nearest other take, by cosine, is their own speaker's."""
    enrolled, tested = (torch.tensor(np.stack([hum(s, take) for s in range(SPEAKERS)])) for take in (100, 101))
    with torch.no_grad():
        scores = nn.functional.cosine_similarity(network(tested)[:, None], network(enrolled)[None], dim=2)
    return (scores.nan_to_num().argmax(dim=1) == torch.arange(SPEAKERS)).float().mean().item()
