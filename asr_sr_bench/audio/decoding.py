"""From a file of any form to its frames, refusing those that are damaged."""

import io
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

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
    """Decoded audio. `values` is (frames, channels) of float32, and `stretch` says which part of the file that is."""

    values: np.ndarray
    rate: int
    pcm16: bool
    stretch: Excerpt


def decode(path: Path, excerpt: Excerpt = WHOLE, max_seconds: float = math.inf) -> Frames:
    """All channels of the excerpt. One that the header says is longer than `max_seconds` is not decoded.

    Raises `AudioError` for a file that gives no usable audio. For example, `decode(Path("call.mp3")).rate`.
    """
    try:
        if not path.is_file():
            raise AudioError(path, "is not a file" if path.exists() else "is missing")
        if path.stat().st_size == 0:
            raise AudioError(path, "is empty")
        frames = _with_libsndfile(path, excerpt, max_seconds) or _with_ffmpeg(path, excerpt, max_seconds)
    except OSError as error:
        raise AudioError(path, f"cannot be read ({error.strerror})") from error
    if frames.values.size == 0:
        raise AudioError(path, "is empty: it has a header but no samples")
    peak = float(np.abs(frames.values).max())
    if not math.isfinite(peak):
        raise AudioError(path, "holds NaN or infinite samples")
    if peak > _HIGHEST_PEAK:
        raise AudioError(path, f"holds samples as large as {peak:.0f}, but full scale in a float file is 1")
    if frames.rate < _LOWEST_RATE:
        raise AudioError(path, f"gives a sample rate of {frames.rate} Hz, too low for speech")
    return frames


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
    if end is None or total - excerpt.slack * rate <= end <= total + _LARGEST_OVERSHOOT * rate:
        end = total
    if start > 0 and (end > total or start >= total):
        wanted = f"{start / rate:g} s to {end / rate:g} s" if end > total else f"{start / rate:g} s on"
        raise AudioError(path, f"holds {total / rate:g} s, but its row asks for {wanted}; times are in seconds")
    if end >= total:
        return start, total, Excerpt(start / rate)
    return start, end, Excerpt.exact(start / rate, end / rate)


def _with_libsndfile(path: Path, excerpt: Excerpt, max_seconds: float) -> Frames | None:
    """None if this is a job for FFmpeg."""
    # libsndfile stops at an estimated length in an MP3 that states none, and so loses the end.
    if path.suffix.lower() == ".mp3":
        return None
    with path.open("rb") as raw:
        head = raw.read(1024)
    try:
        file = soundfile.SoundFile(_unfinished_wav(path, head) or _name(path))
    except (soundfile.LibsndfileError, TypeError):  # the second is for a name that ends in .raw
        return None
    with file:
        if _ends_early(file, head):
            raise AudioError(path, "is truncated: it ends before the audio that it announces")
        if file.format == "MP3" or file.frames >= 2**62:  # the second is libsndfile's "length unknown"
            return None
        rate = file.samplerate
        start, end, stretch = _span(path, excerpt, rate, file.frames)
        _refuse_long(path, (end - start) / rate, max_seconds)
        try:
            if start:
                skip = file.seek if file.seekable() else file.read
                skip(start)
            values = file.read(end - start, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise AudioError(path, "is truncated or damaged: decoding fails partway") from error
        _refuse_truncated(path, len(values) / rate, (end - start) / rate, slack=0.0)
        return Frames(values, rate, file.subtype == "PCM_16", stretch)


def _unfinished_wav(path: Path, head: bytes) -> io.BytesIO | None:
    """A mended copy of a WAV file whose recorder never wrote its length. A length that is too short is refused.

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
    content = bytearray(path.read_bytes())
    content[4:8] = (len(content) - 8).to_bytes(4, "little")
    content[start - 4 : start] = present.to_bytes(4, "little")
    return io.BytesIO(content)


def _ends_early(file: soundfile.SoundFile, head: bytes) -> bool:
    """libsndfile opens a cut file as a shorter one, and says so only in its log."""
    if file.format == "NIST":
        count = re.search(rb"sample_count -i (\d+)", head)
        return count is not None and file.frames < int(count[1])
    if file.format == "OGG":
        return re.search(r"lacks an end-of-stream|without an end-of-stream", file.extra_info, re.I) is not None
    sizes = re.search(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", file.extra_info, re.M)
    return sizes is not None and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE


def _with_ffmpeg(path: Path, excerpt: Excerpt, max_seconds: float) -> Frames:
    """It decodes from the start, since seeking in an MP3 is inexact."""
    import av

    blocks: list[np.ndarray] = []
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
                _refuse_long(path, stated, max_seconds)
            to_float = av.AudioResampler(format="fltp")
            for frame in file.decode(stream):
                rate, total = frame.sample_rate, total + frame.samples
                start, end = excerpt.frames(rate)
                if total <= start:
                    passed_over = total
                    continue
                _refuse_long(path, (min(total, end or total) - start) / rate, max_seconds)
                blocks += [block.to_ndarray() for block in to_float.resample(frame)]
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
    values = np.concatenate(blocks, axis=1).T if blocks else np.zeros((0, 1), np.float32)
    return Frames(values[start - passed_over : end - passed_over], rate, False, stretch)


def _refuse_long(path: Path, seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds:
        raise AudioError(path, f"is too long: at least {seconds:.1f} s, and the limit is {max_seconds:g} s")


def _refuse_truncated(path: Path, seconds: float, stated: float, slack: float) -> None:
    if seconds < stated - slack:
        raise AudioError(path, f"is truncated: it holds {seconds:.2f} s of the {stated:.2f} s that it announces")
