"""A folder of noises or rooms, as two pools that share no site."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.channels.base import Pool
from asr_sr_bench.data.layouts import audio_files
from asr_sr_bench.errors import require
from asr_sr_bench.hashing import derive_seed, digest, file_digest

MOST_FILES = 2000
"""Of a pool. A larger folder is sampled, the same way in every run."""
POOLS: tuple[Pool, ...] = ("judge", "craft")
_KEPT_IN_MEMORY = 256


@dataclass(frozen=True, eq=False)
class Sound:
    """Attributes:
    site: sounds that share it are too alike to be both crafted and judged on.
    """

    site: str
    load: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Pools:
    judge: Sequence[Sound]
    craft: Sequence[Sound]
    paths: Sequence[Path] = ()

    def __getitem__(self, pool: Pool) -> Sequence[Sound]:
        return self.judge if pool == "judge" else self.craft

    @cached_property
    def fingerprint(self) -> str:
        return digest(
            [[sound.site for sound in self[pool]] for pool in POOLS], [file_digest(path) for path in self.paths]
        )


def read_pools(source: str, prepare: Callable[[Path, np.ndarray], np.ndarray]) -> Pools:
    """From the folders `craft` and `judge`, if there are just those. Otherwise sites go to each pool in turn.

    A file's site is its folder, or where all lie in one, the start of its name up to an underscore.
    """
    root = Path(source).expanduser().resolve()
    require(root.exists(), f"{source} does not exist. Give a folder of audio files.")
    files = list(audio_files(root)) if root.is_dir() else [root]
    require(files, f"{source} holds no audio files.")
    tops = {path: path.relative_to(root).parts[:1] for path in files}
    if set(tops.values()) <= {(pool,) for pool in POOLS}:
        sites = {pool: _sites([path for path in files if tops[path] == (pool,)], root / pool) for pool in POOLS}
    else:
        every = _sites(files, root)
        order = sorted(set(every.values()), key=lambda site: derive_seed("pool", site))
        halves = {site: POOLS[place % 2] for place, site in enumerate(order)}
        sites = {pool: {path: site for path, site in every.items() if halves[site] == pool} for pool in POOLS}
    load = lru_cache(_KEPT_IN_MEMORY)(lambda path: prepare(path, read_audio(path).numpy()))

    def chosen(pool: Pool) -> list[Path]:
        return sorted(sites[pool], key=lambda path: derive_seed(path.relative_to(root).as_posix()))[:MOST_FILES]

    paths = {pool: chosen(pool) for pool in POOLS}
    sounds = ([Sound(sites[pool][path], lambda path=path: load(path)) for path in paths[pool]] for pool in POOLS)  # type: ignore[misc]
    pools = Pools(next(sounds), next(sounds), [*paths["judge"], *paths["craft"]])
    for sound in (*pools.judge, *pools.craft):
        sound.load()  # refuses a bad file before the work starts
    return pools


def _sites(files: Sequence[Path], root: Path) -> dict[Path, str]:
    parts = {path: path.relative_to(root).parts or (path.name,) for path in files}
    depth = 0
    while len({own[depth] for own in parts.values()}) == 1 and all(len(own) > depth + 1 for own in parts.values()):
        depth += 1
    sites = {path: own[depth] if len(own) > depth + 1 else path.stem.partition("_")[0] for path, own in parts.items()}
    return sites if len(set(sites.values())) > 1 else {path: path.stem for path in files}
