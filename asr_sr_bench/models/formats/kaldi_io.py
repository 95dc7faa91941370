"""Kaldi's two file forms, binary and text: tokens, numbers, vectors and matrices."""

import math
import re
import struct
from pathlib import Path
from typing import NoReturn, Self

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.errors import UserError

_TOKEN = re.compile(rb"\s*([!-~]{1,200})(?:\s|\Z)")
_OPENING = re.compile(rb"\s*\[")


class KaldiReader:
    """A place in one file. Whatever is cut short, malformed or not finite raises a `UserError` that names the file.

    Arrays come back as float64, and are checked against the bytes that are left before any memory is taken.
    """

    def __init__(self, path: Path, data: bytes, binary: bool) -> None:
        self.path, self._data, self._binary, self._at = path, data, binary, 0

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise UserError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
        reader = cls(path, data, binary=data.startswith(b"\0B"))
        reader._at = 2 * reader._binary
        return reader

    def fail(self, expected: str) -> NoReturn:
        found = repr(self._data[self._at : self._at + 16])[1:] if self._at < len(self._data) else "its end"
        raise UserError(
            f"{self.path} is truncated, damaged or not that kind of Kaldi file: expected {expected}, but found "
            f"{found}. Copy the file again."
        )

    def token(self, *allowed: str) -> str:
        """The next word, which must be one of `allowed` if any are given."""
        match = _TOKEN.match(self._data, self._at)
        if match is None or (allowed and match[1].decode() not in allowed):
            self.fail(" or ".join(allowed) or "a word")
        self._at = match.end()
        return match[1].decode()

    def after(self, *tokens: str) -> Self:
        """This reader, past one of `tokens`."""
        self.token(*tokens)
        return self

    def until(self, marker: str) -> bytes:
        """Everything before `marker`, which is passed too."""
        end = self._data.find(marker.encode(), self._at)
        if end < 0:
            self._at = len(self._data)
            self.fail(marker)
        passed, self._at = self._data[self._at : end], end + len(marker)
        return passed

    def block(self, closing: str) -> Self:
        """A reader of everything before `closing`."""
        return type(self)(self.path, self.until(closing), self._binary)

    def field(self, tag: str) -> Self:
        """This reader, past the first `tag`, wherever that stands."""
        self._at = 0
        self.until(f"{tag} ")
        return self

    def _take(self, count: int, what: str) -> memoryview:
        if self._at + count > len(self._data):
            self._at = len(self._data)
            self.fail(f"more of {what}")
        self._at += count
        return memoryview(self._data)[self._at - count : self._at]

    def _scalar(self, formats: dict[int, str], what: str) -> float:
        start = self._at
        try:
            if self._binary:
                size = self._take(1, what)[0]
                value = struct.unpack(formats[size], self._take(size, what))[0]
            else:
                value = float(self.token())
        except (KeyError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            self._at = start
            self.fail(what)
        return value

    def number(self) -> float:
        return self._scalar({4: "<f", 8: "<d"}, "a number")

    def count(self) -> int:
        value = self._scalar({4: "<i"}, "a count")
        if value < 0 or value != int(value):
            self.fail(f"a count in place of {value}")
        return int(value)

    def flag(self) -> bool:
        return self._take(1, "a flag") == b"T" if self._binary else self.token("T", "F") == "T"

    def vector(self) -> Tensor:
        if not self._binary:
            return self._parse(self._brackets().split())
        return self._floats(self.token("FV", "DV"), self.count())

    def matrix(self) -> Tensor:
        if self._binary:
            kind, height, width = self.token("FM", "DM"), self.count(), self.count()
            return self._floats(kind, height * width).view(height, width)
        rows = [words for line in self._brackets().splitlines() if (words := line.split())]
        if len({len(row) for row in rows}) > 1:
            self.fail("the matrix before this to have rows of one length")
        return self._parse(rows).view(len(rows), len(rows[0]) if rows else 0)

    def symmetric(self) -> Tensor:
        """A whole matrix, from its stored lower triangle."""
        if self._binary:
            kind, size = self.token("FP", "DP"), self.count()
            values = self._floats(kind, size * (size + 1) // 2)
        else:
            values = self._parse(self._brackets().split())
            size = math.isqrt(2 * len(values))
            if size * (size + 1) // 2 != len(values):
                self.fail("the matrix before this to be a triangle")
        rows, columns = torch.tril_indices(size, size)
        matrix = values.new_empty(size, size)
        matrix[rows, columns] = matrix[columns, rows] = values
        return matrix

    def _brackets(self) -> bytes:
        if (opening := _OPENING.match(self._data, self._at)) is None:
            self.fail("[")
        self._at = opening.end()
        return self.until("]")

    def _parse(self, words: list[bytes] | list[list[bytes]]) -> Tensor:
        try:
            values = np.array(words, dtype=np.float64)
        except ValueError:
            self.fail("only numbers in the array before this")
        return self._finite(values)

    def _floats(self, kind: str, count: int) -> Tensor:
        form = np.dtype("<f4" if kind[0] == "F" else "<f8")
        return self._finite(np.frombuffer(self._take(count * form.itemsize, "an array"), form))

    def _finite(self, values: np.ndarray) -> Tensor:
        if not np.isfinite(values).all():
            self.fail("only finite numbers in the array before this")
        return torch.from_numpy(values.astype(np.float64))
