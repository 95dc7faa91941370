"""Hugging Face's Parquet files. The rows become a manifest, and a row's audio becomes a file once it is needed."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.common.files import write_bytes
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.formats.manifest import locate, read_manifest
from asr_sr_bench.data.in_memory import encoded_suffix, write_corpus
from asr_sr_bench.data.labels import SPLITS
from asr_sr_bench.data.manifest_rows import is_about_the_source
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_ROWS_AT_ONCE = 32
_UNPACKED = "audio"
_log = logging.getLogger(__name__)


def read_parquet(files: Sequence[Path], root: Path, columns: Mapping[str, str] | None, folder: Path) -> list[Utterance]:
    """One utterance a row of the files under `root`. Their paths lie in `folder`, where `unpack` puts the audio.

    For example, `read_parquet([root / "data/test-00000-of-00001.parquet"], root, None, Path("runs/bench/corpus"))`.
    """
    require_extra("parquet")
    splits = {path: _split(path.relative_to(root)) for path in files}
    kept = [path for path in files if splits[path]] or files
    if len(kept) < len(files):
        other = next(path for path in files if not splits[path])
        _log.warning("Passing over %d Parquet files of no known split, such as %s.", len(files) - len(kept), other)
    utterances, places = [], []
    for path in kept:
        own = _read_file(path, columns, folder)
        utterances += [replace(utterance, split=utterance.split or splits[path]) for utterance in own]
        places += [f"{path.relative_to(root).with_suffix('').as_posix()}/{row}" for row in range(len(own))]
    if len({utterance.id for utterance in utterances}) == len(utterances):
        return utterances
    # Rows without ids are numbered in each file, and FLEURS gives every reading of a sentence the same id.
    return [replace(utterance, id=place) for utterance, place in zip(utterances, places, strict=True)]


def unpack(utterances: Iterable[Utterance]) -> None:
    """Write the audio files of those utterances that are still packed in a Parquet file."""
    wanted: dict[Path, dict[int, Path]] = defaultdict(dict)
    for utterance in utterances:
        if utterance.packed_in and not utterance.path.exists():
            wanted[utterance.packed_in][int(utterance.path.stem)] = utterance.path
    for path, files in wanted.items():
        with _opened(path) as (file, column):
            first = 0
            for group in range(file.num_row_groups):
                numbers = range(first, first + file.metadata.row_group(group).num_rows)
                first = numbers.stop
                if not files.keys().isdisjoint(numbers):
                    for number, row in zip(numbers, _rows(file, row_groups=[group], columns=[column]), strict=True):
                        if number in files:
                            write_bytes(files[number], row[column]["bytes"])


def _split(path: Path) -> str | None:
    """The split in a name such as data/test-00000-of-00001.parquet or test.clean/0000.parquet."""
    words = re.split(r"[\W_]+", path.as_posix().lower())
    return next((SPLITS[word] for word in reversed(words) if word in SPLITS), None)


def _read_file(path: Path, columns: Mapping[str, str] | None, folder: Path) -> list[Utterance]:
    status, folder = path.stat(), folder.absolute()
    own = folder / f"{path.stem}-{digest(str(path), str(folder), status.st_size, status.st_mtime_ns)}"
    manifest = next(own.glob("rows-*.jsonl"), None) or write_corpus(_manifest_rows(path, own), own, str(path))
    try:
        utterances = read_manifest(manifest, columns)
    except UserError as error:
        raise UserError(
            str(error).replace(f"{manifest}, line", f"{path}, row").replace(str(manifest), str(path))
        ) from None
    return [replace(u, packed_in=path) if u.path.parent == own / _UNPACKED else u for u in utterances]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, str]]:
    """The open file, and the name of its column of audio."""
    from pyarrow import ArrowException, parquet, types

    try:
        with parquet.ParquetFile(path) as file:
            structs = [field for field in file.schema_arrow if types.is_struct(field.type)]
            audio = [field.name for field in structs if {"bytes", "array"} & {own.name for own in field.type}]
            names = ", ".join(file.schema_arrow.names)
            require(
                len(audio) == 1 or "audio" in audio,
                f'{path} has the columns {names}. Exactly one must hold audio, or be named "audio".',
            )
            yield file, "audio" if "audio" in audio else audio[0]
    except ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Check that it was downloaded whole.") from None


def _rows(file: Any, **part: Any) -> Iterator[dict[str, Any]]:
    for batch in file.iter_batches(_ROWS_AT_ONCE, **part):
        yield from batch.to_pylist()


def _manifest_rows(path: Path, folder: Path) -> Iterator[dict[str, Any]]:
    """Each row as `write_corpus` takes it. The file that will hold a row's bytes is named by the row's number."""
    with _opened(path) as (file, column):
        classes = _class_names(file.schema_arrow.metadata or {})
        for number, row in enumerate(_rows(file)):
            audio = row.pop(column) or {}
            cells = {name: classes[name].get(value) if name in classes else value for name, value in row.items()}
            if audio.get("path") and audio.get("bytes") is None and audio.get("array") is None:
                yield cells | {"audio": locate(audio["path"], path.parent)}
                continue
            if audio.get("bytes") is not None:
                audio = folder / _UNPACKED / f"{number}{encoded_suffix(audio.get('path') or '')}"
            # Embedded audio is cut already, so the times that it had in a longer recording must not cut it again.
            kept = {name: value for name, value in cells.items() if not is_about_the_source(name)}
            yield kept | {"audio": audio}


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, dict[int, str]]:
    """A column of classes, such as the gender, holds numbers. The file's description has their names."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {name: dict(enumerate(own["names"])) for name, own in features.items() if "names" in own}
