"""Round trips through real encoders: in this process by PyAV, or by the ffmpeg program where PyAV has none."""

import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import av
import imageio_ffmpeg
import numpy as np
import soxr

from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE
from asr_sr_bench.errors import UserError, require

_AMR_HEADER = b"#!AMR-WB\n"
_GET_FFMPEG = "Put an FFmpeg that has it on the PATH, or name one in IMAGEIO_FFMPEG_EXE."


@dataclass(frozen=True)
class Encoder(ABC):
    """An encoder at one setting.

    Attributes:
        name: FFmpeg's name for it.
        options: FFmpeg's, as (name, value).
        group: the most clips that are worth handing to one `round_trip`.
    """

    name: str
    options: tuple[tuple[str, str], ...]
    group: ClassVar[int] = 1

    @abstractmethod
    def check(self) -> None:
        """Raise a `UserError` if it is not installed."""

    @abstractmethod
    def round_trip(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """From int16 to float32 at the same rate, with the codec's delay left in. Each clip meets a fresh codec."""


@dataclass(frozen=True)
class InProcess(Encoder):
    """PyAV encodes and decodes, at 16 kHz."""

    decoder: str
    sample_format: str

    def check(self) -> None:
        require(
            self.name in av.codecs_available,
            f'this build of PyAV has no "{self.name}" encoder. Install its wheel: pip install --only-binary av av',
        )

    def round_trip(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self._one(clip) for clip in clips]

    def _one(self, clip: np.ndarray) -> np.ndarray:
        encoder = _context(self.name, "w")
        encoder.format = self.sample_format
        encoder.options = dict(self.options)
        frame = av.AudioFrame.from_ndarray(clip[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        packets = [*encoder.encode(frame), *encoder.encode(None)]
        return _decode(self.decoder, packets, encoder.extradata)


@dataclass(frozen=True)
class Program(Encoder):
    """The ffmpeg program encodes into `container`. It decodes too, as PyAV's Speex decoder strays from libspeex."""

    container: str
    rate: int = SAMPLE_RATE
    group = 16

    def check(self) -> None:
        _program_for(self.name)

    def round_trip(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        decoded = self._convert(self._encode(clips), ["-f", self.container, "-c:a", self.name], self._raw)
        return [np.frombuffer(data, "<i2") / np.float32(FULL_SCALE) for data in decoded]

    @property
    def _raw(self) -> list[str]:
        return ["-f", "s16le", "-ar", str(self.rate), "-ac", "1"]

    def _encode(self, clips: Sequence[np.ndarray]) -> list[bytes]:
        options = [word for name, value in self.options for word in (f"-{name}:a", value)]
        writing = ["-c:a", self.name, *options, "-f", self.container]
        return self._convert([clip.tobytes() for clip in clips], self._raw, writing)

    def _convert(self, inputs: Sequence[bytes], reading: Sequence[str], writing: Sequence[str]) -> list[bytes]:
        """One ffmpeg process, in which every input goes its own way to an output of its own."""
        with tempfile.TemporaryDirectory(prefix="asr-sr-bench-") as name:
            folder, arguments = Path(name), ["-filter_threads", "1"]
            for index, data in enumerate(inputs):
                (folder / f"{index}.in").write_bytes(data)
                arguments += ["-nofind_stream_info", *reading, "-i", str(folder / f"{index}.in")]
            for index in range(len(inputs)):
                arguments += ["-map", f"{index}:a", *writing, str(folder / f"{index}.out")]
            _run(_program_for(self.name), arguments)
            return [(folder / f"{index}.out").read_bytes() for index in range(len(inputs))]


class AmrProgram(Program):
    """AMR-WB, whose encoder has no decoder of its own. PyAV's serves."""

    def round_trip(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [_decode("amrwb", [av.Packet(data.removeprefix(_AMR_HEADER))]) for data in self._encode(clips)]


def _context(name: str, mode: str) -> av.AudioCodecContext:
    context: av.AudioCodecContext = av.CodecContext.create(name, mode)  # type: ignore[call-overload]
    context.sample_rate, context.layout, context.thread_count = SAMPLE_RATE, "mono", 1
    return context


def _decode(name: str, packets: Iterable[av.Packet], extradata: bytes | None = None) -> np.ndarray:
    decoder, fifo = _context(name, "r"), av.AudioFifo()
    decoder.extradata = extradata
    for packet in (*packets, None):
        for frame in decoder.decode(packet):
            frame.pts = None
            fifo.write(frame)
    whole = fifo.read()
    if whole is None:
        raise RuntimeError(f'the "{name}" decoder gave no audio')
    samples = whole.to_ndarray()[0]
    if samples.dtype == np.int16:
        samples = samples / np.float32(FULL_SCALE)
    return samples if whole.sample_rate == SAMPLE_RATE else soxr.resample(samples, whole.sample_rate, SAMPLE_RATE)


def _program_for(encoder: str) -> str:
    """The one that the user names; or else imageio-ffmpeg's, which lacks some encoders on a Mac, or the system's."""
    programs = [] if "IMAGEIO_FFMPEG_EXE" in os.environ else [shutil.which("ffmpeg")]
    with suppress(RuntimeError):
        programs.insert(0, imageio_ffmpeg.get_ffmpeg_exe())
    tried = list(dict.fromkeys(filter(None, programs)))
    for program in tried:
        if encoder in _encoders_of(program):
            return program
    raise UserError(f'There is no "{encoder}" encoder in {" or ".join(tried) or "any ffmpeg program"}. {_GET_FFMPEG}')


@cache
def _encoders_of(program: str) -> frozenset[str]:
    try:
        return frozenset(_run(program, ["-encoders"]).split())
    except OSError as error:
        raise UserError(f"{program} cannot be run: {error.strerror}. {_GET_FFMPEG}") from error


def _run(program: str, arguments: Sequence[str]) -> str:
    command = [program, "-nostdin", "-xerror", "-loglevel", "error", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise RuntimeError(f"{program} ended with status {done.returncode}: {done.stderr.strip()}")
    return done.stdout
