"""Showing paths to people on other machines: from the corpus's root, and never from the root of the disk."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import yaml

from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult

CORPUS_ROOT = "corpus_root"
"""The entry of environment.yaml that holds the folder of `data.root`."""

_START = r"(?<![\w.~/\\)\]}%*-])"
_ROOT = r"(?:(?:~|\.\.)?/(?!/)|[A-Za-z]:\\)"
_FROM_THE_ROOT = re.compile(_ROOT)
_NAME = r"""[^\s/\\"',;:]+"""
_NAME_WITH_SPACES = r"[\w'-]+(?: [\w'()&-]+){1,3}"
_FOLDERS = re.compile(rf"{_START}(?:file://|(?<!:)){_ROOT}(?:(?:{_NAME}|{_NAME_WITH_SPACES})[/\\])+")
_COLUMNS_WITH_PATHS = ("id", "error", "first_query_error", "set_aside")


class ShortPaths:
    """Shortens the paths in any text about a run.

    A clip's path starts at the corpus's root, and that of a file of the run at its folder. Any other file keeps its
    name alone, except that models keep as much as tells them apart.

    Args:
        relative: also shorten the models and parameters that were given as paths from the working folder.

    >>> short = ShortPaths(Run(Path("/home/me/runs/a"), []))
    >>> short("Cannot read /home/me/runs/a/audio/1.wav or /home/me/noises/bus.wav")
    'Cannot read audio/1.wav or bus.wav'
    """

    def __init__(self, run: Run, relative: bool = False) -> None:
        cells = [result.cell for result in run.results]
        folders = [run.out.resolve(), *corpus_roots(run.out, cells)]
        self._known = {f"{folder}{os.sep}": "" for folder in folders if folder.name}
        self._known |= {str(folder): folder.name for folder in folders if folder.name}
        self._known |= _starts_of_ids(cells, folders[1:])
        self._known |= _told_apart(name for cell in cells for name in _named_paths(cell, relative))
        longest_first = sorted(self._known, key=len, reverse=True)
        self._pattern = re.compile(f"{_START}(?:{'|'.join(map(_whole_names, longest_first))})")

    def __call__(self, value: Any) -> Any:
        """A copy of text or JSON-like data, with its paths shortened."""
        if isinstance(value, Mapping):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, str):
            return value
        return _FOLDERS.sub("", self._pattern.sub(lambda found: self._known.get(found[0], ""), value))


def with_short_paths(run: Run, relative: bool = False) -> Run:
    """The run with short paths in all that a page shows of it. `source` and `audio` still lead to the files.

    >>> with_short_paths(Run(Path("out"), [], ["pgd on /home/me/net.ckpt: no gradients"])).left_out
    ['pgd on net.ckpt: no gradients']
    """
    short = ShortPaths(run, relative)
    results = [_shortened(result, short) for result in run.results]
    return replace(run, results=results, left_out=short(list(run.left_out)))


def _shortened(result: CellResult, short: ShortPaths) -> CellResult:
    cell = result.cell
    names = {name: short(getattr(cell, name)) for name in ("model", "crafted_on", "params")}
    cell = replace(cell, **names, traits=replace(cell.traits, note=short(cell.traits.note)))
    if cell.group_by:
        cell = replace(cell, about=short(cell.about))
    records: list[Any] = [
        {name: short(value) if name in _COLUMNS_WITH_PATHS else value for name, value in record.items()}
        for record in result.records
    ]
    return replace(result, cell=cell, records=records, row=short(result.row) | cell.columns)


def corpus_roots(out: Path, cells: Iterable[Cell]) -> set[Path]:
    """The root that the run noted, and for clips that lie elsewhere, the folder that holds them all."""
    files = [file for file in (out / "environment.yaml", out / "environment.bench.yaml") if file.exists()]
    environments = [yaml.safe_load(file.read_bytes()) or {} for file in files]
    roots = {Path(environment[CORPUS_ROOT]) for environment in environments if environment.get(CORPUS_ROOT)}
    inside = tuple(f"{root}{os.sep}" for root in (*roots, out.resolve()))
    for items in {id(cell.items): cell.items for cell in cells}.values():
        paths = (PurePath(path) for path in items.values() if not path.startswith(inside))
        if folders := {path.parent for path in paths if path.is_absolute()}:
            roots.add(Path(os.path.commonpath(folders)))
    return roots


def _starts_of_ids(cells: Iterable[Cell], roots: Iterable[Path]) -> dict[str, str]:
    """The machine's folders that ids start with, such as "home/me/calls/", each with a short name, such as "calls/".

    A manifest that mixes folders names its clips from the folder that holds them all, which may be the disk's root.
    Those ids seed the sample and pair a run with its baseline, so they are shortened only where they are shown.
    """
    sources = {path for items in {id(cell.items): cell.items for cell in cells}.values() for path in items.values()}
    folders = [folder for folder in map(PurePath, set(map(os.path.dirname, sources))) if folder.is_absolute()]
    named = sorted((root for root in roots if root.name), reverse=True)  # inner folders first
    tops = {next(filter(folder.is_relative_to, named), folder) for folder in folders}
    if len(tops) < 2:
        return {}
    common, ends = os.path.commonpath(tops), _told_apart(map(str, tops))
    starts = {top.relative_to(common).as_posix(): ends[str(top)] for top in tops}
    return {f"{start}/": f"{end}/" for start, end in starts.items() if start.endswith(f"/{end}")}


def _named_paths(cell: Cell, relative: bool) -> list[str]:
    """The models and the parameters that are given as paths."""
    model = cell.model.rpartition(": ")[2]  # a comparison puts each run's name in front
    values = [model, *cell.crafted_on.split("+"), *cell.params.values()]
    texts = [value for value in values if isinstance(value, str) and "{audio}" not in value]  # as a command line has
    return [text for text in texts if _FROM_THE_ROOT.match(text) or (relative and os.sep in text)]


def _told_apart(paths: Iterable[str]) -> dict[str, str]:
    """For each path, its shortest end that no other has."""
    parts = {path: PurePath(path).parts for path in paths}
    ends = {}
    for path, own in parts.items():
        length = 1
        while any(other != own and other[-length:] == own[-length:] for other in parts.values()):
            length += 1
        ends[path] = PurePath(*own[-length:]).as_posix()
    return ends


def _whole_names(path: str) -> str:
    """A pattern for `path` that does not match the start of a longer name."""
    return re.escape(path) if path.endswith(os.sep) else rf"{re.escape(path)}(?![\w/\\-])"
