"""What a user's own part is made of, as digests for its key: files, code in memory, and the values that it reaches."""

import ast
import hashlib
import importlib.util
import os
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.common.files import is_file
from asr_sr_bench.common.hashing import digest, file_digest
from asr_sr_bench.plugins.live_objects import CONSTANTS, home, is_installed, is_users, walk

_FILE = "file "


def code_parts(thing: object) -> dict[str, str]:
    """A digest of each value that `thing` reaches, by its path, and of each of the user's files behind them.

    Addresses, line numbers, devices and `training` flags are left out, so that every process finds the same.
    """
    parts, modules = {}, set[str]()
    for path, value, first in walk(thing):
        parts[path] = digest(_describe(value) if first == path else ["same as", first])
        if isinstance(value, type | FunctionType | ModuleType):
            modules.add(home(value))
        if isinstance(value, CodeType):
            modules.update(value.co_names)  # among them are those of the modules that it imports
    # A script's own file also holds the call that starts the run, whose options are no part of the system.
    files = _files(sorted(filter(is_users, modules - {"__main__", "__mp_main__"})))
    return parts | {_FILE + name: file_digest(path) for name, path in files.items()}


def code_digest(thing: object, before: Mapping[str, str] | None = None) -> str:
    """A digest of `thing` that changes whenever its behaviour can.

    Args:
        before: its `code_parts` from before it was called. What has changed since, such as a counter or a log, is left
            out with all that it holds.

    >>> code_digest(torch.nn.AvgPool1d(4, stride=2)) == code_digest(torch.nn.AvgPool1d(4, stride=4))
    False
    """
    parts = code_parts(thing)
    earlier = parts if before is None else before
    steady: dict[str, str] = {}
    for path, part in parts.items():  # a value comes after the one that holds it
        held = not path or path.rpartition("/")[0] in steady
        if path.startswith(_FILE) or (held and earlier.get(path) == part):
            steady[path] = part
    return digest(steady)


def _describe(value: Any) -> Any:
    """The value itself, without what `walk` finds inside it."""
    if isinstance(value, CONSTANTS):
        return repr(value)
    if isinstance(value, dict | list | tuple | deque | set | frozenset):
        return [type(value).__name__, len(value)]
    if isinstance(value, Tensor) and not (torch.nn.parameter.is_lazy(value) or value.is_meta):
        dense = (value.dequantize() if value.is_quantized else value.detach().to_dense()).resolve_conj().cpu()
        content = dense.contiguous().flatten().view(torch.uint8).numpy().data
        return [str(value.dtype), value.shape, hashlib.blake2b(content).hexdigest()]
    if isinstance(value, np.ndarray):
        items = code_digest(value.tolist()) if value.dtype.hasobject else hashlib.blake2b(value.tobytes()).hexdigest()
        return [str(value.dtype), value.shape, items]
    if isinstance(value, type | FunctionType | ModuleType):
        return value.__name__ if is_users(home(value)) else [home(value), value.__name__]
    return type(value).__name__


def imported_files(factory: object) -> list[Path]:
    """The user's own modules that the factory's module imports, directly or through others. Libraries are not."""
    start = getattr(factory, "__module__", "")
    return [path for name, path in _files([start]).items() if name != start]


def _files(starts: list[str]) -> dict[str, Path]:
    """The user's files behind these modules and their imports. The modules' own packages count even if installed."""
    packages = {name.partition(".")[0] for name in starts}
    files: dict[str, Path] = {}
    waiting = list(starts)
    while waiting:
        name = waiting.pop()
        path = Path(getattr(sys.modules.get(name), "__file__", None) or "").resolve()
        package = name.partition(".")[0]
        own = package != "asr_sr_bench" and (package in packages or not is_installed(str(path)))
        if own and name not in files and path.suffix == ".py" and path.is_file():
            files[name] = path
            waiting += _imports(name, path)
    return dict(sorted(files.items()))


def _imports(module: str, path: Path) -> list[str]:
    """The names that a file imports. A module that is imported inside a function counts once that has run."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            written = "." * node.level + (node.module or "")
            with suppress(ImportError):
                parent = importlib.util.resolve_name(written, sys.modules[module].__package__)
                names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return names


def named_files(parameters: Mapping[str, Any]) -> dict[Path, str]:
    """The content of each file that a parameter names."""
    paths = [Path(value) for value in parameters.values() if is_file(value) and os.access(value, os.R_OK)]
    return {path: file_digest(path) for path in paths}
