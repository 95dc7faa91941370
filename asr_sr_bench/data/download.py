"""Fetching a LibriSpeech subset, when the user asks for it."""

import shutil
import tarfile
from pathlib import Path

import pooch
import requests
from filelock import FileLock

from asr_sr_bench.errors import UserError, require

_SHA256 = {
    "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
    "dev-other": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
    "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    "test-other": "d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29",
    "train-clean-100": "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
    "train-clean-360": "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
    "train-other-500": "ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2",
}


def download_librispeech(subset: str, folder: Path, mirror: str = "https://www.openslr.org/resources/12") -> Path:
    """`folder`/LibriSpeech/`subset`, downloaded unless it is there. It appears whole or not at all."""
    require(subset in _SHA256, f'LibriSpeech has no subset "{subset}". Choose from {", ".join(_SHA256)}.')
    target = folder / "LibriSpeech" / subset
    if target.is_dir():
        return target
    work = folder / f".{subset}.download"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{subset}.lock"):
            if not target.is_dir():
                _unpack(_fetch(f"{mirror}/{subset}.tar.gz", _SHA256[subset], work), target)
                shutil.rmtree(work)
    except OSError as error:
        raise UserError(f"{subset} cannot be stored in {folder} ({error}). Free space or choose another.") from error
    return target


def _fetch(url: str, sha256: str, work: Path) -> Path:
    archive = work / "archive.tar.gz"
    for leftover in work.glob("tmp*"):  # what pooch was writing when an earlier run was killed
        leftover.unlink()
    try:
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**20, timeout=60)
        pooch.retrieve(url, f"sha256:{sha256}", archive.name, work, downloader=downloader)
    except requests.RequestException as error:
        raise UserError(f"{url} cannot be downloaded ({error}). Try again, or fetch and unpack it yourself.") from error
    except ValueError as error:
        raise UserError(f"{url} arrived with the wrong checksum and was deleted. Try again.") from error
    return archive


def _unpack(archive: Path, target: Path) -> None:
    staging = archive.with_name("unpacked")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(staging, filter="data")
    except tarfile.TarError as error:
        raise UserError(f"{archive} cannot be unpacked safely ({error}). Delete it and try again.") from error
    top = staging / "LibriSpeech"
    for table in top.glob("*.TXT"):
        table.replace(target.parent / table.name)
    (top / target.name).rename(target)
