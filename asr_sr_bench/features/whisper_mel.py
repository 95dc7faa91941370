"""Whisper's log-mel front end, differentiable and clip by clip."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch, length_mask, lengths_of

FFT_SIZE = 400
HOP = 160
_PAUSE = SAMPLE_RATE // 5


class WhisperMel(nn.Module):
    """From audio to (batch, windows * frames, bands), with each window filled up to `frames`.

    A clip that fits is one window. A longer one is cut at pauses, and each piece is treated as a clip of its own.

    Args:
        zero_padding: fill with frames of zeros, as OpenAI's `transcribe` does, and not with the features of silence.
    """

    def __init__(self, bands: int = 80, frames: int = 3000, zero_padding: bool = False) -> None:
        super().__init__()
        self.frames, self.zero_padding = frames, zero_padding
        filters = melscale_fbanks(FFT_SIZE // 2 + 1, 0.0, SAMPLE_RATE / 2, bands, SAMPLE_RATE, "slaney", "slaney")
        self.filters = nn.Buffer(filters, persistent=False)
        self.window = nn.Buffer(torch.hann_window(FFT_SIZE), persistent=False)

    def forward(self, audio: Batch) -> Batch:
        if audio.values.shape[1] <= self.frames * HOP:
            lengths = lengths_of([self.frames] * len(audio), audio.values.device)
            return audio.with_values(self._windows(audio.masked()), lengths)
        rows = [self._windows(Batch.of(self._pieces(row))).flatten(0, 1) for row in audio.rows()]
        features = Batch.of(rows)
        return audio.with_values(features.values, features.lengths)

    def _windows(self, clips: Batch) -> Tensor:
        """(clips, frames, bands), of clips that each fit a window."""
        count = min(self.frames, (clips.values.shape[1] + FFT_SIZE) // HOP + 1)  # any later frame has no power
        padded = functional.pad(clips.values, (0, count * HOP - clips.values.shape[1]))
        spectrum = torch.stft(padded, FFT_SIZE, HOP, window=self.window, return_complex=True).mT[:, :count]
        power = (spectrum.real.square() + spectrum.imag.square()) @ self.filters
        level = functional.pad(power, (0, 0, 0, self.frames - count)).clamp(min=1e-10).log10()
        features = (torch.maximum(level, level.amax(dim=(1, 2), keepdim=True) - 8.0) + 4.0) / 4.0
        if self.zero_padding:
            return features * length_mask(clips.lengths // HOP, self.frames)[:, :, None]
        return features

    def _pieces(self, waveform: Tensor) -> list[Tensor]:
        """Even cuts, each moved to the quietest moment nearby. The length alone decides how many there are."""
        size = self.frames * HOP
        if len(waveform) <= size:
            return [waveform]
        reach = size // 15
        count = math.ceil(len(waveform) / (size - 2 * reach))
        pause, cuts = min(_PAUSE, reach), [0]
        for index in range(1, count):
            start = index * len(waveform) // count - reach
            power = waveform.detach()[start : start + 2 * reach].square().unfold(0, pause, HOP).sum(dim=1)
            cuts.append(start + int(power.argmin()) * HOP + pause // 2)
        return [waveform[start:stop] for start, stop in pairwise([*cuts, len(waveform)])]
