"""A telephone line, and packets that never arrive."""

import io
from dataclasses import replace
from typing import Literal

import numpy as np
import soundfile
import soxr
import torch

from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE
from asr_sr_bench.audio.tape import Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Channel, Draw, each_on_host, fitted, windowed, with_rows
from asr_sr_bench.channels.filters import Filter, sinc_filter
from asr_sr_bench.defenses.encoders import Program
from asr_sr_bench.errors import require

_LINE_RATE = 8000
_SUBTYPES = {"band": "PCM_16", "mulaw": "ULAW", "alaw": "ALAW", "gsm": "GSM610"}
_AMR = Program("libopencore_amrnb", (("b", "12200"),), "amr", _LINE_RATE)
_AMR_DELAY = 40  # samples at 8 kHz: its look-ahead
_FRAME = SAMPLE_RATE // 50


class Telephone(Filter):
    """300 to 3400 Hz at 8 kHz, through G.711, GSM 06.10 or AMR-NB at 12.2 kbit/s. Gradients pass the band alone."""

    def __init__(self, codec: Literal["band", "mulaw", "alaw", "gsm", "amr_nb"] = "mulaw") -> None:
        super().__init__(*sinc_filter((300, 3400), "bandpass"))
        require(codec in (*_SUBTYPES, "amr_nb"), f"codec must be {', '.join(_SUBTYPES)} or amr_nb, got {codec}")
        self.codec = codec
        if codec == "amr_nb":
            _AMR.check()

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return each_on_host(super().forward(batch, draw), self._call)

    def _call(self, samples: np.ndarray) -> np.ndarray:
        narrow = soxr.resample(samples, SAMPLE_RATE, _LINE_RATE) * FULL_SCALE
        received = self.coded(narrow.round().clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16))
        return fitted(soxr.resample(received, _LINE_RATE, SAMPLE_RATE), len(samples))

    def coded(self, sent: np.ndarray) -> np.ndarray:
        """From int16 to float32, both at 8 kHz."""
        if self.codec == "amr_nb":
            return _AMR.round_trip([np.pad(sent, (0, _FRAME))])[0][_AMR_DELAY : _AMR_DELAY + len(sent)]
        file = io.BytesIO()
        soundfile.write(file, sent, _LINE_RATE, _SUBTYPES[self.codec], format="WAV")
        file.seek(0)
        return soundfile.read(file, dtype="float32")[0][: len(sent)]


class PacketLoss(Channel):
    """A `share` of the 20 ms frames is lost, `burst` in a row on average. A gap holds zeros or the last good frame."""

    randomized = True

    def __init__(self, share: float = 0.05, burst: float = 2.0, fill: Literal["zeros", "repeat"] = "zeros") -> None:
        super().__init__()
        require(burst >= 1, f"burst must be at least 1, got {burst}")
        most = burst / (burst + 1)
        require(0 < share <= most, f"share must be above 0 and at most {most:.3g}, got {share}")
        self.share, self.burst, self.fill = share, burst, fill

    def lost(self, frames: int, generator: np.random.Generator) -> np.ndarray:
        """(frames,), by a chain of two states."""
        stays, falls = 1 - 1 / self.burst, self.share / (self.burst * (1 - self.share))
        odds, lost = self.share, []
        for chance in generator.random(frames).tolist():
            lost.append(chance < odds)
            odds = stays if lost[-1] else falls
        return np.array(lost)

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        rows, width = batch.values.shape
        frames = torch.nn.functional.pad(batch.values, (0, -width % _FRAME)).view(rows, -1, _FRAME)
        lost = np.stack([self.lost(frames.shape[1], generator) for generator in draw.generators(batch)])
        last_good = np.maximum.accumulate(np.where(lost, -1, np.arange(frames.shape[1])), axis=1)
        silent = torch.from_numpy(lost if self.fill == "zeros" else last_good < 0).to(frames.device)
        if self.fill == "repeat":
            frames = frames[torch.arange(rows)[:, None], torch.from_numpy(last_good.clip(0))]
        return batch.with_values((frames * ~silent[:, :, None]).flatten(1)[:, :width]).masked()

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        """Each window loses other frames."""
        return windowed(tape, lambda window, n: self(with_rows(row, [window]), replace(draw, window=n)).values[0])
