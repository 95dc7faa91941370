"""A folder of noises or rooms, as two pools that share no site."""

import itertools
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from asr_sr_bench.audio.io import AudioError
from asr_sr_bench.channels.base import Pool
from asr_sr_bench.common.hashing import derive_seed, digest, file_digest
from asr_sr_bench.data.layouts import audio_files
from asr_sr_bench.data.text import read_text
from asr_sr_bench.errors import UserError, require

MOST_FILES = 2000
"""Of a pool. A larger folder is sampled, the same way in every run."""
POOLS: tuple[Pool, ...] = ("judge", "craft")
_KEPT_IN_MEMORY = 256
_LISTED = 20
_MUSAN_NAME = re.compile(r"(?P<kind>music|noise|speech)-[a-z-]+-\d{4}")
_SIMULATED_NAME = re.compile(r"Room\d{3}-\d{5}")
_KALDI_LISTS = {"rir_list": "room", "noise_list": "noise"}
_log = logging.getLogger(__name__)

Kind = Literal["room", "noise", "speech"]


@dataclass(frozen=True, eq=False)
class Sound:
    """One noise, talker's recording or response. Those of one `site` are too alike to be in both pools."""

    site: str
    load: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Pools:
    """The sounds of each pool, as in `pools["judge"]`, and the files that they were chosen from."""

    sounds: Mapping[Pool, Sequence[Sound]]
    paths: Sequence[Path] = ()

    def __getitem__(self, pool: Pool) -> Sequence[Sound]:
        return self.sounds[pool]

    @cached_property
    def fingerprint(self) -> str:
        sites = [[sound.site for sound in self[pool]] for pool in POOLS]
        return digest(sites, [file_digest(path) for path in self.paths])


def read_pools(source: str, kind: Kind, read: Callable[[Path], np.ndarray]) -> Pools:
    """The sounds of one kind under `source`, as `read` gives them, in two pools.

    The pools are the folders `craft` and `judge`, if there are just those. Otherwise sites go to each in turn. A file's
    site is its folder, or where all lie in one, the start of its name up to an underscore.
    For example, `read_pools("RIRS_NOISES", "room", read_response)`.
    """
    root = Path(source).expanduser().resolve()
    require(root.exists(), f"{source} does not exist. Give a folder of audio files.")
    files = _of_kind(list(audio_files(root)), root, kind) if root.is_dir() else [root]
    require(files, f"{source} holds no audio files.")
    load = lru_cache(_KEPT_IN_MEMORY)(read)
    sounds, paths = {}, []
    for pool, sites in _divided(files, root).items():
        chosen = sorted(sites, key=lambda path: derive_seed(path.relative_to(root).as_posix()))[:MOST_FILES]
        sounds[pool] = [Sound(sites[path], partial(load, path)) for path in chosen]
        paths += chosen
    _refuse_bad_files(source, paths, load)
    return Pools(sounds, paths)


def _divided(files: list[Path], root: Path) -> dict[Pool, dict[Path, str]]:
    """The files of each pool, with their sites."""
    tops = {path: path.relative_to(root).parts[:1] for path in files}
    if set(tops.values()) <= {(pool,) for pool in POOLS}:
        return {pool: _sites([path for path in files if tops[path] == (pool,)], root / pool) for pool in POOLS}
    sites = _sites(files, root)
    order = sorted(set(sites.values()), key=lambda site: derive_seed("pool", site))
    halves = dict(zip(order, itertools.cycle(POOLS)))
    return {pool: {path: site for path, site in sites.items() if halves[site] == pool} for pool in POOLS}


def _of_kind(files: list[Path], root: Path, kind: Kind) -> list[Path]:
    """Without those that their collection calls something else: OpenSLR 28 by its lists, and MUSAN by their names."""
    kinds = {path: named["kind"] for path in files if (named := _MUSAN_NAME.fullmatch(path.stem))}
    folders = {folder for path in files for folder in path.parents[:2]}
    for listing in sorted(folder / name for folder in folders for name in _KALDI_LISTS if (folder / name).is_file()):
        names = {line.strip().rpartition("/")[2].rpartition(" ")[2] for line in read_text(listing).split("\n")}
        listed = (path for path in files if path.name in names and listing.parent in path.parents)
        kinds |= dict.fromkeys(listed, _KALDI_LISTS[listing.name])
    if kind not in kinds.values():  # a folder of music alone is meant as the noise
        return files
    others = {path for path, own in kinds.items() if own != kind}
    if others:
        _log.warning("Passing over %d files of %s that hold no %s, such as %s.", len(others), root, kind, min(others))
    return [path for path in files if path not in others]


def _refuse_bad_files(source: str, paths: Sequence[Path], load: Callable[[Path], np.ndarray]) -> None:
    """Name them all in one message, before the work starts."""
    problems = []
    for path in paths:
        try:
            load(path)
        except AudioError as error:
            problems.append(f"\n  {error.path} {error.problem}")
    if problems:
        listing = "".join(sorted(problems)[:_LISTED])
        raise UserError(f"{len(problems)} of the files in {source} cannot be used:{listing}\nMove them out of it.")


def _sites(files: Sequence[Path], root: Path) -> dict[Path, str]:
    parts = {path: path.relative_to(root).parts or (path.name,) for path in files}
    depth = 0
    while len({own[depth] for own in parts.values()}) == 1 and all(len(own) > depth + 1 for own in parts.values()):
        depth += 1
    sites = {path: own[depth] if len(own) > depth + 1 else path.stem.partition("_")[0] for path, own in parts.items()}
    sites |= {path: path.stem for path in files if _MUSAN_NAME.fullmatch(path.stem)}
    # OpenSLR 28 numbers the simulated rooms of each size.
    sites |= {path: "/".join(path.parts[-3:-1]) for path in files if _SIMULATED_NAME.fullmatch(path.stem)}
    return sites if len(set(sites.values())) > 1 else {path: path.stem for path in files}
