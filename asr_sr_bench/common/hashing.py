"""Digests that are the same in every process, on every machine and in every release."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """16 hex digits that identify JSON-like `parts`."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()


def derive_seed(*parts: object) -> int:
    """A 63-bit seed that depends on `parts` and on nothing else."""
    return int(digest(*parts), 16) >> 1


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
