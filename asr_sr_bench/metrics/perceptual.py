"""PESQ and STOI, with the clean audio as the reference. Each is None where it is undefined.

This module does not import torch, so that worker processes start quickly.
"""

import math
import os
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, Future

import numpy as np
from loky import get_reusable_executor

_SAMPLE_RATE = 16_000


def pesq(clean: np.ndarray, perturbed: np.ndarray) -> float | None:
    """Wide-band PESQ, about 1.02 to 4.64. Undefined under 0.25 s, or when either side is silent."""
    import pesq as library

    if not (clean.any() and perturbed.any()):
        return None
    try:
        score = float(library.pesq(_SAMPLE_RATE, clean, perturbed, "wb"))
    except (library.PesqError, ValueError):
        return None
    return score if math.isfinite(score) else None


def stoi(clean: np.ndarray, perturbed: np.ndarray) -> float | None:
    """Classic STOI. Undefined for under about 0.4 s of speech, where the library warns and returns a placeholder."""
    import pystoi

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            return float(pystoi.stoi(clean, perturbed, _SAMPLE_RATE)) if clean.any() else None
        except (RuntimeWarning, ValueError, IndexError):
            return None


class Listening:
    """Both measures of one clip, under way in a worker process.

    PESQ holds the GIL, and its C code can crash on a long clip with many pauses; in a worker that costs one value.
    """

    def __init__(self, clean: np.ndarray, perturbed: np.ndarray) -> None:
        self._pair = clean, perturbed
        self._future = self._submit()

    def _submit(self) -> "Future[dict[str, float | None]]":
        workers, alone = min(8, os.cpu_count() or 1), {"OMP_NUM_THREADS": "1"}
        pool = get_reusable_executor(workers, timeout=300, initializer=_end_with, initargs=(os.getpid(),), env=alone)
        return pool.submit(_both, *self._pair)

    def result(self) -> dict[str, float | None]:
        try:
            return self._future.result()
        except BrokenExecutor:  # this clip or another one killed a worker: try this one by itself
            try:
                return self._submit().result()
            except BrokenExecutor:
                return {"pesq": None, "stoi": stoi(*self._pair)}


def _both(clean: np.ndarray, perturbed: np.ndarray) -> dict[str, float | None]:
    return {"pesq": pesq(clean, perturbed), "stoi": stoi(clean, perturbed)}


def _end_with(parent: int) -> None:
    """Leave no worker behind when the run is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
