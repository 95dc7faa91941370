"""Text files as people save them."""

import bz2
import gzip
import lzma
import unicodedata
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import charset_normalizer

from asr_sr_bench.errors import UserError, require

MAX_SENTENCE_CHARACTERS = 1_000
_MAX_FILE_BYTES = 2**30
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_PLAIN = str.maketrans("‘’‚‛“”„‟", "''''\"\"\"\"", "\u200b\ufeff\u00ad")


@dataclass(frozen=True)
class Sentence:
    """One line of a sentence file. `id` is its line number, from 1."""

    id: str
    text: str


def read_text(path: Path) -> str:
    """The text of a UTF-8 or UTF-16 file, without its byte-order mark and with "\\n" for every line end.

    It may be compressed as .gz, .xz or .bz2. Legacy code pages are refused: the bytes do not say which one they are in,
    and a guess changes names and words.
    """
    content = _read_bytes(path.expanduser())
    decoded = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16"], threshold=float("inf")).best()
    require(
        decoded is not None and "\0" not in str(decoded),
        f"{path} is not text in UTF-8, or in UTF-16 with a byte-order mark: it is in another encoding (such as "
        'Windows-1252, "ANSI"), holds a NUL or is not a text file. Save it as UTF-8; in Excel, choose "CSV UTF-8".',
    )
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path) -> list[str]:
    """The lines of a file that `read_text` reads, blank ones included. The first is line 1 in messages."""
    return read_text(path).split("\n")


def _read_bytes(path: Path) -> bytes:
    too_large = f"{path} is larger than 1 GiB, the limit for a text file."
    try:
        require(path.stat().st_size <= _MAX_FILE_BYTES, too_large)
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content: bytes = file.read(_MAX_FILE_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read ({cause}). Check the path, and that the file is whole.") from error
    require(len(content) <= _MAX_FILE_BYTES, too_large)
    return content


def form_of(path: Path) -> str:
    """The extension that says what a file holds. For example, `form_of(Path("cuts.jsonl.gz"))` is ".jsonl"."""
    return Path(path.stem if path.suffix.lower() in _OPENERS else path.name).suffix.lower()


def tidy(text: str) -> str:
    """The text with straight quotes, no invisible characters, and single spaces between its words."""
    return " ".join(text.translate(_PLAIN).split())


def folded(name: str) -> str:
    """The form in which names are equal if they differ only in case or width. For example, "Ａnn" gives "ann"."""
    return unicodedata.normalize("NFKC", name).casefold()


def read_sentences(path: Path, limit: int | None = None) -> list[Sentence]:
    """The first `limit` sentences of a file that has one a line. Blank lines are passed over."""
    text = unicodedata.normalize("NFC", read_text(path))  # voices pass over an accent that follows its letter
    lines = enumerate(map(tidy, text.splitlines()), start=1)
    sentences = [Sentence(str(number), unquoted(line)) for number, line in lines if line.strip(',;" ')][:limit]
    require(sentences, f"{path} holds no sentences. Write one a line.")
    for sentence in sentences:
        require(
            len(sentence.text) <= MAX_SENTENCE_CHARACTERS,
            f"{path}, line {sentence.id}: {len(sentence.text)} characters, and the limit for a sentence is "
            f"{MAX_SENTENCE_CHARACTERS}. Write one sentence a line.",
        )
    return sentences


def unquoted(cell: str) -> str:
    """A cell without the quotes that a spreadsheet puts round it if it holds a comma or a quote.

    >>> unquoted('"Well, yes."'), unquoted('"Yes" or "no"')
    ('Well, yes.', '"Yes" or "no"')
    """
    inner = cell[1:-1]
    wrapped = cell == f'"{inner}"' and '"' not in inner.replace('""', "")
    return inner.replace('""', '"').strip() if wrapped else cell
