"""The files that a user's own class is made of."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_LIBRARIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def imported_files(factory: object) -> list[Path]:
    """The user's own modules that the factory's module imports, directly or through others. Libraries are not."""
    start = getattr(factory, "__module__", "")
    files: dict[str, Path] = {}
    waiting = [start]
    while waiting:
        name = waiting.pop()
        path = Path(getattr(sys.modules.get(name), "__file__", None) or "").resolve()
        package = name.partition(".")[0]
        installed = "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES))
        own = package != "asr_sr_bench" and (package == start.partition(".")[0] or not installed)
        if own and name not in files and path.suffix == ".py" and path.is_file():
            files[name] = path
            waiting += _imports(name, path)
    return [path for name, path in sorted(files.items()) if name != start]


def _imports(module: str, path: Path) -> list[str]:
    """The names of what may be modules. One that is imported inside a function counts once that has run."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), sys.modules[module].__package__
                )
                names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return names


def named_files(parameters: Mapping[str, object]) -> dict[Path, str]:
    """The content of each file that a parameter names."""
    found = {}
    for value in parameters.values():
        with suppress(OSError, ValueError):  # text that is too long or too odd for a path
            if isinstance(value, str | Path) and Path(value).is_file():
                found[Path(value)] = file_digest(Path(value))
    return found
