"""Finding files, and writing them so that no reader, crash or full disk ever leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary name to write to, and move it onto `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def writable(text: str) -> str:
    r"""The text with what UTF-8 or a file's readers cannot take, lone surrogates and NUL, spelled as JSON spells it.

    Half an emoji is a lone surrogate, and so is each byte of a file's name that is not UTF-8.

    >>> print(writable("café \ud83d \0"))
    café \ud83d \u0000
    """
    return text.encode("utf-8", "backslashreplace").decode("utf-8").replace("\0", r"\u0000")


def write_text(path: Path, text: str) -> None:
    """Write any text as UTF-8, whole or not at all. For example, `write_text(out / "gate.md", summary)`."""
    write_bytes(path, writable(text).encode())


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Write a file whole or not at all. For example, `write_bytes(out / "a.wav", wav_bytes(waveform))`."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def is_file(value: object) -> bool:
    """Whether any value is the path of a file. For example, `is_file(spec.params["source"])`."""
    return isinstance(value, str | Path) and os.path.isfile(value)  # noqa: PTH113 - pathlib raises on a long text
