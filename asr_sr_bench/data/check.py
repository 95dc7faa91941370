"""Finding every bad audio file before the work starts."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from asr_sr_bench.audio.decoding import AudioError, stated_samples
from asr_sr_bench.audio.excerpt import WHOLE, Excerpt, source_text
from asr_sr_bench.audio.io import read_recording
from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE
from asr_sr_bench.audio.tape import LONGEST_CLIP
from asr_sr_bench.data.copies import spectral_hash
from asr_sr_bench.data.formats.parquet import unpack
from asr_sr_bench.data.loading import audio_digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

_LISTED = 200
_CLIP_SECONDS = LONGEST_CLIP / SAMPLE_RATE
_SILENT_SWING = 2 / FULL_SCALE  # digital silence, with dither or an offset

_Place = tuple[Path, Excerpt]


@dataclass(frozen=True)
class _Good:
    samples: int
    digest: str
    spectral_hash: str
    converted: bool
    excerpt: Excerpt
    harm: str


class Checker:
    """Decodes each file once, however often it is asked about it, and keeps the problems for one message.

    Attributes:
        skipped: each bad file, with its problem as the end of a sentence ("is missing").
        converted: how many good files were not mono 16 kHz 16-bit PCM.
        harmed: the files whose speech suffers from averaging their channels, each with the reason.
    """

    def __init__(
        self, min_samples: int, skip_bad: bool, max_seconds: float = _CLIP_SECONDS, takes_silence: bool = False
    ) -> None:
        self.takes_silence = takes_silence
        self.min_samples, self.skip_bad, self.max_seconds = max(min_samples, 1), skip_bad, max_seconds
        self.skipped: dict[Path, str] = {}
        self.harmed: dict[Path, str] = {}
        self.converted = 0
        self._found: dict[_Place, _Good | str] = {}

    def check(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        """The good utterances, in their order, with `samples`, `digest` and `spectral_hash` filled in."""
        unpack(utterances)
        places = dict.fromkeys((utterance.path, utterance.excerpt) for utterance in utterances)
        new = [place for place in places if place not in self._found]
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for (path, excerpt), found in zip(new, pool.map(self._inspect, new), strict=True):
                self._found[path, excerpt] = found
                if isinstance(found, str):
                    self.skipped[Path(source_text(path, excerpt))] = found
                    continue
                self._found[path, found.excerpt] = found
                self.converted += found.converted
                if found.harm:
                    self.harmed[path] = found.harm
        checked = []
        for utterance in utterances:
            good = self._found[utterance.path, utterance.excerpt]
            if isinstance(good, _Good):
                measured = replace(utterance, samples=good.samples, excerpt=good.excerpt)
                checked.append(replace(measured, digest=good.digest, spectral_hash=good.spectral_hash))
        return checked

    def measure(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        """The utterances not known to be bad, with `samples` from an exact header, or else from `check`."""
        unpack(utterances)
        known = {u.id: replace(u, samples=samples) for u in utterances if (samples := self._stated_samples(u))}
        known |= {u.id: u for u in self.check([u for u in utterances if u.id not in known])}
        return [known[u.id] for u in utterances if u.id in known]

    def _stated_samples(self, utterance: Utterance) -> int:
        is_exact = utterance.excerpt == WHOLE and utterance.path.suffix.lower() in (".wav", ".flac")
        if not is_exact or (utterance.path, WHOLE) in self._found:
            return 0
        samples = stated_samples(utterance.path)
        return samples if self.min_samples <= samples <= self.max_seconds * SAMPLE_RATE else 0

    def finish(self) -> None:
        """Raise one error that lists every problem so far, unless bad files are to be skipped."""
        problems = [f"{path} {problem}" for path, problem in sorted(self.skipped.items())]
        if problems and not self.skip_bad:
            count = len(problems)
            listing = "".join(f"\n  {problem}" for problem in problems[:_LISTED])
            if count > _LISTED:
                listing += f"\n  and {count - _LISTED} more"
            raise UserError(
                f"{count} audio {'file' if count == 1 else 'files'} cannot be used:{listing}\n"
                "Replace or remove what is listed, or set data.skip_bad=true to go on without it."
            )
        if problems and not any(isinstance(found, _Good) for found in self._found.values()):
            raise UserError(f"None of the {len(problems)} audio files tried can be used: {problems[0]}, for one.")

    def _inspect(self, place: _Place) -> _Good | str:
        path, excerpt = place
        try:
            recording = read_recording(path, self.max_seconds, excerpt)
        except AudioError as error:
            return error.problem
        waveform = recording.tape
        if len(waveform) < self.min_samples:
            held, needed = len(waveform) / SAMPLE_RATE, self.min_samples / SAMPLE_RATE
            return f"is too short: it holds {held:.4g} s of audio, and at least {needed:.4g} s is needed"
        if waveform.max() - waveform.min() <= _SILENT_SWING and not self.takes_silence:
            return "is silent"
        marks = audio_digest(waveform), spectral_hash(waveform)
        return _Good(len(waveform), *marks, recording.converted, recording.excerpt, recording.harm)
