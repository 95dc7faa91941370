"""Finding every bad audio file before the work starts."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from asr_sr_bench.audio.io import AudioError, read_recording
from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE
from asr_sr_bench.data.copies import audio_sketch
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

_SILENT_SWING = 2 / FULL_SCALE  # digital silence, with dither or an offset


@dataclass(frozen=True)
class _Good:
    samples: int
    digest: str
    sketch: str
    converted: bool


class Checker:
    """Decodes each file once, however often it is asked about it, and keeps the problems for one message.

    Attributes:
        skipped: each bad file, with its problem as the end of a sentence ("is missing").
        converted: how many good files were not mono 16 kHz 16-bit PCM.
    """

    def __init__(self, min_samples: int, skip_bad: bool, max_seconds: float = 600) -> None:
        self.min_samples, self.skip_bad, self.max_seconds = max(min_samples, 1), skip_bad, max_seconds
        self.skipped: dict[Path, str] = {}
        self.converted = 0
        self._good: dict[Path, _Good] = {}

    def check(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        """The good utterances, in their order, with `samples`, `digest` and `sketch` filled in."""
        paths = dict.fromkeys(utterance.path for utterance in utterances)
        new = [path for path in paths if path not in self._good and path not in self.skipped]
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for path, found in zip(new, pool.map(self._inspect, new), strict=True):
                if isinstance(found, str):
                    self.skipped[path] = found
                else:
                    self._good[path] = found
                    self.converted += found.converted
        return [
            replace(utterance, samples=good.samples, digest=good.digest, sketch=good.sketch)
            for utterance in utterances
            if (good := self._good.get(utterance.path))
        ]

    def finish(self) -> None:
        """Raise one error that lists every problem so far, unless bad files are to be skipped."""
        if self.skipped and not self.skip_bad:
            count = len(self.skipped)
            listing = "".join(f"\n  {path} {problem}" for path, problem in sorted(self.skipped.items()))
            raise UserError(
                f"{count} audio {'file' if count == 1 else 'files'} cannot be used:{listing}\n"
                "Replace or remove what is listed, or set data.skip_bad=true to go on without it."
            )

    def _inspect(self, path: Path) -> _Good | str:
        try:
            recording = read_recording(path, self.max_seconds)
        except AudioError as error:
            return error.problem
        waveform = recording.waveform
        if len(waveform) < self.min_samples:
            held, needed = len(waveform) / SAMPLE_RATE, self.min_samples / SAMPLE_RATE
            return f"is too short: it holds {held:.4g} s of audio, and at least {needed:.4g} s is needed"
        if waveform.max() - waveform.min() <= _SILENT_SWING:
            return "is silent"
        return _Good(len(waveform), audio_digest(waveform), audio_sketch(waveform), recording.converted)
