"""A corpus that is given as Python values, written out as files so that it is read and checked like any other."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.files import atomic, write_bytes, write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.layouts import AUDIO_SUFFIXES
from asr_sr_bench.data.manifest_rows import path_column
from asr_sr_bench.errors import UserError, require

_MOST_CHANNELS = 8
_RATE_COLUMNS = ("sample_rate", "sampling_rate", "sr")
_EXAMPLE = '[{"audio": samples, "speaker": "ann", "text": "hello"}, ...]'


def write_corpus(data: Any, folder: Path, name: str = "data") -> Path:
    """The manifest of a DataFrame, of a dict of columns, or of dicts. Files are named by their content."""
    lines = [json.dumps(_row(row, place, folder, f"{name}[{place}]")) for place, row in enumerate(_rows(data))]
    require(lines, f"{name} has no rows. Give a folder, a manifest, a DataFrame, or {_EXAMPLE}.")
    manifest = folder / f"rows-{digest(lines)}.jsonl"
    write_text(manifest, "\n".join(lines))
    return manifest


def write_sentences(sentences: Iterable[str], folder: Path) -> Path:
    lines = [" ".join(str(sentence).split()) for sentence in sentences]
    path = folder / f"texts-{digest(lines)}.txt"
    write_text(path, "\n".join(lines))
    return path


def _rows(data: Any) -> Iterable[Any]:
    if hasattr(data, "notna") and hasattr(data, "columns"):
        return data.astype(object).where(data.notna(), None).to_dict("records")
    if isinstance(data, Mapping):
        sizes = {
            name: len(own) if hasattr(own, "__len__") and not isinstance(own, str) else None
            for name, own in data.items()
        }
        require(
            len(set(sizes.values())) == 1 and None not in sizes.values(),
            f"data is a dict, so its values must be columns of one length. Their lengths are {sizes}.",
        )
        return [dict(zip(data, values, strict=True)) for values in zip(*data.values(), strict=True)]
    require(isinstance(data, Iterable), f"data is a {type(data).__name__}. Give a path, a DataFrame, or {_EXAMPLE}.")
    return data


def _row(row: Any, place: int, folder: Path, where: str) -> dict[str, str]:
    require(isinstance(row, Mapping), f"{where} is a {type(row).__name__}, but each row is a dict: {_EXAMPLE}.")
    names = [str(name) for name in row]
    column = "audio" if "audio" in row else path_column(names)
    require(
        column and row[column] is not None, f'{where} has no "audio": an array of samples, or a file\'s path or bytes.'
    )
    audio, rate = row[column], next((row[name] for name in _RATE_COLUMNS if row.get(name) is not None), SAMPLE_RATE)
    file_name = ""
    if isinstance(audio, Mapping):  # as Hugging Face's datasets have it, where a path beside the audio is only a name
        file_name, rate = str(audio.get("path") or ""), audio.get("sampling_rate") or rate
        audio = next((audio[key] for key in ("array", "bytes", "path") if audio.get(key) is not None), None)
        require(audio is not None, f'The audio of {where} has no "array", "bytes" or "path". Give one of them.')
    texts = {name: _text(value) for name, value in zip(names, row.values(), strict=True) if name != column}
    cells = {name: text for name, text in texts.items() if text is not None}
    if isinstance(audio, str | os.PathLike):
        return cells | {"path": str(Path(audio).expanduser().absolute())}
    if isinstance(audio, bytes | bytearray | memoryview):
        written = _write_encoded(bytes(audio), file_name, folder / str(place))
    else:
        written = _write(_samples(audio, where), rate, where, folder / str(place))
    return {"id": str(place)} | cells | {"path": written}


def _text(value: Any) -> str | None:
    """None for what is missing or is no scalar. pandas turns the whole numbers of a column with gaps into floats."""
    if isinstance(value, np.generic | torch.Tensor) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float) and not math.isnan(value):
        return str(int(value) if value.is_integer() else value)
    return str(value) if isinstance(value, str | int | os.PathLike) else None


def _samples(audio: Any, where: str) -> np.ndarray:
    """(samples, channels), as int16 or float32."""
    if isinstance(audio, torch.Tensor):
        audio = (audio.float() if audio.is_floating_point() else audio).numpy(force=True)
    try:
        samples = np.asarray(audio)
    except ValueError:
        raise UserError(
            f"The audio of {where} is not an array of samples. Give a rate as its own column, sample_rate."
        ) from None
    require(
        samples.dtype.kind == "f" or samples.dtype == np.int16,
        f"The audio of {where} is {samples.dtype}, which has no known full scale. Give floats in [-1, 1], or int16.",
    )
    samples = samples[:, None] if samples.ndim == 1 else samples
    require(
        samples.ndim == 2 and min(samples.shape) <= _MOST_CHANNELS and samples.size,
        f"The audio of {where} has the shape {samples.shape}, but must be one clip: (samples,) or (channels, samples).",
    )
    upright = samples if len(samples) >= samples.shape[1] else samples.T
    return np.ascontiguousarray(upright, np.int16 if samples.dtype == np.int16 else np.float32)


def encoded_suffix(file_name: str) -> str:
    """The extension for an audio file's bytes. Their format is told from them, so the name need not give one."""
    suffix = Path(file_name).suffix.lower()
    return suffix if suffix in AUDIO_SUFFIXES else ".audio"


def _write_encoded(content: bytes, file_name: str, stem: Path) -> str:
    path = stem.with_name(f"{stem.name}-{digest(hashlib.blake2b(content).hexdigest())}{encoded_suffix(file_name)}")
    if not path.exists():
        write_bytes(path, content)
    return path.name


def _write(samples: np.ndarray, rate: Any, where: str, stem: Path) -> str:
    text = _text(rate) or ""
    require(
        text.isdigit() and 0 < int(text) < 10**6, f"The sample rate of {where} is {rate!r}. Give it in whole hertz."
    )
    name = digest(hashlib.blake2b(samples.data).hexdigest(), samples.shape, text)
    path = stem.with_name(f"{stem.name}-{name}.wav")
    subtype = "PCM_16" if samples.dtype == np.int16 else "FLOAT"
    if not path.exists():
        with atomic(path) as partial:
            soundfile.write(partial, samples, int(text), subtype, format="WAV")
    return path.name
