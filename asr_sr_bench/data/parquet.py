"""Hugging Face's Parquet files, whose rows hold their audio. It is unpacked, and then read like any manifest's."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.in_memory import write_corpus
from asr_sr_bench.data.labels import SPLITS
from asr_sr_bench.data.manifest import locate, read_manifest
from asr_sr_bench.data.manifest_rows import is_about_the_source
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require

_ROWS_AT_ONCE = 32
_log = logging.getLogger(__name__)


def read_parquet(files: Sequence[Path], root: Path, columns: Mapping[str, str] | None, folder: Path) -> list[Utterance]:
    """One utterance a row of the files under `root`. Their audio is unpacked into `folder`, once.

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


def _split(path: Path) -> str | None:
    """From a name such as data/test-00000-of-00001.parquet or test.clean/0000.parquet."""
    words = re.split(r"[\W_]+", path.as_posix().lower())
    return next((SPLITS[word] for word in reversed(words) if word in SPLITS), None)


def _read_file(path: Path, columns: Mapping[str, str] | None, folder: Path) -> list[Utterance]:
    import pyarrow

    status = path.stat()
    own = folder.absolute() / f"{path.stem}-{digest(str(path), status.st_size, status.st_mtime_ns)}"
    try:
        manifest = next(own.glob("rows-*.jsonl"), None) or write_corpus(_rows(path), own, str(path))
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Check that it was downloaded whole.") from None
    try:
        return read_manifest(manifest, columns)
    except UserError as error:
        raise UserError(
            str(error).replace(f"{manifest}, line", f"{path}, row").replace(str(manifest), str(path))
        ) from None


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    from pyarrow import parquet, types

    with parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        audio = [
            f.name for f in schema if types.is_struct(f.type) and {"bytes", "array"} & {own.name for own in f.type}
        ]
        require(
            len(audio) == 1 or "audio" in audio,
            f'{path} has the columns {", ".join(schema.names)}. Exactly one must hold audio, or be named "audio".',
        )
        column, classes = "audio" if "audio" in audio else audio[0], _class_names(schema.metadata or {})
        for batch in file.iter_batches(_ROWS_AT_ONCE):
            for row in batch.to_pylist():
                yield _as_a_manifest_has_it(row, column, classes, path.parent)


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, dict[int, str]]:
    """A column of classes, such as the gender, holds numbers. The file's description has their names."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {name: dict(enumerate(own["names"])) for name, own in features.items() if "names" in own}


def _as_a_manifest_has_it(
    row: dict[str, Any], column: str, classes: Mapping[str, Mapping[int, str]], folder: Path
) -> dict[str, Any]:
    """Embedded audio is cut already, so the times that it had in a longer recording must not cut it again."""
    audio = row.pop(column) or {}
    cells = {name: classes[name].get(value) if name in classes else value for name, value in row.items()}
    if audio.get("path") and audio.get("bytes") is None and audio.get("array") is None:
        return cells | {"audio": locate(audio["path"], folder)}
    return {name: value for name, value in cells.items() if not is_about_the_source(name)} | {"audio": audio}
