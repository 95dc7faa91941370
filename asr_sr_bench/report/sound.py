"""Clips as a page embeds them: the audio, and a picture of it."""

import io

import matplotlib
import numpy as np
import soundfile
import torch
from PIL import Image
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE, to_int16

_WINDOW, _HOP, _RANGE_DB, _PICTURE = 512, 160, 80, (560, 160)


def flac(waveform: Tensor) -> bytes:
    """Lossless, since a codec would hide or add the very noise that is to be heard."""
    encoded = io.BytesIO()
    soundfile.write(encoded, to_int16(waveform).numpy(), SAMPLE_RATE, "PCM_16", format="FLAC")
    return encoded.getvalue()


def spectrogram(waveform: Tensor, scaled_by: Tensor) -> bytes:
    """A JPEG from 0 to 8 kHz, whose brightest colour is the loudest point of `scaled_by`."""
    decibels = _decibels(waveform) - _decibels(scaled_by).max()
    pixels = matplotlib.colormaps["magma"](np.clip(1 + decibels[::-1] / _RANGE_DB, 0, 1), bytes=True)
    encoded = io.BytesIO()
    Image.fromarray(pixels[..., :3]).resize(_PICTURE).save(encoded, "JPEG", quality=82)
    return encoded.getvalue()


def _decibels(waveform: Tensor) -> np.ndarray:
    window = torch.hann_window(_WINDOW)
    spectrum = torch.stft(waveform, _WINDOW, _HOP, window=window, pad_mode="constant", return_complex=True)
    return (20 * spectrum.abs().clamp_min(1e-7).log10()).numpy()
