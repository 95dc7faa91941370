"""Audio files of any form in, mono 16 kHz waveforms out, and 16-bit WAV files back."""

import io
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE, quantize, to_int16
from asr_sr_bench.errors import UserError
from asr_sr_bench.files import atomic

# FFmpeg also reads playlists, which would open other files and addresses. Only these containers are let through.
_CONTAINERS = "aac,aiff,amr,asf,caf,flac,matroska,mov,mp3,nistsphere,ogg,wav"
_LOWEST_RATE = 1_000
_HIGHEST_PEAK = 8.0  # float files may overshoot full scale a little; integers stored as floats go far past this
_CODEC_SLACK_SECONDS = 0.2  # priming and padding that a container counts and its decoder drops
_UNKNOWN_SIZE = 0x7F00_0000  # programs that write to a pipe put a size at least this large in the header


class AudioError(UserError):
    """A file that gives no usable audio. `problem` completes a sentence that starts with the file's name."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}. Replace or remove the file."


@dataclass(frozen=True)
class Recording:
    """Attributes:
    waveform: (samples,), mono, 16 kHz, float32, exact in 16 bits.
    converted: the file held something other than mono 16 kHz 16-bit PCM.
    """

    waveform: Tensor
    converted: bool


def read_audio(path: Path) -> Tensor:
    """(samples,): the file as mono 16 kHz float32, exact in 16 bits. Raises `AudioError` for a bad file."""
    return read_recording(path).waveform


def read_recording(path: Path, max_seconds: float = math.inf) -> Recording:
    """Decode a file and average its channels. One whose header says more than `max_seconds` is not decoded."""
    try:
        if not path.is_file():
            raise AudioError(path, "is not a file" if path.exists() else "is missing")
        if path.stat().st_size == 0:
            raise AudioError(path, "is empty")
        frames, rate, pcm16 = _read_with_libsndfile(path, max_seconds) or _read_with_ffmpeg(path, max_seconds)
    except OSError as error:
        raise AudioError(path, f"cannot be read ({error.strerror})") from error
    if frames.size == 0:
        raise AudioError(path, "is empty: it has a header but no samples")
    peak = float(np.abs(frames).max())
    if not math.isfinite(peak):
        raise AudioError(path, "holds NaN or infinite samples")
    if peak > _HIGHEST_PEAK:
        raise AudioError(path, f"holds samples as large as {peak:.0f}, but full scale in a float file is 1")
    if rate < _LOWEST_RATE:
        raise AudioError(path, f"gives a sample rate of {rate} Hz, too low for speech")
    waveform = quantize(resample(torch.from_numpy(frames.mean(axis=1)), rate))
    return Recording(waveform, converted=not (pcm16 and rate == SAMPLE_RATE and frames.shape[1] == 1))


def write_wav(path: Path, waveform: Tensor) -> None:
    """Store (samples,) at 16 kHz as 16-bit PCM, rounded and clipped. The file appears whole or not at all."""
    if waveform.dim() != 1 or not waveform.isfinite().all():
        raise ValueError(f"{path}: expected finite samples of shape (samples,), got shape {tuple(waveform.shape)}")
    # Encoded in memory, so that a full disk is an ordinary OSError.
    encoded = io.BytesIO()
    soundfile.write(encoded, to_int16(waveform.detach().float()).cpu().numpy(), SAMPLE_RATE, "PCM_16", format="WAV")
    with atomic(path) as partial:
        partial.write_bytes(encoded.getbuffer())


def resample(waveform: Tensor, rate: int) -> Tensor:
    """(samples,) at `rate` Hz to 16 kHz, with no delay. Not differentiable, and neither rounded nor clipped."""
    if rate == SAMPLE_RATE:
        return waveform
    resampled = soxr.resample(waveform.detach().float().cpu().contiguous().numpy(), rate, SAMPLE_RATE)
    return torch.from_numpy(resampled).to(waveform.device)


def _read_with_libsndfile(path: Path, max_seconds: float) -> tuple[np.ndarray, int, bool] | None:
    """(frames, channels) of float32, the rate, and whether it was 16-bit PCM. None if this is a job for FFmpeg."""
    # libsndfile stops at an estimated length in an MP3 that states none, and so loses the end.
    if path.suffix.lower() == ".mp3":
        return None
    with path.open("rb") as raw:
        head = raw.read(1024)
    try:
        file = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
    except (soundfile.LibsndfileError, TypeError):  # the second is for a name that ends in .raw
        return None
    with file:
        if _ends_early(file, head):
            raise AudioError(path, "is truncated: it ends before the audio that it announces")
        if file.format == "MP3" or file.frames >= 2**62:  # the second is libsndfile's "length unknown"
            return None
        _refuse_long(path, file.frames / file.samplerate, max_seconds)
        try:
            frames = file.read(file.frames, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise AudioError(path, "is truncated or damaged: decoding fails partway") from error
        _refuse_truncated(path, len(frames) / file.samplerate, file.frames / file.samplerate, slack=0.0)
        return frames, file.samplerate, file.subtype == "PCM_16"


def _ends_early(file: soundfile.SoundFile, head: bytes) -> bool:
    """libsndfile opens a cut file as a shorter one, and says so only in its log."""
    if file.format == "NIST":
        count = re.search(rb"sample_count -i (\d+)", head)
        return count is not None and file.frames < int(count[1])
    if file.format == "OGG":
        return re.search(r"lacks an end-of-stream|without an end-of-stream", file.extra_info, re.I) is not None
    sizes = re.search(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", file.extra_info, re.M)
    return sizes is not None and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE


def _read_with_ffmpeg(path: Path, max_seconds: float) -> tuple[np.ndarray, int, bool]:
    import av

    blocks: list[np.ndarray] = []
    try:
        with (
            path.open("rb") as raw,
            av.open(raw, "r", container_options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore") as file,
        ):
            if not file.streams.audio:
                raise AudioError(path, "has no audio track")
            stream = file.streams.audio[0]
            # Raw AAC and AMR, and MP3 without an encoder's header, have only a length guessed from the bit rate.
            guessed = file.format.name in ("aac", "amr") or (file.format.name == "mp3" and not stream.start_time)
            stated = 0.0 if guessed else float((stream.duration or 0) * (stream.time_base or 0))
            _refuse_long(path, stated, max_seconds)
            to_float, seconds, rate = av.AudioResampler(format="fltp"), 0.0, SAMPLE_RATE
            for frame in file.decode(stream):
                rate = frame.sample_rate
                seconds += frame.samples / rate
                _refuse_long(path, seconds, max_seconds)
                blocks += [block.to_ndarray() for block in to_float.resample(frame)]
            _refuse_truncated(path, seconds, stated, _CODEC_SLACK_SECONDS)
            return np.concatenate(blocks, axis=1).T if blocks else np.zeros((0, 1), np.float32), rate, False
    except AudioError:
        raise
    except (av.FFmpegError, ValueError) as error:
        problem = "is truncated or damaged: decoding fails partway" if blocks else "is truncated, damaged or not audio"
        raise AudioError(path, problem) from error


def _refuse_long(path: Path, seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds:
        raise AudioError(path, f"is too long: at least {seconds:.1f} s, and the limit is {max_seconds:g} s")


def _refuse_truncated(path: Path, seconds: float, stated: float, slack: float) -> None:
    if seconds < stated - slack:
        raise AudioError(path, f"is truncated: it holds {seconds:.2f} s of the {stated:.2f} s that it announces")
