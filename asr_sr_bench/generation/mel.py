"""Mel spectrograms as librosa computes them by default. librosa itself compiles for half a minute on first use."""

from functools import cache

import torch
from torch import Tensor
from torchaudio.functional import amplitude_to_DB, melscale_fbanks

from asr_sr_bench.audio.pcm import SAMPLE_RATE


@cache
def _filters(fft_size: int, bands: int) -> Tensor:
    # torchaudio's bins end at half the rate, which an odd FFT's do not. Every other bin of twice the size is exact.
    return melscale_fbanks(fft_size + 1, 0, SAMPLE_RATE / 2, bands, SAMPLE_RATE, "slaney", "slaney")[::2].T.double()


def mel_decibels(waveform: Tensor, fft_size: int, hop: int, bands: int) -> Tensor:
    """(bands, frames) on the CPU, of (samples,): power in dB against 1, floored 80 dB under its peak."""
    samples, window = waveform.cpu().double(), torch.hann_window(fft_size, dtype=torch.float64)
    spectrum = torch.stft(samples, fft_size, hop, window=window, pad_mode="constant", return_complex=True)
    return amplitude_to_DB(_filters(fft_size, bands) @ spectrum.abs().square(), 10.0, 1e-10, 0.0, top_db=80.0)
