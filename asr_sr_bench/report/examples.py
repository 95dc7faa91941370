"""A few successful attacks to listen to, with spectrograms and the words that changed."""

import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jiwer
import matplotlib
import numpy as np
import soundfile
import torch
from PIL import Image
from torch import Tensor

from asr_sr_bench.audio.excerpt import parse_source
from asr_sr_bench.audio.io import AudioError, read_audio
from asr_sr_bench.audio.pcm import SAMPLE_RATE, to_int16
from asr_sr_bench.languages import ENGLISH
from asr_sr_bench.metrics.text import comparable, units
from asr_sr_bench.records import Record, value_of
from asr_sr_bench.results.grouping import distinct, exposed, group, tested
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import TRANSCRIBING

MOST_EXAMPLES, MOST_FAILURES = 6, 100
LONGEST_SECONDS = 8
_FILES_TRIED = 20
_WINDOW, _HOP, _RANGE_DB, _PICTURE = 512, 160, 80, (560, 160)


@dataclass(frozen=True)
class Clip:
    """Attributes:
    samples: 16-bit integers at 16 kHz.
    spectrogram: a JPEG, 0 to 8 kHz. Both clips of an example are on one scale.
    decision: the system's, in parts, each "equal", "insert" or "delete" against the right one.
    """

    title: str
    samples: np.ndarray
    spectrogram: bytes
    decision: list[tuple[str, str]]

    @property
    def flac(self) -> bytes:
        """Lossless, since a codec would hide or add the very noise that is to be heard."""
        encoded = io.BytesIO()
        soundfile.write(encoded, self.samples, SAMPLE_RATE, "PCM_16", format="FLAC")
        return encoded.getvalue()


@dataclass(frozen=True)
class Example:
    """Attributes:
    shortened: whether the clips hold only the first `LONGEST_SECONDS`.
    """

    result: CellResult
    record: Record
    clips: list[Clip]
    shortened: bool


def choose_examples(out: Path, results: Sequence[CellResult]) -> list[Example]:
    """Models and attacks take turns. Each cell gives a success of typical loudness, and a failure if it has none.

    Generated tests are what their run is for, so those give every failure.
    """
    if failures := generated_failures(results):
        found = (example_of(out, result, record) for result, record in failures if record.get("audio"))
        return list(itertools.islice(filter(None, found), MOST_FAILURES))
    cells = [result for result in distinct(results) if any(record.get("audio") for record in result.judged)]
    cells.sort(key=lambda result: (not result.row.get("success_rate"), not result.cell.traits.direct))
    cells.sort(key=lambda result: 1 - result.row.get("success_rate", 0) if exposed(result) else 0)
    by_subject = [
        list(_in_turn(list(group(own, lambda result: (result.cell.attack, result.cell.channel)).values())))
        for own in group(cells, tested).values()
    ]
    examples: list[Example] = []
    shown: set[str] = set()
    for result in _in_turn(by_subject):
        records = [record for record in _typical_first(result) if record["audio"] not in shown]
        records.sort(key=lambda r: (_merit(r), any(r["id"] == example.record["id"] for example in examples)))
        present = (
            record
            for record in records
            if all(parse_source(path)[0].is_file() for path in _paths(out, record).values())
        )
        tried = (example_of(out, result, record) for record in itertools.islice(present, _FILES_TRIED))
        if example := next(filter(None, tried), None):
            examples.append(example)
            shown.add(example.record["audio"])
        if len(examples) == MOST_EXAMPLES:
            break
    return examples


def generated_failures(results: Sequence[CellResult]) -> list[tuple[CellResult, Record]]:
    """The confirmed ones first, and among them those that lose a word and sound natural."""
    found = [(r, record) for r in results if r.cell.traits.generated for record in r.judged if record.get("changed")]
    return sorted(found, key=lambda pair: (not pair[1].get("confirmed"), not pair[1]["success"]))


def word_differences(reference: str, transcript: str, language: str = ENGLISH) -> list[tuple[str, str]]:
    """Runs of normalised words: "equal", "delete" (said but not heard) or "insert" (heard but not said)."""
    texts = [" ".join(units(text)) for text in comparable(reference, transcript, language)]
    if not texts[0]:
        return [("insert", texts[1])] if texts[1] else []
    aligned = jiwer.process_words(texts[0], texts[1])
    said, heard, parts = aligned.references[0], aligned.hypotheses[0], []
    for chunk in aligned.alignments[0]:
        if chunk.type in ("delete", "substitute"):
            parts.append(("delete", " ".join(said[chunk.ref_start_idx : chunk.ref_end_idx])))
        if chunk.type != "delete":
            kind = "equal" if chunk.type == "equal" else "insert"
            parts.append((kind, " ".join(heard[chunk.hyp_start_idx : chunk.hyp_end_idx])))
    return parts


def _in_turn(queues: Sequence[Sequence[CellResult]]) -> Iterator[CellResult]:
    return (result for turn in itertools.zip_longest(*queues) for result in turn if result is not None)


def _merit(record: Record) -> tuple[bool, bool]:
    """Lowest for a success on an utterance that was right when clean."""
    return record["success"] <= 0.5, record.get("clean_correct") == 0


def _typical_first(result: CellResult) -> list[Record]:
    typical = result.row.get("snr_db", 0.0)
    records = (record for record in result.judged if record.get("audio") and record.get("l0") != 0)
    return sorted(records, key=lambda record: abs((record.get("snr_db") or 0.0) - typical))


def _paths(out: Path, record: Record) -> dict[str, Path]:
    """By the column that holds the decision on that file. In ASDF the source is itself the test."""
    names = {"clean_prediction": record.get("source"), "prediction": record["audio"]}
    paths = {column: out / name for column, name in names.items() if name}
    return paths if len({path.resolve() for path in paths.values()}) > 1 else {"prediction": paths["prediction"]}


def example_of(out: Path, result: CellResult, record: Record) -> Example | None:
    paths = _paths(out, record)
    try:
        whole = [read_audio(*parse_source(path)) for path in paths.values()]
    except AudioError:
        return None
    waveforms = [waveform[: LONGEST_SECONDS * SAMPLE_RATE] for waveform in whole]
    levels = [_decibels(waveform) for waveform in waveforms]
    titles = {"clean_prediction": "Clean", "prediction": "Adversarial" if len(paths) > 1 else "Test audio"}
    if exposed(result):
        titles["prediction"] = "After the channel"
    clips = [
        Clip(titles[name], to_int16(waveform).numpy(), _jpeg(level - levels[0].max()), _decision(result, record, name))
        for name, waveform, level in zip(paths, waveforms, levels, strict=True)
    ]
    return Example(result, record, clips, any(len(waveform) > LONGEST_SECONDS * SAMPLE_RATE for waveform in whole))


def _decision(result: CellResult, record: Record, column: str) -> list[tuple[str, str]]:
    label, decision = record.get("label"), value_of(record, column)
    if decision is None:
        return []
    if result.cell.task in TRANSCRIBING and label is not None:
        return word_differences(label, decision, result.cell.params.get("language", ENGLISH))
    return [("equal" if decision == label else "insert", decision)]


def _decibels(waveform: Tensor) -> np.ndarray:
    spectrum = torch.stft(
        waveform, _WINDOW, _HOP, window=torch.hann_window(_WINDOW), pad_mode="constant", return_complex=True
    )
    return (20 * spectrum.abs().clamp_min(1e-7).log10()).numpy()


def _jpeg(decibels: np.ndarray) -> bytes:
    pixels = matplotlib.colormaps["magma"](np.clip(1 + decibels[::-1] / _RANGE_DB, 0, 1), bytes=True)
    encoded = io.BytesIO()
    Image.fromarray(pixels[..., :3]).resize(_PICTURE).save(encoded, "JPEG", quality=82)
    return encoded.getvalue()
