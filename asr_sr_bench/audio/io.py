"""Audio files of any form in, mono 16 kHz waveforms out, and 16-bit WAV files back."""

import io
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from torch import Tensor

from asr_sr_bench.audio.decoding import AudioError, Frames, decode
from asr_sr_bench.audio.excerpt import WHOLE, Excerpt
from asr_sr_bench.audio.pcm import SAMPLE_RATE, quantize, to_int16
from asr_sr_bench.common.files import write_bytes

_ENVELOPE_RATE = 20


@dataclass(frozen=True)
class Recording:
    """A file's audio in the one form that systems hear.

    Attributes:
        waveform: (samples,), mono, 16 kHz, float32, exact in 16 bits.
        converted: the file held something other than mono 16 kHz 16-bit PCM.
        excerpt: what was read, in seconds; `WHOLE` if that is all of the file.
        harm: what averaging the channels did to the speech, if it did any.
    """

    waveform: Tensor
    converted: bool
    excerpt: Excerpt
    harm: str


def read_audio(path: Path, excerpt: Excerpt = WHOLE) -> Tensor:
    """(samples,): the file as mono 16 kHz float32, exact in 16 bits. Raises `AudioError` for a bad file."""
    return read_recording(path, excerpt=excerpt).waveform


def read_microphone(path: Path) -> Tensor:
    """(samples,): a file's first channel that is not silent, at 16 kHz, neither rounded nor clipped.

    It is for rooms and noises: the mean of several microphones is a beamformer, and a faint tail needs over 16 bits.
    For example, `read_microphone(Path("hall.wav"))`.
    """
    frames = decode(path)
    channel = frames.values.any(axis=0).argmax()
    return resample(torch.from_numpy(frames.values[:, channel].copy()), frames.rate)


def read_recording(path: Path, max_seconds: float = math.inf, excerpt: Excerpt = WHOLE) -> Recording:
    """Decode a file, and take one of its channels or their average. Of channels that cancel, it takes the loudest."""
    frames = decode(path, excerpt, max_seconds)
    count, channel = frames.values.shape[1], excerpt.channel
    if count == 1 and (channel == 0 or excerpt.only_channel):
        channel = None
    if channel is not None and channel >= count:
        raise AudioError(path, f"has no channel {channel}: it has {count}, and they are counted from 0")
    if channel is None and count > 1 and _channels_cancel(frames):
        channel = int(np.square(frames.values).mean(axis=0).argmax())
    mono = frames.values.mean(axis=1) if channel is None else frames.values[:, channel]
    return Recording(
        quantize(resample(torch.from_numpy(mono), frames.rate)),
        converted=not (frames.pcm16 and frames.rate == SAMPLE_RATE and count == 1),
        excerpt=replace(frames.stretch, channel=channel),
        harm=_harm_of_mixing(frames) if channel is None and count > 1 else "",
    )


def _channels_cancel(frames: Frames) -> bool:
    """Whether their average has under a quarter of the power that unrelated channels would leave."""
    unrelated = np.square(frames.values).mean() / frames.values.shape[1]
    return bool(np.square(frames.values.mean(axis=1)).mean() < 0.25 * unrelated)


def _harm_of_mixing(frames: Frames) -> str:
    power = np.square(frames.values)
    levels = power.mean(axis=0)
    hop = frames.rate // _ENVELOPE_RATE
    second, first = levels.argsort()[-2:]
    if len(power) < frames.rate or levels[second] <= 0.01 * levels[first]:
        return ""
    envelopes = np.sqrt(power[: len(power) // hop * hop, [first, second]].reshape(-1, hop, 2).mean(axis=1))
    varying = (envelopes.std(axis=0) > 0.1 * envelopes.mean(axis=0)).any() and envelopes.std(axis=0).all()
    return "its channels hold different sounds" if varying and np.corrcoef(envelopes.T)[0, 1] < 0.5 else ""


def wav_bytes(waveform: Tensor) -> bytes:
    """A 16-bit WAV file of (samples,) at 16 kHz, rounded and clipped."""
    encoded = io.BytesIO()
    soundfile.write(encoded, to_int16(waveform.detach().float()).cpu().numpy(), SAMPLE_RATE, "PCM_16", format="WAV")
    return encoded.getvalue()


def write_wav(path: Path, waveform: Tensor) -> None:
    """Store (samples,) at 16 kHz as 16-bit PCM, rounded and clipped. The file appears whole or not at all."""
    if waveform.dim() != 1 or not waveform.isfinite().all():
        raise ValueError(f"{path}: expected finite samples of shape (samples,), got shape {tuple(waveform.shape)}")
    write_bytes(path, wav_bytes(waveform))  # not through libsndfile, so that a full disk is an OSError


def resample(waveform: Tensor, rate: int) -> Tensor:
    """(samples,) at `rate` Hz to 16 kHz, with no delay. Not differentiable, and neither rounded nor clipped."""
    if rate == SAMPLE_RATE:
        return waveform
    resampled = soxr.resample(waveform.detach().float().cpu().contiguous().numpy(), rate, SAMPLE_RATE)
    return torch.from_numpy(resampled).to(waveform.device)
