"""Changes of speed, tempo and pitch, and two studio effects: by soxr, and by FFmpeg's filters in this process."""

from contextlib import suppress
from fractions import Fraction
from functools import partial

import av
import numpy as np

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.variation import at_speed
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Channel, Draw, each_on_host, fitted
from asr_sr_bench.errors import require

_TAIL = 2048  # silence after a clip, so that a filter lets go of its end


def _filtered(name: str, arguments: str, samples: np.ndarray, speed: float = 1.0) -> np.ndarray:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono", time_base=Fraction(1, SAMPLE_RATE))
    steps = graph.add(name, arguments), graph.add("aformat", "sample_fmts=flt"), graph.add("abuffersink")
    graph.link_nodes(source, *steps).configure()
    frame = av.AudioFrame.from_ndarray(np.pad(samples, (0, _TAIL)).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    graph.push(frame)
    graph.push(None)
    blocks = []
    with suppress(av.EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    return fitted(np.concatenate(blocks), round(len(samples) / speed))


def _at_tempo(factor: float, samples: np.ndarray) -> np.ndarray:
    return _filtered("atempo", str(factor), samples, factor)


class Speed(Channel):
    """Played `factor` times as fast, so the pitch moves too."""

    differentiable = False

    def __init__(self, factor: float = 1.25) -> None:
        super().__init__()
        require(0.5 <= factor <= 4, f"factor must be from 0.5 to 4, got {factor}")
        self.factor = factor

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return each_on_host(batch, partial(at_speed, speed=self.factor))


class Tempo(Speed):
    """Spoken `factor` times as fast, at the same pitch."""

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return each_on_host(batch, partial(_at_tempo, self.factor))


class Pitch(Channel):
    """A pitch that is `semitones` higher, at the same tempo."""

    differentiable = False

    def __init__(self, semitones: float = 3.0) -> None:
        super().__init__()
        require(abs(semitones) <= 12, f"semitones must be from -12 to 12, got {semitones}")
        self.semitones = semitones

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        factor = 2 ** (self.semitones / 12)
        return each_on_host(batch, lambda row: fitted(at_speed(_at_tempo(1 / factor, row), factor), len(row)))


class Phaser(Channel):
    """As SoX's `phaser 0.6 0.8 3 DECAY 2 -t`."""

    differentiable = False

    def __init__(self, decay: float = 0.5) -> None:
        super().__init__()
        require(0 <= decay <= 0.99, f"decay must be from 0 to 0.99, got {decay}")
        self.decay = decay

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return each_on_host(batch, partial(_filtered, "aphaser", f"0.6:0.8:3:{self.decay}:2:t"))


class Chorus(Channel):
    """Two wavering copies, `delay_ms` and 10 ms more behind: nearly SoX's, whose first wavers along a triangle."""

    differentiable = False

    def __init__(self, delay_ms: float = 50.0) -> None:
        super().__init__()
        require(20 <= delay_ms <= 100, f"delay_ms must be from 20 to 100, got {delay_ms}")
        self.delay_ms = delay_ms

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        arguments = f"0.7:0.9:{self.delay_ms}|{self.delay_ms + 10}:0.4|0.3:0.25|0.4:2|2"
        return each_on_host(batch, partial(_filtered, "chorus", arguments))
