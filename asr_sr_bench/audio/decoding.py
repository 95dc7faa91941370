"""From a file of any form to its frames, refusing those that are damaged."""

import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from asr_sr_bench.audio.excerpt import WHOLE, Excerpt
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.errors import UserError

# FFmpeg also reads playlists, which would open other files and addresses. Only these containers are let through.
_CONTAINERS = "aac,aiff,amr,asf,caf,flac,matroska,mov,mp3,nistsphere,ogg,wav"
_CODEC_SLACK_SECONDS = 0.2  # priming and padding that a container counts and its decoder drops
_UNKNOWN_SIZE = 0x7F00_0000  # programs that write to a pipe put a size at least this large in the header
_TRAILING_BYTES = 3200  # what may follow a WAV file's last chunk without being taken for audio
_LARGEST_OVERSHOOT = 0.5  # seconds by which an excerpt may pass the end of its file, as in Kaldi
_LOWEST_RATE = 1_000
_HOUR = 3600
_BLOCK = 2**19  # frames
_HIGHEST_PEAK = 8.0  # float files may overshoot full scale a little; integers stored as floats go far past this


class AudioError(UserError):
    """A file that gives no usable audio. `problem` completes a sentence that starts with the file's name."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}. Replace or remove the file."


@dataclass(frozen=True)
class Frames:
    """A block of audio, as (frames, channels) of float32. The last block's `stretch` is the part that was read."""

    values: np.ndarray
    rate: int
    pcm16: bool
    stretch: Excerpt


def decode(path: Path, excerpt: Excerpt = WHOLE, max_seconds: float = math.inf) -> Iterator[Frames]:
    """All channels of the excerpt, in blocks. One that the header says is longer than `max_seconds` is not decoded.

    Raises `AudioError` for a file that gives no usable audio. For example, `next(decode(Path("call.mp3"))).rate`.
    """
    frames = 0
    try:
        if not path.is_file():
            raise AudioError(path, "is not a file" if path.exists() else "is missing")
        if path.stat().st_size == 0:
            raise AudioError(path, "is empty")
        with ExitStack() as opened:
            if file := _open_with_libsndfile(path, opened):
                blocks = _with_libsndfile(path, file, excerpt, max_seconds)
            else:
                blocks = _with_ffmpeg(path, excerpt, max_seconds)
            for block in blocks:
                _refuse_unusable(path, block)
                frames += len(block.values)
                yield block
    except OSError as error:
        raise AudioError(path, f"cannot be read ({error.strerror})") from error
    if not frames:
        raise AudioError(path, "is empty: it has a header but no samples")


def _refuse_unusable(path: Path, block: Frames) -> None:
    peak = float(np.abs(block.values).max(initial=0))
    if not math.isfinite(peak):
        raise AudioError(path, "holds NaN or infinite samples")
    if peak > _HIGHEST_PEAK:
        raise AudioError(path, f"holds samples as large as {peak:.0f}, but full scale in a float file is 1")
    if block.rate < _LOWEST_RATE:
        raise AudioError(path, f"gives a sample rate of {block.rate} Hz, too low for speech")


def stated_samples(path: Path) -> int:
    """A file's length at 16 kHz by its header, or 0 if that cannot be read. For example, `stated_samples(path)`."""
    try:
        return int(soundfile.info(_name(path)).duration * SAMPLE_RATE + 0.5)
    except soundfile.LibsndfileError:
        return 0


def _name(path: Path) -> Path | bytes:
    return path if os.name == "nt" else os.fsencode(path)  # it may not be UTF-8


def _span(path: Path, excerpt: Excerpt, rate: int, total: int) -> tuple[int, int, Excerpt]:
    """The excerpt's first frame and its end among a file's `total`, and the same in seconds."""
    start, end = excerpt.frames(rate)
    overshoot = math.inf if excerpt.may_end_early else _LARGEST_OVERSHOOT
    if end is None or total - excerpt.slack * rate <= end <= total + overshoot * rate:
        end = total
    if start > 0 and (end > total or start >= total):
        wanted = f"{start / rate:g} s to {end / rate:g} s" if end > total else f"{start / rate:g} s on"
        raise AudioError(path, f"holds {total / rate:g} s, but its row asks for {wanted}; times are in seconds")
    if end >= total:
        return start, total, Excerpt(start / rate)
    return start, end, Excerpt.exact(start / rate, end / rate)


def _open_with_libsndfile(path: Path, opened: ExitStack) -> soundfile.SoundFile | None:
    """None if this is a job for FFmpeg."""
    # libsndfile stops at an estimated length in an MP3 that states none, and so loses the end.
    if path.suffix.lower() == ".mp3":
        return None
    with path.open("rb") as raw:
        head = raw.read(1024)
    sizes = _missing_sizes(path, head)
    source = opened.enter_context(_Mended(path, sizes)) if sizes else _name(path)
    try:
        file = opened.enter_context(soundfile.SoundFile(source))
    except (soundfile.LibsndfileError, TypeError):  # the second is for a name that ends in .raw
        return None
    if _ends_early(file, head):
        raise AudioError(path, "is truncated: it ends before the audio that it announces")
    if file.format == "MP3" or file.frames >= 2**62:  # the second is libsndfile's "length unknown"
        return None
    return file


def _with_libsndfile(path: Path, file: soundfile.SoundFile, excerpt: Excerpt, max_seconds: float) -> Iterator[Frames]:
    rate, held = file.samplerate, 0
    start, end, stretch = _span(path, excerpt, rate, file.frames)
    _refuse_long(path, (end - start) / rate, max_seconds)
    try:
        if start:
            skip = file.seek if file.seekable() else file.read
            skip(start)
        for first in range(start, end, _BLOCK):
            values = file.read(min(_BLOCK, end - first), dtype="float32", always_2d=True)
            held += len(values)
            yield Frames(values, rate, file.subtype == "PCM_16", stretch)
    except soundfile.LibsndfileError as error:
        raise AudioError(path, "is truncated or damaged: decoding fails partway") from error
    _refuse_truncated(path, held / rate, (end - start) / rate, slack=0.0)


class _Mended(io.FileIO):
    """A file that reads as if it had these 32-bit `sizes`, each at its place."""

    def __init__(self, path: Path, sizes: dict[int, int]) -> None:
        super().__init__(path)
        self._header = bytearray(self.read(max(sizes) + 4))
        for place, size in sizes.items():
            self._header[place : place + 4] = min(size, 2**32 - 1).to_bytes(4, "little")
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        mended = self._header[start : start + count]
        buffer[: len(mended)] = mended
        return count


def _missing_sizes(path: Path, head: bytes) -> dict[int, int] | None:
    """The sizes that the recorder of a WAV file never wrote, by their places. A size that is too short is refused.

    FFmpeg reads such a file unmended, but fails on GSM that breaks off within a block.
    """
    if head[:4] != b"RIFF" or head[8:12] != b"WAVE":
        return None
    with path.open("rb") as raw:
        raw.seek(12)
        while len(chunk := raw.read(8)) == 8 and chunk[:4] != b"data":
            length = int.from_bytes(chunk[4:], "little")
            raw.seek(length + length % 2, os.SEEK_CUR)
        start, stated = raw.tell(), int.from_bytes(chunk[4:], "little")
        present = path.stat().st_size - start
        if chunk[:4] != b"data" or present - stated <= _TRAILING_BYTES:
            return None
        raw.seek(stated, os.SEEK_CUR)
        after = raw.read(_TRAILING_BYTES).lstrip(b"\0")
    is_chunk = re.match(rb"[\w ]{4}", after) and int.from_bytes(after[4:8], "little") <= present - stated
    if stated and after and not (is_chunk or after.startswith(b"ID3")):
        raise AudioError(
            path,
            f"has a header that announces only {stated} of its {present} bytes of audio; "
            "`ffmpeg -ignore_length 1 -i OLD NEW.wav` mends that",
        )
    if stated or is_chunk:
        return None
    return {4: start + present - 8, start - 4: present}


def _ends_early(file: soundfile.SoundFile, head: bytes) -> bool:
    """libsndfile opens a cut file as a shorter one, and says so only in its log."""
    if file.format == "NIST":
        count = re.search(rb"sample_count -i (\d+)", head)
        return count is not None and file.frames < int(count[1])
    if file.format == "OGG":
        return re.search(r"lacks an end-of-stream|without an end-of-stream", file.extra_info, re.I) is not None
    sizes = re.search(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", file.extra_info, re.M)
    return sizes is not None and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE


def _with_ffmpeg(path: Path, excerpt: Excerpt, max_seconds: float) -> Iterator[Frames]:
    """It decodes from the start, since seeking in an MP3 is inexact."""
    import av

    held: list[np.ndarray] = []  # the frames from `passed_over` to `total`
    total, passed_over, rate = 0, 0, SAMPLE_RATE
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
            if not excerpt.start and excerpt.end is None:
                of_the_container = 0.0 if guessed else (file.duration or 0) / av.time_base  # all that WebM states
                _refuse_long(path, stated or of_the_container, max_seconds)
            to_float = av.AudioResampler(format="fltp")
            for frame in file.decode(stream):
                if total and frame.sample_rate != rate:
                    raise AudioError(path, f"changes its sample rate partway, from {rate} to {frame.sample_rate} Hz")
                rate, total = frame.sample_rate, total + frame.samples
                start, end = excerpt.frames(rate)
                if total <= start:
                    passed_over = total
                    continue
                _refuse_long(path, (min(total, end or total) - start) / rate, max_seconds)
                if total - passed_over > _BLOCK and held and total <= (end or total):
                    values = np.concatenate(held, axis=1).T
                    yield Frames(values[max(0, start - passed_over) :], rate, False, excerpt)
                    held, passed_over = [], passed_over + len(values)
                held += [block.to_ndarray() for block in to_float.resample(frame)]
                if end is not None and total > end + excerpt.slack * rate:
                    break
            else:
                _refuse_truncated(path, total / rate, stated, _CODEC_SLACK_SECONDS)
    except AudioError:
        raise
    except (av.FFmpegError, ValueError) as error:
        problem = "is truncated or damaged: decoding fails partway" if total else "is truncated, damaged or not audio"
        raise AudioError(path, problem) from error
    start, end, stretch = _span(path, excerpt, rate, total)
    values = np.concatenate(held, axis=1).T if held else np.zeros((0, 1), np.float32)
    yield Frames(values[max(0, start - passed_over) : end - passed_over], rate, False, stretch)


def _refuse_long(path: Path, seconds: float, max_seconds: float) -> None:
    if seconds <= max_seconds:
        return
    if max_seconds > _HOUR:
        found, limit = f"{seconds / _HOUR:.2f} hours", f"{max_seconds / _HOUR:g} hours"
    else:
        found, limit = f"{seconds:.1f} s", f"{max_seconds:g} s"
    way_out = "a manifest can take a part of it, with the columns start and end"
    raise AudioError(path, f"is too long: at least {found}, and the limit is {limit}; {way_out}")


def _refuse_truncated(path: Path, seconds: float, stated: float, slack: float) -> None:
    if seconds < stated - slack:
        raise AudioError(path, f"is truncated: it holds {seconds:.2f} s of the {stated:.2f} s that it announces")
