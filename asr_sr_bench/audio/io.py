"""Audio files of any form in, mono 16 kHz waveforms out, and 16-bit WAV files back."""

import io
import math
import wave
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soxr
import torch
from torch import Tensor

from asr_sr_bench.audio.decoding import AudioError, decode
from asr_sr_bench.audio.excerpt import WHOLE, Excerpt, parse_source
from asr_sr_bench.audio.mixing import Levels
from asr_sr_bench.audio.pcm import SAMPLE_RATE, quantize, to_int16
from asr_sr_bench.audio.tape import WINDOW, Tape
from asr_sr_bench.common.files import atomic


@dataclass(frozen=True)
class Recording:
    """A file's audio in the one form that systems hear.

    Attributes:
        tape: mono, 16 kHz, float32, exact in 16 bits.
        converted: the file held something other than mono 16 kHz 16-bit PCM.
        excerpt: what was read, in seconds; `WHOLE` if that is all of the file.
        harm: what averaging the channels did to the speech, if it did any.
    """

    tape: Tape
    converted: bool
    excerpt: Excerpt
    harm: str

    @property
    def waveform(self) -> Tensor:
        """(samples,), all of it in memory."""
        return self.tape[:]


def read_audio(path: Path, excerpt: Excerpt = WHOLE) -> Tensor:
    """(samples,): the file as mono 16 kHz float32, exact in 16 bits. Raises `AudioError` for a bad file."""
    return read_recording(path, excerpt=excerpt).waveform


def read_part(source: Path, start: float, seconds: float) -> Tensor:
    """(samples,): at most so many seconds of a `source` in results. For example, `read_part(out / audio, 60, 20)`."""
    path, excerpt = parse_source(source)
    return read_audio(path, excerpt.part(start, seconds))


def read_microphone(path: Path) -> Tensor:
    """(samples,): a file's first channel that is not silent, at 16 kHz, neither rounded nor clipped.

    It is for rooms and noises: the mean of several microphones is a beamformer, and a faint tail needs over 16 bits.
    For example, `read_microphone(Path("hall.wav"))`.
    """
    blocks = list(decode(path))
    values = np.concatenate([block.values for block in blocks])
    channel = values.any(axis=0).argmax()
    return resample(torch.from_numpy(values[:, channel].copy()), blocks[0].rate)


def read_recording(path: Path, max_seconds: float = math.inf, excerpt: Excerpt = WHOLE) -> Recording:
    """Decode a file, and take one of its channels or their average. Of channels that cancel, it takes the loudest."""
    blocks, levels = decode(path, excerpt, max_seconds), Levels()
    block = next(blocks)
    count, channel = block.values.shape[1], excerpt.channel
    if count == 1 and (channel == 0 or excerpt.only_channel):
        channel = None
    if channel is not None and channel >= count:
        raise AudioError(path, f"has no channel {channel}: it has {count}, and they are counted from 0")
    stretches = []

    def mono() -> Iterator[np.ndarray]:
        for each in chain([block], blocks):
            stretches.append(each.stretch)
            if channel is None and count > 1:
                levels.add(each)
            yield each.values.mean(axis=1) if channel is None else each.values[:, channel]

    tape = Tape(quantize(torch.from_numpy(part)) for part in _at_16_khz(mono(), block.rate))
    if levels.cancel:
        return read_recording(path, max_seconds, replace(excerpt, channel=levels.loudest))
    is_as_heard = block.pcm16 and block.rate == SAMPLE_RATE and count == 1
    return Recording(tape, not is_as_heard, replace(stretches[-1], channel=channel), levels.harm)


def _at_16_khz(blocks: Iterator[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """As `resample`, block by block."""
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, num_channels=1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def wav_bytes(waveform: Tensor | Tape) -> bytes:
    """A 16-bit WAV file of (samples,) at 16 kHz, rounded and clipped."""
    encoded = io.BytesIO()
    encode_wav(encoded, waveform)
    return encoded.getvalue()


def write_wav(path: Path, waveform: Tensor | Tape) -> None:
    """Store (samples,) at 16 kHz as 16-bit PCM, rounded and clipped. The file appears whole or not at all."""
    for part in waveform.split(WINDOW):
        if part.dim() != 1 or not part.isfinite().all():
            raise ValueError(f"{path}: expected finite samples of shape (samples,), got shape {tuple(part.shape)}")
    with atomic(path) as partial, partial.open("wb") as file:
        encode_wav(file, waveform)


def encode_wav(file: BinaryIO, waveform: Tensor | Tape) -> None:
    """Write the bytes of `wav_bytes` to an open file. Not through libsndfile, so that a full disk is an OSError."""
    with wave.open(file, "wb") as encoder:
        encoder.setparams((1, 2, SAMPLE_RATE, len(waveform), "NONE", ""))
        for part in waveform.split(WINDOW):
            encoder.writeframesraw(to_int16(part.float()).cpu().numpy().tobytes())


def resample(waveform: Tensor, rate: int) -> Tensor:
    """(samples,) at `rate` Hz to 16 kHz, with no delay. Not differentiable, and neither rounded nor clipped."""
    if rate == SAMPLE_RATE:
        return waveform
    resampled = soxr.resample(waveform.detach().float().cpu().contiguous().numpy(), rate, SAMPLE_RATE)
    return torch.from_numpy(resampled).to(waveform.device)


def at_rate(waveforms: Tensor, rate: int) -> Tensor:
    """(..., samples) from 16 kHz to the `rate` that a model takes, with a gradient.

    >>> at_rate(torch.zeros(1600), 8000).shape
    torch.Size([800])
    """
    from torchaudio import functional

    return functional.resample(waveforms, SAMPLE_RATE, rate, lowpass_filter_width=32)
