"""AudioNet's front end: pre-emphasis, centred STFT, 32 Slaney mel filters, decibels."""

import torch
from torch import nn
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch

PRE_EMPHASIS = 0.97
FFT_SIZE = 1024
WINDOW = 800
HOP = 160
BANDS = 32
POWER_FLOOR = 1e-16


class LogMel(nn.Module):
    """From audio to (batch, frames, 32). Each utterance is mirrored at its own ends, never at the batch's.

    With a `noise_floor`, each band is 10·log10(1 + power / floor), where the floor is its power under white noise of
    that deviation.
    """

    def __init__(self, noise_floor: float = 0.0) -> None:
        super().__init__()
        margin = (FFT_SIZE - WINDOW) // 2
        filters = melscale_fbanks(FFT_SIZE // 2 + 1, 0.0, SAMPLE_RATE / 2, BANDS, SAMPLE_RATE, "slaney", "slaney")
        self.window = nn.Buffer(functional.pad(torch.hann_window(WINDOW), (margin, margin)), persistent=False)
        self.filters = nn.Buffer(filters.T.contiguous(), persistent=False)
        emphasis = torch.fft.rfft(torch.tensor([1.0, -PRE_EMPHASIS]), FFT_SIZE).abs().square()
        floor = noise_floor**2 * self.window.square().sum() * (self.filters @ emphasis)
        self.floor = nn.Buffer(floor, persistent=False) if noise_floor else None

    def forward(self, audio: Batch) -> Batch:
        from asr_sr_bench._kernels.mel import MelPower, plain_mel_power

        compiled = audio.values.is_cpu and audio.values.dtype == torch.float32
        mel_power = MelPower.apply if compiled else plain_mel_power
        power = mel_power(audio.values, audio.lengths, self.window, self.filters, HOP, PRE_EMPHASIS)
        power = power.clamp_min(POWER_FLOOR) if self.floor is None else 1 + power / self.floor
        return audio.with_values(10 * power.log10(), (audio.lengths - 1) // HOP + 1).masked()
