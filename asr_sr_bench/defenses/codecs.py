"""Speech and audio compression: encode 16-bit audio, decode it, and remove the codec's delay. Rates are in kbit/s."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from asr_sr_bench.audio.pcm import quantize, to_int16
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Defense, Gradient
from asr_sr_bench.defenses.delay import delay_of
from asr_sr_bench.defenses.encoders import AmrProgram, Encoder, InProcess, Program
from asr_sr_bench.errors import require

_AMR_RATES = (6.6, 8.85, 12.65, 14.25, 15.85, 18.25, 19.85, 23.05, 23.85)
_MP3_RATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_AAC_SCALES = {1: 0.4, 2: 0.45, 3: 0.6, 4: 0.8, 5: 1.0}
"""FFmpeg's quality scale for each variable-rate mode. Above 1, its rate still rises but its SNR falls."""
_TAIL = 320
"""Samples of silence after a clip, beyond the delay, so that its end comes out whole."""


class _Codec(Defense):
    """A round trip through one encoder, less the `delay` in samples that it is measured to have."""

    gradient = Gradient.FEATURES

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        encoder.check()
        self._encoder = encoder
        self.delay = delay_of(encoder)

    def forward(self, batch: Batch) -> Batch:
        return _transcode(batch, [self] * len(batch))


class Opus(_Codec):
    def __init__(self, bitrate: float = 8.0) -> None:
        _require_between("the Opus bitrate", bitrate, 6, 256)
        super().__init__(InProcess("libopus", _constant(bitrate), "libopus", "s16"))
        self.bitrate = bitrate


class Speex(_Codec):
    """Wideband Speex, in its highest mode whose rate is at most `bitrate`."""

    def __init__(self, bitrate: float = 11.0) -> None:
        _require_between("the Speex bitrate", bitrate, 4, 44)
        # Larger packets hold the same frames, and cost ffmpeg less.
        super().__init__(Program("libspeex", (*_constant(bitrate), ("frames_per_packet", "8")), "ogg"))
        self.bitrate = bitrate


class Amr(_Codec):
    """AMR-WB."""

    def __init__(self, bitrate: float = 6.6) -> None:
        _require_among("the AMR-WB bitrate", bitrate, _AMR_RATES)
        super().__init__(AmrProgram("libvo_amrwbenc", _constant(bitrate), "amr"))
        self.bitrate = bitrate


class AacVariable(_Codec):
    """AAC at a variable rate. `quality` runs from 1, the lowest rate, to 5."""

    def __init__(self, quality: int = 1) -> None:
        _require_among("the AAC quality", quality, tuple(_AAC_SCALES))
        super().__init__(InProcess("aac", _variable(_AAC_SCALES[quality]), "aac", "fltp"))
        self.quality = quality
        self.note = f"FFmpeg's aac encoder at quality scale {_AAC_SCALES[quality]} stands in for libfdk_aac"


class AacConstant(_Codec):
    note = "FFmpeg's aac encoder stands in for libfdk_aac"

    def __init__(self, bitrate: float = 15.0) -> None:
        _require_between("the AAC bitrate", bitrate, 8, 96)
        super().__init__(InProcess("aac", _constant(bitrate), "aac", "fltp"))
        self.bitrate = bitrate


class Mp3Variable(_Codec):
    """MP3 at a variable rate. `quality` runs from 0, the best, to 9."""

    def __init__(self, quality: int = 4) -> None:
        _require_between("the MP3 quality", quality, 0, 9)
        super().__init__(InProcess("libmp3lame", _variable(quality), "mp3float", "s16p"))
        self.quality = quality


class Mp3Constant(_Codec):
    def __init__(self, bitrate: float = 24.0) -> None:
        _require_among("the MP3 bitrate", bitrate, _MP3_RATES)
        super().__init__(InProcess("libmp3lame", _constant(bitrate), "mp3float", "s16p"))
        self.bitrate = bitrate


class AnyCodec(Defense):
    """Each utterance draws, with equal odds, one of the seven codecs at its default setting, or none."""

    gradient = Gradient.FEATURES
    randomized = True
    note = AacConstant.note

    def __init__(self) -> None:
        super().__init__()
        self._choices = (None, Opus(), Speex(), Amr(), AacVariable(), AacConstant(), Mp3Variable(), Mp3Constant())

    def forward(self, batch: Batch) -> Batch:
        return _transcode(batch, [self._choices[seed % len(self._choices)] for seed in batch.reseeded("codec").seeds])


def _transcode(batch: Batch, codecs: Sequence[_Codec | None]) -> Batch:
    """Each row through its own codec, or as it is, on up to `torch.get_num_threads()` threads."""
    output = batch.values.detach().to("cpu", copy=True)
    pcm, lengths, threads = to_int16(output).numpy(), batch.lengths.tolist(), torch.get_num_threads()
    jobs = []
    for codec in dict.fromkeys(codecs):
        if codec is not None:
            rows = [row for row, chosen in enumerate(codecs) if chosen is codec]
            count = max(min(threads, len(rows)), -(-len(rows) // codec._encoder.group))
            jobs += [(codec, rows[start::count]) for start in range(count)]

    def work(job: tuple[_Codec, list[int]]) -> list[np.ndarray]:
        codec, rows = job
        clips = [np.pad(pcm[row, : lengths[row]], (0, codec.delay + _TAIL)) for row in rows]
        return [clip[codec.delay :] for clip in codec._encoder.round_trip(clips)]

    with ThreadPoolExecutor(threads) as pool:
        done = list(pool.map(work, jobs) if threads > 1 else map(work, jobs))
    for (codec, rows), clips in zip(jobs, done, strict=True):
        for row, clip in zip(rows, clips, strict=True):
            name, length = codec._encoder.name, lengths[row]
            if len(clip) < length:
                raise RuntimeError(f'"{name}" gave {len(clip)} of the {length} samples of {batch.ids[row]}')
            output[row, :length] = quantize(torch.from_numpy(clip[:length]))
    return batch.with_values(output.to(batch.values.device))


def _constant(bitrate: float) -> tuple[tuple[str, str], ...]:
    return (("b", str(round(bitrate * 1000))),)


def _variable(scale: float) -> tuple[tuple[str, str], ...]:
    """What `ffmpeg -q:a scale` sets; 118 is FFmpeg's FF_QP2LAMBDA."""
    return ("flags", "+qscale"), ("global_quality", str(int(scale * 118))), ("b", "0")


def _require_between(name: str, value: float, low: int, high: int) -> None:
    require(low <= value <= high, f"{name} is {value}, but must be from {low} to {high}")


def _require_among(name: str, value: float, allowed: Sequence[float]) -> None:
    require(value in allowed, f"{name} is {value}, but must be one of {', '.join(map(str, allowed))}")
