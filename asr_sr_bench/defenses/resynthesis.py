"""A purifier: speech rebuilt from its mel spectrogram (Hussain et al., 2021, arXiv:2103.03344)."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from asr_sr_bench.audio.pcm import SAMPLE_RATE, clip
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.errors import require

_FFT, _HOP = 1024, 256
_MOMENTUM = 0.99
_TINY = 1e-16


class Resynthesis(Defense):
    """Keeps only the magnitudes of mel bands, and makes up a phase for them."""

    def __init__(self, bands: int = 80, iterations: int = 32) -> None:
        super().__init__()
        require(8 <= bands <= 128, f"bands must be from 8 to 128, got {bands}")
        require(1 <= iterations <= 1000, f"iterations must be from 1 to 1000, got {iterations}")
        self.bands, self.iterations = bands, iterations

    def forward(self, batch: Batch) -> Batch:
        rows = [resynthesize(row, self.bands, self.iterations) for row in batch.rows()]
        width = batch.values.shape[1]
        return batch.with_values(torch.stack([functional.pad(row, (0, width - len(row))) for row in rows]))


def resynthesize(waveform: Tensor, bands: int = 80, iterations: int = 32) -> Tensor:
    """(samples,), rebuilt from its mel magnitudes by fast Griffin-Lim (Perraudin et al., 2013), at the same level.

    Every clip starts from the same phases, so the result depends on nothing but the clip. Gradients pass through
    the magnitudes alone: the search for phases is chaotic, and its exact gradient misleads an attack.

    >>> resynthesize(torch.rand(4000) - 0.5).shape
    torch.Size([4000])
    """
    window = torch.hann_window(_FFT, dtype=waveform.dtype, device=waveform.device)

    def spectrum(audio: Tensor) -> Tensor:
        return torch.stft(audio, _FFT, _HOP, window=window, pad_mode="constant", return_complex=True)

    def audio(bins: Tensor) -> Tensor:
        return torch.istft(bins, _FFT, _HOP, window=window, length=len(waveform))

    to_mel, from_mel = (matrix.to(waveform) for matrix in _mel_matrices(bands))
    magnitudes = (from_mel @ (to_mel @ spectrum(waveform).abs())).clamp_min(0)
    angles = torch.rand(magnitudes.shape[::-1], generator=torch.Generator().manual_seed(0)).T.to(magnitudes)
    phases = torch.polar(torch.ones_like(angles), 2 * torch.pi * angles)
    previous = torch.zeros_like(phases)
    for _ in range(iterations):
        rebuilt = spectrum(audio(magnitudes.detach() * phases))
        phases, previous = (rebuilt - previous * (_MOMENTUM / (1 + _MOMENTUM))).sgn(), rebuilt
    found = audio(magnitudes * phases)
    return clip(found * waveform.norm() / found.norm().clamp_min(_TINY))


@cache
def _mel_matrices(bands: int) -> tuple[Tensor, Tensor]:
    """(bands, bins) and its pseudo-inverse."""
    to_mel = melscale_fbanks(_FFT // 2 + 1, 0, SAMPLE_RATE / 2, bands, SAMPLE_RATE).T
    return to_mel, torch.linalg.pinv(to_mel)
